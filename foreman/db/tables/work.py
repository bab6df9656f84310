"""What Dispatches leave behind."""

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
)
from sqlalchemy.dialects.postgresql import JSONB

from foreman.db.tables.columns import (
    NOW,
    counter,
    flag,
    metadata,
    moment,
    partial_index,
    ref,
    required,
    serial,
    stamp,
)

attempts = Table(
    "attempts",
    metadata,
    serial(),
    ref("task_id", "tasks"),
    required("number", Integer),
    required("recipe", JSONB),
    required("recipe_sha"),
    # Where the latest turn ran, if it has had one. Its session can be resumed only there.
    ref("host_id", "hosts", optional=True),
    ref("account_id", "accounts", optional=True),
    Column("session_id", Text),
    counter("gate_round", 1),
    # The names of the Task's own Gates in its latest round.
    Column("own_gates", ARRAY(Text), nullable=False, server_default="{}"),
    Column("failed_gate", JSONB(none_as_null=True)),
    Column("report", JSONB(none_as_null=True)),
    Column("output_tail", Text),
    Column("reason", Text),  # why its latest Dispatch did not finish the Task
    Column("outcome", Text),
    stamp("started_at"),
    moment("ended_at"),
    UniqueConstraint("task_id", "number"),
    partial_index(
        "one_open_attempt_per_task", "task_id", condition="ended_at IS NULL", unique=True
    ),
)

# The cost ledger: each turn's own share, kept up while it runs. Null is absent, not zero.
turns = Table(
    "turns",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False, index=True),
    Column("dispatch_id", ForeignKey("dispatches.id"), nullable=False, index=True),
    Column("attempt_id", ForeignKey("attempts.id"), index=True),  # null for a Triage
    ref("account_id", "accounts"),
    Column("session_id", Text),
    Column("model", Text),
    Column("role", Text),
    flag("escalated"),  # its Task was, at the time
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cache_read_tokens", BigInteger),
    Column("cache_write_tokens", BigInteger),
    Column("total_tokens", BigInteger),
    Column("cost_usd", Double),
    flag("cost_estimated"),  # from its tokens, since it ended before its vendor named a cost
    Column("held_usd", Double),  # the most that its vendor was told it may cost
    Column("outcome", Text),
    Column("report", JSONB(none_as_null=True)),  # a Worker's Completion Report
    stamp("started_at"),
    moment("ended_at"),
    Index("turns_by_end", "ended_at"),
)

transcripts = Table(
    "transcripts",
    metadata,
    Column("turn_id", ForeignKey("turns.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    required("body"),
    Column("at", DateTime(timezone=True), server_default=NOW),
)

branches = Table(
    "branches",
    metadata,
    serial(),
    ref("repository_id", "repositories"),
    required("name"),
    required("base_sha"),
    Column("head_sha", Text),  # null until a push is confirmed
    Column("target", Text),  # null for the default branch
    Column("stands_on", JSONB, nullable=False, server_default="{}"),
    flag("shared"),
    flag("retired"),  # a stack's base that has been removed, or is to be left for good
    UniqueConstraint("repository_id", "name"),
)

# Written before the push is made. A remote tip that is not here is a person's.
pushes = Table(
    "pushes",
    metadata,
    serial(),
    Column("branch_id", ForeignKey("branches.id"), nullable=False, index=True),
    Column("dispatch_id", ForeignKey("dispatches.id"), nullable=False, index=True),
    Column("expected_sha", Text),
    required("new_sha"),
    stamp("at"),
)

# A Task's unpushed work, as a git bundle of what is not on `base_sha`.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),
    *map(required, ("base_sha", "head_sha", "tip_sha")),
    required("bundle", LargeBinary),
    # False if files were left out to fit, so that the Workspace is their only copy.
    required("whole", Boolean),
    flag("finished"),
    stamp("at"),
)

steers = Table(
    "steers",
    metadata,
    serial(),
    Column("task_id", ForeignKey("tasks.id"), nullable=False, index=True),
    *map(required, ("author", "body")),
    Column("state", Text, nullable=False, server_default="waiting"),
    stamp("at"),
    CheckConstraint("state IN ('waiting', 'sent', 'received')"),
)

# A Task that a person has taken over. The rest is known once a host is ready for their terminal.
seats = Table(
    "seats",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),
    required("holder"),
    Column("socket", Text),
    Column("ssh_address", Text),
    Column("python", Text),
)
