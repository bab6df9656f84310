ALTER TABLE base_gates ADD COLUMN failure text;
