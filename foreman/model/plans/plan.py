"""A plan, and the rules that hold whichever format it was written in."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from foreman.errors import BadInput
from foreman.model.document import LONGEST_LIST, Node
from foreman.model.plans.commands import CODE_SPAN, command_in
from foreman.model.recipe import values as recipe_values
from foreman.model.repository import parse_repository
from foreman.model.task import STATUS_LABELS, Contract, Priority, TaskState
from foreman.text import clip, suggest

MAX_BYTES = 20 * 1000 * 1000
MAX_TASKS = LONGEST_LIST
MAX_NAME_CHARS = 255
MAX_LABELS = 50
MAX_GLOBS = 200
MAX_CHECK_CHARS = 4000
FIELDS = ("key", "priority", "labels", "after", "repo", "base", "ready", "check", "may_change")
DISPATCH_LABEL = STATUS_LABELS[TaskState.TODO]

_NOTHING = {"none", "n/a", "-"}
_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}
# What git refuses in a branch's name, and a dash that would make it an option.
_NOT_A_BRANCH = re.compile(r"^[-/]|[\0- ~^:?*\[\\\x7f]|\.\.|@\{|//|(^|/)\.|(\.lock|[/.])$|^HEAD$")
_STRAY_CHECK = re.compile(
    r"^[ #*_-]{0,12}(check|may[ _-]change)[*_]{0,2}:[*_]{0,2} +(.{1,255})$",
    re.IGNORECASE | re.MULTILINE,
)
# What is left of a command that went on in the next line, or that YAML read as a list.
_CUT_SHORT = re.compile(r"\A[-|>]|(\\|\||&&)\Z")


@dataclass(frozen=True)
class PlannedTask:
    key: str
    title: str
    contract: Contract
    priority: Priority = Priority.MEDIUM
    labels: tuple[str, ...] = ()
    after: frozenset[str] = frozenset()
    repo: str | None = None  # the Initiative's, if absent
    base: str | None = None  # the default branch, if absent
    ready: bool = True  # whether it has the dispatch label
    check: str = ""  # a Gate for this Task alone
    may_change: tuple[str, ...] = ()  # the tests and protected paths that it is meant to loosen

    @property
    def wording(self) -> tuple[object, ...]:
        """What it asks for and how that is judged, as opposed to when and where it runs."""
        return self.title, self.contract, self.check, self.may_change


@dataclass(frozen=True)
class FinishedItem:
    title: str
    abandoned: bool = False


@dataclass(frozen=True)
class Plan:
    title: str
    idea: str
    tasks: tuple[PlannedTask, ...]
    # What was read one way, and may have been meant another.
    doubts: tuple[str, ...] = field(default=(), compare=False)
    format: str = "Foreman"
    # From another tool's plan: the items that get no turn, and what each item comes after.
    finished: Mapping[str, FinishedItem] = field(default_factory=dict)
    graph: Mapping[str, frozenset[str]] = field(default_factory=dict)
    unique_keys: bool = False  # no other plan for the repository has them


@dataclass
class Draft:
    """A Task as it was written: each field's place and its values."""

    place: str  # such as `line 7`; empty for a Task that was not written in a file
    title: str
    fields: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    sections: dict[str, str] = field(default_factory=dict)
    # Each passage in which a field may have been written by mistake.
    prose: list[str] = field(default_factory=list)

    def refusal(self, problem: str, place: str | None = None) -> BadInput:
        where = f"{place or self.place}: " if self.place else ""
        return BadInput(f'{where}Task "{clip(self.title, 80)}" {problem}')

    def place_of(self, name: str) -> str:
        return self.fields[name][0] if name in self.fields else self.place

    def values(self, name: str) -> list[str]:
        written = self.fields[name][1] if name in self.fields else []
        return [value.strip() for value in written if value.strip()]


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"the plan is over the limit of {MAX_BYTES // 1000**2} MB. Split it.")


def fits_no_format(why: str) -> BadInput:
    return BadInput(
        f"{why}. The formats that can be read are the Foreman's own, spec-kit, Kiro, OpenSpec, "
        "Task Master, Beads, Ralph, Backlog.md, a step-by-step plan and a checklist of - [ ] items."
    )


def one_too_many(draft: Draft) -> BadInput:
    return draft.refusal(f"is past the limit of {MAX_TASKS:,} Tasks. Split the plan.")


def assemble(
    title: str,
    idea: str,
    drafts: Sequence[Draft],
    doubts: Sequence[str] = (),
    outside: Collection[str] = (),
) -> Plan:
    title = composed(" ".join(title.split()))
    if not 0 < len(title) <= MAX_NAME_CHARS:
        raise BadInput(f"the plan needs a title of 1 to {MAX_NAME_CHARS} characters.")
    by_key: dict[str, Draft] = {}
    tasks = []
    for draft in drafts:
        task = task_from(draft)
        if (first := by_key.setdefault(task.key, draft)) is not draft:
            raise draft.refusal(
                f'has the duplicate key "{task.key}", first used on '
                f"{first.place_of('key')}. Give it a key of its own.",
                draft.place_of("key"),
            )
        tasks.append(task)
    unmeant = _NOTHING - by_key.keys() - set(outside)
    tasks = [replace(t, after=t.after - unmeant) if t.after & unmeant else t for t in tasks]
    _check_order(tasks, by_key, outside)
    strays = (doubt for task in tasks if (doubt := _stray_check(task)))
    return Plan(title, idea.strip(), tuple(tasks), (*doubts, *strays))


def _stray_check(task: PlannedTask) -> str | None:
    text = "\n".join(vars(task.contract).values())
    for match in _STRAY_CHECK.finditer(text):
        name = "check" if match[1].lower() == "check" else "may_change"
        if not getattr(task, name) and (name != "check" or command_in(match[2])):
            return (
                f'Task "{task.key}" has "{match[1]}: {clip(match[2], 80)}" in its text, where it '
                f'has no effect. Write it as the field "{name}", above the first section.'
            )
    return None


def task_from(draft: Draft) -> PlannedTask:
    title = composed(" ".join(draft.title.split()))
    if not 0 < len(title) <= MAX_NAME_CHARS:
        raise draft.refusal(f"needs a title of 1 to {MAX_NAME_CHARS} characters.")
    key = as_key(" ".join(draft.values("key"))) or slug(title)
    if not 0 < len(key) <= MAX_NAME_CHARS or "," in key:
        raise draft.refusal(
            f"needs a key of 1 to {MAX_NAME_CHARS} characters, with no comma.",
            draft.place_of("key"),
        )
    priority = " ".join(draft.values("priority")).lower() or "medium"
    priorities = {level.name.lower(): level for level in Priority}
    if priority not in priorities:
        raise draft.refusal(
            f'has the unknown priority "{clip(priority, 80)}". Use {", ".join(priorities)}.',
            draft.place_of("priority"),
        )
    labels = own_labels(_listed(draft.values("labels")))
    if len(labels) > MAX_LABELS or any(len(label) > MAX_NAME_CHARS for label in labels):
        raise draft.refusal(
            f"may have {MAX_LABELS} labels of {MAX_NAME_CHARS} characters at most.",
            draft.place_of("labels"),
        )
    contract = Contract(**{name: trim(text) for name, text in draft.sections.items()})
    after = frozenset(as_key(name) for name in _listed(draft.values("after")))
    place = _repo(draft), _base(draft)
    checks = _check(draft), _may_change(draft)
    return PlannedTask(
        key, title, contract, priorities[priority], labels, after, *place, _ready(draft), *checks
    )


def _check(draft: Draft) -> str:
    """Several commands are the lines of one script."""
    command = trim("\n".join(draft.values("check")))
    if span := CODE_SPAN.fullmatch(command):
        command = span["code"].strip()
    if command.lower() in _NOTHING:
        return ""
    if len(command) > MAX_CHECK_CHARS:
        problem = f"is over {MAX_CHECK_CHARS:,} characters. Put it in a script."
    elif "\xa0" in command:
        problem = "has a no-break space in it. Retype its spaces."
    elif re.search(r"^(`|~~~)", command, re.MULTILINE):
        problem = "is not only a shell command. Other text can go under Verification."
    elif _CUT_SHORT.search(command):
        problem = "is not a whole command. Write it on one line, and in YAML put it in quotes."
    else:
        return command
    raise draft.refusal(f'has a "check" that {problem}', draft.place_of("check"))


def _may_change(draft: Draft) -> tuple[str, ...]:
    written = _listed(line for it in draft.values("may_change") for line in it.split("\n"))
    if len(written) == 1 and written[0].lower() in _NOTHING:
        return ()
    place, written = draft.place_of("may_change"), [glob.strip("`") for glob in written]
    if several := next((it for it in written if re.search(r"(\.\w+|[*/])\s+\S", it)), None):
        said = f'has "{clip(several, 80)}" in "may_change". Put commas between its globs.'
        raise draft.refusal(said, place)
    if len(written) > MAX_GLOBS or any(len(glob) > MAX_NAME_CHARS for glob in written):
        most = f"{MAX_GLOBS} globs of {MAX_NAME_CHARS} characters"
        raise draft.refusal(f'may have {most} at most in "may_change".', place)
    try:
        globs = [recipe_values.pattern(Node(clip(it, 80), it), "may_change") for it in written]
    except BadInput as error:
        raise draft.refusal(f"has the bad glob {error}", place) from None
    # To git, exclusions alone would mean every other file.
    if globs and all(glob.startswith("!") for glob in globs):
        raise draft.refusal('has only exclusions in "may_change". Name what may change.', place)
    return tuple(dict.fromkeys(globs))


def _repo(draft: Draft) -> str | None:
    if not (written := " ".join(draft.values("repo")).strip("<>")):
        return None
    try:
        return parse_repository(written).url
    except BadInput as error:
        raise draft.refusal(f'has a bad "repo". {error}', draft.place_of("repo")) from None


def _base(draft: Draft) -> str | None:
    base = " ".join(draft.values("base")).removeprefix("refs/heads/")
    if len(base) > MAX_NAME_CHARS or _NOT_A_BRANCH.search(base):
        problem = f'has the base "{clip(base, 80)}", which is not a name that a branch can have.'
        raise draft.refusal(problem, draft.place_of("base"))
    return base or None


def _ready(draft: Draft) -> bool:
    answer = " ".join(draft.values("ready")).lower() or "yes"
    if answer not in _ANSWERS:
        raise draft.refusal('needs "ready" to be yes or no.', draft.place_of("ready"))
    return _ANSWERS[answer]


def own_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """The dispatch label is not kept with the others: it follows from the Task's state."""
    return tuple(label for label in dict.fromkeys(labels) if label.lower() != DISPATCH_LABEL)


def composed(text: str) -> str:
    """An accent can be a part of its letter or follow it, and both look the same."""
    return unicodedata.normalize("NFC", text)


def slug(title: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", composed(title).lower()))


def as_key(written: str) -> str:
    return " ".join(composed(written).lower().split())


def _listed(values: Iterable[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def trim(text: str) -> str:
    """Drops the blank lines around a section, but not the indentation of its first line."""
    return "\n".join(line.rstrip() for line in text.split("\n")).strip("\n")


def _check_order(
    tasks: Sequence[PlannedTask], by_key: dict[str, Draft], outside: Collection[str]
) -> None:
    for task in tasks:
        if unknown := sorted(key for key in task.after if key not in by_key and key not in outside):
            draft, key = by_key[task.key], clip(unknown[0], 80)
            known = [it for it in (*by_key, *outside) if it != task.key]
            remedy = suggest(key, known) if 0 < len(known) <= 30 else "Check its spelling."
            raise draft.refusal(
                f'comes after the unknown key "{key}". {remedy}', draft.place_of("after")
            )
    refuse_cycle(tasks, by_key)


def refuse_cycle(tasks: Iterable[PlannedTask], drafts: Mapping[str, Draft]) -> None:
    try:
        TopologicalSorter({task.key: sorted(task.after) for task in tasks}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        draft = drafts.get(cycle[0]) or Draft("", cycle[0])
        raise draft.refusal(
            f"is in a cycle: {clip(' after '.join(cycle), 500)}. Remove one of these.",
            draft.place_of("after"),
        ) from None
