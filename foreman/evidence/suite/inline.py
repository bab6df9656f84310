"""Rust's tests, which are in the same file as the code that they test."""

import re

from foreman.evidence.suite.source import Source

_GATED = re.compile(r"\s*+#\[cfg\((?:all\()?test\b")


def split(text: str) -> tuple[str, str]:
    """The code, and the tests. The tests keep their line numbers."""
    if "test" not in text:
        return text, ""
    source = Source("", text, "rust")
    inside = {at for case in source.cases for at in range(case.start, case.end)}
    end = 0
    for at, line in enumerate(source.bare):
        if at >= end and _GATED.match(line):
            item = at
            while item < len(source.bare) - 1 and re.fullmatch(
                r"(?:#\[.*\])?", source.bare[item].strip()
            ):
                item += 1
            end = source.block_end(item)
            inside.update(range(at, end))
    code = [line for at, line in enumerate(source.lines) if at not in inside]
    tests = [line if at in inside else "" for at, line in enumerate(source.lines)]
    return "\n".join(code), "\n".join(tests).rstrip()


def join(code: str, tests: str) -> str:
    return f"{code.rstrip()}\n\n{tests.strip()}\n" if tests.strip() else code
