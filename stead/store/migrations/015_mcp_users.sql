-- What a pending call needs to go on, when its own tool carries it to its end: an MCP task, or a question.
ALTER TABLE callbacks ADD COLUMN continuation json;

-- The tools that MCP servers listed for one run's user.
CREATE TABLE tool_listings (
    run_id text PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    listings json NOT NULL
);

-- A run needs its user to sign in to an MCP server. The row has no review until the run has stopped to ask.
CREATE TABLE consent_requests (
    id text PRIMARY KEY,
    run_id text NOT NULL REFERENCES runs ON DELETE CASCADE,
    server text NOT NULL,
    request json NOT NULL,
    review_id text,
    link_hash text UNIQUE
);
CREATE INDEX ON consent_requests (run_id);
CREATE INDEX ON consent_requests (review_id);

-- Users' OAuth tokens, client registrations and sign-ins in progress, in the MCP SDK's own format.
CREATE TABLE oauth_records (
    tenant text NOT NULL,
    "user" text NOT NULL,
    key text NOT NULL,
    -- Set for tokens: the server's address, without a query or a password.
    server text,
    value json NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    PRIMARY KEY (tenant, "user", key)
);
CREATE INDEX ON oauth_records (expires_at) WHERE expires_at IS NOT NULL;
