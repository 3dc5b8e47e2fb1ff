-- A column's type says what it holds. `json` is content: it keeps key order and numbers as written, and is sealed when
-- there is an encryption key, so SQL must not look inside it. `jsonb` and `text` are control data, which SQL may read.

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
    -- A sub-agent's run names its parent first, then its parent's parent.
    ancestors text[] NOT NULL,
    forked_from text,
    forked_at integer,
    inherited text[] NOT NULL,
    tenant text NOT NULL,
    agent text NOT NULL,
    version text,
    queue text NOT NULL,
    goal json NOT NULL,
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
    detail json,
    stopping json,
    output json,
    notes json,
    handoff json,
    undo json,
    undoing boolean NOT NULL,
    taint text,
    usage jsonb NOT NULL,
    progress json NOT NULL,
    screened boolean NOT NULL,
    traceparent text,
    held boolean NOT NULL,
    event_seq integer NOT NULL,
    dispatched boolean NOT NULL,
    created_at timestamptz NOT NULL,
    ended_at timestamptz,
    erased_at timestamptz,
    checked_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON runs (tenant, seq);
CREATE INDEX ON runs (agent, seq);
CREATE INDEX ON runs (status, seq);
CREATE INDEX ON runs (reason, seq) WHERE reason IS NOT NULL;
CREATE INDEX ON runs (conversation_id, seq);
CREATE INDEX ON runs (business_id) WHERE business_id IS NOT NULL;
CREATE INDEX ON runs ("user") WHERE "user" IS NOT NULL;
CREATE INDEX ON runs (queue, checked_at) WHERE ended_at IS NULL;
CREATE INDEX ON runs (queue) WHERE undoing;
CREATE INDEX ON runs USING gin (ancestors) WITH (fastupdate = off) WHERE ancestors != '{}';
CREATE INDEX ON runs (forked_from) WHERE forked_from IS NOT NULL;
CREATE INDEX ON runs (ended_at);
CREATE INDEX ON runs (tenant, ended_at) WHERE erased_at IS NULL;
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
    at timestamptz NOT NULL DEFAULT statement_timestamp(),
    -- `data` is redacted. A message's exact words are kept beside it.
    data json NOT NULL,
    exact json,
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
    body json NOT NULL,
    -- Where the run stood when the message was added, so that a fork can start from there.
    run_id text,
    step integer,
    segment integer,
    taint text,
    PRIMARY KEY (conversation_id, seq)
) WITH (toast_tuple_target = 8160);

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
    body json NOT NULL,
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
    reasoning json,
    taint text,
    gated boolean NOT NULL,
    review_id text,
    effect_id text,
    attempts integer NOT NULL,
    worker text,
    deadline timestamptz,
    began_at timestamptz,
    edited boolean NOT NULL,
    child_id text,
    plan_step integer,
    needs integer[] NOT NULL,
    begun boolean NOT NULL,
    value json,
    -- A plan stops at a step that was only partly done, which SQL cannot see inside `value`.
    partial boolean NOT NULL,
    result json,
    error text,
    gist json,
    fingerprint text,
    PRIMARY KEY (run_id, step, index)
) WITH (toast_tuple_target = 8160);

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
    result json,
    detail json,
    outcome_review_id text
);
CREATE INDEX ON effects (run_id, seq);
CREATE INDEX ON effects (run_id) WHERE outcome = 'unknown';

CREATE TABLE reviews (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    tenant text NOT NULL,
    kind text NOT NULL,
    status text NOT NULL,
    content json NOT NULL,
    effect_id text,
    created_at timestamptz NOT NULL DEFAULT now(),
    wait_until timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    decision json,
    verdict text,
    decided_at timestamptz,
    -- False from a decision until the run's workflow has read it.
    delivered boolean NOT NULL DEFAULT true
);
CREATE INDEX ON reviews (run_id);
CREATE INDEX ON reviews (tenant, seq);
CREATE INDEX ON reviews (status, seq);
CREATE INDEX ON reviews (kind, seq);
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
    usage json NOT NULL,
    id text NOT NULL
);
CREATE INDEX ON reservations (tenant);

-- The text of those calls so far, for the runs that a stream is open on. A crash may lose both tables.
CREATE UNLOGGED TABLE previews (
    run_id text NOT NULL REFERENCES reservations ON DELETE CASCADE,
    reservation text NOT NULL,
    seq integer NOT NULL,
    step integer NOT NULL,
    kind text NOT NULL,
    public boolean NOT NULL,
    text json NOT NULL,
    PRIMARY KEY (run_id, seq)
);

CREATE UNLOGGED TABLE watched (
    run_id text PRIMARY KEY,
    until timestamptz NOT NULL
);

-- The daily caps that have ended a run. The user '' stands for the tenant's cap.
CREATE TABLE turned_away (
    tenant text NOT NULL,
    day date NOT NULL,
    "user" text NOT NULL,
    PRIMARY KEY (tenant, day, "user")
);

-- The user '' holds a secret of the whole tenant.
CREATE TABLE secrets (
    tenant text NOT NULL,
    "user" text NOT NULL,
    name text NOT NULL,
    sealed text NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, "user", name)
);

-- Recent calls of tools that have a rate limit.
CREATE TABLE tool_uses (
    tool text NOT NULL,
    at timestamptz NOT NULL
);
CREATE INDEX ON tool_uses (tool, at);

-- A conversation's workspace, as its last recorded call left it.
CREATE TABLE workspaces (
    conversation_id text PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    version text NOT NULL
);

-- A path is bytes, because a file's name need not be UTF-8. A folder has no digest.
CREATE TABLE workspace_files (
    conversation_id text NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    path bytea NOT NULL,
    mode integer NOT NULL,
    modified_ns bigint NOT NULL,
    digest bytea,
    PRIMARY KEY (conversation_id, path)
);

CREATE TABLE workspace_contents (
    conversation_id text NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    digest bytea NOT NULL,
    compressed bytea NOT NULL,
    PRIMARY KEY (conversation_id, digest)
);
ALTER TABLE workspace_contents ALTER compressed SET STORAGE EXTERNAL;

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
