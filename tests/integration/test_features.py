"""A feature run's transactions."""

import json
from hashlib import sha256
from pathlib import Path

import pytest
from sqlalchemy import text

from foreman.checks import results
from foreman.db import migrate
from foreman.errors import BadInput, ForemanError
from foreman.features import commands, orchestrator, orders, requests, scope
from foreman.features import records as features
from foreman.features.answers import PlannedSlice, Story
from foreman.features.continuation import child_of
from foreman.features.export import status
from foreman.features.results import Opened
from foreman.features.state import Action, Feature, Order, Slice
from foreman.model.plans.plan import PlannedTask
from foreman.model.repository import parse_repository
from foreman.model.task import Contract
from foreman.queue import blockers, lifecycle, tasks
from foreman.queue.record import comments
from foreman.scheduler.quiet_runs import go_quiet
from foreman.tracker import initiatives
from foreman.views import features as feature_views
from foreman.views.morning import review
from tests.support.features.cast import STORY, planned
from tests.support.store import Store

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
    assert review.morning(connection).initiatives == []
    report(connection, run_id, Opened("trunk", "0" * 40, "feature-greet", "0" * 40))
    [shown] = review.morning(connection).initiatives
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


@pytest.mark.parametrize("merged", [False, True])
def test_a_continuation_has_the_doubts_of_each_run_whose_work_it_proposes(database, merged):
    store, feature = Store(database), Feature(name="first", request="Greet")
    store.account()
    for child in ("second", "third", "fourth"):
        run_id = store.do(commands.start, feature, REPOSITORY, {})
        said = {"outcome": "done", "summary": "", "decisions": [], "blockers": []}
        said = json.dumps(said | {"doubts": [feature.name]})
        built = store.do(tasks.create, run_id, REPOSITORY.url, PlannedTask("a", "A", Contract()))
        store.sql(f"""
            UPDATE tasks SET kind = 'slice', state = 'done' WHERE id = {built};
            UPDATE dispatches SET task_id = {built}, state = 'ended' WHERE run_id = {run_id};
            INSERT INTO turns (id, run_id, dispatch_id, account_id, report)
            SELECT gen_random_uuid(), run_id, id, 1, '{said}'
            FROM dispatches WHERE run_id = {run_id}
        """)
        feature.finish("blocked", "It is stuck.")
        feature = child_of(feature, child, None, "", ("abc", merged and child == "second"))
    branch = store.do(features.tasks_of, run_id)["factory/branch"].id
    doubts = results.doubts_in(store.do(results.turn_reports, branch))
    assert doubts == (["second", "third"] if merged else ["first", "second", "third"])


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


@pytest.fixture
def file_task(connection):
    shop = initiatives.create(connection, "OPS", "Shop", "", REPOSITORY)

    def file(key, labels=("ui", "foreman:vendor:codex"), **columns):
        contract = Contract(goal="Wave.", acceptance="It waves.")
        task = PlannedTask(key, "Wave at people", contract, labels=labels)
        task_id = tasks.create(connection, shop, REPOSITORY.url, task, **columns)
        lifecycle.admit(connection, shop)
        return task_id

    return file


def start_from(connection, written, name="wave"):
    feature = Feature(name=name, request="Gently.")
    requests.take(connection, feature, requests.find(connection, written))
    return orchestrator.read(connection, commands.start(connection, feature, REPOSITORY, {}))[1]


@pytest.mark.parametrize(
    "written", ["ops-1", "1", "Acme/Shop#7", "#7", "https://git.test/issues/7/"]
)
def test_a_task_or_its_issue_is_the_request_and_is_kept_from_its_worker(
    connection, file_task, written
):
    issue = {"issue_key": "acme/shop#7", "issue_url": "https://git.test/issues/7"}
    own = {"check_command": "make wave", "may_change": ["old"], "trusted_fields": ["check"]}
    task_id = file_task("wave", base_branch="release", **issue, **own)
    comments.add(connection, task_id, "With the left hand.", author="sam")
    feature = start_from(connection, written)

    for said in ("Wave at people", "It waves.", "> With the left hand.", "Gently."):
        assert said in feature.request
    assert (feature.external_ref, feature.base_ref) == ("acme/shop#7", "release")
    assert (scope.of(feature).commands[1:], feature.may_change) == (["make wave"], [])
    assert tasks.get(connection, task_id).blocked_on == "feature_run"
    [(queued, route)] = connection.execute(text("SELECT task_id, route FROM dispatches"))
    assert (queued != task_id, route) == (True, "vendor:codex")
    with pytest.raises(BadInput, match="being built already, by wave"):
        start_from(connection, written, "twice")


def test_each_agent_goes_to_the_choice_that_the_task_makes_for_its_own_role(connection, file_task):
    chosen = {"story-reader": "codex/a", "backend-builder": "codex/b", "test-verifier": "codex/c"}
    chosen["builder"] = "codex/d"
    file_task("wave", labels=[f"foreman:model:{role}={it}" for role, it in chosen.items()])
    feature, run_id = start_from(connection, "OPS-1"), features.id_of(connection, "wave")
    feature.criteria = {"AC1": "It waves."}
    feature.slices = {
        "api": Slice(id="api", plan=PlannedSlice(**planned("api"))),
        "tests": Slice(id="tests", only_tests=True),
        "page": Slice(id="page", plan=PlannedSlice(**planned("page", stack="ui"))),
    }
    work = [(Action.STORY, Action.STORY), *((Action.BUILD, it) for it in feature.slices)]
    for action, subject in work:
        orders.send(connection, run_id, feature, Order(action=action, subject=subject))
    routes = connection.scalars(
        text("SELECT route FROM dispatches WHERE stage = 'turn' ORDER BY id")
    )
    assert routes.all() == [f"model:{it}" for it in chosen.values()]


def test_a_task_stops_waiting_for_a_run_once_the_last_that_builds_it_is_cleaned_up(
    connection, file_task
):
    task_id = file_task("wave")
    start_from(connection, "OPS-1")
    with orchestrator.changing(connection, features.id_of(connection, "wave")) as parent:
        parent.finish("blocked", "It is stuck.")
    commands.start(connection, child_of(parent, "child", None, ""), REPOSITORY, {})
    for name, said in (("wave", "factory status child"), ("child", "foreman retry OPS-1")):
        commands.clean_up(connection, features.id_of(connection, name), force=True, dry_run=False)
        task = tasks.get(connection, task_id)
        assert said in f"{task.reason} {task.remedy}"


def test_a_request_that_is_unclear_or_cannot_be_built_now_is_refused(connection, file_task):
    first, second = (file_task(it, issue_key=f"acme/{it}#7") for it in ("shop", "site"))
    blockers.replace(connection, {second: [first]})
    file_task("done")
    file_task("misspelt", labels=("foreman:model:bilder=codex",))
    lifecycle.finish(connection, 1, 3)
    connection.execute(text("UPDATE tasks SET state = 'running' WHERE id = 1"))
    refusals = {
        "#7": "could be OPS-1",
        "#8": "No Task mirrors",
        "OPS-9": "There is no Task",
        "OPS-1": "would be built twice",
        "OPS-2": "comes after OPS-1",
        "OPS-3": "is done",
        "OPS-4": 'cannot start: in its label .* Did you mean "builder"',
    }
    for written, why in refusals.items():
        with pytest.raises(BadInput, match=why), connection.begin_nested():
            start_from(connection, written)


def test_the_upgrade_gives_an_open_pull_request_to_a_task_and_no_other_branch(connection, run_id):
    other = commands.start(connection, Feature(name="wave", request="Wave"), REPOSITORY, {})
    done = Feature(name="greet", request="Greet", status="completed", test_command="make test")
    done.criteria = {"AC1": "It greets.", "AC2": "It waves."}
    connection.execute(
        text("UPDATE features SET state = :state WHERE id = :id"),
        {"state": done.model_dump_json(), "id": run_id},
    )
    connection.exec_driver_sql("""
        INSERT INTO branches (repository_id, name, base_sha) VALUES (1, 'feature', 'abc');
        UPDATE tasks SET branch_id = 1, state = 'in_review';
        ALTER TABLE tasks DROP COLUMN left_out, DROP COLUMN request_id;
        DROP INDEX fixes_of_task
    """)
    [script] = Path(migrate.__file__).parent.glob("migrations/versions/*_proposed_features.sql")
    connection.exec_driver_sql(script.read_text())

    proposed, running = (
        tasks.get(connection, features.tasks_of(connection, it)["factory/branch"].id)
        for it in (run_id, other)
    )
    assert (proposed.kind, proposed.attempts, proposed.check_command) == ("task", 1, "make test")
    assert proposed.contract.acceptance == "- AC1: It greets.\n- AC2: It waves."
    assert (running.kind, running.attempts) == ("factory", 0)
