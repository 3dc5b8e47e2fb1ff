-- The triggers in each worker's code. A row counts while its worker holds a lease.
CREATE TABLE declared_triggers (
    worker text NOT NULL REFERENCES workers ON DELETE CASCADE,
    agent text NOT NULL,
    queue text NOT NULL,
    started_at timestamptz NOT NULL,
    triggers json NOT NULL,
    PRIMARY KEY (worker, agent)
);
CREATE INDEX ON declared_triggers (agent);

-- The schedules in force. They outlast the workers, and Temporal's are made from them.
CREATE TABLE schedules (
    agent text NOT NULL,
    name text NOT NULL,
    tenant text NOT NULL,
    cron text NOT NULL,
    timezone text NOT NULL,
    goal json NOT NULL,
    input json,
    queue text NOT NULL,
    -- A hash of the above, since SQL cannot compare sealed values.
    version text NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    -- The row stays until Temporal's schedule has been deleted.
    removed boolean NOT NULL DEFAULT false,
    checked_at timestamptz,
    paused boolean NOT NULL DEFAULT false,
    fired_at timestamptz,
    last_run_id text REFERENCES runs ON DELETE SET NULL,
    problem json,
    PRIMARY KEY (agent, name)
);

-- The inbound webhooks in force. `secret` is a secret's name.
CREATE TABLE inbounds (
    agent text NOT NULL,
    name text NOT NULL,
    tenant text NOT NULL,
    verify text NOT NULL,
    secret text NOT NULL,
    PRIMARY KEY (agent, name)
);

CREATE TABLE inbound_deliveries (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    tenant text NOT NULL,
    agent text NOT NULL,
    inbound text NOT NULL,
    event_id text NOT NULL,
    -- A hash of what makes another delivery a repeat of this one.
    repeat_key text,
    -- The headers and the body. Null once erased.
    request json,
    -- What the handler returned, so that a delivery which waits does not run it again.
    action json,
    "user" text,
    status text NOT NULL DEFAULT 'pending',
    attempts integer NOT NULL DEFAULT 0,
    worker text,
    -- Null once it is handled or has failed.
    next_attempt_at timestamptz DEFAULT now(),
    error json,
    run_id text REFERENCES runs ON DELETE SET NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- When it arrived, or was last retried by a person.
    queued_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    UNIQUE (agent, inbound, tenant, repeat_key)
);
CREATE INDEX ON inbound_deliveries (seq);
CREATE INDEX ON inbound_deliveries (tenant, seq);
CREATE INDEX ON inbound_deliveries (agent, inbound, seq) WHERE next_attempt_at IS NOT NULL;
CREATE INDEX ON inbound_deliveries (status, finished_at);
CREATE INDEX ON inbound_deliveries (tenant, finished_at) WHERE request IS NOT NULL;
CREATE INDEX ON inbound_deliveries (run_id);
CREATE INDEX ON inbound_deliveries (tenant, "user") WHERE "user" IS NOT NULL;

-- The live runs that have a concurrency key. The first has the key, and the others queue for it. A row may outlast its
-- run's end for a while, so only `runs` says which are live.
CREATE TABLE concurrency_keys (
    run_id text PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    -- A hash of the tenant, the agent and the key.
    key text NOT NULL
);
CREATE INDEX ON concurrency_keys (key, seq);
