import unittest

from textkit.words import count_words


class Test(unittest.TestCase):
    def test_count_words(self):
        assert count_words("one  two\nthree") == 3
