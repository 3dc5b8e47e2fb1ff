-- Content is `json` or `text`, never `jsonb`, which rewrites key order and numbers.

CREATE TABLE keys (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    tenant text NOT NULL,
    name text NOT NULL,
    hash text NOT NULL UNIQUE,
    roles text[] NOT NULL,
    groups text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz,
    window_start timestamptz,
    window_requests integer NOT NULL DEFAULT 0
);

CREATE TABLE agents (
    name text PRIMARY KEY,
    card json NOT NULL,
    queue text NOT NULL,
    seen_at timestamptz NOT NULL
);

CREATE TABLE workers (
    id text PRIMARY KEY,
    lease_until timestamptz NOT NULL
);

CREATE TABLE runs (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    conversation_id text NOT NULL,
    tenant text NOT NULL,
    agent text NOT NULL,
    queue text NOT NULL,
    goal text NOT NULL,
    input json,
    untrusted boolean NOT NULL,
    business_id text,
    "user" text,
    key_id text NOT NULL,
    budget json NOT NULL,
    narrowed json,
    tools text[],
    status text NOT NULL,
    reason text,
    detail text,
    stopping json,
    output json,
    notes text,
    handoff json,
    undo json,
    taint text,
    usage json NOT NULL,
    progress json NOT NULL,
    event_seq integer NOT NULL,
    dispatched boolean NOT NULL,
    created_at timestamptz NOT NULL,
    ended_at timestamptz,
    checked_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON runs (tenant, seq);
CREATE INDEX ON runs (conversation_id, seq);
CREATE INDEX ON runs (business_id) WHERE business_id IS NOT NULL;
CREATE INDEX ON runs ("user") WHERE "user" IS NOT NULL;
CREATE INDEX ON runs (queue, checked_at) WHERE ended_at IS NULL;
CREATE INDEX ON runs (queue) WHERE undo IS NOT NULL;
CREATE UNIQUE INDEX one_live_run_a_conversation ON runs (conversation_id) WHERE ended_at IS NULL;

-- Idempotency-Key headers that have been seen.
CREATE TABLE requests (
    tenant text NOT NULL,
    key text NOT NULL,
    hash text NOT NULL,
    run_id text REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (tenant, key)
);
CREATE INDEX ON requests (run_id);

CREATE TABLE events (
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq integer NOT NULL,
    type text NOT NULL,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    data json NOT NULL,
    PRIMARY KEY (run_id, seq)
);

-- A system prompt with its tools, shared by every run that froze the same one.
CREATE TABLE prompts (
    hash text PRIMARY KEY,
    body text NOT NULL
);

-- The transcript, exactly as it is sent. The runs of a conversation append to the same one.
CREATE TABLE messages (
    conversation_id text NOT NULL,
    seq integer NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (conversation_id, seq)
);

-- What people have said and the model has not yet been shown.
CREATE TABLE inbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    conversation_id text NOT NULL,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    blocks json NOT NULL
);
CREATE INDEX ON inbox (conversation_id);
CREATE INDEX ON inbox (run_id);

-- Results too long for the prompt.
CREATE TABLE results (
    conversation_id text NOT NULL,
    handle text NOT NULL,
    source text,
    body text NOT NULL,
    PRIMARY KEY (conversation_id, handle)
);

CREATE TABLE calls (
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    step integer NOT NULL,
    index integer NOT NULL,
    tool_use_id text NOT NULL,
    tool text NOT NULL,
    version text NOT NULL,
    arguments json NOT NULL,
    read boolean NOT NULL,
    reasoning text,
    taint text,
    gated boolean NOT NULL,
    review_id text,
    effect_id text,
    attempts integer NOT NULL,
    result json,
    error text,
    gist text,
    fingerprint text,
    PRIMARY KEY (run_id, step, index)
);

-- The ledger.
CREATE TABLE effects (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    step integer NOT NULL,
    tool text NOT NULL,
    version text NOT NULL,
    arguments json NOT NULL,
    fingerprint text NOT NULL,
    idempotency_key text NOT NULL,
    key_created_at timestamptz NOT NULL,
    review_id text,
    undoes text,
    outcome text NOT NULL,
    attempts integer NOT NULL,
    harmless integer[] NOT NULL,
    inherited_doubt boolean NOT NULL,
    refused boolean NOT NULL,
    worker text,
    deadline timestamptz,
    result text,
    detail text,
    outcome_review_id text
);
CREATE INDEX ON effects (run_id, seq);

CREATE TABLE reviews (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    tenant text NOT NULL,
    kind text NOT NULL,
    status text NOT NULL,
    content json NOT NULL,
    effect_id text,
    wait_until timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    decision json,
    -- False from a decision until the run's workflow has read it.
    delivered boolean NOT NULL DEFAULT true
);
CREATE INDEX ON reviews (run_id);
CREATE INDEX ON reviews (tenant, seq);
CREATE INDEX ON reviews (seq) WHERE status = 'open';
CREATE INDEX ON reviews (seq) WHERE NOT delivered;

CREATE TABLE limits (
    tenant text PRIMARY KEY,
    usd_per_day numeric,
    usd_per_user_per_day numeric,
    requests_per_minute integer
);

-- The user '' holds the tenant's total. Slots spread one total over rows, so that runs do not queue for one.
CREATE TABLE spend (
    tenant text NOT NULL,
    day date NOT NULL,
    "user" text NOT NULL,
    slot integer NOT NULL,
    usd numeric NOT NULL,
    PRIMARY KEY (tenant, day, "user", slot)
);

-- The worst case of each model call in flight.
CREATE TABLE reservations (
    run_id text PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    tenant text NOT NULL,
    "user" text,
    day date NOT NULL,
    usd numeric NOT NULL,
    usage json NOT NULL
);
CREATE INDEX ON reservations (tenant);
