-- The runs that are calls of a gateway.
CREATE TABLE gateway_calls (
    run_id text PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    -- A hash of the caller, the user, the tool and the arguments, by which a call that is sent again is known.
    fingerprint text,
    -- Whether the same call gets this one's result for a while after it has succeeded.
    remembered boolean NOT NULL,
    erased_at timestamptz
);
CREATE INDEX ON gateway_calls (fingerprint, seq);
CREATE INDEX ON gateway_calls (erased_at) WHERE erased_at IS NOT NULL AND fingerprint IS NOT NULL;

-- The recent writes of each caller of a gateway. `run_id` is the call's run, also for a write of its sub-agent.
CREATE TABLE gateway_writes (
    effect_id text PRIMARY KEY,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    caller text NOT NULL,
    -- A hash of the user and the ledger's fingerprint.
    fingerprint text,
    at timestamptz NOT NULL
);
CREATE INDEX ON gateway_writes (caller, at);
CREATE INDEX ON gateway_writes (fingerprint);
CREATE INDEX ON gateway_writes (run_id);
CREATE INDEX ON gateway_writes (at);
