"""Dispatches: the queue, the Slots and the leases."""

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Computed,
    Index,
    Integer,
    Sequence,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

from foreman.db.tables.columns import (
    counter,
    flag,
    metadata,
    moment,
    partial_index,
    ref,
    required,
    routines,
    serial,
    stamp,
)

fencing_tokens = Sequence("fencing_tokens", metadata=metadata)

dispatches = Table(
    "dispatches",
    metadata,
    serial(),
    ref("run_id", "runs"),
    ref("task_id", "tasks"),
    ref("attempt_id", "attempts", optional=True),
    ref("branch_id", "branches", optional=True),
    *map(required, ("step", "stage", "state", "route")),
    required("priority", Integer),
    ref("home_host_id", "hosts", optional=True),
    ref("prepared_on", "hosts", optional=True),  # asked to prepare it while it is queued
    ref("session_account_id", "accounts", optional=True),
    ref("repository_id", "repositories"),
    # What a host must have to run it, sorted and comma-separated.
    Column("needs", Text, nullable=False, server_default=""),
    # What its step is told besides the Task, such as the cause of a repair.
    Column("brief", JSONB, nullable=False, server_default="{}"),
    Column("stop", Text),  # what a person wants of it while it runs
    Column("stop_details", JSONB),  # the reason, and the remedy, that its Task is then to have
    flag("defect"),  # set by MARK_DEFECT
    # Dispatches of one Run and lane can run in the same places, and are held back alike.
    Column(
        "lane",
        Text,
        Computed(
            "step || '/' || stage || '/' || coalesce(home_host_id::text, '') || '/' "
            "|| coalesce(session_account_id::text, '') || '/' || route "
            "|| '/' || repository_id::text || '/' || needs || '/' || crashes::text "
            "|| '/' || (attempt_id IS NULL)::text || '/' || defect::text",
            persisted=True,
        ),
    ),
    ref("account_id", "accounts", optional=True),
    Column("slot", Integer),
    ref("host_id", "hosts", optional=True),
    Column("token", BigInteger),
    # When the backoff, the reservation or the lease ends, according to the state.
    moment("expires_at"),
    counter("writes"),
    counter("setbacks"),  # tries at the remote, in a row
    counter("crashes"),
    Column("outcome", Text),
    stamp("created_at"),
    moment("claimed_at"),
    moment("ended_at"),
    CheckConstraint("state IN ('scheduled', 'queued', 'reserved', 'running', 'ended')"),
    CheckConstraint(
        "slot IS NULL OR (account_id IS NOT NULL AND state IN ('reserved', 'running'))",
        name="slots_are_held_by_live_dispatches",
    ),
    CheckConstraint(
        "state <> 'running' OR (host_id, token, expires_at) IS NOT NULL",
        name="running_means_leased",
    ),
    # With SLOT_WITHIN_CAP below, this is the cap.
    partial_index(
        "one_holder_per_slot", "account_id", "slot", condition="slot IS NOT NULL", unique=True
    ),
    partial_index("one_dispatch_per_task", "task_id", condition="state <> 'ended'", unique=True),
    partial_index(
        "one_writer_per_branch",
        "branch_id",
        condition="state IN ('reserved', 'running')",
        unique=True,
    ),
    partial_index("live_dispatches", "run_id", condition="state IN ('reserved', 'running')"),
    Index("dispatches_by_task", "task_id", "id"),
    partial_index("attended_dispatches", "ended_at", condition="step = 'attend'"),
    partial_index(
        "prepared_dispatches",
        "prepared_on",
        condition="prepared_on IS NOT NULL AND state <> 'ended'",
    ),
    partial_index("defect_dispatches", "run_id", condition="defect"),
    partial_index("due_dispatches", "expires_at", condition="state = 'scheduled'"),
    partial_index("scheduled_dispatches", "run_id", condition="state = 'scheduled'"),
    partial_index(
        "lanes", "run_id", "lane", text("priority DESC"), "task_id", condition="state = 'queued'"
    ),
)

SLOT_WITHIN_CAP = """
CREATE FUNCTION refuse_slot_past_cap() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.slot NOT BETWEEN 1 AND (SELECT cap FROM accounts WHERE id = NEW.account_id) THEN
        RAISE check_violation USING CONSTRAINT = 'slot_within_cap';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER slot_within_cap BEFORE INSERT OR UPDATE OF slot, account_id ON dispatches
    FOR EACH ROW WHEN (NEW.slot IS NOT NULL) EXECUTE FUNCTION refuse_slot_past_cap();
"""
routines.append(SLOT_WITHIN_CAP)

# The lane cannot look at the Task, and Dispatches are queued from many places.
MARK_DEFECT = """
CREATE FUNCTION mark_defect() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.defect := EXISTS (SELECT FROM tasks, unnest(labels) label
                          WHERE id = NEW.task_id AND lower(label) = 'foreman:defect');
    RETURN NEW;
END $$;
CREATE TRIGGER mark_defect BEFORE INSERT ON dispatches
    FOR EACH ROW EXECUTE FUNCTION mark_defect();
"""
routines.append(MARK_DEFECT)
