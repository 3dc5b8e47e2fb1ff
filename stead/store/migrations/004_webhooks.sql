CREATE TABLE webhooks (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    tenant text NOT NULL,
    -- A URL can be a credential, as Slack's are.
    url json NOT NULL,
    secret json NOT NULL,
    format text NOT NULL,
    events text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    disabled_at timestamptz
);
CREATE INDEX ON webhooks (tenant, seq);

-- The outbox: one row for each event and each webhook that wants it.
CREATE TABLE deliveries (
    id text PRIMARY KEY DEFAULT 'msg_' || replace(gen_random_uuid()::text, '-', ''),
    seq bigint GENERATED ALWAYS AS IDENTITY,
    webhook_id text NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    type text NOT NULL,
    data json NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    status text NOT NULL DEFAULT 'pending',
    -- When it may next be claimed. A claim moves this on, so the attempt of a worker that dies is made again.
    next_attempt_at timestamptz DEFAULT now(),
    attempts integer NOT NULL DEFAULT 0,
    last_attempt_at timestamptz,
    response_status integer,
    error json
);
CREATE INDEX ON deliveries (webhook_id, seq);
CREATE INDEX ON deliveries (run_id);
CREATE INDEX ON deliveries (created_at);
-- Both hold the same rows. Their conditions differ so that a claim cannot be planned over the first, where each
-- webhook would read through all the others' backlogs.
CREATE INDEX ON deliveries (next_attempt_at) WHERE status = 'pending';
CREATE INDEX ON deliveries (webhook_id, next_attempt_at) WHERE next_attempt_at IS NOT NULL;

-- For the reviews that outlive their run, and so have no timer.
CREATE INDEX ON reviews (expires_at) WHERE status = 'open';

ALTER TABLE limits ADD active_runs integer;
CREATE INDEX active_runs ON runs (tenant) WHERE status = 'running' AND ancestors = '{}';
