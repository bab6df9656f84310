"""The simple commands of a shell script, and whether each one's failure would be seen."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

_TOKEN = re.compile(
    r"""(?P<ignored>\#.*|(?:\d|&)?(?:>>?|<+)&?[ \t]*+[^\s;&|()]*+)
    |(?P<end>&&|\|\||[;&|\n])|(?P<bracket>[()])
    |(?>(?:\$\{\{.{0,300}?\}\}|\$\((?>(?:[^()]|\([^()]*+\))*)\)|`[^`]*+`
      |'[^']*+'|"(?>(?:\\.|[^"\\])*)"|\\.|[^\s;&|()<>])+)""",
    re.VERBOSE,
)
_HERE_DOCUMENT = re.compile(r"<<-? *['\"]?(\w+)['\"]?(.*)\n(?:.*\n){0,500}?\s*\1$", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{\{ *env\.(\w+) *\}\}|\$\{(\w+)\}|\$(\w+)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_FAILS_AFTER_ALL = re.compile(r".*\b(exit +[1-9$]|false\b)")
_OPENS, _CLOSES = ("if", "for", "while", "until", "case", "{"), ("fi", "done", "esac", "}")
_LEADS = ("then", "else", "elif", "do", "time", "exec", "env", "cross-env", "export")
_LONGEST_SCRIPT = 100_000
_LONGEST_VALUE = 1000


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]  # as written, with their quotes
    env: tuple[str, ...] = ()  # each as NAME=value
    directory: str = "."  # from the top of the repository
    excused: bool = False  # its failure is ignored on purpose
    masked: bool = False  # the script's exit code does not show its failure
    conditional: bool = False

    @property
    def line(self) -> str:
        return " ".join(self.words)

    @property
    def text(self) -> str:
        return " ".join((*self.env, *self.words))

    def saying(self, line: str) -> "Command":
        return replace(self, words=tuple(it[0] for it in _TOKEN.finditer(line)))


def unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def commands_in(
    script: str, within: Command, variables: Mapping[str, str] | None = None, *, stops: bool = True
) -> list[Command]:
    """They inherit `within`'s folder and variables. `stops` is the shell's `set -e`."""
    known, found, depth = dict(variables or {}), [], 0
    places = [Command((), within.env, within.directory)]  # one more for each open subshell
    pieces = list(_pieces(script))
    last_break = max((at for at, it in enumerate(pieces[:-1]) if it[1] in ";\n"), default=-1)
    for at, (words, end, excused) in enumerate(pieces):
        opened, closed = words.count("("), words.count(")")
        places += places[-1:] * opened
        words = [_filled(it, known) for it in words if it not in ("(", ")")]
        while words and words[0] in (*_OPENS, *_CLOSES, *_LEADS, ""):
            depth += (words[0] in _OPENS) - (words[0] in _CLOSES)
            exported, words = words[0] == "export", words[1:]
            if exported and not depth:
                literal = (it for it in words if "=" in it and "$" not in it)
                places[-1] = replace(places[-1], env=(*places[-1].env, *literal))
        here, line = places[-1], " ".join(it for it in words if it)
        count = next((n for n, it in enumerate(words) if not _ASSIGNMENT.match(it)), len(words))
        if count == len(words):
            pairs = (it.split("=", 1) for it in words if not depth)
            known |= {name: unquoted(value)[:_LONGEST_VALUE] for name, value in pairs}
        elif words[0] in ("cd", "pushd") and words[1:]:
            path = posixpath.join(here.directory, unquoted(words[1]))
            places[-1] = replace(here, directory=posixpath.normpath(path))
        elif words[0] == "popd":
            places[-1] = replace(here, directory=within.directory)
        elif switch := re.match(r"set (?:.* )?([-+])(?:[a-z]*e|o errexit)", line):
            stops = switch[1] == "-"
        else:
            command = replace(
                here,
                env=(*here.env, *words[:count]),
                excused=excused,
                masked=(not stops and at <= last_break) or end in ("|", "&"),
                conditional=depth > 0 or (at > 0 and pieces[at - 1][1] in ("||", "|")),
            )
            found.append(command.saying(" ".join(words[count:])))
        del places[max(1, len(places) - closed) :]
    return [it for it in found if it.words]


def _pieces(script: str) -> Iterator[tuple[list[str], str, bool]]:
    """Each command's words, the operator after it, and whether an `||` forgives it."""
    script = _HERE_DOCUMENT.sub(r"\2", script[:_LONGEST_SCRIPT]).replace("\\\n", " ") + "\n"
    words: list[str] = []
    chain: list[tuple[list[str], str]] = []
    for token in _TOKEN.finditer(script):
        if not token["end"]:
            words += [] if token["ignored"] else [token[0]]
        elif words:
            chain.append((words, token[0]))
            words = []
            if token[0] not in ("&&", "|"):
                forgiven = token[0] == "||" and not _FAILS_AFTER_ALL.match(script, token.end())
                yield from ((*it, forgiven) for it in chain)
                chain = []


def _filled(word: str, known: Mapping[str, str]) -> str:
    if word.startswith("'"):
        return word
    return _VARIABLE.sub(lambda it: known.get(it[1] or it[2] or it[3], it[0]), word)
