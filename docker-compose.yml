# Stead on one host. Copy .env.example to .env first; docs/production.md has the rest.
name: stead

x-server: &server
  restart: unless-stopped
  logging:
    driver: local # Unlike the default driver, it rotates.

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 60s

x-stead: &stead
  <<: *server
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    <<: *server
    image: pgvector/pgvector:0.8.6-pg18
    command: [postgres, -c, max_connections=300]
    shm_size: 256mb
    stop_grace_period: 60s
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      STEAD_DB_PASSWORD: ${STEAD_DB_PASSWORD:?set it in .env}
      TEMPORAL_DB_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql
      - ./deploy/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, because the server that runs databases.sql listens on a socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]

  temporal-schema:
    image: temporalio/admin-tools:1.31.2
    entrypoint: [/bin/sh, /deploy/temporal-schema.sh]
    environment:
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
    volumes:
      - ./deploy:/deploy:ro
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    <<: *server
    image: temporalio/server:1.31.2
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
      BIND_ON_IP: 0.0.0.0
      NUM_HISTORY_SHARDS: ${TEMPORAL_HISTORY_SHARDS:-64}
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/stead.yaml
    volumes:
      - ./deploy/temporal-config.yaml:/etc/temporal/config/dynamicconfig/stead.yaml:ro
    ports:
      - 127.0.0.1:${TEMPORAL_PORT:-7233}:7233
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      temporal-schema: { condition: service_completed_successfully }

  temporal-namespace:
    image: temporalio/admin-tools:1.31.2
    entrypoint: [/bin/sh, /deploy/temporal-namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: ${TEMPORAL_NAMESPACE:-default}
      RETENTION: ${TEMPORAL_RETENTION:-720h}
    volumes:
      - ./deploy:/deploy:ro
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    <<: *server
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NOTIFY_ON_NEW_VERSION: "false"
      TEMPORAL_DISABLE_NEWS_FETCH: "true"
    ports:
      - 127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8080
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]
    depends_on:
      temporal-namespace: { condition: service_completed_successfully }

  api:
    <<: *stead
    command: [stead, api, --host, 0.0.0.0, --port, "8000"]
    env_file:
      - ./deploy/shared.env
      - ./deploy/api.env
    environment:
      STEAD_API_KEY: ${STEAD_API_KEY:?set it in .env}
    ports:
      - 127.0.0.1:${STEAD_PORT:-8000}:8000
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
    depends_on:
      postgres: { condition: service_healthy }
      temporal-namespace: { condition: service_completed_successfully }

  worker:
    <<: *stead
    command: [stead, worker, "${STEAD_AGENTS:?set it in .env}", --health-host, 0.0.0.0, --health-port, "8001"]
    working_dir: /agents
    # Tools run here, so a worker gets its own file of secrets and never the operator's key.
    # A later file wins. Add no `environment`: it would win over all three, even with a name that has no value.
    env_file:
      - ./deploy/shared.env
      - ./deploy/worker.env
      - { path: ./agents/.env, required: false }
    volumes:
      - ./agents:/agents:ro
      - cache:/home/stead/.cache # The embedder and bubblewrap are downloaded once, not by each new container.
    # The parts of a duration add up: this is the drain time and 15 seconds more.
    stop_grace_period: ${STEAD_DRAIN_SECONDS:-30}s15s
    deploy:
      replicas: ${STEAD_WORKERS:-1}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8001); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
    depends_on:
      api: { condition: service_healthy }

volumes:
  cache:
  postgres:
