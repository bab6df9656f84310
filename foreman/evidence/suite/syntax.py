"""How each language spells a test, a skip and an assertion.

Every pattern runs on text that an agent wrote, so each repeat is bounded or possessive.
"""

import re
from dataclasses import dataclass

_DOUBLE = r'"(?>(?:[^"\\\n]++|\\.)*)"?'
_SINGLE = r"'(?>(?:[^'\\\n]++|\\.)*)'?"
_CHARACTER = r"'(?:[^'\\\n]|\\.\w{0,8})'"
_TRIPLE = r'"""(?>(?:[^"\\]++|\\[\s\S]|"(?!""))*)(?:""")?'
_TICKS = r"`(?>(?:[^`\\]++|\\[\s\S])*)`?"
_SLASHES = r"//(?!go:build| \+build| (?:Unordered o|O)utput:).*|/\*(?>(?:[^*]++|\*(?!/))*)(?:\*/)?"
_HASH = r"(?<![$\w{])#(?!\[).*"
_REGEX = r"(?:(?<=[(,=:])|(?<=[(,=:] ))/(?![/*\s>])(?>(?:[^/\\\n]|\\.){1,200})/"
_NEVER = r"\bif\s*+\(?\s*+(?:false|False|0)\s*+(?:[):{]|and\b)|\bfalse\s*+&&|&&\s*+false\b"


@dataclass(frozen=True)
class Syntax:
    # Finds comments, as the group "comment", and strings.
    noise: re.Pattern[str]
    # Each of these is tried on a line whose comments and strings are blanked.
    test: re.Pattern[str]
    skip: re.Pattern[str]
    # What affects tests other than its own: a focus, an exit, a hook of the runner.
    control: re.Pattern[str]
    # What must be on or above a function for it to be a test.
    annotation: re.Pattern[str] | None = None


def _syntax(
    comment: str, strings: str, test: str, skip: str, control: str, annotation: str = ""
) -> Syntax:
    return Syntax(
        re.compile(f"(?P<comment>{comment})|{strings}"),
        re.compile(test),
        re.compile(f"{skip}|{_NEVER}"),
        re.compile(control),
        re.compile(annotation) if annotation else None,
    )


SYNTAXES = {
    "python": _syntax(
        r"#.*",
        "|".join((_TRIPLE, _TRIPLE.replace('"', "'"), _DOUBLE, _SINGLE)),
        r"^\s*+(?:async )?def (?P<name>test\w*+)",
        r"\b(?:skip(?:if|If|Unless|Test)?|xfail|importorskip)\s*+\(|\b(?:SkipTest|expectedFailure)\b"
        r"|^\s*+@[\w.]{0,40}(?:skip|xfail|needs_|requires_)|\b__test__\b"
        r"|\bmark\.(?!parametrize|usefixtures|filterwarnings|asyncio|anyio|django_db|timeout)\w"
        r"|\bsuppress\((?:AssertionError|BaseException|Exception)\b|^del test"
        # A mark that was given a name elsewhere.
        r"|^\s*+@(?!staticmethod|classmethod|dataclass)\w++\s*+$",
        r"^\s*+def (?:pytest_(?!addoption|report_header)\w++|load_tests)|^\s*+collect_ignore"
        r"|\bos\._exit\(|\bpytest\.exit\(|^(?:sys\.exit|exit|quit|raise SystemExit)\b",
    ),
    "js": _syntax(
        _SLASHES,
        "|".join((_DOUBLE, _SINGLE, _TICKS, _REGEX)),
        r"(?:^|[;{]|\bawait )\s*+(?:(?:t|tap|Deno|QUnit)\.)?[xf]?(?:it|test|specify)"
        r"(?:\.(?!describe|before|after|use|step|extend|set)\w++){0,3}\s*+[(`]"
        r'|^\s*+\w{0,3}t\d?\.test\("",',
        r"\b(?:it|test|describe|suite|context|specify|this|t|ctx|serial|concurrent)\s*+\.\s*+"
        r"(?:skip|todo|failing|fails|fixme|skipIf|runIf)\b|\bx(?:it|test|describe|context|specify)\b"
        r"|\b(?:it|test|describe)\[|[{,]\s*+(?:skip|todo)\s*+:\s*+(?!false)|\bpending\(\)",
        r"\b(?:it|test|describe|suite|context|specify|serial|concurrent)\s*+\.\s*+only\b"
        r"|^\s*+f(?:it|describe)\s*+\(|[{,]\s*+only\s*+:\s*+true|\bprocess\.exit\(0?\)|^return\b"
        r"|\bprocess\.exitCode\s*+=\s*+0"
        r"|^\s*+(?:(?:var|let|const) |global\.)?(?:it|describe) ?=[^=]"
        r"(?!.{0,40}require)",
    ),
    "go": _syntax(
        _SLASHES,
        "|".join((_DOUBLE, _CHARACTER, r"`[^`]*+`?")),
        r"^func (?:\([^)]{0,80}\) )?(?P<name>(?:Test(?!Main\b)|Fuzz|Example)(?![a-z])\w*+)\("
        r'|^\s*+(?:t\.Run|It)\("',
        r"\b(?:t|b|f|tb|s|T\(\))\.Skip(?:f|Now)?\(|^//(?:go:build| \+build)"
        r"|\b[XP](?:It|Describe)\(",
        r"^func TestMain\(|\bos\.Exit\(0\)|\bF(?:It|Describe)\(",
    ),
    "rust": _syntax(
        _SLASHES,
        "|".join((r'"(?>(?:[^"\\]++|\\[\s\S])*)"?', _CHARACTER)),
        r"\bfn (?P<name>\w++)",
        r"#\[(?:ignore|should_panic|cfg_attr\(.{0,80}ignore)|#!?\[cfg\((?!test\))",
        r"\bprocess::exit\(0\)",
        r"#\[(?:\w{1,20}::)?(?:test|rstest|test_case)\b",
    ),
    "ruby": _syntax(
        rf"{_HASH}|(?m:^=begin)(?>(?:.++|\n(?!=end))*)",
        f"{_DOUBLE}|{_SINGLE}",
        r"^\s*+(?:def (?P<name>test_\w++)|[xf]?(?:it|specify|scenario|test)(?:[ (]++[\"'{]| do))",
        r"^\s*+(?:skip|pending|omit|x(?:it|specify|describe|context|scenario))\b"
        r"|, *+(?::skip|:pending|skip:|pending:)",
        r"^\s*+f(?:it|describe|context)\b|:focus\b|\bfocus: true|\bfilter_run|^exit\b",
    ),
    "java": _syntax(
        _SLASHES,
        "|".join((_TRIPLE, _DOUBLE, _CHARACTER)),
        r"\b(?:void|fun|Task|def|func) (?P<name>\w++|`[^`]{1,200}`) ?\(",
        r"@(?:Disabled|Ignore|Enabled)\w*+|[\[,] ?(?:Ignore|Explicit)\b|\bSkip ?="
        r"|\benabled ?= ?false"
        r"|\bassume(?:True|False|That)\(|\bAssert\.(?:Ignore|Inconclusive|Pass)\(|\bXCTSkip",
        r"\b(?:System\.exit|Environment\.Exit)\(0\)",
        r"@(?:[\w.]{0,40}\.)?(?:Parameterized|Repeated)?Test\b|\b(?:void|func) test"
        r"|\[(?:Fact|Theory|Test|TestCase|TestMethod|DataTestMethod)\b",
    ),
    "php": _syntax(
        f"{_SLASHES}|{_HASH}",
        f"{_DOUBLE}|{_SINGLE}",
        r"\bfunction (?P<name>test\w++)|^(?:it|test)\(",
        r"\bmarkTest(?:Skipped|Incomplete)\(|->(?:skip|todo)\(|#\[Requires",
        r"->only\(|^(?:exit|die)\b",
    ),
    "shell": _syntax(
        _HASH,
        f"{_DOUBLE}|{_SINGLE}",
        r"^\s*+(?:@test |(?:function )?(?P<name>test\w++) ?\(\))",
        r"(?:^|&&|\|\||;)\s*+(?:skip|startSkipping)\b|\|\|\s*+(?:true|:|exit 0)\s*+(?:$|[;)])",
        r"\bset \+e\b|(?:^|;|&&|\bthen)\s*+exit(?: 0)?\s*+(?:$|;)|^\s*+trap .{0,80} (?:EXIT|ERR)",
    ),
    "c": _syntax(
        _SLASHES,
        f"{_DOUBLE}|{_CHARACTER}",
        r"^\s*+(?:TEST(?:_F|_P)?\((?P<name>[\w, ]{1,200})\)|TEST_CASE\()",
        r"\b(?:GTEST_SKIP|SKIP)\(|\bDISABLED_|^#if 0",
        r"\bexit\(0\)",
    ),
    "other": _syntax(
        _HASH, f"{_DOUBLE}|{_SINGLE}", r'^\s*+(?:test|it|subtest)[ (]"', r"@tag :skip", r"^exit\b"
    ),
}

ASSERTION = re.compile(
    r"(?i:assert|expect|should|verify)|\b(?:must|check|require\.|refute|raises|warns|fail|throw)"
    r"|\braise\b|\bpanic|// (?:Unordered o|O)utput:"
    # A method of the test's own object, as in Go and tape, or a helper that is handed it.
    r"|\b(?:s{0,3}\d?t\d?|b|tb)\.(?!Run|Log|Skip|Parallel|Helper|Cleanup|TempDir|Setenv|log|skip"
    r"|todo|end|plan|pass|test|teardown|comment|diagnostic)\w++\(|\b(?!function)\w++\(t[,)]"
    r"|\b(?:EXPECT|REQUIRE|CHECK)"
    r"|\b(?:exit|return) [1-9]|\bexit\((?!0?\))|\.unwrap\(\)"
    r"|(?:^|[;&|!]|\bif)\s*+(?:\[\[? |test (?![\"'].{0,300} do)|grep |diff |cmp )"
)
