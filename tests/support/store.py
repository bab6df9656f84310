"""The real store, API and tick, with the test playing the hosts."""

from uuid import uuid4

from sqlalchemy import text

from foreman.api.generated import fleet_pb2, tasks_pb2
from foreman.api.generated import runs_pb2 as pb
from foreman.api.server import SERVICES
from foreman.checks import results
from foreman.fleet import account_health, accounts, assignment, hosts
from foreman.model.turn import TurnResult, Usage
from foreman.plane import ControlPlane
from foreman.queue import lifecycle, runs
from foreman.queue.record import turns
from foreman.scheduler.tick import tick
from foreman.settings import Settings
from foreman.trials import answers, groups

_GIVE_BRANCHES = text("""
    WITH pushed AS (
        INSERT INTO branches (repository_id, name, base_sha, head_sha)
        SELECT repository_id, identifier, 'abc', 'def' FROM tasks
        WHERE state = 'in_review' AND branch_id IS NULL RETURNING id, name
    ) UPDATE tasks SET branch_id = pushed.id FROM pushed WHERE identifier = pushed.name
""")


class Store:
    def __init__(self, database):
        self.database = database
        self.settings = Settings()

    def api(self, method, request):
        plane = ControlPlane(None, self.settings, {}, self.database, lambda: None)
        [servicer] = (it for it in SERVICES if hasattr(it, method))
        return getattr(servicer(plane), method)(request, None)

    def do(self, function, *args, **options):
        with self.database.transaction() as connection:
            return function(connection, *args, **options)

    def sql(self, statement):
        with self.database.transaction() as connection:
            result = connection.execute(text(statement))
            return result.all() if result.returns_rows else None

    def account(self, name="a", cap=2, source=None, vendor="claude", **more):
        source = source or f"KEY_{name}"
        self.api(
            "AddAccount",
            fleet_pb2.Account(
                name=name, vendor=vendor, source_kind="key_env", source=source, cap=cap, **more
            ),
        )

    def host(self, host_id=None, slots=8, name="h", **more):
        me = self.do(hosts.join, host_id or uuid4(), name, slots, 600, all_accounts=False, **more)
        self.do(hosts.offer, me.host_id, dict.fromkeys(a.id for a in self.do(accounts.registered)))
        return me

    def submit(self, content, repository="/r.git", force_new=False, **options):
        file = pb.PlanFile(
            content=content.encode(), format="markdown", repository=repository, force_new=force_new
        )
        return self.api("Submit", pb.SubmitRequest(plan=file, **options))

    def reserve(self):
        return [reservation.dispatch_id for reservation in tick(self.database, self.settings)]

    def claim(self, dispatch_id, me):
        return self.do(lifecycle.claim, dispatch_id, me, 600)

    def start(self, me):
        return [self.claim(dispatch_id, me) for dispatch_id in self.reserve()]

    def settle(self, claim, ending):
        self.do(lifecycle.settle, claim.dispatch_id, ending)

    def expire(self):
        self.sql(
            "UPDATE dispatches SET expires_at = now() - interval '1s' WHERE expires_at > now()"
        )

    def tasks(self):
        return {
            task.key: task for task in self.api("ListTasks", tasks_pb2.ListTasksRequest()).tasks
        }

    def run(self, initiative=1):
        self.do(_pass_together, initiative)
        tick(self.database, self.settings)
        return self.do(runs.get, initiative)

    def turn(self, claim, me, failure=None, utilisation=(), **usage):
        """Records a finished turn, as its host does."""
        self.end_turn(self.begin_turn(claim), claim, me, failure, utilisation, **usage)

    def begin_turn(self, claim):
        self.do(turns.begin, claim, turn_id := uuid4(), None, own_session=False)
        return turn_id

    def end_turn(self, turn_id, claim, me, failure=None, utilisation=(), **usage):
        result = TurnResult(None, failure, usage=Usage(**usage))
        account = self.do(assignment.read, claim).account
        self.do(turns.finish, claim, turn_id, result, own_session=False)
        self.do(account_health.note_turn, claim, account, me.host_id, failure, utilisation)

    def status(self, name="a"):
        return next(s for s in self.do(accounts.statuses) if s.account.name == name)

    def events(self, kind):
        return [
            row.data
            for row in self.sql(f"SELECT data FROM events WHERE kind = '{kind}' ORDER BY id")
        ]

    def notified(self, kind):
        sent = self.sql("SELECT payload FROM outbox WHERE topic = 'notify' ORDER BY id")
        return [row.payload for row in sent if row.payload["kind"] == kind]


def _pass_together(connection, run_id):
    """Records a trial of whatever awaits one, as a host does."""
    connection.execute(_GIVE_BRANCHES)
    in_review = results.in_review(connection, run_id)
    for key, members in groups.members(connection, run_id, in_review).items():
        if any(it.results.trial is None for it in members):
            groups.add(connection, key)
            answers.note_trial(connection, key, answers.Trial(members, "main", "abc", 0), 0)
