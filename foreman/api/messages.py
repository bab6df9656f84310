"""Between the API's messages and the model."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from grpc import ServicerContext

from foreman.api.auth import who
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated import runs_pb2, tasks_pb2
from foreman.errors import BadInput
from foreman.model.fleet.account import DEFAULT_CAP, Account, AccountStatus, SourceKind
from foreman.model.fleet.account_limits import Sharing
from foreman.model.fleet.host import Host
from foreman.model.task import identifier
from foreman.model.task_view import TaskView
from foreman.model.turn import Limits
from foreman.queue.record.events import EventRow
from foreman.text import clip, one_line, rfc3339
from foreman.views.fleet import Fleet
from foreman.views.status import Worker


def limits_from(message: pb.Limits, old: Limits | None = None) -> Limits:
    given = {it.name: value or None for it, value in message.ListFields()}
    return replace(old or Limits(), **given)


def reports_from(message: pb.Account | pb.UpdateAccountRequest) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, message.reports))))


def caller(context: ServicerContext, claimed: str) -> str:
    return clip(one_line(who(context, claimed)), 100) or "someone"


def sharing_from(message: pb.Sharing, old: Sharing) -> Sharing:
    given = {it.name: value or getattr(Sharing, it.name) for it, value in message.ListFields()}
    return replace(old, **given)


def account_from(message: pb.Account) -> Account:
    if message.source_kind not in list(SourceKind):
        raise BadInput("An Account needs one of --config-dir, --key-env and --command.")
    vendor = message.vendor.lower()
    return Account(
        name=message.name,
        vendor=vendor,
        source_kind=SourceKind(message.source_kind),
        source=message.source,
        cap=message.cap if message.HasField("cap") else DEFAULT_CAP,
        model=message.model or None,
        env=dict(message.env),
        limits=limits_from(message.limits),
        reserve=message.reserve,
        sharing=sharing_from(message.sharing, Sharing()),
        reports=reports_from(message),
        # A command may know nothing of review turns, and would take one for more work.
        reviews=message.reviews if message.HasField("reviews") else vendor != "command",
        command=message.command if message.HasField("command") else None,
        pass_as=message.pass_as or None,
        login_file=message.login_file or None,
    )


def account(status: AccountStatus) -> pb.Account:
    it = status.account
    return pb.Account(
        name=it.name,
        vendor=it.vendor,
        cap=it.cap,
        source_kind=it.source_kind,
        source=it.source,
        model=it.model,
        env=it.env,
        limits=pb.Limits(**asdict(it.limits)),
        reserve=it.reserve,
        sharing=pb.Sharing(**asdict(it.sharing)),
        reports=it.reports,
        reviews=it.reviews,
        command=it.command,
        pass_as=it.pass_as,
        login_file=it.login_file,
        used=len(status.held),
        state=status.state,
        reason=status.reason,
        paused_until=rfc3339(status.paused_until) if status.paused_until else None,
    )


def task(view: TaskView) -> tasks_pb2.Task:
    return tasks_pb2.Task(
        id=view.identifier,
        key=view.key,
        title=view.title,
        state=view.state,
        attempts=view.attempts,
        branch=view.branch,
        reason=view.reason,
        labels=view.labels,
        initiative=view.initiative,
        priority=view.priority,
        after=(identifier(blocker, view.project) for blocker in view.after),
        pull_request=view.pull_request,
        blocked_on=view.blocked_on,
        remedy=view.remedy,
        ready=view.ready,
        standing=view.standing,
        risk=view.risk,
        diff=tasks_pb2.DiffSize(**vars(view.diff)) if view.diff else None,
        findings=(tasks_pb2.Finding(**vars(it)) for it in view.findings),
        caveats=view.caveats,
        stalled=bool(view.wait and view.wait.needs_person),
    )


def event(row: EventRow) -> runs_pb2.Event:
    return runs_pb2.Event(
        id=row.id,
        at=rfc3339(row.at, "milliseconds"),
        kind=row.kind,
        task=row.identifier,
        data_json=json.dumps(row.data),
    )


def host(it: Host) -> pb.Host:
    return pb.Host(
        id=str(it.id),
        name=it.name,
        state=it.state,
        reason=it.reason,
        slots=it.slots,
        used=it.used,
        accounts=it.accounts,
        labels=it.shown_labels,
        sandbox=it.sandbox,
        takes_work=it.takes_work,
    )


def worker(it: Worker) -> pb.Worker:
    return pb.Worker(**timed(asdict(it), "since"))


def status(it: Fleet) -> pb.Status:
    return pb.Status(
        accounts=map(account, it.accounts),
        hosts=map(host, it.hosts),
        workers=map(worker, it.workers),
        last_tick_at=rfc3339(it.last_tick_at) if it.last_tick_at else None,
        beat_alive=it.beat_alive,
        queues=pb.QueueDepths(
            queued=it.queues.queued,
            backing_off=it.queues.backing_off,
            by_account=it.queues.by_account,
        ),
        halts=(pb.HaltedRun(**asdict(run)) for run in it.halts),
        warnings=it.warnings,
        blocked=(pb.ListedTask(**vars(task)) for task in it.blocked),
        free_slots=it.free_slots,
        attached=(
            pb.AttachedTask(task=left.identifier, title=left.title, who=left.holder)
            for left in it.attached
        ),
    )


def timed(facts: Mapping[str, Any], *moments: str) -> dict[str, Any]:
    """With the named times as a message carries them."""
    return {**facts, **{name: rfc3339(facts[name]) for name in moments if facts[name]}}
