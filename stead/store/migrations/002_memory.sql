-- Nothing here needs pgvector. The table of vectors is made when memory is first used: see store/memory_index.py.

CREATE TABLE memories (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    -- A hash of the tenant, the scope and whether it is an episode. A search reads one shelf.
    shelf text NOT NULL,
    fingerprint text NOT NULL,
    tenant text NOT NULL,
    scope text NOT NULL,
    "user" text,
    agent text,
    kind text NOT NULL,
    key text,
    text text NOT NULL,
    source text NOT NULL,
    observation text NOT NULL,
    run_id text,
    taint text,
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    confirmed_at timestamptz,
    confirmed_by text,
    superseded_by text
);
CREATE INDEX ON memories (tenant, seq);
CREATE INDEX ON memories (tenant, "user") WHERE "user" IS NOT NULL;
CREATE INDEX ON memories (shelf, key) WHERE key IS NOT NULL;
CREATE INDEX ON memories (fingerprint);
CREATE INDEX ON memories (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX ON memories (superseded_by) WHERE superseded_by IS NOT NULL;
CREATE INDEX ON memories (expires_at);

-- The stemmed words of current entries. Unlike GIN, a B-tree can stop early at a common word, within one shelf.
CREATE TABLE memory_words (
    memory bigint NOT NULL REFERENCES memories (seq) ON DELETE CASCADE,
    shelf text COLLATE "C" NOT NULL,
    word text COLLATE "C" NOT NULL,
    PRIMARY KEY (shelf, word, memory)
);
CREATE INDEX ON memory_words (memory);

-- Which embedder serves which entries: those of one agent's scope, or with '', those of users' scopes.
CREATE TABLE memory_embedders (
    audience text NOT NULL,
    embedder text NOT NULL,
    PRIMARY KEY (audience, embedder)
);

-- Entries that wait for a vector.
CREATE TABLE memory_backlog (
    memory bigint NOT NULL REFERENCES memories (seq) ON DELETE CASCADE,
    embedder text NOT NULL,
    audience text NOT NULL,
    -- It has yet to be compared with its neighbours.
    fresh boolean NOT NULL,
    due_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (memory, embedder)
);
CREATE INDEX ON memory_backlog (embedder, audience, due_at);

-- Ended runs that have yet to be consolidated.
CREATE TABLE consolidations (
    run_id text PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    root_id text NOT NULL,
    started_at timestamptz
);
