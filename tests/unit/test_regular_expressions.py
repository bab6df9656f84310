import re

from tests.support.tools import ROOT

_POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")


def test_no_group_is_repeated_possessively():
    """Python matches `(?:ab)*+` wrongly before 3.11.5, and Debian 12 has 3.11.2.

    Write `(?>(?:ab)*)`, which means the same.
    """
    files = [file for package in ("foreman", "cli") for file in (ROOT / package).rglob("*.py")]
    written = [file for file in files if "generated" not in file.parts]
    assert written
    assert [file for file in written if _POSSESSIVE_GROUP.search(file.read_text())] == []
