"""The schema as it is today. A test holds the migrations to it."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Computed,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    MetaData,
    Sequence,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

metadata = MetaData()

# The database's clock is the only one that times a lease, a backoff or a pause.
NOW = func.clock_timestamp()

fencing_tokens = Sequence("fencing_tokens", metadata=metadata)


def _id() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def _ref(name: str, table: str, *, optional: bool = False) -> Column[Any]:
    return Column(name, ForeignKey(f"{table}.id"), nullable=optional)


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _counter(name: str, start: int = 0) -> Column[int]:
    return Column(name, Integer, nullable=False, server_default=str(start))


def _time(name: str) -> Column[Any]:
    return Column(name, DateTime(timezone=True))


def _stamp(name: str) -> Column[Any]:
    return Column(name, DateTime(timezone=True), nullable=False, server_default=NOW)


def _limits() -> list[Column[int]]:
    return [Column(name, Integer) for name in ("max_turns", "stall_timeout_ms", "turn_timeout_ms")]


def _where(name: str, *columns: Any, condition: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, postgresql_where=text(condition))


# The tracker

repositories = Table(
    "repositories",
    metadata,
    _id(),
    Column("identity", Text, nullable=False, unique=True),
    Column("default_branch", Text),  # null until a host has reached it
)

initiatives = Table(
    "initiatives",
    metadata,
    _id(),
    _ref("repository_id", "repositories"),
    _required("title"),
    _required("idea"),
    _stamp("created_at"),
)

tasks = Table(
    "tasks",
    metadata,
    _id(),
    _ref("initiative_id", "initiatives"),
    _ref("repository_id", "repositories"),
    # Not on the repository: one team's spelling, and the access it needs, is not another's.
    _required("repository_url"),
    _required("key"),
    _required("title"),
    *map(_required, ("notes", "goal", "acceptance", "verification", "boundaries")),
    _required("priority", Integer),
    _required("labels", ARRAY(Text)),
    Column("state", Text, nullable=False, server_default="todo"),
    Column("reason", Text),
    _counter("attempts"),
    _counter("retries_spent"),
    _ref("branch_id", "branches", optional=True),
    # The one host whose copy of the Workspace is current.
    _ref("workspace_host_id", "hosts", optional=True),
    _stamp("created_at"),
    UniqueConstraint("initiative_id", "key"),
    CheckConstraint("state IN ('todo', 'running', 'in_review', 'blocked', 'done')"),
)

blockers = Table(
    "blockers",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),
    Column("blocker_id", ForeignKey("tasks.id"), primary_key=True, index=True),
    CheckConstraint("task_id <> blocker_id"),
)

# An Initiative has one Run, with the same id. Its row is the lock for all that belongs to it.
runs = Table(
    "runs",
    metadata,
    Column("id", ForeignKey("initiatives.id"), primary_key=True),
    Column("state", Text, nullable=False, server_default="active"),
    _ref("account_id", "accounts", optional=True),
    _ref("only_task_id", "tasks", optional=True),
    *_limits(),
    _time("last_served_at"),
    Column("summary", Text),
    Column("needs_person", Boolean, nullable=False, server_default="false"),
    CheckConstraint("state IN ('active', 'quiet')"),
    _where("active_runs", "id", condition="state = 'active'"),
)

# The Run Record. Written under the Run's lock, so within a Run, ids commit in order.
events = Table(
    "events",
    metadata,
    _id(),
    _ref("run_id", "runs"),
    _ref("task_id", "tasks", optional=True),
    _required("kind"),
    _stamp("at"),
    _required("data", JSONB),
    Index("events_of_run", "run_id", "id"),
)

# The fleet

accounts = Table(
    "accounts",
    metadata,
    _id(),
    *map(_required, ("name", "vendor", "source_kind", "source")),
    _required("cap", Integer),
    Column("model", Text),
    _required("env", JSONB),
    *_limits(),
    _time("paused_until"),
    Column("unfunded", Text),
    _time("removed_at"),
    CheckConstraint("cap >= 1"),
    _where("account_names", text("lower(name)"), condition="removed_at IS NULL", unique=True),
)

hosts = Table(
    "hosts",
    metadata,
    Column("id", Uuid, primary_key=True),
    _required("name"),
    _counter("incarnation", 1),
    _required("slots", Integer),
    _required("all_accounts", Boolean),
    _stamp("started_at"),
    _stamp("alive_until"),
    _time("stopped_at"),
)

offers = Table(
    "offers",
    metadata,
    Column("host_id", ForeignKey("hosts.id"), primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), primary_key=True),
    Column("problem", Text),  # why the Account does not resolve on this host
    _counter("credential_failures"),
    Column("quarantine", Text),
)

last_tick = Table(
    "last_tick",
    metadata,
    Column("single", Boolean, primary_key=True),
    _stamp("at"),
    CheckConstraint("single"),
)

# The work

dispatches = Table(
    "dispatches",
    metadata,
    _id(),
    _ref("run_id", "runs"),
    _ref("task_id", "tasks"),
    _ref("attempt_id", "attempts", optional=True),
    _ref("branch_id", "branches", optional=True),
    *map(_required, ("step", "stage", "state", "route")),
    _required("priority", Integer),
    _ref("home_host_id", "hosts", optional=True),
    _ref("session_account_id", "accounts", optional=True),
    # Dispatches of one Run and lane can run in exactly the same places.
    Column(
        "lane",
        Text,
        Computed(
            "stage || '/' || coalesce(home_host_id::text, '') || '/' "
            "|| coalesce(session_account_id::text, '') || '/' || route",
            persisted=True,
        ),
    ),
    _ref("account_id", "accounts", optional=True),
    Column("slot", Integer),
    _ref("host_id", "hosts", optional=True),
    Column("token", BigInteger),
    # When the backoff, the reservation or the lease ends, according to the state.
    _time("expires_at"),
    _counter("writes"),
    _counter("setbacks"),  # tries at the remote, in a row
    _counter("crashes"),
    Column("outcome", Text),
    _stamp("created_at"),
    _time("claimed_at"),
    _time("ended_at"),
    CheckConstraint("state IN ('scheduled', 'queued', 'reserved', 'running', 'ended')"),
    CheckConstraint(
        "slot IS NULL OR (account_id IS NOT NULL AND state IN ('reserved', 'running'))",
        name="slots_are_held_by_live_dispatches",
    ),
    CheckConstraint(
        "state <> 'running' OR (host_id, token, expires_at) IS NOT NULL",
        name="running_means_leased",
    ),
    # With SLOT_WITHIN_CAP below, this is the cap.
    _where("one_holder_per_slot", "account_id", "slot", condition="slot IS NOT NULL", unique=True),
    _where("one_dispatch_per_task", "task_id", condition="state <> 'ended'", unique=True),
    _where(
        "one_writer_per_branch",
        "branch_id",
        condition="state IN ('reserved', 'running')",
        unique=True,
    ),
    _where("live_dispatches", "run_id", condition="state IN ('reserved', 'running')"),
    _where("due_dispatches", "expires_at", condition="state = 'scheduled'"),
    _where("scheduled_dispatches", "run_id", condition="state = 'scheduled'"),
    _where(
        "lanes", "run_id", "lane", text("priority DESC"), "task_id", condition="state = 'queued'"
    ),
)

SLOT_WITHIN_CAP = """
CREATE FUNCTION refuse_slot_past_cap() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.slot NOT BETWEEN 1 AND (SELECT cap FROM accounts WHERE id = NEW.account_id) THEN
        RAISE check_violation USING CONSTRAINT = 'slot_within_cap';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER slot_within_cap BEFORE INSERT OR UPDATE OF slot, account_id ON dispatches
    FOR EACH ROW WHEN (NEW.slot IS NOT NULL) EXECUTE FUNCTION refuse_slot_past_cap();
"""

attempts = Table(
    "attempts",
    metadata,
    _id(),
    _ref("task_id", "tasks"),
    _required("number", Integer),
    _required("recipe", JSONB),
    _required("recipe_sha"),
    # Where the latest turn ran. Its session can be resumed only there.
    _ref("host_id", "hosts"),
    _ref("account_id", "accounts"),
    Column("session_id", Text),
    _counter("gate_round", 1),
    Column("failed_gate", JSONB(none_as_null=True)),
    Column("report", JSONB(none_as_null=True)),
    Column("output_tail", Text),
    Column("outcome", Text),
    _stamp("started_at"),
    _time("ended_at"),
    UniqueConstraint("task_id", "number"),
    _where("one_open_attempt_per_task", "task_id", condition="ended_at IS NULL", unique=True),
)

# The cost ledger: each turn's own share, as the vendor reported it. Null is absent, not zero.
turns = Table(
    "turns",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False, index=True),
    Column("dispatch_id", ForeignKey("dispatches.id"), nullable=False, index=True),
    Column("attempt_id", ForeignKey("attempts.id"), nullable=False, index=True),
    _ref("account_id", "accounts"),
    Column("session_id", Text),
    Column("model", Text),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cache_read_tokens", BigInteger),
    Column("cache_write_tokens", BigInteger),
    Column("total_tokens", BigInteger),
    Column("cost_usd", Double),
    Column("outcome", Text),
    _stamp("started_at"),
    _time("ended_at"),
)

transcripts = Table(
    "transcripts",
    metadata,
    Column("turn_id", ForeignKey("turns.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    _required("body"),
)

branches = Table(
    "branches",
    metadata,
    _id(),
    _ref("repository_id", "repositories"),
    _required("name"),
    _required("base_sha"),
    Column("head_sha", Text),  # null until a push is confirmed
    UniqueConstraint("repository_id", "name"),
)

# Written before the push is made. A remote tip that is not here is a person's.
pushes = Table(
    "pushes",
    metadata,
    _id(),
    Column("branch_id", ForeignKey("branches.id"), nullable=False, index=True),
    Column("dispatch_id", ForeignKey("dispatches.id"), nullable=False, index=True),
    Column("expected_sha", Text),
    _required("new_sha"),
    _stamp("at"),
)
