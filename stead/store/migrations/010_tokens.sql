-- What an agent's `instructions` function wrote for a run. It may be about a person, so it is kept out of `prompts`,
-- which runs share and which is not encrypted.
CREATE TABLE instructions (
    run_id text PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    body json NOT NULL
);

-- End users' tokens, each for one conversation. A null key_id stands for the operator's key.
CREATE TABLE tokens (
    id text PRIMARY KEY,
    hash text NOT NULL UNIQUE,
    conversation_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    key_id text REFERENCES keys ON DELETE CASCADE,
    expires_at timestamptz NOT NULL,
    window_start timestamptz NOT NULL DEFAULT now(),
    window_requests integer NOT NULL DEFAULT 0,
    window_messages integer NOT NULL DEFAULT 0
);
CREATE INDEX ON tokens (conversation_id);
CREATE INDEX ON tokens (expires_at);
