-- Nothing says who wrote the Tasks that are there, so none of their fields is trusted.
ALTER TABLE tasks
    ADD COLUMN check_command text NOT NULL DEFAULT '',
    ADD COLUMN may_change text[] NOT NULL DEFAULT '{}',
    ADD COLUMN trusted_fields text[] NOT NULL DEFAULT '{}';

ALTER TABLE attempts ADD COLUMN own_gates text[] NOT NULL DEFAULT '{}';
