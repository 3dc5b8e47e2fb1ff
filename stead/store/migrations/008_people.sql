-- Those who have signed in through the OpenID provider. Nobody is deleted, so an id in a decision always names someone.
CREATE TABLE people (
    id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    issuer text NOT NULL,
    subject text NOT NULL,
    email text NOT NULL,
    name text NOT NULL,
    tenant text NOT NULL,
    -- Empty once no rule of STEAD_OIDC_ROLES matches the person.
    roles text[] NOT NULL,
    groups text[] NOT NULL,
    -- The CLAIM=VALUE of each rule that matched, so that a change to the rules applies without a new sign-in.
    matched text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- When the provider issued the newest token that has been seen. An older token changes nothing here.
    signed_in_at timestamptz NOT NULL,
    disabled_at timestamptz,
    -- Tokens that were issued before the person was last disabled stay dead.
    tokens_after timestamptz,
    window_start timestamptz,
    window_requests integer NOT NULL DEFAULT 0,
    UNIQUE (issuer, subject)
);
CREATE INDEX ON people (lower(email));
CREATE INDEX ON people (tenant, seq);

-- In `sessions`, a row with no key is the operator's.
CREATE TABLE person_sessions (
    hash text PRIMARY KEY,
    person_id text NOT NULL REFERENCES people ON DELETE CASCADE,
    csrf_hash text,
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON person_sessions (person_id);
CREATE INDEX ON person_sessions (expires_at);

-- Only keys that expire, or are held to some agents, have a row.
CREATE TABLE key_restrictions (
    id text PRIMARY KEY REFERENCES keys ON DELETE CASCADE,
    expires_at timestamptz,
    agents text[]
);
