-- A plan stops at a step that was only partly done, and SQL cannot see that inside the sealed `value`.
ALTER TABLE calls ADD partial boolean NOT NULL DEFAULT false;
