"""The built-in tracker."""

from sqlalchemy import (
    CheckConstraint,
    Column,
    Computed,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from foreman.db.tables.columns import (
    counter,
    flag,
    metadata,
    partial_index,
    ref,
    required,
    serial,
    stamp,
)

projects = Table(
    "projects",
    metadata,
    serial(),
    Column("key", Text, nullable=False, unique=True),
    required("name"),
)

repositories = Table(
    "repositories",
    metadata,
    serial(),
    Column("identity", Text, nullable=False, unique=True),
    Column("default_branch", Text),  # null until a host has reached it
    # The recipe's choices by role, as a host last read them.
    Column("models", JSONB, nullable=False, server_default="{}"),
    # `Repository` says what these are.
    *(Column(name, Text) for name in ("upstream_url", "ssh_hostname", "git_dir")),
)

initiatives = Table(
    "initiatives",
    metadata,
    serial(),
    # Where its Tasks go unless they name another. Null until someone says.
    ref("repository_id", "repositories", optional=True),
    Column("repository_url", Text),
    # The checkout that it came from, so that another's submit cannot change who commits.
    Column("git_dir", Text),
    required("title"),
    Column("summary", Text, nullable=False, server_default=""),
    required("idea"),
    Column("project", Text, nullable=False, server_default="OPS"),
    flag("inbox"),  # keeps the project's Tasks that are in no Initiative, and never runs them
    flag("by_agent"),
    stamp("created_at"),
    partial_index("one_inbox_per_project", "project", condition="inbox", unique=True),
)

tasks = Table(
    "tasks",
    metadata,
    serial(),
    ref("initiative_id", "initiatives"),
    ref("repository_id", "repositories"),
    # Not on the repository: one team's spelling, and the access it needs, is not another's.
    required("repository_url"),
    required("key"),
    required("title"),
    *map(required, ("notes", "goal", "acceptance", "verification", "boundaries")),
    required("priority", Integer),
    required("labels", ARRAY(Text)),
    # Only the lifecycle writes these four.
    Column("state", Text, nullable=False, server_default="todo"),
    Column("reason", Text),
    Column("blocked_on", Text),
    Column("remedy", Text),
    counter("attempts"),
    counter("retries_spent"),
    counter("repairs_granted"),  # by a person, beyond the cap
    # Kept for good, so that it has only one. It is under way until a person starts the Task over.
    Column("escalation", JSONB(none_as_null=True)),
    flag("escalated"),
    ref("branch_id", "branches", optional=True),
    # The one host whose copy of the Workspace is current.
    ref("workspace_host_id", "hosts", optional=True),
    Column("project", Text, nullable=False, server_default="OPS"),  # its Initiative's
    Column("identifier", Text, Computed("project || '-' || id::text", persisted=True)),
    Column("kind", Text, nullable=False, server_default="task"),
    Column("role", Text),  # who does its work, if that is not a Worker
    ref("parent_id", "tasks", optional=True),
    # Set on a Defect's fix: the Task whose branch it starts from and pushes to.
    ref("lands_on_id", "tasks", optional=True),
    Column("base_branch", Text),  # null for the default branch
    Column("drafted_verification", Text),
    Column("check_command", Text, nullable=False, server_default=""),
    Column("may_change", ARRAY(Text), nullable=False, server_default="{}"),
    # Which of check, may_change and verification a person wrote, as they now stand.
    Column("trusted_fields", ARRAY(Text), nullable=False, server_default="{}"),
    Column("pull_request", Text),
    # Each merge of its change that has been seen: a pull request's number, or a commit.
    Column("merges", ARRAY(Text), nullable=False, server_default="{}"),
    flag("held"),  # it lacks the dispatch label, so it is not Ready
    # The issue that it mirrors, as a pull request should name it: `acme/shop#12` or `ENG-12`.
    Column("issue_key", Text),
    Column("issue_url", Text),
    # On a feature run's pull request: what it lacks, and the Task that its merge finishes.
    Column("left_out", Text),
    ref("request_id", "tasks", optional=True),
    flag("by_agent"),
    stamp("created_at"),
    UniqueConstraint("initiative_id", "key"),
    CheckConstraint("state IN ('todo', 'running', 'in_review', 'blocked', 'done', 'dropped')"),
    CheckConstraint(
        "(state = 'blocked') = (blocked_on IS NOT NULL)", name="blocked_means_blocked_on"
    ),
    partial_index("tasks_in_review", "initiative_id", condition="state = 'in_review'"),
    partial_index("fixes_of_task", "lands_on_id", condition="lands_on_id IS NOT NULL"),
    partial_index("dropped_tasks", "initiative_id", condition="state = 'dropped'"),
    partial_index(
        "tasks_blocked_on", "initiative_id", "blocked_on", condition="blocked_on IS NOT NULL"
    ),
)

blockers = Table(
    "blockers",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),
    Column("blocker_id", ForeignKey("tasks.id"), primary_key=True, index=True),
    flag("clash"),  # a trial added it, and no author did
    CheckConstraint("task_id <> blocker_id"),
)

comments = Table(
    "comments",
    metadata,
    serial(),
    Column("task_id", ForeignKey("tasks.id"), nullable=False, index=True),
    *map(required, ("author", "body")),
    flag("by_agent"),
    Column("once", Text),  # a comment with this key is made only once on its Task
    stamp("at"),
    UniqueConstraint("task_id", "once"),
)

memories = Table(
    "memories",
    metadata,
    serial(),
    ref("initiative_id", "initiatives"),
    Column("task_id", ForeignKey("tasks.id"), index=True),
    *map(required, ("kind", "author", "body")),
    flag("by_agent"),
    stamp("at"),
    Index("memories_of_initiative", "initiative_id", "kind", "id"),
)
