ALTER TABLE forges ADD COLUMN app_id text, ADD COLUMN allow_http boolean NOT NULL DEFAULT false;
ALTER TABLE rate_limits ADD COLUMN content_paid_until timestamptz;
