-- The queue that a worker polls. The row outlives the worker, until a survivor has taken its activities from it.
CREATE TABLE pollers (
    worker text PRIMARY KEY,
    queue text NOT NULL,
    -- The Postgres process through which it last renewed its lease.
    backend integer NOT NULL,
    renewed_at timestamptz NOT NULL,
    rescues integer NOT NULL DEFAULT 0,
    next_rescue timestamptz NOT NULL DEFAULT '-infinity'
);

-- Whose turn it is to run the janitor for a queue.
CREATE TABLE sweeps (
    queue text PRIMARY KEY,
    sweeper text,
    swept_at timestamptz NOT NULL DEFAULT '-infinity'
);
