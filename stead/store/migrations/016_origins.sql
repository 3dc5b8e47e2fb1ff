-- Where a conversation's values came from. Rows are only added, as each message and result is recorded.
CREATE TABLE origins (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    conversation_id text NOT NULL,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    -- The run's latest step then, so that a fork can take what came before it.
    step integer NOT NULL,
    at timestamptz NOT NULL,
    kind text NOT NULL,
    -- It tainted the run. A tainted conversation with no such row was tainted by a release that kept no origins.
    taints boolean NOT NULL,
    -- It is from a tool marked `private`.
    private boolean NOT NULL,
    size integer NOT NULL,
    content json NOT NULL
);
CREATE INDEX ON origins (conversation_id, id);
CREATE INDEX ON origins (run_id);
