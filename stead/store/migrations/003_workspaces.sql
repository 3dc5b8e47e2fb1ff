-- A conversation's workspace, as its last recorded call left it.
CREATE TABLE workspaces (
    conversation_id text PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    version text NOT NULL
);

-- A path is bytes, because a file's name need not be UTF-8. A folder has no digest.
CREATE TABLE workspace_files (
    conversation_id text NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    path bytea NOT NULL,
    mode integer NOT NULL,
    modified_ns bigint NOT NULL,
    digest bytea,
    PRIMARY KEY (conversation_id, path)
);

CREATE TABLE workspace_contents (
    conversation_id text NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    digest bytea NOT NULL,
    compressed bytea NOT NULL,
    PRIMARY KEY (conversation_id, digest)
);
ALTER TABLE workspace_contents ALTER compressed SET STORAGE EXTERNAL;
