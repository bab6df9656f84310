"""What `status` and the Dashboard's first page both show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from foreman.fleet import accounts, control_plane, hosts
from foreman.model.dispatch import DispatchState
from foreman.model.fleet.account import AccountStatus
from foreman.model.fleet.host import Host
from foreman.model.situation import Section, Situation, situation_of
from foreman.model.task_view import TaskView
from foreman.queue import breakers, runs
from foreman.views import faults, status
from foreman.views.morning.review_text import Fault, ListedTask, halted
from foreman.views.task import tasks

_MOST_BLOCKED = 200


@dataclass(frozen=True)
class HaltedRun:
    initiative: int
    title: str
    reason: str


@dataclass(frozen=True)
class Fleet:
    accounts: Sequence[AccountStatus]
    hosts: Sequence[Host]
    workers: Sequence[status.Worker]
    last_tick_at: datetime | None
    beat_alive: bool
    queues: status.Queues
    halts: Sequence[HaltedRun]
    attached: Sequence[status.Attached]
    # Of the control plane. An Account's or a host's are in its own row.
    faults: Sequence[Fault]
    # The newest of the Tasks that are blocked or held, or wait for a green base.
    blocked: Sequence[ListedTask]

    @property
    def free_slots(self) -> Mapping[str, int]:
        return {it.account.name: it.open_slots for it in self.accounts}

    @property
    def warnings(self) -> list[str]:
        return [*(f"{it.text} {it.remedy}" for it in self.faults), *self.notes]

    @property
    def notes(self) -> list[str]:
        at_work = {worker.account for worker in self.workers if worker.account}
        removed = sorted(at_work - {it.account.name for it in self.accounts})
        return [
            *(f'Account "{name}" was removed, and its last work is finishing.' for name in removed),
            *self.queues.unseen,
        ]


def now(connection: Connection) -> Fleet:
    statuses, present = accounts.statuses(connection), hosts.present(connection)
    return Fleet(
        accounts=statuses,
        hosts=present,
        workers=status.workers(connection),
        last_tick_at=control_plane.last_ticked(connection),
        beat_alive=control_plane.beat_alive(connection),
        queues=status.queues(connection, statuses),
        halts=[
            HaltedRun(run_id, runs.get(connection, run_id).title, halted(halts) or "")
            for run_id, halts in breakers.halted_runs(connection).items()
        ],
        attached=status.attached(connection),
        faults=list(faults.of_the_control_plane(connection, present)),
        blocked=_blocked(connection),
    )


def _blocked(connection: Connection) -> list[ListedTask]:
    ids = status.may_be_stopped(connection, _MOST_BLOCKED)
    views = tasks.list_tasks(connection, None, only=ids) if ids else []
    return [
        ListedTask(task.identifier, task.title, it.reason, it.remedy)
        for task in views
        if (it := situation_of(task)).needs_person and not _is_said_elsewhere(task, it)
    ]


def _is_said_elsewhere(task: TaskView, situation: Situation) -> bool:
    """A halt or a fault has a line of its own, but a red base has none."""
    is_scheduled = task.dispatch and task.dispatch.state == DispatchState.SCHEDULED
    is_stalled = situation.section == Section.STALLED and not is_scheduled
    return bool(is_stalled or task.feature_run or task.attached_by)
