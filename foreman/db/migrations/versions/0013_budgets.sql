ALTER TABLE accounts
    ADD COLUMN reports text[] NOT NULL DEFAULT '{}',
    ADD COLUMN unreported text[] NOT NULL DEFAULT '{}';

ALTER TABLE turns
    ADD COLUMN cost_estimated boolean NOT NULL DEFAULT false,
    ADD COLUMN held_usd double precision;
