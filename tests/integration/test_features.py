"""A feature run's transactions."""

import json
from hashlib import sha256

import pytest
from sqlalchemy import text

from foreman.errors import ForemanError
from foreman.features import commands, orchestrator
from foreman.features import records as features
from foreman.features.answers import Story
from foreman.features.continuation import child_of
from foreman.features.export import status
from foreman.features.results import Opened
from foreman.features.state import Feature
from foreman.model.repository import parse_repository
from foreman.scheduler.quiet_runs import go_quiet
from foreman.views import features as feature_views
from foreman.views import review
from tests.support.features.cast import STORY

REPOSITORY = parse_repository("https://git.test/acme/shop")


@pytest.fixture
def connection(database):
    with database.transaction() as connection:
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        yield connection


@pytest.fixture
def run_id(connection):
    return commands.start(connection, Feature(name="greet", request="Greet"), REPOSITORY, {})


def report(connection, run_id, result):
    [task_id] = features.find(connection, run_id).awaited
    connection.execute(text("UPDATE dispatches SET state = 'ended'"))
    orchestrator.advance(connection, run_id, (task_id, result))
    return task_id


def test_an_approval_is_notified_once_and_leaves_nothing_dispatched(connection, run_id):
    report(connection, run_id, Opened("trunk", "0" * 40, "feature-greet", "0" * 40))
    writer = report(connection, run_id, Story(**STORY))
    orchestrator.advance(connection, run_id, (writer, Story(**STORY | {"title": "Late"})))

    assert orchestrator.read(connection, run_id)[1].title == "Greet people"
    [told] = connection.scalars(text("SELECT payload FROM outbox"))
    assert "opsee factory show greet story" in told["body"]
    assert not connection.scalar(text("SELECT count(*) FROM dispatches WHERE state <> 'ended'"))
    assert [it.attention for it in feature_views.outstanding(connection)] == [
        "The story Approval awaits an answer."
    ]


def test_a_run_with_no_account_to_run_on_is_in_the_review_and_notified_once(connection, run_id):
    assert list(review.outstanding(connection)) == []
    report(connection, run_id, Opened("trunk", "0" * 40, "feature-greet", "0" * 40))
    [shown] = review.outstanding(connection)
    assert "there is no Account" in shown.feature.attention
    go_quiet(connection, run_id)
    go_quiet(connection, run_id)
    [told] = connection.scalars(text("SELECT payload FROM outbox"))
    assert "there is no Account" in told["body"]


def test_a_run_that_takes_the_name_of_a_continued_one_is_not_hidden(connection, run_id):
    with orchestrator.changing(connection, run_id) as parent:
        parent.finish("blocked", "It is stuck.")
    commands.start(connection, child_of(parent, "child", None, ""), REPOSITORY, {})
    commands.clean_up(connection, run_id, force=False, dry_run=False)
    commands.start(connection, Feature(name="greet", request="Again"), REPOSITORY, {})
    assert [it.run_id for it in feature_views.outstanding(connection)] == ["child", "greet"]


def test_an_exported_steering_file_has_the_hash_that_the_manifest_gives(connection, run_id):
    commands.steer(connection, run_id, "Be brief.", "sam")
    files = status.directory(connection, run_id)
    run = json.loads(files["run.json"])
    pointer = run["steering"]["pending"]
    assert (run["steering"]["schema_version"], type(pointer["id"])) == (1, str)
    assert run["steering"]["history"] == [pointer | {"event": "queued"}]
    assert run["cost_attribution"]["updated_at"] == run["created_at"]
    assert json.loads(files[pointer["ref"]])["message"] == "Be brief."
    assert pointer["hash"] == f"sha256:{sha256(files[pointer['ref']].encode()).hexdigest()}"


def test_a_write_over_a_generation_that_has_passed_is_refused(connection, run_id):
    stale = features.find(connection, run_id)
    commands.steer(connection, run_id, "Be brief.", "sam")
    with pytest.raises(ForemanError, match="changed meanwhile"):
        features.save(connection, stale, {}, state=stale.state)
    assert len(orchestrator.read(connection, run_id)[1].steering) == 1
