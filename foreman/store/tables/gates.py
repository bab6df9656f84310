"""Gates that were skipped, Gates on base commits, and the Tasks that wait for a green one."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Table, Text
from sqlalchemy.dialects.postgresql import ARRAY

from foreman.store.tables.columns import metadata, required, stamp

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
    Column("sha", Text, primary_key=True),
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
