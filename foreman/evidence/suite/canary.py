"""A test file that is made to fail. If the Gates still pass, nothing runs it."""

import re

_FAILING = {
    "python": "\nraise RuntimeError",
    "go": '\nfunc init() { panic("") }',
    "ruby": "raise",
    "rust": 'compile_error!("");',
}


def made_to_fail(text: str, language: str) -> str:
    """In a way that a linter, which the same command may run first, is likely to accept."""
    if language == "shell":
        return f"#!/bin/sh\nexit 1\n{text}"
    semicolon = ";" if re.search(r";\s*$", text, re.MULTILINE) else ""
    line = f"throw new Error(){semicolon}" if language == "js" else _FAILING.get(language, ")(")
    return f"{text.rstrip()}\n\n{line}\n"
