ALTER TABLE blockers ADD COLUMN clash boolean NOT NULL DEFAULT false;

-- A clash is repaired on a plain remote too, where there is no pull request.
ALTER TABLE tasks ADD COLUMN repairs_granted integer NOT NULL DEFAULT 0;
UPDATE tasks SET repairs_granted = p.repairs_granted
FROM pull_requests p WHERE p.task_id = tasks.id AND p.repairs_granted <> 0;
ALTER TABLE pull_requests DROP COLUMN repairs_granted;

CREATE INDEX tasks_in_review ON tasks (initiative_id) WHERE state = 'in_review';

CREATE TABLE trials (
    run_id bigint NOT NULL REFERENCES runs (id),
    repository_id bigint NOT NULL REFERENCES repositories (id),
    base_branch text NOT NULL,
    task_id bigint REFERENCES tasks (id),
    under_way boolean NOT NULL DEFAULT false,
    answers jsonb NOT NULL DEFAULT '{}',
    rounds integer NOT NULL DEFAULT 0,
    tried_tip text,
    seen_tip text,
    repeat_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    failures integer NOT NULL DEFAULT 0,
    retry_at timestamptz,
    PRIMARY KEY (run_id, repository_id, base_branch)
);

CREATE SEQUENCE trial_task_ids START 1000000001;
