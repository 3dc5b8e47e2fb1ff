-- A sub-agent's run names its parent first, then its parent's parent.
ALTER TABLE runs ADD COLUMN ancestors text[] NOT NULL DEFAULT '{}';
CREATE INDEX ON runs USING gin (ancestors) WITH (fastupdate = off) WHERE ancestors != '{}';

ALTER TABLE calls
    ADD COLUMN child_id text,
    ADD COLUMN plan_step integer,
    ADD COLUMN needs integer[] NOT NULL DEFAULT '{}',
    ADD COLUMN begun boolean NOT NULL DEFAULT false,
    ADD COLUMN edited boolean NOT NULL DEFAULT false,
    ADD COLUMN value text;
