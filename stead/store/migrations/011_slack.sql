-- Which Slack user is which person. A link holds only in the tenant whose admin made it.
CREATE TABLE slack_links (
    person_id text PRIMARY KEY REFERENCES people ON DELETE CASCADE,
    tenant text NOT NULL,
    -- Both NULL once an admin has unlinked the person, so that their email does not link them again.
    team_id text,
    user_id text,
    linked_by text,
    linked_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (tenant, team_id, user_id)
);

-- The reviews that are mirrored in Slack, and which of them are out of date there.
CREATE TABLE slack_reviews (
    review_id text PRIMARY KEY REFERENCES reviews ON DELETE CASCADE,
    run_id text NOT NULL,
    tenant text NOT NULL,
    -- Whether the review was open when last read. Only then is its run watched for new events.
    open boolean NOT NULL DEFAULT true,
    event_seq bigint NOT NULL,
    changes integer NOT NULL DEFAULT 0,
    changed_at timestamptz NOT NULL DEFAULT now(),
    -- NULL while Slack is up to date, and after giving up.
    due_at timestamptz DEFAULT now(),
    claims integer NOT NULL DEFAULT 0,
    claimed_until timestamptz NOT NULL DEFAULT '-infinity',
    failures integer NOT NULL DEFAULT 0,
    error text
);
CREATE INDEX ON slack_reviews (run_id);
CREATE INDEX ON slack_reviews (review_id) WHERE open;
CREATE INDEX ON slack_reviews (due_at) WHERE due_at IS NOT NULL;

-- A row is written before its message is posted. While `ts` is NULL, the message may or may not exist.
CREATE TABLE slack_messages (
    review_id text NOT NULL REFERENCES slack_reviews ON DELETE CASCADE,
    channel text NOT NULL,
    kind text NOT NULL,
    posted_at timestamptz NOT NULL DEFAULT now(),
    ts text,
    -- A digest of what the message says.
    shown text,
    PRIMARY KEY (review_id, channel, kind)
);

-- After a 429, every replica leaves that tenant's messages alone for as long as Slack asked.
CREATE TABLE slack_pauses (
    tenant text PRIMARY KEY,
    until timestamptz NOT NULL
);
