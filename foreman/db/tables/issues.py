"""Mirrors of outside trackers."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Table, Text, UniqueConstraint
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from foreman.db.tables.columns import flag, metadata, moment, required, serial, stamp

mirrors = Table(
    "mirrors",
    metadata,
    serial(),
    Column("name", Text, nullable=False, unique=True),
    Column("initiative_id", ForeignKey("initiatives.id"), nullable=False),
    *map(required, ("kind", "url", "source", "token_env", "label")),
    required("dispatchers", ARRAY(Text)),
    required("states", JSONB),
    required("every_seconds", Double),
    stamp("due_at"),
    # When the latest finished sync began, and the latest that worked.
    moment("tried_at"),
    moment("synced_at"),
    Column("problem", Text),
)

mirrored_issues = Table(
    "mirrored_issues",
    metadata,
    Column("task_id", ForeignKey("tasks.id"), primary_key=True),
    Column("mirror_id", ForeignKey("mirrors.id"), nullable=False),
    required("issue_id"),
    Column("fingerprint", Text),  # null while it must be read again
    stamp("seen_at"),
    *(Column(name, Text, nullable=False, server_default="") for name in ("labelling", "approved")),
    Column("waits_for", ARRAY(Text), nullable=False, server_default="{}"),
    flag("taken"),
    moment("look_at"),  # since when a host has been waiting for it to be read again
    flag("outdated"),  # the Task changed under the Dispatch that was about to start its turn
    Column("told_ready", Boolean),  # null if it has heard neither that its Task is, nor is not
    UniqueConstraint("mirror_id", "issue_id"),
)
