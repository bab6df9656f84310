"""Feature runs."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Table, Text, text
from sqlalchemy.dialects.postgresql import ARRAY, JSON, JSONB

from foreman.db.tables.columns import counter, metadata, partial_index, required, stamp

# A feature run is an Initiative with its Run, and has their id.
features = Table(
    "features",
    metadata,
    Column("id", ForeignKey("runs.id"), primary_key=True),
    required("name"),
    # Each write of `state` compares this and raises it.
    counter("generation"),
    # Not JSONB, which would forget the order of the steps and slices.
    required("state", JSON),
    # Worked out from `state`: the Tasks whose reports it awaits, and what it wants of a person.
    Column("awaited", ARRAY(BigInteger), nullable=False, server_default="{}"),
    Column("attention", Text),
    Column("remedy", Text),
    Column("continues", Text),
    # Variables that carry a caller's trace to the agents. They go when the run ends.
    Column("trace", JSONB, nullable=False, server_default="{}"),
    stamp("created_at"),
    stamp("updated_at"),
    Index("one_feature_per_name", text("lower(name)"), unique=True),
    partial_index("awaiting_features", "id", condition="awaited <> '{}'"),
)

feature_files = Table(
    "feature_files",
    metadata,
    Column("feature_id", BigInteger, ForeignKey("features.id"), primary_key=True),
    Column("ref", Text, primary_key=True),
    required("content"),
)
