"""A Run that only a person can move: its summary, and the telling of it."""

from dataclasses import replace

from sqlalchemy import Connection

from foreman.db import outbox
from foreman.model.summary import summarise
from foreman.pull_requests import records as pull_requests
from foreman.pull_requests import repairs
from foreman.queue import lifecycle, runs
from foreman.queue.record import turns
from foreman.rendering import render
from foreman.scheduler import pins
from foreman.text import one_line
from foreman.tracker import learnings
from foreman.trials import groups, starting
from foreman.views import features as feature_views
from foreman.views.task import tasks as task_views


def go_quiet(connection: Connection, run_id: int) -> None:
    """The caller holds the Run's lock."""
    if lifecycle.resume_fixed(connection, run_id):
        return
    repairs.conclude_without_pull_request(connection, run_id)
    if starting.keeps_run_active(connection, run_id):
        return
    feature = feature_views.outstanding(connection, run_id)
    if not feature and learnings.start_proposals(connection, run_id):
        return  # it goes quiet after them
    groups.start_rounds_again(connection, run_id)
    pull_requests.note_readiness(connection, run_id)
    run = runs.get(connection, run_id)
    tasks = task_views.list_tasks(connection, run_id, going_quiet=True)
    summary = summarise(tasks, run.only_task_id)
    completed = bool(feature) and feature[0].status == "completed"
    if feature and not completed:
        summary = replace(summary, failed=True)
    spend, unseen = turns.spend(connection, run_id), runs.unseen_by_budget(connection, run_id)
    text = render("summary", run=run, summary=summary, spend=spend, unseen=unseen)
    text += render("summary_learnings", proposals=learnings.proposals(connection, run_id))
    text += render("summary_feature", features=feature)
    runs.go_quiet(connection, run, summary, text)
    if summary.needing_person:
        pins.explain(connection, run_id)
    # A person who works through the morning's merges is not told of each one.
    is_news = run.worked_since_summary or (summary.failed and not run.needs_person)
    if completed:  # it has told of its pull request, and now only trouble with that is news
        is_news = summary.failed and text != run.summary
    elif feature:  # it sends its own, but cannot tell that it has no Account left to run on
        is_news = feature[0].stuck and text != run.summary
    if is_news and (feature or tasks):
        title = f"Initiative {run.id} has gone quiet: {one_line(run.title)}"
        outbox.notify(connection, "summary", title, text, run_id)
