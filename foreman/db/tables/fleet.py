"""Accounts, hosts, which can run which, and who may call the API from elsewhere."""

from sqlalchemy import (
    Boolean,
    CheckConstraint,
    Column,
    Date,
    DateTime,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from foreman.db.tables.columns import (
    counter,
    flag,
    limit_columns,
    metadata,
    moment,
    partial_index,
    required,
    serial,
    stamp,
)

accounts = Table(
    "accounts",
    metadata,
    serial(),
    *map(required, ("name", "vendor", "source_kind", "source")),
    required("cap", Integer),
    Column("model", Text),
    required("env", JSONB),
    *limit_columns(),
    moment("paused_until"),
    Column("pause_reason", Text),
    moment("limited_since"),  # the first rate limit since the vendor last took a turn
    counter("reserve"),
    Column("sharing", JSONB, nullable=False, server_default="{}"),
    Column("utilisation", JSONB, nullable=False, server_default="{}"),  # by the vendor's window
    Column("unfunded", Text),
    Column("reports", ARRAY(Text), nullable=False, server_default="{}"),
    Column("unreported", ARRAY(Text), nullable=False, server_default="{}"),
    required("reviews", Boolean),
    *(Column(name, Text) for name in ("command", "pass_as", "login_file")),
    moment("removed_at"),
    CheckConstraint("cap >= 1"),
    partial_index(
        "account_names", text("lower(name)"), condition="removed_at IS NULL", unique=True
    ),
)

hosts = Table(
    "hosts",
    metadata,
    Column("id", Uuid, primary_key=True),
    required("name"),
    counter("incarnation", 1),
    required("slots", Integer),
    required("all_accounts", Boolean),
    stamp("started_at"),
    stamp("alive_until"),
    moment("stopped_at"),
    Column("labels", ARRAY(Text), nullable=False, server_default="{}"),
    flag("draining"),
    flag("removed"),  # it leaves once its work is done
    Column("unfit", Text),  # the host's own reason for taking no work
    moment("awaited_until"),  # after an outage, its Tasks wait for it until then
    moment("reported_lost_at"),
    Column("role", Text),  # the Postgres role that it last started with
    moment("listening_until"),  # after which new work goes to other hosts
)

offers = Table(
    "offers",
    metadata,
    Column("host_id", ForeignKey("hosts.id"), primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), primary_key=True),
    Column("problem", Text),  # why the Account does not resolve on this host
    counter("credential_failures"),
    Column("quarantine", Text),
    moment("quarantined_at"),
)

# A repository's work that went wrong on a host, in a way that may not happen on another.
host_faults = Table(
    "host_faults",
    metadata,
    Column("host_id", ForeignKey("hosts.id"), primary_key=True),
    Column("repository_id", ForeignKey("repositories.id"), primary_key=True),
    required("until", DateTime(timezone=True)),
    required("reason"),
)

# An invite, and then the credential of the host that used it. Only digests of secrets are kept.
host_credentials = Table(
    "host_credentials",
    metadata,
    serial(),
    *map(required, ("name", "created_by")),
    Column("invite_digest", Text, nullable=False, unique=True),
    stamp("created_at"),
    required("expires_at", DateTime(timezone=True)),  # of the invite
    Column("digest", Text, unique=True),
    Column("role", Text),
    moment("revoked_at"),
    partial_index(
        "invited_names", text("lower(name)"), condition="revoked_at IS NULL", unique=True
    ),
)

# The days whose digest has been sent.
digests = Table("digests", metadata, Column("day", Date, primary_key=True))

last_tick = Table(
    "last_tick",
    metadata,
    Column("single", Boolean, primary_key=True),
    stamp("at"),
    stamp("beat_at"),
    CheckConstraint("single"),
)

# Variables, other than the Accounts', whose values no agent, Gate or app may see.
secret_variables = Table("secret_variables", metadata, Column("name", Text, primary_key=True))


api_tokens = Table(
    "api_tokens",
    metadata,
    serial(),
    *map(required, ("name", "role", "created_by")),
    Column("digest", Text, nullable=False, unique=True),
    stamp("created_at"),
    moment("expires_at"),
    moment("last_used_at"),
    moment("revoked_at"),
    CheckConstraint("role IN ('viewer', 'submitter', 'admin')"),
    partial_index("token_names", text("lower(name)"), condition="revoked_at IS NULL", unique=True),
)

# Accounts whose command came over the network, which only a host that names them will run.
remote_commands = Table(
    "remote_commands", metadata, Column("account_id", ForeignKey("accounts.id"), primary_key=True)
)

# The span of each Run's latest submit, which its Dispatches' spans hang from.
run_traces = Table(
    "run_traces",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    required("traceparent"),
)

# Why an Account's free Slots were free. The last span of each grows while it holds.
idle_spans = Table(
    "idle_spans",
    metadata,
    serial(),
    Column("account_id", ForeignKey("accounts.id"), nullable=False),
    required("cap", Integer),
    required("cause"),
    *(required(name, DateTime(timezone=True)) for name in ("started_at", "ended_at")),
    Index("idle_spans_of_an_account", "account_id", "id"),
)
