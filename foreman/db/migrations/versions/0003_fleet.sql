ALTER TABLE accounts
    ADD pause_reason TEXT,
    ADD limited_since TIMESTAMP WITH TIME ZONE,
    ADD reserve INTEGER DEFAULT 0 NOT NULL,
    ADD sharing JSONB DEFAULT '{}' NOT NULL,
    ADD utilisation JSONB DEFAULT '{}' NOT NULL;

ALTER TABLE hosts
    ADD labels TEXT[] DEFAULT '{}' NOT NULL,
    ADD draining BOOLEAN DEFAULT false NOT NULL,
    ADD removed BOOLEAN DEFAULT false NOT NULL,
    ADD unfit TEXT,
    ADD awaited_until TIMESTAMP WITH TIME ZONE,
    ADD reported_lost_at TIMESTAMP WITH TIME ZONE;

ALTER TABLE offers ADD quarantined_at TIMESTAMP WITH TIME ZONE;

ALTER TABLE last_tick ADD beat_at TIMESTAMP WITH TIME ZONE DEFAULT clock_timestamp() NOT NULL;

CREATE TABLE unreached (
    host_id UUID NOT NULL REFERENCES hosts (id),
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    until TIMESTAMP WITH TIME ZONE NOT NULL,
    PRIMARY KEY (host_id, repository_id)
);

CREATE TABLE digests (day DATE PRIMARY KEY);

ALTER TABLE runs
    ADD summarised_at TIMESTAMP WITH TIME ZONE,
    ADD max_open INTEGER,
    ADD budget_usd DOUBLE PRECISION,
    ADD budget_tokens BIGINT,
    ADD deadline TIMESTAMP WITH TIME ZONE,
    ADD period INTERVAL,
    ADD period_ends_at TIMESTAMP WITH TIME ZONE,
    ADD paused_by TEXT,
    ADD breaker TEXT,
    ADD breaker_reason TEXT,
    ADD failures_in_a_row INTEGER DEFAULT 0 NOT NULL,
    ADD counted_since TIMESTAMP WITH TIME ZONE DEFAULT clock_timestamp() NOT NULL,
    ADD spend_since TIMESTAMP WITH TIME ZONE;
CREATE INDEX periods ON runs (period_ends_at) WHERE period_ends_at IS NOT NULL;

CREATE INDEX account_events ON events (run_id, id) WHERE kind = 'account';
CREATE INDEX turns_of_account ON turns (account_id, ended_at);

ALTER TABLE dispatches DROP lane, ADD defect BOOLEAN DEFAULT false NOT NULL;
ALTER TABLE dispatches ADD lane TEXT GENERATED ALWAYS AS (
    step || '/' || stage || '/' || coalesce(home_host_id::text, '') || '/'
    || coalesce(session_account_id::text, '') || '/' || route
    || '/' || repository_id::text || '/' || needs || '/' || crashes::text
    || '/' || (attempt_id IS NULL)::text || '/' || defect::text
) STORED;
CREATE INDEX lanes ON dispatches (run_id, lane, priority DESC, task_id) WHERE state = 'queued';
CREATE INDEX defect_dispatches ON dispatches (run_id) WHERE defect;

CREATE FUNCTION mark_defect() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.defect := EXISTS (SELECT FROM tasks, unnest(labels) label
                          WHERE id = NEW.task_id AND lower(label) = 'foreman:defect');
    RETURN NEW;
END $$;
CREATE TRIGGER mark_defect BEFORE INSERT ON dispatches
    FOR EACH ROW EXECUTE FUNCTION mark_defect();
