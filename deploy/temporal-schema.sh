#!/bin/sh
# Brings Temporal's two databases to the schema of this image's version. It runs on every start.
set -eu

migrate() {
    database=$1
    versions=/etc/temporal/schema/postgresql/v12/$2/versioned
    set -- temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db "$database"
    "$@" setup-schema -v 0.0
    "$@" update-schema -d "$versions"
}

migrate temporal temporal
migrate temporal_visibility visibility
