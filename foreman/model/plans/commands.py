"""Telling a shell command from prose. The less it is marked as code, the plainer it must be."""

import re
import shlex
from collections.abc import Sequence
from itertools import pairwise
from textwrap import dedent

# With its full stop, if it was written as a sentence.
CODE_SPAN = re.compile(r"(?<!`)(?P<ticks>`+)(?!`)(?P<code>(?:(?!(?P=ticks)).)+?)(?P=ticks)(?!`)\.?")

_LONGEST = 4000
_BULLET = re.compile(r"\A(?:[-*+]|\d+[.)])\s+(?:\[[ xX]\]\s+)?")
_FENCED = re.compile(r"(`{3,}|~{3,})[ \t]*(\S*)[ \t]*\n(.*)\n\s*\1[`~]*", re.DOTALL)
_SHELLS = {"sh", "bash", "zsh", "shell", "console", "shell-session", "shellsession", "terminal"}
_PROMPT = re.compile(r"\s*\$\s+(?=\S)")
_ASSIGNMENT = re.compile(r"[A-Z_][A-Z0-9_]*=.*")
_PROGRAM = re.compile(r"(/(\w+/)*bin/|([\w.+-]+/)*)[a-z][\w+-]*(\.(sh|\d+))?|\./\S+|\[\[?")
_SCRIPT = re.compile(r"\./([\w.+-]+/)*([\w+-]+|[\w.+-]+\.(sh|bash|py|rb|pl))")
_SHELL_LIKE = re.compile(r"""-.*|\d+|.*[/.=:_*$"'|&<>].*|\w+(-\w+)+""")
_NOT_AN_ARGUMENT = re.compile(r"[=!<>]?==?|[-=]>|[<>]=|[+*{]")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Programs that check something with no arguments, and those that need some.
_WHOLE = _words("""
    pytest tox nox mypy pyright flake8 jest vitest mocha tsc eslint rspec rubocop rake phpunit
    ctest make true false
""")
_PROGRAMS = _WHOLE | _words("""
    npm npx pnpm yarn bun bunx deno node python python3 uv uvx poetry pipenv pdm hatch ruff black
    pylint go cargo mvn gradle sbt dotnet bundle ruby php composer mix swift flutter dart bazel
    cmake just playwright cypress prettier shellcheck golangci-lint pre-commit docker terraform
    git sh bash cd grep diff cmp test exit
""")
_SUBCOMMANDS = _words("""
    test tests check checks lint typecheck build verify validate ci e2e all clean run exec vet fmt
    format clippy nextest rails spec compose install coverage
""")
# As everyday verbs, these are commands only before what no sentence would go on with.
_VERBS = {"go": "test|vet|build|run|tool", "just": "test|lint|ci", "test": """[-!"'$].*"""}
_PROSE = _words("""
    the an it its is are be was and or then that this with without should must will sure when if
    pass passes passed passing succeeds works fails runs exits prints returns shows gives green
    cleanly successfully still again locally manually import from def class return const
""")


def command_in(text: str) -> str | None:
    """The command, if the text is that and nothing else."""
    if len(text) > _LONGEST:
        return None
    text = _BULLET.sub("", text.strip())
    if block := _FENCED.fullmatch(text):
        return _in_block(block[1], block[2].lower(), dedent(block[3]).strip())
    if "\n" in text:
        return None
    span = CODE_SPAN.fullmatch(text)
    line = (span["code"] if span else text).strip()
    if _PROMPT.match(line):
        line = without_prompt(line)
        return line if span or _is_code(line) else None
    return line if (_is_code(line) if span else _is_unmistakable(line)) else None


def without_prompt(line: str) -> str:
    return line[prompt.end() :] if (prompt := _PROMPT.match(line)) else line


def _in_block(fence: str, language: str, script: str) -> str | None:
    lines = script.split("\n")
    is_several = any(line.strip().startswith(fence) for line in lines)
    if is_several or (language and language not in _SHELLS):
        return None
    commands = [line for line in lines if line.strip()[:1] not in ("", "#")]
    if not commands:
        return None
    if _PROMPT.match(commands[0]):
        return "\n".join(_typed_in(lines))
    return script if language or _is_code(commands[0].removesuffix("\\")) else None


def _typed_in(session: Sequence[str]) -> list[str]:
    """In a terminal's transcript, the lines with no prompt are what was printed."""
    typed: list[str] = []
    for line in session:
        if _PROMPT.match(line):
            typed.append(without_prompt(line))
        elif typed and typed[-1].endswith("\\"):
            typed.append(line.removeprefix("> "))
    return typed


def _split(line: str) -> list[str]:
    """The program and its arguments, with their quotes. Nothing if a quote is left open."""
    lexer = shlex.shlex(line)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return []
    while words and _ASSIGNMENT.fullmatch(words[0]):
        del words[0]
    return words


def _is_code(line: str) -> bool:
    """For what is set as code, which may also be a path, a URL, a name or an expression."""
    program, *arguments = _split(line.lstrip("!( ")) or [""]
    if not arguments:
        return program in _WHOLE or bool(_SCRIPT.fullmatch(program))
    if not _PROGRAM.fullmatch(program) or _NOT_AN_ARGUMENT.fullmatch(arguments[0]):
        return False
    known = program in _PROGRAMS and any(map(_SHELL_LIKE.fullmatch, arguments))
    return known or program == "echo" or not _PROSE & {program, *arguments}


def _is_unmistakable(line: str) -> bool:
    if line[:1].isupper() and "=" not in line:
        return False  # a sentence, as most are, and the lexer is slow
    program, *arguments = words = _split(line) or [""]
    if not (program in _PROGRAMS or _SCRIPT.fullmatch(program)) or not _is_code(line):
        return False
    if program in _VERBS and not re.fullmatch(_VERBS[program], arguments[0]):
        return False
    unquoted = [word for word in arguments if word[0] not in "'\""]
    if any(word in _PROSE or re.search(r"`|^\(|\w[.,:!?]$", word) for word in unquoted):
        return False
    return all(
        word in _SUBCOMMANDS | _PROGRAMS
        or _SHELL_LIKE.fullmatch(word)
        or before in ("run", "cd")
        or before.startswith("-")
        for before, word in pairwise(words)
    )
