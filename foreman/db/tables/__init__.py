"""The schema as it is today, a module to a subject. A test holds the migrations to it."""

from foreman.db.tables.checks import base_gates, base_waits, defects, skipped_gates, verdicts
from foreman.db.tables.code_hosts import (
    forges,
    learning_proposals,
    pull_requests,
    rate_limits,
    repairs,
    watches,
)
from foreman.db.tables.columns import NOW, metadata
from foreman.db.tables.feature_runs import feature_files, features
from foreman.db.tables.fleet import (
    accounts,
    api_tokens,
    digests,
    hosts,
    last_tick,
    offers,
    remote_commands,
    run_traces,
    secret_variables,
    unreached,
)
from foreman.db.tables.issues import mirrored_issues, mirrors
from foreman.db.tables.maintenance import checkup_answers, checkups, sweeps
from foreman.db.tables.queue import dispatches, fencing_tokens
from foreman.db.tables.run_record import events, outbox, runs
from foreman.db.tables.tracker import (
    blockers,
    comments,
    initiatives,
    memories,
    projects,
    repositories,
    tasks,
)
from foreman.db.tables.work import (
    attempts,
    branches,
    checkpoints,
    pushes,
    seats,
    steers,
    transcripts,
    turns,
)

__all__ = [
    "NOW",
    "accounts",
    "api_tokens",
    "attempts",
    "base_gates",
    "base_waits",
    "blockers",
    "branches",
    "checkpoints",
    "checkup_answers",
    "checkups",
    "comments",
    "defects",
    "digests",
    "dispatches",
    "events",
    "feature_files",
    "features",
    "fencing_tokens",
    "forges",
    "hosts",
    "initiatives",
    "last_tick",
    "learning_proposals",
    "memories",
    "metadata",
    "mirrored_issues",
    "mirrors",
    "offers",
    "outbox",
    "projects",
    "pull_requests",
    "pushes",
    "rate_limits",
    "remote_commands",
    "repairs",
    "repositories",
    "run_traces",
    "runs",
    "seats",
    "secret_variables",
    "skipped_gates",
    "steers",
    "sweeps",
    "tasks",
    "transcripts",
    "turns",
    "unreached",
    "verdicts",
    "watches",
]
