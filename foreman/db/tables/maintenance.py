"""What `gc` and `doctor` ask of each host, and its answers."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Table, Text, Uuid
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from foreman.db.tables.columns import metadata, required, serial, stamp

# Requests from `gc`.
sweeps = Table(
    "sweeps",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("host_id", Uuid, primary_key=True),
    required("dry_run", Boolean),
    Column("older_than_days", Double),  # null for the host's own settings
    Column("findings", JSONB),  # null until the host has answered
    stamp("asked_at"),
)


# Requests from `doctor`.
checkups = Table(
    "checkups",
    metadata,
    serial(),
    required("host_ids", ARRAY(Uuid)),
    required("repositories", ARRAY(Text)),
    stamp("at"),
)

checkup_answers = Table(
    "checkup_answers",
    metadata,
    Column("checkup_id", ForeignKey("checkups.id", ondelete="CASCADE"), primary_key=True),
    Column("host_id", Uuid, primary_key=True),
    required("findings", JSONB),
)
