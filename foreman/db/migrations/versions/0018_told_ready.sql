ALTER TABLE mirrored_issues ADD COLUMN told_ready boolean;
-- Until now, an issue was told so as its Task went to review.
UPDATE mirrored_issues l SET told_ready = true FROM tasks t
WHERE t.id = l.task_id AND t.state = 'in_review'
  AND NOT EXISTS (SELECT FROM outbox WHERE topic = 'mirror:' || l.mirror_id AND stream = l.issue_id);
