"""What `status` and the Dashboard's first page both show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from foreman.fleet import accounts, control_plane, hosts
from foreman.model.fleet.account import AccountStatus
from foreman.model.fleet.host import Host
from foreman.queue import breakers, runs
from foreman.views import status
from foreman.views.review_text import halted
from foreman.views.why import RESTART_BEAT, open_slots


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

    @property
    def free_slots(self) -> Mapping[str, int]:
        return {it.account.name: open_slots(it) for it in self.accounts}

    @property
    def warnings(self) -> list[str]:
        dead = f"Beat is dead, so no work is rescued, retried or watched. {RESTART_BEAT}"
        at_work = {worker.account for worker in self.workers if worker.account}
        removed = sorted(at_work - {it.account.name for it in self.accounts})
        return [
            *([] if self.beat_alive else [dead]),
            *(f'Account "{name}" was removed, and its last work is finishing.' for name in removed),
            *self.queues.unseen,
        ]


def now(connection: Connection) -> Fleet:
    statuses = accounts.statuses(connection)
    return Fleet(
        accounts=statuses,
        hosts=hosts.present(connection),
        workers=status.workers(connection),
        last_tick_at=control_plane.last_ticked(connection),
        beat_alive=control_plane.beat_alive(connection),
        queues=status.queues(connection, statuses),
        halts=[
            HaltedRun(run_id, runs.get(connection, run_id).title, halted(halts) or "")
            for run_id, halts in breakers.halted_runs(connection).items()
        ],
        attached=status.attached(connection),
    )
