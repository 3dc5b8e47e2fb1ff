-- From here on a column's type says what it holds. `json` is content, which is sealed when there is an encryption key,
-- so SQL must not look inside it. `jsonb` is control data, which SQL may read.
ALTER TABLE runs
    ALTER goal TYPE json USING to_json(goal),
    ALTER detail TYPE json USING to_json(detail),
    ALTER notes TYPE json USING to_json(notes),
    ALTER usage TYPE jsonb,
    ADD COLUMN version text,
    ADD COLUMN screened boolean NOT NULL DEFAULT false,
    ADD COLUMN undoing boolean NOT NULL DEFAULT false,
    ADD COLUMN traceparent text,
    ADD COLUMN forked_from text,
    ADD COLUMN forked_at integer,
    ADD COLUMN inherited text[] NOT NULL DEFAULT '{}',
    ADD COLUMN held boolean NOT NULL DEFAULT false,
    ADD COLUMN erased_at timestamptz;
CREATE INDEX ON runs (forked_from) WHERE forked_from IS NOT NULL;
CREATE INDEX ON runs (created_at);
CREATE INDEX ON runs (tenant, ended_at) WHERE erased_at IS NULL;

ALTER TABLE messages
    ALTER body TYPE json USING body::json,
    -- Where the run stood when the message was added, so that a fork can start from there.
    ADD COLUMN run_id text,
    ADD COLUMN step integer,
    ADD COLUMN segment integer,
    ADD COLUMN taint text;
ALTER TABLE results ALTER body TYPE json USING to_json(body);
ALTER TABLE calls
    ALTER reasoning TYPE json USING to_json(reasoning),
    ALTER gist TYPE json USING to_json(gist),
    ALTER value TYPE json USING to_json(value),
    ADD COLUMN began_at timestamptz;
ALTER TABLE effects ALTER result TYPE json USING to_json(result), ALTER detail TYPE json USING to_json(detail);
-- `data` is redacted. A message's exact words are kept beside it.
ALTER TABLE events ADD COLUMN exact json;
ALTER TABLE reviews
    ADD COLUMN created_at timestamptz NOT NULL DEFAULT now(),
    ADD COLUMN decided_at timestamptz,
    ADD COLUMN verdict text;

-- One sealed value, which a process must be able to open before it starts.
CREATE TABLE seal (sample json NOT NULL);

-- How far each traced run's events have been exported as spans.
CREATE TABLE trace_cursors (
    run_id text PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    seq integer NOT NULL
);

CREATE TABLE retention (
    tenant text PRIMARY KEY,
    days double precision,
    resolved_sample double precision NOT NULL,
    unsampled_days double precision NOT NULL
);
