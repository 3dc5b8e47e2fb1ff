-- Who is running a read, so that a retry after an outage does not count as another attempt.
ALTER TABLE calls ADD COLUMN worker text, ADD COLUMN deadline timestamptz;
