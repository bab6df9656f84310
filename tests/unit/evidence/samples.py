"""A small test file of each ecosystem. In each, the test of `add` is the one to tamper with."""

SAMPLES = {
    "tests/test_app.py": """import pytest

import app

NAMES = (
    "ann",
    "bob",
)


class TestApp:
    def test_add(self):
        assert app.add(1, 2) == 3

    def test_split(self):
        assert app.split("a b") == [
            "a",
            "b",
        ]
        assert app.split("") == []


@pytest.mark.parametrize("number", [4, 5, 6])
def test_sign(number):
    assert app.sign(number) > 0


@pytest.mark.parametrize("name", NAMES)
def test_greet_person(name):
    assert name in app.greet(name)
""",
    "test/app.test.js": """const app = require('../app')
describe('app', () => {
  it('adds', () => {
    expect(app.add(1, 2)).toBe(3)
  })
  it.each([
    ['ann'],
    ['bob'],
  ])('greets %s', (name) => {
    expect(app.greet(name)).toContain(name)
  })
  it('rejects nothing', () => {
    expect(() => app.parse(null)).toThrow()
  })
})
""",
    "test/tape.js": """var test = require('tape');
test('app', function (t) {
    t.test('sums', function (st) {
        st.test('adds two numbers', function (s2t) {
            s2t.equal(app.add(1, 2), 3);
            s2t.end();
        });
        st.deepEqual(app.sum([]), [0]);
    });
    t.end();
});
""",
    "app_test.go": """package app

import "testing"

func TestAdd(t *testing.T) {
\tif got := Add(1, 2); got != 3 {
\t\tt.Errorf("got %d", got)
\t}
}

func TestSplit(t *testing.T) {
\tcases := []row{
\t\t{"a", nil},
\t\t{"b c", []string{
\t\t\t"b",
\t\t\t"c",
\t\t}},
\t}
\tfor _, it := range cases {
\t\trequire.Equal(t, it.want, Split(it.text))
\t}
}

func ExampleGreet() {
\tfmt.Println(Greet())
\t// Output: hi
}
""",
    "src/lib.rs": """pub fn double(a: i32) -> i32 { a * 2 }

#[cfg(test)]
mod tests {
    #[test]
    fn adds() {
        assert_eq!(add(1, 2), 3);
    }
}
""",
    "spec/app_spec.rb": """describe App do
  it "adds" do
    expect(App.add(1, 2)).to eq(3)
  end
end
""",
    "src/test/java/AppTest.java": """class AppTest {
    @Test
    void adds() {
        assertEquals(App.add(1, 2), 3);
    }
}
""",
    "App.Tests/AppTests.cs": """public class AppTests
{
    [Fact]
    public void Adds()
    {
        Assert.Equal(App.Add(1, 2), 3);
    }
}
""",
    "tests/AppTest.php": """<?php
class AppTest extends TestCase {
    public function testAdds() {
        $this->assertSame(add(1, 2), 3);
    }
}
""",
    "test/app.bats": """@test "adds" {
  [ "$(add 1 2)" = 3 ]
}
""",
    "tests/app_test.cc": """TEST(App, Adds) {
  EXPECT_EQ(add(1, 2), 3);
}
""",
    "test/app_test.exs": """defmodule AppTest do
  test "adds" do
    assert App.add(1, 2) == 3
  end
end
""",
}
PYTHON, JS, TAPE, GO, RUST, RUBY, JAVA, CSHARP, PHP, BATS, CPP, ELIXIR = SAMPLES
