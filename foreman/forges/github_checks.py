"""What GitHub's workflow runs, jobs and check runs add up to.

A commit keeps every run that was ever started on it, each with a check suite of its own.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from foreman.forges.github_like import Json, check_state
from foreman.model.forge import Check, CheckState

# Of one workflow. A scheduled one can have hundreds on a base's commit.
_RUNS_READ = 3
_WORST_LAST = (CheckState.PASSED, CheckState.PENDING, CheckState.FAILED)


def of_workflows(runs: Iterable[Json], jobs_of: Callable[[Json], Iterable[Json]]) -> list[Check]:
    """The newest result of each job. A run for a push does not replace one for a pull request."""
    groups: dict[tuple[int, str], list[Json]] = {}
    newest: dict[int, Json] = {}
    for run in sorted(runs, key=lambda run: run["id"], reverse=True):
        if run["conclusion"] == "skipped":
            continue
        superseded = newest.setdefault(run["workflow_id"], run) is not run
        if not (superseded and run["conclusion"] == "cancelled"):
            groups.setdefault((run["workflow_id"], run["event"]), []).append(run)
    found = (it for group in groups.values() for it in _of_workflow(group[:_RUNS_READ], jobs_of))
    worst_last = sorted(found, key=lambda it: _WORST_LAST.index(it.state))
    return list({it.name: it for it in worst_last}.values())


def _of_workflow(runs: Sequence[Json], jobs_of: Callable[[Json], Iterable[Json]]) -> list[Check]:
    """`runs` are newest first. An older one counts only for jobs that the newer ones skipped."""
    whole = _whole(runs[0])
    if all(run["conclusion"] == "success" for run in runs):
        return [whole]
    jobs = list(_jobs(runs[0], jobs_of))
    named = {it.name for it in jobs}
    # A run can fail, or be pending, with no job that says so: its file is invalid, or it is queued.
    checks = jobs if any(it.state == whole.state for it in jobs) else [whole, *jobs]
    if whole.state == CheckState.PASSED:
        for run in runs[1:]:
            older = [it for it in _jobs(run, jobs_of) if it.name not in named]
            named |= {it.name for it in older}
            checks += (it for it in older if it.state == CheckState.FAILED)
    return checks


def _whole(run: Json) -> Check:
    return Check(run["name"] or run["path"], check_state(run["conclusion"]), url=run["html_url"])


def _jobs(run: Json, jobs_of: Callable[[Json], Iterable[Json]]) -> Iterator[Check]:
    workflow = _whole(run)
    for job in jobs_of(run):
        if job["conclusion"] != "skipped":
            check = replace(_check(job), name=f"{workflow.name} / {job['name']}", job=job["id"])
            # A job with `continue-on-error` fails in a run that succeeds.
            optional = workflow.state == CheckState.PASSED
            yield replace(check, state=CheckState.PASSED) if optional else check


def of_check_runs(check_runs: Iterable[Json]) -> list[Check]:
    """Those that belong to no known workflow run: the newest for each app and name."""
    newest = {}
    for it in sorted(check_runs, key=lambda it: it["id"]):
        if it["conclusion"] != "skipped":
            app = (it.get("app") or {}).get("slug")
            # Two workflows may each have a job of one name.
            by_actions = app == "github-actions"
            check = replace(_check(it), job=it["id"]) if by_actions else _check(it)
            newest[app, it["name"], by_actions and suite_of(it)] = check
    return list(newest.values())


def suite_of(check_run: Json) -> int | None:
    suite: int | None = (check_run.get("check_suite") or {}).get("id")
    return suite


def _check(it: Json) -> Check:
    """From a check run or a job, which GitHub Actions gives the same id."""
    output = it.get("output") or {}
    said = "\n".join(filter(None, map(output.get, ("title", "summary", "text"))))
    return Check(it["name"], check_state(it["conclusion"]), said, it.get("html_url") or "")
