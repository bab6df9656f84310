ALTER TABLE repositories
    ADD COLUMN upstream_url text,
    ADD COLUMN ssh_hostname text,
    ADD COLUMN git_dir text;

ALTER TABLE initiatives ADD COLUMN git_dir text;

ALTER TABLE branches ADD COLUMN retired boolean NOT NULL DEFAULT false;
