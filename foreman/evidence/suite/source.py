"""The tests in one file, found by their shape, so that no language needs a parser."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from foreman.evidence.suite.syntax import ASSERTION, SYNTAXES

_DEEPEST = 3
_WORD = re.compile(r"\w++")
_CALL = re.compile(r"\b([A-Za-z_]\w*+)!?\(")
_TITLE = re.compile(r"""(["'`])((?:(?!\1).){0,300}+)""")
_DECORATOR = re.compile(r"\s*+(?:@(?!test )|#\[|\[[A-Z])")
_CLOSER = re.compile(r"\s*+(?:[)\]}{]|end\b)")
_CLASS = re.compile(r"\s*+class (\w++)(\((?!object\)|\)))?")
_DEFINITION = re.compile(r"\b(?:def|func|function|fn|fun|void|const|var|let) (\w++)|^(\w++) ?\(\)")
_RETURN = re.compile(
    r"(?:^|[:;{)])\s*+return(?: None| nil| 0| done\(\)| Ok\(\(\)\))?\s*+(?:$|[;}])"
)
# Words that say nothing about what is tested.
_PLAIN = re.compile(
    r"(?i:assert\w*+|expect|should|to(?:Be|Equal)\w*+|(?:strict|deep|is|are)*+(?:equals?|true|false)"
    r"|ok|is|be|to|eq|self|this|t|not|and|none|null|nil|test|it|function|func|def|fn|async|await|var"
    r"|let|const|if|return|done|pass|print|println|console|log|void|public|end|do|testing|\d++)"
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
    end: int
    # Whether it is where its runner would not look, such as in another function.
    hidden: bool = False

    @cached_property
    def lines(self) -> list[str]:
        """Without comments, layout or its own name."""
        title = self.name.rpartition("::")[2]
        found = [
            self.source.code[at].replace(title, "", at == self.header)
            for at in range(self.start, self.end)
        ]
        return [line for it in found if (line := squeezed(it))]

    @cached_property
    def body(self) -> str:
        return re.sub(r",(?=[)\]}])|;", "", "".join(self.lines))

    @cached_property
    def words(self) -> list[str]:
        title = self.name.rpartition("::")[2]
        text = "\n".join(self.source.code[self.start : self.end]).replace(title, "", 1)
        return [it for it in _WORD.findall(text) if it.isdigit() or not _PLAIN.fullmatch(it)]

    @cached_property
    def calls(self) -> set[str]:
        text = "\n".join(self.source.bare[self.header : self.end])
        return {it for it in _CALL.findall(text) if not _PLAIN.fullmatch(it)} & set(self.words)

    @cached_property
    def assertions(self) -> list[int]:
        return [at for at in range(self.header, self.end) if self.source.asserts(at, self.name)]

    @cached_property
    def skips(self) -> list[int]:
        """Lines that may keep it from running or from failing."""
        bare, last = self.source.bare, max(self.assertions, default=-1)
        return [
            at
            for at in range(self.start, self.end)
            if self.source.syntax.skip.search(bare[at]) or (at <= last and _RETURN.search(bare[at]))
        ]


class Source:
    def __init__(self, path: str, text: str, language: str) -> None:
        self.path, self.language, self.syntax = path, language, SYNTAXES[language]
        self.lines = text.split("\n")
        text = text.replace("\ufeff", "").replace("\r", " ")
        # Without comments, and then also without what is in strings. Lines keep their numbers.
        self.code = self.syntax.noise.sub(_without_comment, text).split("\n")
        self.bare = self.syntax.noise.sub(_blanked, text).split("\n")
        self.cases = self._cases()
        inside = {at for case in self.cases for at in range(case.start, case.end)}
        self.rest = [at for at, it in enumerate(self.code) if at not in inside and it.strip()]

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

    def asserts(self, at: int, name: str = "") -> bool:
        """Whether the line can fail a test, which `assert True` cannot."""
        line = self.bare[at].replace(name.rpartition("::")[2], "", 1)
        if not self._helpers.isdisjoint(_WORD.findall(line)):
            return True
        return self._asserts_itself(at, line)

    def _asserts_itself(self, at: int, line: str) -> bool:
        if not ASSERTION.search(line) or _ALWAYS.search(line.rstrip()):
            return False
        if re.match(r"\s*+(?:import|from|use|using) |.{0,80}= require\(", line):
            return False
        if not re.search(r"(?i:assert|expect)|\bt\.(?:true|is|ok)\(", line):
            return True
        unfinished = line.rstrip().endswith(("(", ",", "\\", "{", "["))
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
        name, hidden = match.groupdict().get("name"), False
        if not name:
            title = _TITLE.search(" ".join(it[:400] for it in self.code[at : min(end, at + 2)]))
            name = title[2] if title else squeezed(self.code[at])[:80]
        if self.language == "python" and _indent(self.bare[at]):
            owner = _CLASS.match(self._enclosing(at))
            hidden = not owner or not (owner[2] or owner[1].startswith("Test"))
            name = f"{owner[1]}::{name}" if owner else name
        return Case(self, name, start, at, end, hidden)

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
            elif at in rest and (self.syntax.skip.search(line) or self._leaves_group(at)):
                found[at] = squeezed(self.code[at])
        return found

    def _leaves_group(self, at: int) -> bool:
        above = "".join(self.bare[max(0, at - 1) : at])
        return bool(_RETURN.search(self.bare[at]) and re.search(r"\b(?:describe|suite)\(", above))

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
        return [it for it in self.cases if at <= it.header < end] or self.cases

    def with_lines(self, swaps: list[tuple[int, int, list[str]]]) -> str:
        """Each swap is a range of lines and what to put there. One inside another is left out."""
        lines, done = [], 0
        for start, end, others in sorted(swaps, key=lambda it: (it[0], -it[1])):
            if start >= done:
                lines += self.lines[done:start] + others
                done = end
        return "\n".join(lines + self.lines[done:])


def squeezed(line: str) -> str:
    return "".join(line.split()).replace("'", '"')


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _without_comment(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n") if match["comment"] else match[0]


def _blanked(match: re.Match[str]) -> str:
    if match["comment"]:
        return "\n" * match[0].count("\n")
    # The lines of a string must not look like the end of the block that it is in.
    return '"' + ("\n" + " " * 80) * match[0].count("\n") + '"'
