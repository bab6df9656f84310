"""The Postgres role of an invited host, which has a host's rights and no others."""

import secrets

from psycopg import sql
from sqlalchemy import Connection, text

from foreman.db.database import driver_of
from foreman.errors import ForemanError

# A host adds to these and changes them, as it carries work out.
_WRITTEN = (
    *("attempts", "base_gates", "branches", "checkup_answers", "comments", "defects", "evidence"),
    *("features", "hosts", "learning_proposals", "memories", "pull_requests", "pushes"),
    *("rate_limits", "repairs", "reviews", "runs", "skipped_gates", "steers", "tasks", "trials"),
    *("diffs", "turns", "verdicts"),
)
# And it deletes from these too.
_KEPT_TIDY = (
    *("base_waits", "blockers", "checkpoints", "dispatches", "feature_files", "host_faults"),
    *("offers", "outbox", "seats", "transcripts", "trial_results", "watches"),
)
# What it may do besides reading. It cannot see a table that is not here, or any that is added.
RIGHTS = {
    **dict.fromkeys(_WRITTEN, "INSERT, UPDATE"),
    **dict.fromkeys(_KEPT_TIDY, "INSERT, UPDATE, DELETE"),
    # How the Account is faring, and nothing of what it is.
    "accounts": (
        "UPDATE (paused_until, pause_reason, limited_since, utilisation, unfunded, unreported)"
    ),
    "events": "INSERT",
    "mirrored_issues": "UPDATE",
    "mirrors": "UPDATE (due_at)",
    "repositories": "INSERT, UPDATE (default_branch, models, ssh_hostname)",
    "sweeps": "UPDATE",
    **dict.fromkeys(("alembic_version", "checkups", "digests", "forges", "initiatives"), ""),
    **dict.fromkeys(("last_tick", "projects", "remote_commands", "run_traces"), ""),
    "secret_variables": "",
}
_MOST_CONNECTIONS = 20

_ABOUT_US = text("""
    SELECT quote_ident(rolname) AS name, nspname AS schema, current_database() AS database,
           rolsuper OR rolcreaterole AS makes_roles, pg_has_role(nspowner, 'USAGE') AS owns_schema,
           has_schema_privilege('public', nspname, 'CREATE') AS anyone_makes_tables
    FROM pg_roles, pg_namespace WHERE rolname = current_user AND nspname = current_schema()
""")
_EXISTS = text("SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = :role)")
_DISCONNECT = text("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = :role")


def prepare(connection: Connection) -> None:
    """Makes sure that such a role can be made, and that it could make no table."""
    us, needed = connection.execute(_ABOUT_US).one(), []
    if not us.makes_roles:
        needed.append(f"ALTER ROLE {us.name} CREATEROLE;")
    if us.anyone_makes_tables and us.owns_schema:  # as anyone may before Postgres 15
        _run(connection, "REVOKE CREATE ON SCHEMA {schema} FROM PUBLIC", schema=us.schema)
    elif us.anyone_makes_tables:
        needed.append(f"ALTER SCHEMA {us.schema} OWNER TO {us.name};")
    if needed:
        raise ForemanError(
            "Each invited host gets a Postgres role of its own, and the fleet cannot make one "
            f"yet. As a superuser in the database {us.database}, run: {' '.join(needed)} "
            "pg_hba.conf must also let every role in from this machine, with its password."
        )


def create(connection: Connection, password: str) -> str:
    """Returns its name. Roles belong to the server, which other fleets may share."""
    role = f"opsee_host_{secrets.token_hex(8)}"
    # So that the server's log could show only a hash.
    hashed = driver_of(connection).pgconn.encrypt_password(
        password.encode(), role.encode(), b"scram-sha-256"
    )
    made = sql.SQL("CREATE ROLE {} LOGIN CONNECTION LIMIT {} PASSWORD {}")
    _execute(connection, made.format(sql.Identifier(role), _MOST_CONNECTIONS, hashed.decode()))
    # Only a member may end its sessions.
    _run(connection, "GRANT {role} TO CURRENT_USER", role=role)
    schema = connection.execute(_ABOUT_US).one().schema
    _run(connection, "ALTER ROLE {role} SET search_path = {schema}", role=role, schema=schema)
    grant(connection, role)
    return role


def grant(connection: Connection, role: str) -> None:
    """Sets its rights to this release's."""
    us = connection.execute(_ABOUT_US).one()
    statements = (
        "REVOKE ALL ON ALL TABLES IN SCHEMA {schema} FROM {role}",
        "GRANT CONNECT ON DATABASE {database} TO {role}",
        "GRANT USAGE ON SCHEMA {schema} TO {role}",
        "GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO {role}",
        *(
            f"GRANT {', '.join(filter(None, ('SELECT', rights)))} ON {table} TO {{role}}"
            for table, rights in RIGHTS.items()
        ),
    )
    _run(connection, "; ".join(statements), role=role, schema=us.schema, database=us.database)


def exists(connection: Connection, role: str) -> bool:
    return bool(connection.scalar(_EXISTS, {"role": role}))


def drop(connection: Connection, role: str) -> None:
    """Its sessions go first, since one could hold a lock that the rest would wait for."""
    connection.execute(_DISCONNECT, {"role": role})
    _run(connection, "DROP OWNED BY {role}; DROP ROLE {role}", role=role)


def take_turn(connection: Connection) -> None:
    """Two changes to one table's rights at once would fail."""
    connection.execute(text("SELECT pg_advisory_xact_lock(hashtextextended('host roles', 0))"))


def _run(connection: Connection, statement: str, **names: str) -> None:
    quoted = {key: sql.Identifier(name) for key, name in names.items()}
    _execute(connection, sql.SQL(statement).format(**quoted))


def _execute(connection: Connection, statement: sql.Composed) -> None:
    connection.exec_driver_sql(statement.as_string().replace("%", "%%"))
