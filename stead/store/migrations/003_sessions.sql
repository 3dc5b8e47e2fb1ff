-- The console's sessions, and the one-time links that start one. A null key_id stands for the operator's key.
CREATE TABLE sessions (
    hash text PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('link', 'session')),
    key_id text REFERENCES keys ON DELETE CASCADE,
    csrf_hash text,
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON sessions (expires_at);

-- Browsers share cookies between the ports of a host, so each installation names its own.
CREATE TABLE session_cookie (name text NOT NULL);
INSERT INTO session_cookie VALUES ('stead_session_' || left(gen_random_uuid()::text, 8));
