ALTER TABLE dispatches ADD COLUMN prepared_on uuid REFERENCES hosts (id);
CREATE INDEX prepared_dispatches ON dispatches (prepared_on)
WHERE prepared_on IS NOT NULL AND state <> 'ended';
