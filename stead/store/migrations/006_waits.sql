-- What a run waits for, other than a review. A row is closed once, under its run's lock.
CREATE TABLE waits (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind text NOT NULL,
    summary json NOT NULL,
    since timestamptz NOT NULL,
    until timestamptz NOT NULL,
    status text NOT NULL,
    closed_at timestamptz,
    -- False from its settling until the run's workflow has read it.
    delivered boolean NOT NULL
);
CREATE INDEX ON waits (run_id);
CREATE INDEX ON waits (seq) WHERE NOT delivered;

-- The calls whose result a callback can bring. A write's row outlives its run, and its wait, which has the same id.
CREATE TABLE callbacks (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    step integer NOT NULL,
    tool text NOT NULL,
    effect_id text,
    call_index integer,
    -- Hashes of the tenant with the key that the tool gave, and with the call's idempotency key.
    address text NOT NULL,
    own_address text NOT NULL,
    state text NOT NULL,
    until timestamptz NOT NULL,
    poll double precision,
    poll_at timestamptz,
    reviewers text,
    review_seconds double precision NOT NULL,
    answer json,
    fingerprint text,
    answered_at timestamptz
);
CREATE INDEX ON callbacks (run_id);
CREATE INDEX ON callbacks (address);
CREATE INDEX ON callbacks (own_address);
CREATE INDEX ON callbacks (least(poll_at, until)) WHERE state = 'listening';
CREATE INDEX ON callbacks (seq) WHERE state = 'answered';

-- Callbacks that came before any call expected them.
CREATE TABLE early_callbacks (
    address text PRIMARY KEY,
    answer json NOT NULL,
    received_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON early_callbacks (received_at);

-- The one secret that signs callback URLs. The first process that needs it makes it, so that it is sealed.
CREATE TABLE callback_secret (
    id boolean PRIMARY KEY DEFAULT true CHECK (id),
    secret json NOT NULL
);

CREATE INDEX ON effects (run_id) WHERE outcome = 'accepted';
