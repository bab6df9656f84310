"""Reading Tasks, and writing all that a plan says of them."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import ARRAY, BigInteger, Connection, Row, any_, func, literal, select, text, update

from foreman.db.rows import typed
from foreman.db.tables import tasks
from foreman.errors import BadInput
from foreman.model.plans.diff import StoredTask
from foreman.model.plans.plan import DISPATCH_LABEL, PlannedTask, own_labels, trim
from foreman.model.repository import parse_repository
from foreman.model.task import (
    FINISHED,
    LISTED_KINDS,
    PROJECT_KEY,
    BlockedOn,
    Contract,
    Kind,
    Priority,
    TaskRow,
    TaskState,
    identifier,
    parse_identifier,
)
from foreman.queue import runs

# A plan can hold 20,000 Tasks, so each write below is one statement over a JSON array.
_PLANNED = """
    jsonb_to_recordset(CAST(:planned AS jsonb)) AS p(
        position integer, key text, title text, notes text, goal text, acceptance text,
        verification text, boundaries text, priority integer, labels text[], held boolean,
        base_branch text, repository_url text, identity text, check_command text, may_change text[]
    ) JOIN repositories ON repositories.identity = p.identity
"""
_LIFECYCLE_COLUMNS = {"state", "reason", "blocked_on", "remedy"}
_WORDING = ("title", "notes", "goal", "acceptance", "verification", "boundaries")
_PLACING = ("priority", "labels", "held", "base_branch", "repository_url")
_WRITTEN = ", ".join((*_WORDING, *_PLACING, "check_command", "may_change"))
# Whoever writes, a field that changes is not trusted until `trust` says so again.
_STILL_TRUSTED = """ARRAY(SELECT name FROM unnest(trusted_fields) AS name WHERE CASE name
    WHEN 'check' THEN tasks.check_command = p.check_command
    WHEN 'may_change' THEN tasks.may_change = p.may_change
    WHEN 'verification' THEN tasks.verification = p.verification END)"""
_SAYS_THE_SAME = " AND ".join(f"tasks.{name} = p.{name}" for name in _WORDING)
# A Task that is sent to another repository or base starts there afresh.
_STAYS = "(repository_id, tasks.base_branch) IS NOT DISTINCT FROM (repositories.id, p.base_branch)"


def _contract(row: Row[Any]) -> Contract:
    return Contract(row.notes, row.goal, row.acceptance, row.verification, row.boundaries)


def get(connection: Connection, task_id: int, project: str = PROJECT_KEY) -> TaskRow:
    """`project` only spells the id in the refusal."""
    row = connection.execute(select(tasks).where(tasks.c.id == task_id)).one_or_none()
    if row is None:
        raise BadInput(f"There is no Task {identifier(task_id, project)}. See: opsee task list")
    return typed(
        TaskRow,
        row,
        kind=Kind(row.kind),
        contract=_contract(row),
        priority=Priority(row.priority),
        labels=tuple(row.labels),
        state=TaskState(row.state),
        blocked_on=row.blocked_on and BlockedOn(row.blocked_on),
        merges=tuple(row.merges),
        may_change=tuple(row.may_change),
        trusted_fields=frozenset(row.trusted_fields),
    )


def lock(connection: Connection, task_id: int) -> TaskRow:
    """Takes its Run's lock, and reads it under that."""
    runs.lock(connection, get(connection, task_id).initiative_id)
    return get(connection, task_id)


def named(connection: Connection, written: str, *, internal: bool = False) -> TaskRow:
    """The Task that a person means by `OPS-12` or `12`. An `internal` one only if asked for."""
    project = written.strip().upper().rpartition("-")[0]
    task = get(connection, parse_identifier(written), project or PROJECT_KEY)
    if task.kind == Kind.DELETED and not internal:
        raise BadInput(f"{task.identifier} was deleted with its Initiative.")
    if project not in ("", task.project):
        raise BadInput(f"There is no Task {written.strip()}. Did you mean {task.identifier}?")
    if not (internal or task.kind in LISTED_KINDS):
        hint = " For its feature run, use: opsee factory" if task.kind == Kind.FACTORY else ""
        raise BadInput(
            f"{task.identifier} is one of the Foreman's internal Tasks, not a Task of a plan.{hint}"
        )
    return task


def unfinished_among(connection: Connection, task_ids: Sequence[int]) -> Sequence[int]:
    listed = tasks.c.id == any_(literal(list(task_ids), ARRAY(BigInteger)))
    wanted = select(tasks.c.id).where(listed, tasks.c.state.not_in(FINISHED))
    return connection.scalars(wanted.order_by(tasks.c.id)).all()


def spend_retry(connection: Connection, task_id: int) -> None:
    set_columns(connection, [task_id], retries_spent=tasks.c.retries_spent + 1)


def create(
    connection: Connection,
    initiative_id: int,
    url: str,
    task: PlannedTask,
    task_id: int | None = None,
    /,
    **columns: object,
) -> int:
    """One Task in a locked Run. `columns` are those of the table that a plan does not write."""
    task_id = add(connection, initiative_id, url, [task], task_id)[task.key]
    set_columns(connection, [task_id], **columns)
    return task_id


def by_key(connection: Connection, initiative_id: int) -> dict[str, StoredTask]:
    rows = connection.execute(
        text("""
            SELECT t.*, ARRAY(SELECT blocker.key FROM blockers b
                              JOIN tasks blocker ON blocker.id = b.blocker_id
                              WHERE b.task_id = t.id AND NOT b.clash) AS after,
                   CASE WHEN t.repository_id IS DISTINCT FROM i.repository_id
                        THEN t.repository_url END AS repo,
                   EXISTS (SELECT FROM mirrored_issues WHERE task_id = t.id) AS followed
            FROM tasks t JOIN initiatives i ON i.id = t.initiative_id
            WHERE i.id = :initiative AND t.kind = 'task' ORDER BY t.id
        """),
        {"initiative": initiative_id},
    )
    return {
        row.key: StoredTask(
            row.id,
            PlannedTask(
                row.key,
                row.title,
                _contract(row),
                Priority(row.priority),
                own_labels(row.labels),
                frozenset(row.after),
                row.repo,
                row.base_branch,
                ready=not row.held or DISPATCH_LABEL in row.labels,
                check=row.check_command,
                may_change=tuple(row.may_change),
            ),
            TaskState(row.state),
            started=row.attempts > 0,
            mirrored=row.issue_key is not None,
            follows=row.issue_key if row.followed else None,
        )
        for row in rows
    }


def agent_written(connection: Connection, initiative_id: int) -> Sequence[str]:
    marked = select(tasks.c.identifier).where(tasks.c.initiative_id == initiative_id)
    return connection.scalars(marked.where(tasks.c.by_agent).order_by(tasks.c.id)).all()


def respell_repository(connection: Connection, initiative_id: int, url: str) -> None:
    """An Initiative's newest spelling wins: it is the one that works for its author today."""
    connection.execute(
        text("""
            UPDATE tasks SET repository_url = :url
            WHERE initiative_id = :initiative AND repository_url <> :url
              AND repository_id = (SELECT id FROM repositories WHERE identity = :identity)
        """),
        {"initiative": initiative_id, "url": url, "identity": parse_repository(url).identity},
    )


def know_repositories(connection: Connection, identities: Iterable[str]) -> None:
    connection.execute(
        text("""
            INSERT INTO repositories (identity)
            SELECT wanted FROM unnest(CAST(:identities AS text[])) AS wanted
            WHERE NOT EXISTS (SELECT FROM repositories WHERE identity = wanted)
            ORDER BY wanted ON CONFLICT DO NOTHING
        """),
        {"identities": list(identities)},
    )


def add(
    connection: Connection,
    initiative_id: int,
    url: str,
    planned: Sequence[PlannedTask],
    only_id: int | None = None,
) -> dict[str, int]:
    """The new ids by key. They rise in the plan's order, which is the Tasks' age.
    `url` is the repository of each that names none."""
    added = connection.execute(
        text(f"""
            INSERT INTO tasks (id, initiative_id, repository_id, project, key, {_WRITTEN})
            SELECT coalesce(:id, nextval('tasks_id_seq')), :initiative, repositories.id,
                   (SELECT project FROM initiatives WHERE id = :initiative), key, {_WRITTEN}
            FROM {_PLANNED} ORDER BY position RETURNING key, id
        """),
        {"id": only_id, "initiative": initiative_id, "planned": _as_json(connection, url, planned)},
    )
    return {row.key: row.id for row in added}


def rewrite(
    connection: Connection, initiative_id: int, url: str, planned: Sequence[PlannedTask]
) -> None:
    connection.execute(
        text(f"""
            UPDATE tasks SET ({_WRITTEN}) = (p.{_WRITTEN.replace(", ", ", p.")}),
                repository_id = repositories.id, trusted_fields = {_STILL_TRUSTED},
                drafted_verification = CASE WHEN {_SAYS_THE_SAME} THEN drafted_verification END,
                branch_id = CASE WHEN {_STAYS} THEN branch_id END,
                workspace_host_id = CASE WHEN {_STAYS} THEN workspace_host_id END
            FROM {_PLANNED} WHERE tasks.initiative_id = :initiative AND tasks.key = p.key
        """),
        {"initiative": initiative_id, "planned": _as_json(connection, url, planned)},
    )


def trust(connection: Connection, fields: Mapping[int, Collection[str]]) -> None:
    """Notes, by Task, the fields that a person has written as they now stand."""
    given = [{"id": task_id, "names": sorted(names)} for task_id, names in fields.items() if names]
    if given:
        connection.execute(
            text("""
                UPDATE tasks
                SET trusted_fields = ARRAY(SELECT DISTINCT unnest(trusted_fields || p.names))
                FROM jsonb_to_recordset(CAST(:given AS jsonb)) AS p(id bigint, names text[])
                WHERE tasks.id = p.id AND NOT trusted_fields @> p.names
            """),
            {"given": json.dumps(given)},
        )


def hold_all(connection: Connection, inbox_id: int) -> None:
    """Holds every Task of an Inbox. One that was Ready keeps the label, for when it moves."""
    loose = update(tasks).where(tasks.c.initiative_id == inbox_id, ~tasks.c.held)
    labels = func.array_append(tasks.c.labels, DISPATCH_LABEL)
    connection.execute(loose.values(held=True, labels=labels))


def set_columns(connection: Connection, task_ids: Sequence[int], **columns: object) -> None:
    assert not columns.keys() & _LIFECYCLE_COLUMNS, "only the lifecycle moves a Task"
    if task_ids and columns:
        chosen = tasks.c.id == any_(literal(list(task_ids), ARRAY(BigInteger)))
        connection.execute(update(tasks).where(chosen).values(columns))


def _as_json(connection: Connection, url: str, planned: Sequence[PlannedTask]) -> str:
    identities = {it: parse_repository(it).identity for it in {t.repo or url for t in planned}}
    know_repositories(connection, set(identities.values()))
    return json.dumps(
        [
            {
                "position": position,
                "key": task.key,
                "title": task.title,
                "priority": task.priority,
                "labels": task.labels,
                "held": not task.ready,
                "base_branch": task.base,
                "check_command": task.check,
                "may_change": task.may_change,
                "repository_url": task.repo or url,
                "identity": identities[task.repo or url],
                **{name: trim(section) for name, section in vars(task.contract).items()},
            }
            for position, task in enumerate(planned)
        ],
        ensure_ascii=False,
    )
