-- Every approval by staff. A principal has one for each revision of a review's arguments, so it cannot count twice.
CREATE TABLE approvals (
    review_id text NOT NULL REFERENCES reviews ON DELETE CASCADE,
    revision integer NOT NULL,
    -- '' for a raw signal.
    key_id text NOT NULL,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz NOT NULL,
    name json,
    -- Statistics group by this, since they cannot look inside `name`.
    name_digest text NOT NULL,
    text json,
    arguments json,
    PRIMARY KEY (review_id, revision, key_id)
);
