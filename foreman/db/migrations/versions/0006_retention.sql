CREATE TABLE sweeps (
    id uuid NOT NULL,
    host_id uuid NOT NULL,
    dry_run boolean NOT NULL,
    older_than_days double precision,
    findings jsonb,
    asked_at timestamptz DEFAULT clock_timestamp() NOT NULL,
    PRIMARY KEY (id, host_id)
);
