"""Rust's tests, which are in the same file as the code that they test."""

import re

from foreman.evidence.suite.source import Source

_ATTRIBUTE = re.compile(r"\s*+(?:#\[.*\])?\s*+")
_FOR_TESTS = re.compile(r"\s*+#\[cfg\((?:all\()?test\b")
_TEST_MODULE = re.compile(r"\s*+mod tests?\b")


def split(text: str) -> tuple[str, str]:
    """The code, and the tests. The tests keep their line numbers."""
    if "test" not in text:
        return text, ""
    source = Source("", text, "rust")
    inside = set(source.case_at)
    end = 0
    for at, line in enumerate(source.bare):
        if at >= end and line.lstrip().startswith("#[cfg("):
            below = range(at, min(at + 20, len(source.bare)))
            item = next((it for it in below if not _ATTRIBUTE.fullmatch(source.bare[it])), at)
            if _FOR_TESTS.match(line) or _TEST_MODULE.match(source.bare[item]):
                end = source.block_end(item)
                inside.update(range(at, end))
    code = [line for at, line in enumerate(source.lines) if at not in inside]
    tests = [line if at in inside else "" for at, line in enumerate(source.lines)]
    return "\n".join(code), "\n".join(tests).rstrip()


def join(code: str, tests: str) -> str:
    return f"{code.rstrip()}\n\n{tests.strip()}\n" if tests.strip() else code
