-- Run once, on Postgres's first start. Each service gets a role that can open only its own databases.
\getenv stead_password STEAD_DB_PASSWORD
\getenv temporal_password TEMPORAL_DB_PASSWORD

CREATE ROLE stead LOGIN PASSWORD :'stead_password';
CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';

CREATE DATABASE stead OWNER stead;
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;
REVOKE ALL ON DATABASE stead, temporal, temporal_visibility FROM PUBLIC;

-- Only a superuser may install pgvector, so a migration could not.
\connect stead
CREATE EXTENSION vector;
