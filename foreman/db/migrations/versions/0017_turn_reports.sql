-- A pull request kept its implementing turn's report, which a later turn replaced on the attempt.
UPDATE turns SET report = '{"decisions": [], "blockers": []}' || p.report
FROM pull_requests p WHERE p.report IS NOT NULL AND turns.report IS NULL AND turns.id = (
    SELECT u.id FROM turns u JOIN dispatches d ON d.id = u.dispatch_id
    WHERE d.task_id = p.task_id AND u.outcome = 'completed' AND d.step = 'implement'
    ORDER BY u.started_at DESC LIMIT 1
);

ALTER TABLE pull_requests DROP COLUMN report;
