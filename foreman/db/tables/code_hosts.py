"""Code hosts, and the pull requests on them."""

from sqlalchemy import BigInteger, Column, ForeignKey, Table, Text, UniqueConstraint
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from foreman.db.tables.columns import counter, flag, metadata, moment, ref, required, serial, stamp

forges = Table(
    "forges",
    metadata,
    serial(),
    Column("name", Text, nullable=False, unique=True),
    *map(required, ("kind", "url", "token_env")),
    Column("app_id", Text),  # of a GitHub App, whose private key is then in `token_env`
    flag("allow_http"),
)

rate_limits = Table(
    "rate_limits",
    metadata,
    Column("server", Text, primary_key=True),
    moment("held_until"),
    moment("last_write_at"),
    # Each of the watcher's requests moves one of these on, so that they pace it.
    moment("lists_paid_until"),
    moment("looks_paid_until"),
    moment("content_paid_until"),  # the same, for pull requests and comments
)

pull_requests = Table(
    "pull_requests",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),
    Column("number", BigInteger),  # null until it is opened
    # What it should say.
    Column("gated_sha", Text),
    counter("unpublished"),  # changes to that since it was last brought up to date
    # What it has been told: its target, a digest of each part, and its readiness.
    Column("target", Text),
    Column("said", JSONB, nullable=False, server_default="{}"),
    moment("writer_until"),
    # What was last seen of it.
    Column("state", Text, nullable=False, server_default="open"),
    Column("base", Text),
    Column("head_sha", Text),
    moment("updated_at"),
    moment("merged_at"),
    Column("conflict", JSONB(none_as_null=True)),
    # What CI says of the commit `ci_sha`, and since when that commit has been asked about.
    Column("ci", Text),
    Column("ci_sha", Text),
    moment("ci_since"),
    Column("ci_failed", ARRAY(Text), nullable=False, server_default="{}"),
    Column("heard", ARRAY(Text), nullable=False, server_default="{}"),  # remarks dealt with
    counter("unread"),  # how many more polls are to read its remarks
    stamp("changed_at"),
    stamp("due_at"),
    Column("hold", Text),  # it was closed, or merged elsewhere, and its Task has been told
    flag("taken_over"),
)

repairs = Table(
    "repairs",
    metadata,
    serial(),
    ref("task_id", "tasks"),
    # `subject` is the commit or, for a review, its latest remark.
    *map(required, ("cause", "subject", "sha", "title")),
    Column("summary", Text),
    Column("new_sha", Text),
    Column("problem", Text),
    stamp("started_at"),
    moment("ended_at"),
    UniqueConstraint("task_id", "cause", "subject"),
)

# A repository is watched through its code host's API, with git, or both.
watches = Table(
    "watches",
    metadata,
    Column("repository_id", ForeignKey("repositories.id"), primary_key=True),
    Column("means", Text, primary_key=True),
    required("url"),
    stamp("due_at"),
    stamp("held_until"),
    stamp("changed_at"),
    flag("on_hosts"),  # because the control plane has no token
    Column("seen", Text),  # what the last pass found, to tell whether anything is new
    Column("problem", Text),
)

# One for each internal Task that proposes an Initiative's Learnings to a repository.
learning_proposals = Table(
    "learning_proposals",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),
    # The newest memory that the Task was last sent for, and the newest that it has delivered.
    *(
        Column(name, BigInteger, nullable=False, server_default="0")
        for name in ("sent_for", "delivered")
    ),
)
