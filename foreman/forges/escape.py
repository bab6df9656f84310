"""Text that a code host shows and never acts on."""

import re

from foreman.text import printable

# Invisible, and read the same way inside and outside a code span, which no escape is.
_BREAK = "\u200b"

_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE
_TRIGGERS = re.compile(
    r"""
      ^[^\S\n]*(?=/)            # a quick action, such as /merge
    | @(?=\S)                   # a mention
    | [#!](?=\d)                # a reference, whatever a server's closing words are
    | &(?=\#|\w+;)              # an entity, which could spell any of these
    | <(?=[a-z/!?])             # HTML, which could hide text or forge one of our markers
    | !(?=\[)                   # an image, which would be fetched
    | (?<![a-z])(?=(?:clos|fix|resolv|implement|reopen)[a-z]{0,4}
                   [\W_]{1,20}(?:issues?[\W_]{1,20})?\S{0,200}?(?:[#!-]\\?\d|://))
      [a-z]                     # a closing word, before a reference or a URL
    """,
    _FLAGS,
)
# Narrower, since tools read commits: addresses and "fix: utf-8 names" stay as they are.
_COMMIT_TRIGGERS = re.compile(
    r"""
      (?<![\w.+\]-])@(?=\w)
    | \b(?=(?:clos|fix|resolv|implement|reopen)[a-z]{0,4}:?\s+(?:issues?\s+)?
           (?:[\w./-]{0,200}[#!]\d|https?://|(?-i:[A-Z]{2,10})-\d|gh-\d))[a-z]
    """,
    _FLAGS,
)


def inert(text: str) -> str:
    """The same to a reader, but it runs no quick action, closes no issue and mentions nobody.

    Apply it after `one_line` and `printable`, which would undo it.
    """
    lines = printable(re.sub("[\u2028\u2029]", "\n", text))
    return _TRIGGERS.sub(lambda trigger: trigger[0] + _BREAK, lines)


def inert_commit(message: str) -> str:
    """A commit message that closes no issue when it is merged, and mentions nobody."""
    return _COMMIT_TRIGGERS.sub(lambda trigger: trigger[0] + _BREAK, message)
