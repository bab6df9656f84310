"""What checks have found: Gates on base commits, evidence, Reviews, Verdicts and trials."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    ForeignKey,
    Integer,
    LargeBinary,
    Sequence,
    Table,
    Text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from foreman.db.tables.columns import (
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

# The Gates whose paths a Task's branch did not touch, as of its latest round.
skipped_gates = Table(
    "skipped_gates",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),
    required("names", ARRAY(Text)),
)

base_gates = Table(
    "base_gates",
    metadata,
    Column("repository_id", ForeignKey("repositories.id"), primary_key=True),
    Column("sha", Text, primary_key=True),  # of a base commit, or of a tree that a trial made
    Column("gate", Text, primary_key=True),  # a digest of all that decides its result
    Column("passed", Boolean),  # null while the Dispatch that holds `token` runs it
    required("token", BigInteger),
    stamp("at"),
    Column("failure", Text),  # how it failed, with the end of its output
)

base_waits = Table(
    "base_waits",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),
    required("red_sha"),
    stamp("checked_at"),
)


verdicts = Table(
    "verdicts",
    metadata,
    serial(),
    Column("task_id", ForeignKey("tasks.id"), nullable=False, index=True),
    required("attempt", Integer),
    *map(required, ("sha", "status", "summary")),
    required("duration_ms", Integer),
    # Its Task is verified again once the Tasks that fix its Defects have landed.
    flag("awaits_fixes"),
    Column("screenshot", LargeBinary),  # of a pass
    Column("screenshot_type", Text),
    stamp("at"),
    CheckConstraint("status IN ('passed', 'defects', 'no_verdict', 'skipped')"),
    partial_index("verdicts_awaiting_fixes", "task_id", condition="awaits_fixes"),
)

defects = Table(
    "defects",
    metadata,
    serial(),
    Column("verdict_id", ForeignKey("verdicts.id"), nullable=False, index=True),
    *map(required, ("title", "steps", "expected", "observed")),
    Column("screenshot", LargeBinary),
    Column("screenshot_type", Text),
    Column("fix_id", ForeignKey("tasks.id"), index=True),
)

evidence = Table(
    "evidence",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),  # whose branch it is
    Column("sha", Text, primary_key=True),
    required("checks"),  # a digest of all that was asked of the commit
    required("facts", JSONB),
)

reviews = Table(
    "reviews",
    metadata,
    serial(),
    Column("task_id", ForeignKey("tasks.id"), nullable=False, index=True),
    *map(required, ("sha", "change", "status")),
    Column("answer", JSONB(none_as_null=True)),
    *(Column(name, Text) for name in ("reason", "account", "vendor")),
    stamp("at"),
)

# How each Task did in the latest trial that it was part of.
trial_results = Table(
    "trial_results",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),
    required("sha"),
    Column("base_sha", Text),  # null if the trial could not be run
    required("position", Integer),
    Column("problem", Text),  # null if it passed
    Column("remedy", Text),
)

# Far from the other Tasks' ids, so that those have no gap after each night.
trial_task_ids = Sequence("trial_task_ids", start=1_000_000_001, metadata=metadata)

# The trials of a Run's Tasks that go to one branch of one repository.
trials = Table(
    "trials",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    Column("repository_id", ForeignKey("repositories.id"), primary_key=True),
    Column("base_branch", Text, primary_key=True),  # empty for the default branch
    ref("task_id", "tasks", optional=True),  # the internal Task, once one has been needed
    flag("under_way"),  # one has been started, and has no answer yet
    # By Task, how each member of the latest did: "passed", or what kind of trouble it had.
    Column("answers", JSONB, nullable=False, server_default="{}"),
    counter("rounds"),  # of repairs, since the Run was last quiet
    # The base's tip at the latest trial, and as a host last saw it.
    Column("tried_tip", Text),
    Column("seen_tip", Text),
    stamp("repeat_at"),  # the soonest, if those differ
    # The trials in a row that could not try every member, and when the next is due.
    counter("failures"),
    moment("retry_at"),
)

diffs = Table(
    "diffs",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),  # whose branch it is
    *map(required, ("sha", "patch")),
    Column("whole", Boolean, nullable=False),
    stamp("at"),
)
