ALTER TABLE repositories ADD COLUMN models jsonb NOT NULL DEFAULT '{}';
ALTER TABLE runs ADD COLUMN models jsonb NOT NULL DEFAULT '{}',
                 ADD COLUMN escalate boolean NOT NULL DEFAULT false;
ALTER TABLE tasks ADD COLUMN role text, ADD COLUMN escalation jsonb,
                  ADD COLUMN escalated boolean NOT NULL DEFAULT false;
ALTER TABLE turns ADD COLUMN role text,
                  ADD COLUMN escalated boolean NOT NULL DEFAULT false;
ALTER TABLE verdicts ADD COLUMN screenshot bytea, ADD COLUMN screenshot_type text;

UPDATE tasks SET role = CASE WHEN kind = 'slice' THEN 'builder' ELSE split_part(key, '/', 2) END
WHERE kind = 'slice' OR kind = 'factory' AND key <> 'factory/branch';

UPDATE turns u SET role = CASE d.step
    WHEN 'factory' THEN t.role
    WHEN 'triage' THEN 'triage'
    WHEN 'verify' THEN 'verifier'
    WHEN 'review' THEN 'work-reviewer'
    ELSE coalesce(t.role, 'worker')
END
FROM dispatches d JOIN tasks t ON t.id = d.task_id WHERE d.id = u.dispatch_id;
