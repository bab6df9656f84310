ALTER TABLE accounts
    ADD COLUMN command text,
    ADD COLUMN pass_as text,
    ADD COLUMN login_file text;
