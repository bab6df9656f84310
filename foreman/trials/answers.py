"""The end of a trial: each member's result, and what follows. The caller holds the Run's lock."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from sqlalchemy import Connection

from foreman.checks import results, trial_results
from foreman.checks.red_base import FIXES_BASE
from foreman.db.tables import NOW
from foreman.model.checks.culprits import RED_BASE, BatchFailure, Clash
from foreman.model.checks.readiness import TrialResult
from foreman.model.outcome import Outcome
from foreman.pull_requests import records as pull_requests
from foreman.queue import dispatches, runs, tasks
from foreman.queue.record import events
from foreman.text import clip, one_line
from foreman.trials import clashes, groups
from foreman.trials.groups import PASSED, Group, GroupKey, Member

# A trial is repeated no sooner than this, nor than so many times as long as it took.
SHORTEST_REST_SECONDS = 20
_REST_PER_SECOND_TAKEN = 5
# One that could not run waits twice as long each time, up to this many times.
_MOST_DOUBLINGS = 5

_GONE = "gone"
# These say something of the base, where any other says only that a host could not look.
_BASES_FAULT = (Outcome.RECIPE_INVALID, Outcome.GIT_FAILED)


@dataclass(frozen=True)
class Trial:
    """What a host found. A member that is not named here passed."""

    members: Sequence[Member]
    base: str
    base_sha: str
    seconds: float
    clashes: Sequence[Clash] = ()
    stacked: Mapping[int, int] = field(default_factory=dict)
    red_base: BatchFailure | None = None
    # Those whose commits could not be fetched, and those whose branches a person has since moved.
    gone: Collection[int] = ()
    moved: Collection[int] = ()


@dataclass(frozen=True)
class _Answer:
    # The same for as long as the trouble is the same, whatever the base's commit or the output.
    subject: str
    problem: str | None = None
    remedy: str | None = None


def current_members(connection: Connection, key: GroupKey) -> list[Member]:
    in_review = results.in_review(connection, key.run_id)
    return groups.members(connection, key.run_id, in_review).get(key, [])


def lost_one(group: Group, members: Sequence[Member]) -> bool:
    """Whether the others passed with a Task that is now neither among them nor merged."""
    return not {it.id for it in members}.issuperset(group.passed)


def note_trial(connection: Connection, key: GroupKey, trial: Trial, repair_cap: int) -> None:
    group, tried = groups.get(connection, key), {it.id: it for it in trial.members}
    now = {
        it.id: it
        for it in current_members(connection, key)
        if it.id in tried
        and (it.sha, it.dispatch_id) == (tried[it.id].sha, tried[it.id].dispatch_id)
    }
    found = {it.id: _answer(trial, it, tried) for it in trial.members}
    may_repair, repaired = clashes.may_start_round(connection, group), []
    for clash in trial.clashes:
        earlier = tried[clash.earlier] if clash.earlier else None
        if earlier and earlier.id not in now:
            now.pop(clash.later, None)  # so it is tried again
        if not (later := now.get(clash.later)):
            continue
        need = clashes.need_of(clash, later, earlier, trial.base, trial.base_sha)
        answer = _Answer(f"clash:{clash.earlier}", clashes.problem_of(clash, earlier, trial.base))
        wanted = may_repair and _is_news(group, later, answer) and later.id not in trial.moved
        if wanted and clashes.repair(connection, later, earlier, need, repair_cap):
            repaired.append(later.identifier)
        found[later.id] = replace(answer, remedy=clashes.remedy(connection, later, repair_cap))
    if repaired:
        clashes.count_round(connection, group, [it.id for it in trial.members])
    outcome = {
        it.id: (
            it.sha,
            TrialResult(trial.base_sha, place, found[it.id].problem, found[it.id].remedy),
        )
        for place, it in enumerate(trial.members, 1)
        if it.id in now
    }
    is_news = len(now) < len(tried) or any(_is_news(group, it, found[it.id]) for it in now.values())
    groups.change(connection, key, tried_tip=trial.base_sha, seen_tip=trial.base_sha)
    _rest(connection, group, trial.seconds, failed=bool(trial.gone))
    _store(connection, group, found, outcome, is_news=is_news)
    events.record(
        connection,
        key.run_id,
        "trial",
        None,
        base=trial.base,
        base_sha=trial.base_sha,
        passed=[tried[it].identifier for it in found if found[it].subject == PASSED],
        problems={now[it].identifier: found[it].problem for it in now if found[it].problem},
        repaired=repaired,
        duration_ms=round(trial.seconds * 1000),
    )


def note_passed_alone(connection: Connection, group: Group, member: Member, tip: str) -> None:
    """Its own Gates have said all that a trial would."""
    groups.change(connection, group.key, tried_tip=tip, seen_tip=tip)
    _rest(connection, group, 0, failed=False)
    outcome = {member.id: (member.sha, TrialResult(tip, 1))}
    _store(connection, group, {member.id: _Answer(PASSED)}, outcome, is_news=False)


def note_failure(connection: Connection, group: Group) -> None:
    """For a trial that ended with no answer, however that came about."""
    assert group.task_id
    why = clip(one_line(tasks.get(connection, group.task_id).reason or "it was stopped."), 1000)
    latest, members = (
        dispatches.latest(connection, group.task_id),
        current_members(connection, group.key),
    )
    stands = not (lost_one(group, members) or (latest and latest.outcome in _BASES_FAULT))
    found, outcome = {}, {}
    for place, it in enumerate(members, 1):
        result, subject = it.results.trial, group.answers.get(str(it.id))
        if not (stands and result and subject):
            subject, problem = "not run", f"it could not be tested with the rest: {why}"
            remedy = f"That is tried again by itself, or now with: {clashes.recheck(it)}"
            result = TrialResult(None, place, problem, remedy)
        found[it.id], outcome[it.id] = _Answer(subject), (it.sha, result)
    groups.change(connection, group.key, tried_tip=group.seen_tip)
    _rest(connection, group, 0, failed=True)
    is_news = any(_is_news(group, it, found[it.id]) for it in members)
    _store(connection, group, found, outcome, is_news=is_news)
    if is_news or not group.failures:
        events.record(connection, group.key.run_id, "trial", None, error=why)


def _answer(trial: Trial, member: Member, tried: Mapping[int, Member]) -> _Answer:
    if member.id in trial.gone:
        problem = f'its commit is no longer on the remote\'s branch "{member.branch}".'
        return _Answer(_GONE, problem, f"Push it again, or: opsee task drop {member.identifier}")
    if lower := trial.stacked.get(member.id):
        name = tried[lower].identifier
        problem = f"it is stacked on {name}, which does not pass with the rest."
        return _Answer(f"stacked:{lower}", problem, f"See why with: opsee foreman why {name}")
    if trial.red_base:
        problem = (
            f'it cannot be tested with the rest, because the base branch "{trial.base}" is red '
            f"at {trial.base_sha[:10]}: {trial.red_base.summary}."
        )
        remedy = (
            f"Mend {trial.base}, or add a Task labelled {FIXES_BASE}, and it is tested again by "
            f"itself. If a host was at fault: {clashes.recheck(member)}"
        )
        return _Answer(RED_BASE, problem, remedy)
    return _Answer("clash" if any(it.later == member.id for it in trial.clashes) else PASSED)


def _is_news(group: Group, member: Member, answer: _Answer) -> bool:
    return member.results.trial is None or group.answers.get(str(member.id)) != answer.subject


def _rest(connection: Connection, group: Group, seconds_taken: float, *, failed: bool) -> None:
    rest = timedelta(seconds=max(SHORTEST_REST_SECONDS, seconds_taken * _REST_PER_SECOND_TAKEN))
    retry_at = NOW + rest * 2 ** min(group.failures, _MOST_DOUBLINGS) if failed else None
    failures = group.failures + 1 if failed else 0
    groups.change(connection, group.key, repeat_at=NOW + rest, retry_at=retry_at, failures=failures)


def _store(
    connection: Connection,
    group: Group,
    found: Mapping[int, _Answer],
    outcome: Mapping[int, tuple[str, TrialResult]],
    *,
    is_news: bool,
) -> None:
    groups.forget_results(connection, group.key)
    trial_results.record(connection, outcome)
    subjects = {str(task_id): it.subject for task_id, it in found.items()}
    groups.change(connection, group.key, under_way=False, answers=subjects)
    pull_requests.note_readiness(connection, group.key.run_id)
    if is_news:
        runs.wake(connection, group.key.run_id)
