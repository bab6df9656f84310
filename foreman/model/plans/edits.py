"""Changes to an Initiative's Tasks that come a few at a time, and not as a whole plan."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from foreman.errors import BadInput
from foreman.model.plans.diff import (
    Change,
    StoredTask,
    change_for,
    departs_from_issue,
    is_moved,
    respelt,
    with_stored_names,
)
from foreman.model.plans.finished import settled
from foreman.model.plans.markdown import read_contract
from foreman.model.plans.own_checks import NEED_A_PERSON
from foreman.model.plans.plan import (
    DISPATCH_LABEL,
    MAX_NAME_CHARS,
    MAX_TASKS,
    Draft,
    Plan,
    PlannedTask,
    as_key,
    refuse_cycle,
    slug,
    task_from,
)
from foreman.model.task import (
    FINISHED,
    SECTION_TITLES,
    STATUS_LABELS,
    Contract,
    TaskState,
    identifier,
)
from foreman.text import clip, suggest

MAX_TEXT_CHARS = 1_000_000

_STATUS_LABELS = set(STATUS_LABELS.values()) - {DISPATCH_LABEL}


@dataclass(frozen=True)
class ListEdit:
    replace: bool = False
    add: Sequence[str] = ()
    remove: Sequence[str] = ()

    def applied_to(self, items: Iterable[str]) -> list[str]:
        removed = {item.lower() for item in self.remove}
        kept = [] if self.replace else [item for item in items if item.lower() not in removed]
        present = {item.lower() for item in kept}
        return [*kept, *(item for item in self.add if item.lower() not in present)]


@dataclass(frozen=True)
class Edit:
    """What is None stays as it is. With no `task_id`, it describes a new Task."""

    task_id: int | None = None
    key: str | None = None
    title: str | None = None
    description: str | None = None
    sections: Mapping[str, str] = field(default_factory=dict)
    priority: str | None = None
    repo: str | None = None
    base: str | None = None
    labels: ListEdit = ListEdit()
    after: ListEdit = ListEdit()
    check: str | None = None
    may_change: str | None = None  # globs, between commas

    @property
    def written(self) -> frozenset[str]:
        """Of the fields that need a person, those that it gives whole."""
        given = {
            "check": self.check is not None,
            "may_change": self.may_change is not None,
            "verification": self.description is not None or "verification" in self.sections,
        }
        return frozenset(name for name in given if given[name])


@dataclass(frozen=True)
class FiledTask:
    task: PlannedTask
    change: Change
    id: int | None
    retried: bool = False  # it was blocked, and has been given the dispatch label again
    written: frozenset[str] = frozenset()  # of the fields that need a person, those just given


@dataclass(frozen=True)
class InitiativeTasks:
    """An Initiative's Tasks by key, its project's key and its repository."""

    tasks: Mapping[str, StoredTask]
    project: str
    home: str | None

    @property
    def names(self) -> dict[str, str]:
        """Each Task's key, by every way in which it may be named."""
        names = {}
        for key, stored in self.tasks.items():
            names[as_key(key)] = key
            names[str(stored.id)] = names[identifier(stored.id, self.project).lower()] = key
        return names | {key: key for key in self.tasks}


def free_key(title: str, taken: Container[str]) -> str:
    stem = slug(title)[: MAX_NAME_CHARS - 10] or "task"
    keys = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
    return next(key for key in keys if key not in taken)


def file_edits(
    existing: InitiativeTasks, edits: Sequence[Edit], *, reconcile: bool = False
) -> list[FiledTask]:
    """What becomes of each edit's Task and then, to reconcile, of each that was left out."""
    if len(edits) > MAX_TASKS:
        raise BadInput(f"At most {MAX_TASKS:,} Tasks can be filed at once.")
    by_id = {stored.id: key for key, stored in existing.tasks.items()}
    keyed: dict[str, Edit] = {}
    for edit in edits:
        key = _key_of(edit, existing, by_id, reconcile=reconcile)
        if keyed.setdefault(key, edit) is not edit:
            raise BadInput(f'Task "{key}" is given twice. Give each Task a key of its own.')
    names = existing.names | {key: key for key in keyed}
    filed = [_file(existing, key, edit, names) for key, edit in keyed.items()]
    return _completed(existing, filed, reconcile=reconcile)


def file_plan(existing: InitiativeTasks, plan: Plan, *, reconcile: bool) -> list[FiledTask]:
    """The same for a plan's Tasks, which are whole and are known by their keys."""
    planned, finished = settled(plan, existing.tasks)
    planned = with_stored_names(planned, existing.tasks)
    names = existing.names | {task.key: task.key for task in planned}
    filed = []
    for written in planned:
        stored = existing.tasks.get(written.key)
        after = frozenset(names[name] for name in written.after)
        task = respelt(replace(written, after=after), stored, existing.home)
        if stored is None:
            filed.append(FiledTask(task, Change.ADDED, None, written=NEED_A_PERSON))
            continue
        change = _change(task, stored)
        if change != Change.UNCHANGED and not reconcile:
            raise BadInput(
                f'{identifier(stored.id, existing.project)} already has the key "{task.key}", and '
                "differs. Use another key, or change it with: opsee initiative reconcile"
            )
        # As with a submit, only new wording runs a blocked Task again.
        reopened = change == Change.REWRITTEN and change_for(task, stored) == Change.REOPENED
        retried = reopened and task.ready and not task.contract.refusal()
        filed.append(FiledTask(task, change, stored.id, retried, NEED_A_PERSON))
    for key, change in finished.items():
        filed.append(FiledTask(existing.tasks[key].planned, change, existing.tasks[key].id))
    return _completed(existing, filed, reconcile=reconcile)


def _completed(
    existing: InitiativeTasks, filed: list[FiledTask], *, reconcile: bool
) -> list[FiledTask]:
    if reconcile:
        given = {it.task.key for it in filed}
        filed += [_left_out(stored) for key, stored in existing.tasks.items() if key not in given]
        _refuse_to_strand(filed)
    graph = {key: stored.planned for key, stored in existing.tasks.items()}
    graph |= {it.task.key: it.task for it in filed if it.change != Change.KEPT}
    refuse_cycle(graph.values(), {})
    return filed


def _key_of(
    edit: Edit, existing: InitiativeTasks, by_id: Mapping[int, str], *, reconcile: bool
) -> str:
    if edit.task_id is not None:
        if edit.task_id not in by_id:
            raise BadInput(f"Task {edit.task_id} is not one of this Initiative's own Tasks.")
        return by_id[edit.task_id]
    key = as_key(edit.key or "") or slug(edit.title or "")
    key = (
        next((it for it in existing.tasks if as_key(it) == key), key) if not key.isascii() else key
    )
    if key in existing.tasks and not reconcile:
        holder = identifier(existing.tasks[key].id, existing.project)
        raise BadInput(f'{holder} already has the key "{key}". Edit that Task, or use another key.')
    return key


def _file(existing: InitiativeTasks, key: str, edit: Edit, names: Mapping[str, str]) -> FiledTask:
    stored = existing.tasks.get(key)
    old = stored.planned if stored else PlannedTask(key, "", Contract(), ready=False)
    labels = _labels(edit.labels, stored, old)
    wanted = DISPATCH_LABEL in (label.lower() for label in labels)
    after = replace(
        edit.after,
        add=_resolve(edit.after.add, names),
        remove=_resolve(edit.after.remove, names),
    )
    fields = {
        "key": [key],
        "priority": [edit.priority or old.priority.name],
        "labels": labels,
        "after": after.applied_to(old.after),
        "repo": [(old.repo or "") if edit.repo is None else edit.repo],
        "base": [(old.base or "") if edit.base is None else edit.base],
        "check": [old.check if edit.check is None else edit.check],
        "may_change": list(old.may_change) if edit.may_change is None else [edit.may_change],
    }
    draft = Draft(
        "",
        old.title if edit.title is None else edit.title,
        {name: ("", values) for name, values in fields.items()},
        _sections(edit, old.contract),
    )
    # Only a Task that waits for its turn can lack the label.
    ready = wanted or (stored is not None and stored.state != TaskState.TODO)
    task = respelt(replace(task_from(draft), ready=ready), stored, existing.home)
    if stored is None:
        return FiledTask(task, Change.ADDED, None, written=edit.written)
    change = _change(task, stored)
    retried = wanted and stored.state == TaskState.BLOCKED and change != Change.KEPT
    return FiledTask(task, change, stored.id, retried, edit.written)


def _labels(edit: ListEdit, stored: StoredTask | None, old: PlannedTask) -> list[str]:
    edit = replace(edit, add=_split(edit.add), remove=_split(edit.remove))
    state = stored.state if stored else TaskState.TODO
    added = {label.lower() for label in edit.add}
    by_hand = added if DISPATCH_LABEL in added else {*added, *map(str.lower, edit.remove)}
    if not edit.replace and (status := sorted(by_hand & _STATUS_LABELS)):
        raise BadInput(
            f'"{status[0]}" follows the Task\'s state, so only the Foreman sets it. To run a '
            f"blocked Task again, give it {DISPATCH_LABEL}."
        )
    finished = state in (TaskState.IN_REVIEW, *FINISHED)
    if finished and DISPATCH_LABEL in added and not edit.replace:
        raise BadInput(f'Task "{old.key}" is {state}, so it is not dispatched again.')
    worn = [*old.labels, *([DISPATCH_LABEL] if old.ready and state == TaskState.TODO else [])]
    return [label for label in edit.applied_to(worn) if label.lower() not in _STATUS_LABELS]


def _split(written: Iterable[str]) -> list[str]:
    return [part.strip() for item in written for part in item.split(",") if part.strip()]


def _resolve(written: Iterable[str], names: Mapping[str, str]) -> list[str]:
    wanted = [as_key(name) for name in _split(written)]
    if unknown := [name for name in wanted if name not in names]:
        raise BadInput(
            f'"{clip(unknown[0], 80)}" is neither the id nor the key of a Task in this Initiative.'
        )
    return [names[name] for name in wanted]


def _sections(edit: Edit, old: Contract) -> dict[str, str]:
    if sum(map(len, (edit.description or "", *edit.sections.values()))) > MAX_TEXT_CHARS:
        raise BadInput(f"A Task's description may have {MAX_TEXT_CHARS:,} characters at most.")
    for name in edit.sections:
        if name not in SECTION_TITLES:
            raise BadInput(f'There is no section "{name}". {suggest(name, SECTION_TITLES)}')
    try:
        contract = old if edit.description is None else read_contract(edit.description)
    except BadInput as error:
        raise BadInput(f"The description: {error}") from None
    return vars(contract) | dict(edit.sections)


def _change(task: PlannedTask, stored: StoredTask) -> Change:
    old = stored.planned
    if task == old:
        return Change.UNCHANGED
    if departs_from_issue(task, stored):
        return Change.KEPT
    if stored.state == TaskState.TODO and not stored.started:
        return Change.REWRITTEN
    if replace(task, labels=old.labels, priority=old.priority, ready=old.ready) == old:
        return Change.RELABELLED
    if stored.state == TaskState.BLOCKED and not (stored.started and is_moved(task, stored)):
        return Change.REWRITTEN
    return Change.KEPT


def _left_out(stored: StoredTask) -> FiledTask:
    if not stored.is_movable:
        return FiledTask(stored.planned, Change.KEPT, stored.id)
    return FiledTask(replace(stored.planned, after=frozenset()), Change.LEFT_OUT, stored.id)


def _refuse_to_strand(filed: Sequence[FiledTask]) -> None:
    """Quietly removing the edge would let a Task start without what it needs."""
    left_out = {it.task.key for it in filed if it.change == Change.LEFT_OUT}
    for it in filed:
        if it.change != Change.KEPT and (missing := sorted(it.task.after & left_out)):
            raise BadInput(
                f'Task "{it.task.key}" comes after "{missing[0]}", which is left out. '
                "List that one too, or say what this one now comes after."
            )
