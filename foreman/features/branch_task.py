"""The Task that writes the feature branch.

The run's checks of the whole are recorded on it. Once its pull request is open it is an ordinary
Task, which is repaired, checked again and called ready as any other is.
"""

from sqlalchemy import Connection

from foreman.features import records, requests, scope
from foreman.features.state import STORY, Feature
from foreman.model.plans.plan import MAX_NAME_CHARS
from foreman.model.task import FEATURE_BRANCH, Kind
from foreman.pull_requests import polling
from foreman.pull_requests import records as pull_requests
from foreman.queue import tasks
from foreman.text import clip


def write_contract(connection: Connection, task_id: int, feature: Feature) -> None:
    built = scope.of(feature)
    first, *more = built.commands
    tasks.set_columns(
        connection,
        [task_id],
        title=clip(built.title, MAX_NAME_CHARS),
        goal=feature.files[STORY].rpartition("\n## Acceptance criteria\n")[0].strip(),
        acceptance=built.acceptance,
        verification=built.verification,
        boundaries=f"Do not build the rest: {built.lacking}" if built.lacking else "",
        # Each in a shell of its own, as the integration test runs them.
        check_command="\n".join(f"(\n{it}\n)" for it in built.commands) if more else first,
        may_change=list(built.may_change),
        # Agents wrote these, and the brief Approval let them stand.
        trusted_fields=["check", "may_change"],
    )


def hand_over(connection: Connection, run_id: int, feature: Feature) -> None:
    task_id = records.tasks_of(connection, run_id)[FEATURE_BRANCH].id
    lacking = scope.of(feature).lacking
    request_id = None if lacking else requests.unfinished(connection, feature)
    tasks.set_columns(
        connection, [task_id], kind=Kind.TASK, held=False, left_out=lacking, request_id=request_id
    )
    if row := pull_requests.find(connection, task_id):
        pull_requests.change(connection, task_id, taken_over=False)
        pull_requests.note_news(connection, task_id)
        polling.poll_soon(connection, row.repository_id)
