-- A file's bytes, stored once. The first byte says whether the rest is sealed: see store/sealing.py.
CREATE TABLE file_contents (
    id text PRIMARY KEY,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    data bytea NOT NULL
);
ALTER TABLE file_contents ALTER data SET STORAGE EXTERNAL;
CREATE INDEX ON file_contents (run_id);

-- Attachments, and what tools have returned. A fork's rows share the original's contents, and are erased with them.
CREATE TABLE files (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    conversation_id text NOT NULL,
    content_id text NOT NULL REFERENCES file_contents ON DELETE CASCADE,
    name json NOT NULL,
    media_type text NOT NULL,
    size integer NOT NULL,
    -- Null for an attachment.
    tool text,
    step integer NOT NULL,
    -- It came with the run's goal: not with a later message, and not inside an email.
    with_goal boolean NOT NULL,
    in_workspace boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON files (run_id);
CREATE INDEX ON files (conversation_id);
CREATE INDEX ON files (content_id);

-- These cannot open a sealed workspace, so none is sealed while one of them lives. No other such worker can start.
CREATE TABLE workers_without_files (id text PRIMARY KEY);
INSERT INTO workers_without_files SELECT id FROM workers;
