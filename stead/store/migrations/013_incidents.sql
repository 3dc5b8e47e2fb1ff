-- Agents and tools of which nothing new may start. A row is kept after its pause is lifted.
CREATE TABLE pauses (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    -- Null for every tenant.
    tenant text,
    kind text NOT NULL,
    name text NOT NULL,
    reason json,
    paused_at timestamptz NOT NULL DEFAULT now(),
    paused_by json NOT NULL,
    paused_by_key_id text NOT NULL,
    unpaused_at timestamptz,
    unpaused_by json,
    unpaused_by_key_id text
);
CREATE UNIQUE INDEX pauses_in_force ON pauses (kind, name, coalesce(tenant, '')) WHERE unpaused_at IS NULL;
CREATE INDEX ON waits (seq) WHERE kind = 'pause' AND status = 'open';

-- The runs that go on from one that ended unresolved.
CREATE TABLE resumes (
    run_id text PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    resumed_from text NOT NULL UNIQUE REFERENCES runs ON DELETE CASCADE,
    -- That run, and those that it resumed in turn.
    chain text[] NOT NULL
);

-- For the ledger as a list.
CREATE INDEX ON effects (seq);
