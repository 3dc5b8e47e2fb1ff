-- The user '' holds a secret of the whole tenant.
CREATE TABLE secrets (
    tenant text NOT NULL,
    "user" text NOT NULL,
    name text NOT NULL,
    sealed text NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, "user", name)
);

-- Recent calls of tools that have a rate limit.
CREATE TABLE tool_uses (
    tool text NOT NULL,
    at timestamptz NOT NULL
);
CREATE INDEX ON tool_uses (tool, at);
