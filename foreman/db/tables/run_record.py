"""Runs, their records, and the outbox."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    Interval,
    Table,
    Text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from foreman.db.tables.columns import (
    counter,
    flag,
    limit_columns,
    metadata,
    moment,
    partial_index,
    ref,
    required,
    serial,
    stamp,
)
from foreman.db.tables.work import turns

# An Initiative has one Run, with the same id. Its row is the lock for all that belongs to it.
runs = Table(
    "runs",
    metadata,
    Column("id", ForeignKey("initiatives.id"), primary_key=True),
    Column("state", Text, nullable=False, server_default="active"),
    ref("account_id", "accounts", optional=True),
    ref("only_task_id", "tasks", optional=True),
    *limit_columns(),
    flag("stack"),
    Column("review", Boolean, nullable=False, server_default="true"),
    Column("reviewers", ARRAY(Text), nullable=False, server_default="{}"),
    Column("models", JSONB, nullable=False, server_default="{}"),  # its choices, by role
    flag("escalate"),
    moment("last_served_at"),
    Column("summary", Text),
    Column("needs_person", Boolean, nullable=False, server_default="false"),
    moment("summarised_at"),
    Column("max_open", Integer),
    Column("budget_usd", Double),
    Column("budget_tokens", BigInteger),
    moment("deadline"),
    Column("period", Interval),
    moment("period_ends_at"),
    Column("paused_by", Text),
    Column("breaker", Text),
    Column("breaker_reason", Text),
    counter("failures_in_a_row"),
    # Where the Breakers and the budgets count from. Lifting a Breaker never renews a budget.
    stamp("counted_since"),
    moment("spend_since"),
    partial_index("periods", "period_ends_at", condition="period_ends_at IS NOT NULL"),
    CheckConstraint("state IN ('active', 'quiet')"),
    partial_index("active_runs", "id", condition="state = 'active'"),
)


# For an Account's daily ceilings.
Index("turns_of_account", turns.c.account_id, turns.c.ended_at)


# The Run Record. Written under the Run's lock, so within a Run, ids commit in order.
events = Table(
    "events",
    metadata,
    serial(),
    ref("run_id", "runs"),
    ref("task_id", "tasks", optional=True),
    required("kind"),
    stamp("at"),
    required("data", JSONB),
    Index("events_of_run", "run_id", "id"),
    partial_index("account_events", "run_id", "id", condition="kind = 'account'"),
    Index("events_by_task", "task_id", "id"),
    partial_index(
        "pause_events",
        "id",
        condition="kind IN ('account', 'breaker') OR kind = 'control' AND task_id IS NULL",
    ),
)

outbox = Table(
    "outbox",
    metadata,
    serial(),
    *map(required, ("topic", "stream")),
    required("payload", JSONB),
    counter("tries"),
    Column("problem", Text),
    stamp("due_at"),
    stamp("created_at"),
    Index("outbox_streams", "topic", "stream", "id"),
)
