CREATE TABLE features (
    id bigint PRIMARY KEY REFERENCES runs (id),
    name text NOT NULL,
    generation integer DEFAULT '0' NOT NULL,
    state json NOT NULL,
    awaited bigint[] DEFAULT '{}' NOT NULL,
    attention text,
    remedy text,
    continues text,
    trace jsonb DEFAULT '{}' NOT NULL,
    created_at timestamptz DEFAULT clock_timestamp() NOT NULL,
    updated_at timestamptz DEFAULT clock_timestamp() NOT NULL
);
CREATE UNIQUE INDEX one_feature_per_name ON features (lower(name));
CREATE INDEX awaiting_features ON features (id) WHERE awaited <> '{}';

CREATE TABLE feature_files (
    feature_id bigint NOT NULL REFERENCES features (id),
    ref text NOT NULL,
    content text NOT NULL,
    PRIMARY KEY (feature_id, ref)
);
