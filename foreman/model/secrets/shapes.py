"""What a secret looks like when nobody has declared it."""

import base64
import re

# Each begins with a literal, which keeps the search quick over a long transcript. None can take in
# a quote or a backslash, so a line of JSON stays JSON. After a vowel, "sk-" is a word's end: task-.
# A prefix of letters alone must stand apart, since it turns up by chance inside base64.
TOKEN = re.compile(
    r"""
      gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{30,}
    | gl(?:pat|oas|dt|rt|cbt|ptt)-[\w.-]{19,}\w
    | sk-(?<!\D[aeiou]sk-)(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,} | [A-Za-z0-9]{32,})
    | sk_live_[A-Za-z0-9]{20,} | rk_live_[A-Za-z0-9]{20,}
    | A(?<![A-Z0-9+/]A)(?:KIA|SIA)[A-Z0-9]{16}\b(?!\+) | AIza(?<![A-Z0-9+/]AIza)[\w-]{35}(?![\w+/-])
    | xox[abeprs]-[\w-]{10,} | hooks\.slack\.com/services/T\w+/B\w+/\w{20,}
    | lin_(?:api|oauth)_\w{30,} | npm_[A-Za-z0-9]{36} | hf_[A-Za-z0-9]{34}
    | pypi-Ag[\w-]{50,} | rubygems_[0-9a-f]{48} | opsee_[0-9a-f]{48}
    | do[opr]_v1_[0-9a-f]{64} | shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32} | SG\.[\w-]{22}\.[\w-]{43}
    | hv[bs]\.[\w-]{90,} | sntry[su]_[\w+/]{60,} | AGE-SECRET-KEY-1[A-Z0-9]{58}
    | eyJ[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]{10,}
    """,
    re.VERBOSE | re.ASCII,
)
URL_PASSWORD = re.compile(r"""(://[^\s/:@"'\\]{0,100}:)([^\s/@"'\\]{1,200})@""")

KEY_HEADER = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
# "-----BEGIN " and on, as a Kubernetes Secret has it.
_PEM_IN_BASE64 = re.compile(r"LS0tLS1CRUdJTi(?:[A-Za-z0-9+/]{2})(?:[A-Za-z0-9+/]{4}){20,}")
# The key's end, an escape that must not be taken for base64, or a run of base64.
_KEY_PART = re.compile(r"(-----(?:END|BEGIN) )|\\+(?:u[0-9a-f]{4}|[nrt])|((?:[A-Za-z0-9+/=]|\\/)+)")
_LINE_END = re.compile(r"""[ "',;]*(?:[\r\n]|\\+[nr]|-----END |\Z)""")
_SHORTEST_KEY_LINE = 40
# Room for what stands between two lines of a key: its headers, a line number or a file's name.
_LONGEST_GAP = 300

Span = tuple[int, int]


def key_lines(text: str, start: int, *, begun: bool = False) -> tuple[list[Span], bool]:
    """Where the lines of a private key are, from the end of its header, however they are quoted
    or numbered. Also whether more of it may follow `text`. `begun` if some came before."""
    lines: list[Span] = []
    reached = start
    for part in _KEY_PART.finditer(text, start):
        if part[1] or part.start() - reached > _LONGEST_GAP:
            return lines, False
        if len(part[2] or "") >= _SHORTEST_KEY_LINE:
            lines.append(part.span())
            reached = part.end()
        elif part[2] and (begun or lines) and _LINE_END.match(text, part.end()):
            return [*lines, part.span()], False
    return lines, len(text) - reached <= _LONGEST_GAP


def encoded_keys(text: str) -> list[re.Match[str]]:
    """The private keys that are in one line of base64."""
    runs = _PEM_IN_BASE64.finditer(text)
    return [run for run in runs if private_keys(base64.b64decode(run[0]).decode("latin-1"))]


def private_keys(text: str) -> list[tuple[int, list[str]]]:
    """Where each begins, and its full lines. A header alone, as in a parser's source, is none."""
    found = []
    for header in KEY_HEADER.finditer(text):
        spans, _ = key_lines(text, header.end())
        lines = [text[start:end] for start, end in spans if end - start >= _SHORTEST_KEY_LINE]
        if lines := [line for line in lines if len(set(line)) > 8]:
            found.append((header.start(), lines))
    return found
