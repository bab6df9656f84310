ALTER TABLE tasks
    ADD COLUMN blocked_on text,
    ADD COLUMN remedy text,
    ADD COLUMN merges text[] NOT NULL DEFAULT '{}',
    DROP CONSTRAINT tasks_state_check,
    ADD CONSTRAINT tasks_state_check
        CHECK (state IN ('todo', 'running', 'in_review', 'blocked', 'done', 'dropped'));

-- What a Task was blocked on was spread over its reason, its last attempt and its pull request.
UPDATE tasks t SET blocked_on = CASE
    WHEN t.kind = 'slice' AND t.reason ~ ' See: opsee factory status \S+$' THEN 'feature_run'
    WHEN starts_with(t.reason, 'its work contract is missing') THEN 'contract'
    WHEN starts_with(t.reason, 'cancelled: ') THEN 'cancelled'
    WHEN last.hold IN ('closed', 'stranded') AND starts_with(t.reason, 'its pull request')
        THEN 'pull_request'
    WHEN last.hold = 'cap' AND t.reason ~ ' is the cap\. Allow another ' THEN 'repair_cap'
    WHEN last.outcome = 'red_base' THEN 'base'
    WHEN last.outcome = 'defects' THEN 'fixes'
    WHEN last.outcome = 'blocked' THEN 'answer'
    ELSE 'person' END
FROM (
    SELECT t.id, a.outcome, p.hold FROM tasks t
    LEFT JOIN attempts a ON a.task_id = t.id AND a.number = t.attempts
    LEFT JOIN pull_requests p ON p.task_id = t.id
) last WHERE last.id = t.id AND t.state = 'blocked';

UPDATE tasks SET remedy = CASE
    WHEN blocked_on = 'contract' THEN substring(reason FROM 'Complete it, .*$')
    WHEN blocked_on = 'answer'
        THEN 'To try again: opsee foreman retry ' || identifier || ' -m "your answer"'
    WHEN blocked_on = 'feature_run' THEN substring(reason FROM 'See: opsee factory status \S+$')
    ELSE coalesce(
        ltrim(substring(reason FROM '[^.]*opsee (?:foreman|task) .*$')),
        'To try again: opsee foreman retry ' || identifier
    ) END
WHERE blocked_on NOT IN ('base', 'fixes');

UPDATE pull_requests SET hold = NULL WHERE hold = 'cap';

UPDATE tasks SET merges = noted.merges FROM (
    SELECT task_id, array_agg(substr(once, length('merged-') + 1) ORDER BY id) AS merges
    FROM comments WHERE starts_with(once, 'merged-') GROUP BY task_id
) noted WHERE noted.task_id = tasks.id;

ALTER TABLE tasks ADD CONSTRAINT blocked_means_blocked_on
    CHECK ((state = 'blocked') = (blocked_on IS NOT NULL));

CREATE INDEX dropped_tasks ON tasks (initiative_id) WHERE state = 'dropped';
CREATE INDEX tasks_blocked_on ON tasks (initiative_id, blocked_on) WHERE blocked_on IS NOT NULL;

ALTER TABLE dispatches ADD COLUMN stop_details jsonb;

UPDATE dispatches SET stop_details = jsonb_build_object('reason', brief->'stopped')
WHERE state = 'running' AND stop IS NOT NULL;

-- Periodic jobs used to look for these two. Any move that they had yet to find is told here.
INSERT INTO outbox (topic, stream, payload)
SELECT 'features', CAST(id AS text), '{}' FROM features WHERE awaited <> '{}';

UPDATE runs SET state = 'active' WHERE id IN (
    SELECT t.initiative_id FROM verdicts v JOIN tasks t ON t.id = v.task_id
    WHERE v.awaits_fixes AND t.blocked_on = 'fixes' AND NOT EXISTS (
        SELECT FROM defects d JOIN tasks fix ON fix.id = d.fix_id
        WHERE d.verdict_id = v.id AND fix.id <> t.id AND fix.state NOT IN ('in_review', 'done')
    )
);
