ALTER TABLE tasks ADD COLUMN left_out text, ADD COLUMN request_id bigint REFERENCES tasks (id);
ALTER TABLE attempts ALTER COLUMN host_id DROP NOT NULL, ALTER COLUMN account_id DROP NOT NULL;

-- Each open pull request of a feature run stays taken over, so the upgrade starts no repair.
WITH proposed AS (
    SELECT t.id, b.base_sha, f.state
    FROM tasks t JOIN branches b ON b.id = t.branch_id LEFT JOIN features f ON f.id = t.initiative_id
    WHERE t.kind = 'factory' AND t.key = 'factory/branch' AND t.state IN ('in_review', 'blocked')
      AND coalesce(f.state->>'status', 'completed') = 'completed'
), attempted AS (
    INSERT INTO attempts (task_id, number, recipe, recipe_sha, outcome, ended_at)
    SELECT id, 1, '{"gates": []}', base_sha, 'completed', now() FROM proposed
), ungated AS (
    -- Its Gates are in another Task's events, and the pull request must not say that none ran.
    UPDATE pull_requests SET gated_sha = NULL WHERE task_id IN (SELECT id FROM proposed)
)
UPDATE tasks t
SET kind = 'task', attempts = 1, held = false, trusted_fields = '{check}',
    check_command = coalesce(p.state->>'test_command', ''),
    acceptance = coalesce(
        (SELECT string_agg('- ' || key || ': ' || value, E'\n')
         FROM json_each_text(p.state->'criteria')),
        t.goal
    )
FROM proposed p WHERE p.id = t.id;

CREATE INDEX fixes_of_task ON tasks (lands_on_id) WHERE lands_on_id IS NOT NULL;
