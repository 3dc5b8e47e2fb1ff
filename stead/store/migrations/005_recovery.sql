-- No column is added to a table that exists: that would fail the prepared statements of a worker that is running.

-- Why an activity of a run is being put off. `place` names the activity; `cause` is a kind of wait, or 'bug'.
CREATE TABLE delays (
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    place text NOT NULL,
    cause text NOT NULL,
    summary text NOT NULL,
    since timestamptz NOT NULL,
    retried_at timestamptz NOT NULL,
    until timestamptz,
    PRIMARY KEY (run_id, place, cause)
);

-- Users' code that has begun and not returned. A row that outlives its worker is a worker lost in that code.
CREATE TABLE hook_attempts (
    id text PRIMARY KEY,
    -- The root of a family of runs. For work that belongs to no run, another id.
    run_id text NOT NULL,
    name text NOT NULL,
    worker text NOT NULL,
    blocked boolean NOT NULL DEFAULT false
);
CREATE INDEX ON hook_attempts (run_id, name);

-- What each worker serves, sub-agents included. A row counts while its worker holds a lease.
CREATE TABLE served_agents (
    worker text NOT NULL REFERENCES workers ON DELETE CASCADE,
    agent text NOT NULL,
    queue text NOT NULL,
    PRIMARY KEY (worker, agent)
);
CREATE INDEX ON served_agents (agent);

CREATE TABLE queues (
    name text PRIMARY KEY,
    served_at timestamptz NOT NULL DEFAULT now(),
    -- Every workflow that Temporal started before this has a run. A restore moves it back with everything else.
    audited_to timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON effects (run_id, fingerprint);
CREATE INDEX ON runs (version) WHERE erased_at IS NULL;
CREATE INDEX ON runs (erased_at) WHERE erased_at IS NOT NULL;

-- The copies that were left by forks which Temporal never took, and which no erasure could reach.
DELETE FROM messages WHERE run_id IS NULL AND NOT EXISTS (SELECT FROM runs WHERE id = messages.conversation_id);
DELETE FROM results WHERE NOT EXISTS (SELECT FROM runs WHERE id = results.conversation_id);
DELETE FROM requests USING runs WHERE runs.id = run_id AND erased_at IS NOT NULL AND ended_at < now() - interval '1 day';
