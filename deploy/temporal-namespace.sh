#!/bin/sh
# Creates the namespace and Stead's search attributes, where they are missing. It runs on every start.
set -eu

namespace=${TEMPORAL_NAMESPACE:-default}

# The server's port opens before it serves, and a new namespace takes some seconds to reach its caches.
patiently() {
    tries=1
    until "$@"; do
        [ "$tries" -lt 60 ] || return 1
        tries=$((tries + 1))
        sleep 2
    done
}

ensure_namespace() {
    temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1 ||
        temporal operator namespace create --namespace "$namespace" --retention "$RETENTION"
}

patiently ensure_namespace
# In one request, so that all four are added to the same version of the namespace.
patiently temporal operator search-attribute create --namespace "$namespace" \
    --name SteadAgent --type Keyword \
    --name SteadTenant --type Keyword \
    --name SteadStatus --type Keyword \
    --name SteadBusinessId --type Keyword
