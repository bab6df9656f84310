"""The tests in one file, found by their shape, so that no language needs a parser."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from foreman.evidence.suite.syntax import ASSERTION, SYNTAXES

_DEEPEST = 3
_WORD = re.compile(r"\w++")
_CALL = re.compile(r"\b([A-Za-z_]\w*+)!?\(")
_TITLE = re.compile(r"""(["'`])((?>(?:(?!\1).){0,300}))""")
_AFTER_TABLE = re.compile(r"""[)`]\((?=\s*+(?:$|["'`]))""")
_DECORATOR = re.compile(r"\s*+(?:@(?!test )|#\[|\[[A-Z])")
_CLOSER = re.compile(r"\s*+(?:[)\]}{]|end\b)")
_CLASS = re.compile(r"\s*+class (\w++)(\((?!object\)|\)))?")
_DEFINITION = re.compile(r"\b(?:def|func|function|fn|fun|void|const|var|let) (\w++)|^(\w++) ?\(\)")
_EXIT = re.compile(
    r"(?:^|[:;{)])\s*+(?:continue|return(?: None| nil| 0| done\(\)| Ok\(\(\)\))?)\s*+(?:$|[;}])"
)
_FUNCTION = re.compile(
    r"\b(?:def|func|function|fn)\b|=>"
    r"|^\s*+(?!(?:if|for|while|switch|else|try)\b)\w[\w<> ]{0,200}+\(.{0,200}\{\s*+$"
)
_CATCH_ALL = re.compile(
    r"^\s*+except(?::| \(?(?:BaseException|Exception|AssertionError)\b)|(?<![.\w])catch\s*+[({]"
)
# Words that say nothing about what is tested.
_PLAIN = re.compile(
    r"(?i:assert\w*+|expect|should|to(?:Be|Equal)\w*+|(?>(?:strict|deep|is|are)*)(?:equals?|true|false)"
    r"|ok|is|be|to|eq|self|this|t|not|and|none|null|nil|test|it|function|func|def|fn|async|await|var"
    r"|let|const|if|return|done|pass|print(?:ln)?|console|logf?|void|public|end|do|testing|\d++)"
)
_ALWAYS = re.compile(
    r"\bor True\b|\|\|\s*+(?:true\b|:)|\bassert (?:True|1) or|assert ([\w.]++) == \1$"
)


@dataclass(frozen=True, eq=False)
class Case:
    """A test. Its lines count from 0, and `end` is the one after its last."""

    source: "Source"
    name: str
    start: int
    header: int
    # The header, unless a table of cases comes between that and the name.
    title_line: int
    end: int
    # Whether it is where its runner would not look, such as in another function.
    hidden: bool = False

    @property
    def title(self) -> str:
        """Its name, without that of its class."""
        return self.name.rpartition("::")[2] if self.source.language == "python" else self.name

    @cached_property
    def own(self) -> list[int]:
        """Its lines, less those of the tests inside it."""
        return [at for at in range(self.start, self.end) if self.source.case_at[at] is self]

    @property
    def is_group(self) -> bool:
        return len(self.own) < self.end - self.start

    @cached_property
    def lines(self) -> list[str]:
        """Without comments, layout or its own name."""
        code = self.source.code
        found = (code[at].replace(self.title, "", at == self.title_line) for at in self.own)
        return [line for it in found if (line := squeezed(it))]

    @cached_property
    def body(self) -> str:
        return re.sub(r",(?=[)\]}])|;", "", "".join(self.lines))

    @cached_property
    def words(self) -> list[str]:
        text = "\n".join(self.source.code[self.start : self.end]).replace(self.title, "", 1)
        return [it for it in _WORD.findall(text) if it.isdigit() or not _PLAIN.fullmatch(it)]

    @cached_property
    def calls(self) -> set[str]:
        text = "\n".join(self.source.bare[self.header : self.end])
        return {it for it in _CALL.findall(text) if not _PLAIN.fullmatch(it)} & set(self.words)

    @cached_property
    def assertions(self) -> list[int]:
        return [at for at in range(self.header, self.end) if self.source.asserts(at, self.title)]

    @cached_property
    def skips(self) -> list[int]:
        """Lines that may keep it from running or from failing."""
        source = self.source
        return [
            at
            for at in self.own
            if source.syntax.skip.search(source.bare[at])
            or at in source.early_exits
            or self._swallows(at)
        ]

    def _swallows(self, at: int) -> bool:
        """Whether the line catches the failure of an assertion above it, and lets it go."""
        bare = self.source.bare
        if not _CATCH_ALL.search(bare[at]) or not self.assertions or self.assertions[0] > at:
            return False
        below = range(at + 1, min(self.end, at + 20))
        handler = takewhile(lambda it: is_under(bare[it], bare[at]), below)
        return not any(map(self.source.asserts, (at, *handler)))


class Source:
    def __init__(self, path: str, text: str, language: str) -> None:
        self.path, self.language, self.syntax = path, language, SYNTAXES[language]
        self.lines = text.split("\n")
        text = text.replace("\ufeff", "").replace("\r", " ")
        # Without comments, and then also without what is in strings. Lines keep their numbers.
        self.code = self.syntax.noise.sub(_without_comment, text).split("\n")
        self.bare = self.syntax.noise.sub(_blanked, text).split("\n")
        self.cases = self._cases()
        # The innermost test that each line is in, and the lines that are in none.
        self.case_at = {at: case for case in self.cases for at in range(case.start, case.end)}
        self.rest = [at for at, it in enumerate(self.code) if at not in self.case_at and it.strip()]

    def block_end(self, first: int, limit: int | None = None) -> int:
        """The line after a statement and all that is indented or bracketed under it."""
        indent, depth, end = _indent(self.bare[first]), 0, first + 1
        for at in range(first, min(len(self.bare), limit or len(self.bare))):
            line = self.bare[at]
            if not line.strip(" \t\"'`"):
                end = at + 1 if line.strip() else end
                continue
            level = _indent(line) - indent
            closes = level == 0 and line.lstrip().startswith(("{", "end")) and _CLOSER.match(line)
            if at > first and depth <= 0 and level <= 0 and not closes:
                break
            depth += sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
            end = at + 1
        return end

    def asserts(self, at: int, title: str = "") -> bool:
        """Whether the line can fail a test, which `assert True` cannot."""
        line = self.bare[at]
        if title and self.syntax.test.search(line) and self.language != "js":
            line = line.replace(title, "", 1)
        if not self._helpers.isdisjoint(_WORD.findall(line)):
            return True
        return self._asserts_itself(at, line)

    def _asserts_itself(self, at: int, line: str) -> bool:
        if not ASSERTION.search(line) or _ALWAYS.search(line.rstrip()):
            return False
        if re.match(r"\s*+(?:import|from|use|using|except) |.{0,80}= require\(", line):
            return False
        if not re.search(r"(?i:assert|expect)|\bt\.(?:true|is|ok)\(", line):
            return True
        unfinished = line.rstrip().endswith(("(", ",", "\\", "{", "[", "=>"))
        variable = "$" in self.code[at]
        return unfinished or variable or not all(map(_PLAIN.fullmatch, _WORD.findall(line)))

    @cached_property
    def _helpers(self) -> set[str]:
        """The file's own functions that assert."""
        found, name = set(), None
        for at in self.rest:
            line = self.bare[at]
            defined = _DEFINITION.search(line)
            if defined and (
                _indent(line) == 0 or not defined[0].startswith(("const", "var", "let"))
            ):
                name = (defined[1] or defined[2]) if "require(" not in line else None
            if name and self._asserts_itself(at, line):
                found.add(name)
        return found

    def _cases(self) -> list[Case]:
        headers = [
            (at, it) for at, line in enumerate(self.bare) if (it := self.syntax.test.search(line))
        ]
        # A test ends by the next one that is no deeper, even if a bracket was misread.
        limits: dict[int, int] = {}
        open_: list[int] = []
        kept = []
        for at, match in headers:
            while open_ and _indent(self.bare[open_[-1]]) >= _indent(self.bare[at]):
                limits[open_.pop()] = at
            if len(open_) < _DEEPEST:
                kept.append((at, match))
                open_.append(at)
        found = [case for at, it in kept if (case := self._case(at, it, limits.get(at)))]
        if self.language == "python":  # a second definition takes the first one's place
            return sorted({it.name: it for it in found}.values(), key=lambda it: it.start)
        return found

    def _case(self, at: int, match: re.Match[str], limit: int | None) -> Case | None:
        start, needed = self._decorated_from(at), self.syntax.annotation
        if needed and not any(map(needed.search, self.bare[start : at + 1])):
            return None
        end = self.block_end(at, min(limit or len(self.bare), at + 5000))
        name, title_line, hidden = match.groupdict().get("name"), at, False
        if not name:
            name, title_line = self._title(at, end)
        if self.language == "python" and _indent(self.bare[at]):
            owner = _CLASS.match(self._enclosing(at))
            hidden = not owner or not (owner[2] or owner[1].startswith("Test"))
            name = f"{owner[1]}::{name}" if owner else name
        return Case(self, name, start, at, title_line, end, hidden)

    def _title(self, header: int, end: int) -> tuple[str, int]:
        """The first string, or the first after a table of cases, and its line."""
        at, column = header, 0
        if ".each" in self.bare[header]:
            calls = ((it, _AFTER_TABLE.search(self.code[it])) for it in range(header, end))
            at, column = next(((it, call.end()) for it, call in calls if call), (header, 0))
        text = " ".join(it[:1000] for it in self.code[at : min(end, at + 2)])
        title = _TITLE.search(text, column)
        return (title[2] if title else squeezed(self.code[header])[:80]), at

    def _decorated_from(self, header: int) -> int:
        start, depth = header, 0
        for at in range(header - 1, max(-1, header - 1000), -1):
            line = self.bare[at]
            depth += sum(map(line.count, ")]}")) - sum(map(line.count, "([{"))
            if self.syntax.test.search(line) or self.language in ("js", "go", "shell", "ruby"):
                break
            if depth <= 0 and _DECORATOR.match(line):
                start = at
            elif depth <= 0 and line.strip():
                break
        return start

    def _enclosing(self, at: int) -> str:
        """The nearest class or function above, if it is less indented."""
        index = bisect_right(self._scopes, at - 1)
        above = (self.bare[it] for it in reversed(self._scopes[max(0, index - 200) : index]))
        return next((it for it in above if _indent(it) < _indent(self.bare[at])), "")

    @cached_property
    def _scopes(self) -> list[int]:
        return [at for at, it in enumerate(self.bare) if re.match(r"\s*+class |def |if ", it)]

    @cached_property
    def controls(self) -> dict[int, str]:
        """By line, each statement that can skip or stop tests other than one that it is in."""
        rest, found = set(self.rest), {}
        for at, line in enumerate(self.bare):
            if self.syntax.control.search(line):
                hook = line.lstrip().startswith(("def ", "func ", "collect_ignore"))
                end = self.block_end(at, at + 200) if hook else at + 1
                found[at] = squeezed("".join(self.code[at:end]))
            elif at in rest and (self.syntax.skip.search(line) or at in self.early_exits):
                found[at] = squeezed(self.code[at])
        return found

    @cached_property
    def early_exits(self) -> set[int]:
        """Each `return` or `continue` that passes over an assertion or a test in its function."""
        lines = [at for at, it in enumerate(self.bare) if it.strip()]
        found: set[int] = set()
        # The functions that a line is in, each with its indent and its exits so far.
        functions: list[tuple[int, list[int]]] = [(-1, [])]
        for before, at, after in zip([0, *lines], lines, [*lines[1:], 0], strict=False):
            line = self.bare[at]
            while functions[-1][0] >= _indent(line) and line.lstrip()[0] not in "){":
                functions.pop()
            if any(exits for _, exits in functions) and at in self.case_at and self.asserts(at):
                for _, exits in functions:
                    found.update(exits)
                    exits.clear()
            if _FUNCTION.search(line) and len(functions) < 20:
                functions.append((_indent(line), []))
            between_tests = self.language == "js" and "return" in line
            if _EXIT.search(line) and (at in self.case_at or between_tests):
                # A branch that has made its own assertion may well end there.
                ends_branch = (
                    _indent(self.bare[before]) == _indent(line) > _indent(self.bare[after])
                )
                if not (ends_branch and self.asserts(before)):
                    functions[-1][1].append(at)
        return found

    def added_controls(self, *before: "Source") -> list[int]:
        known = Counter[str]()
        for source in before:
            known |= Counter(source.controls.values())
        found = []
        for at, text in self.controls.items():
            known[text] -= 1
            if known[text] < 0:
                found.append(at)
        return found

    def covered_by(self, at: int) -> list[Case]:
        """The tests that a skip on that line affects."""
        first = at
        while _DECORATOR.match(self.bare[first]) and first < min(at + 50, len(self.bare) - 1):
            first = min(self.block_end(first, first + 50), len(self.bare) - 1)
        end = self.block_end(first, first + 5000)
        below = [it for it in self.cases if at <= it.header < end]
        return below if first > at else below or self.cases


def squeezed(line: str) -> str:
    return "".join(line.split()).replace("'", '"')


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def is_under(line: str, above: str) -> bool:
    return not line.strip() or _indent(line) > _indent(above)


def _without_comment(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n") if match["comment"] else match[0]


def _blanked(match: re.Match[str]) -> str:
    if match["comment"]:
        return "\n" * match[0].count("\n")
    # The lines of a string must not look like the end of the block that it is in.
    return '"' + ("\n" + " " * 80) * match[0].count("\n") + '"'
