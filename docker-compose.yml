# The whole platform on one machine. Fill in .env (see .env.example), then: docker compose up --build --detach --wait
name: sleepstream

x-container: &container
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local, options: {max-size: 20m, max-file: "3"}}

x-check: &check {interval: 15s, timeout: 10s, retries: 4, start_period: 3m}

x-environment: &environment
  SLEEPSTREAM_KAFKA_BOOTSTRAP: kafka:19092
  SLEEPSTREAM_KAFKA_SECURITY_PROTOCOL: SASL_PLAINTEXT
  SLEEPSTREAM_KAFKA_SASL_MECHANISM: PLAIN
  SLEEPSTREAM_KAFKA_USERNAME: sleepstream
  SLEEPSTREAM_KAFKA_PASSWORD: ${KAFKA_PASSWORD:?set it in .env, as .env.example shows}

x-kafka-login: &kafka-login >-
  org.apache.kafka.common.security.plain.PlainLoginModule required
  username="sleepstream" password="${KAFKA_PASSWORD:-}" user_sleepstream="${KAFKA_PASSWORD:-}";

x-database: &database
  <<: *environment
  SLEEPSTREAM_DATABASE_URL: postgresql://sleepstream@postgres:5432/sleepstream
  # In the volume `home`, unless .env names a bucket. Its AWS_* variables go in deploy/config/settings.env.
  SLEEPSTREAM_SIGNAL_URL: ${SLEEPSTREAM_SIGNAL_URL:-/var/lib/sleepstream/signal}
  # Apart from the URL, so that any character may be in it.
  PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:?set it in .env, as .env.example shows}

x-sleepstream: &sleepstream
  <<: *container
  image: sleepstream:0.3.0
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  mem_limit: 2g
  tmpfs: [/tmp]
  volumes: ["home:/var/lib/sleepstream", "./deploy/config:/etc/sleepstream:ro"]
  env_file: [{path: deploy/config/settings.env, required: false}]
  environment: *environment

x-service: &service
  <<: *sleepstream
  stop_grace_period: 30s
  depends_on:
    credential: {condition: service_completed_successfully}
    topics: {condition: service_completed_successfully}
    migrate: {condition: service_completed_successfully}
  healthcheck:
    <<: *check
    # One string for the shell, since Podman splits a list's arguments at their spaces.
    test: python -c "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"

services:
  kafka:
    <<: *container
    image: apache/kafka:4.4.0
    mem_limit: 2g
    stop_grace_period: 1m
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: SERVICES://:19092,HOST://:9092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: SERVICES://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: SERVICES:SASL_PLAINTEXT,HOST:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT
      KAFKA_SASL_ENABLED_MECHANISMS: PLAIN
      KAFKA_SASL_MECHANISM_INTER_BROKER_PROTOCOL: PLAIN
      KAFKA_SASL_MECHANISM_CONTROLLER_PROTOCOL: PLAIN
      KAFKA_LISTENER_NAME_SERVICES_PLAIN_SASL_JAAS_CONFIG: *kafka-login
      KAFKA_LISTENER_NAME_CONTROLLER_PLAIN_SASL_JAAS_CONFIG: *kafka-login
      KAFKA_LISTENER_NAME_HOST_PLAIN_SASL_JAAS_CONFIG: *kafka-login
      # With SCRAM, a client on the host gives nothing away to whatever has the port while this broker is down.
      KAFKA_LISTENER_NAME_HOST_SASL_ENABLED_MECHANISMS: PLAIN,SCRAM-SHA-512
      KAFKA_LISTENER_NAME_HOST_SCRAM___SHA___512_SASL_JAAS_CONFIG: org.apache.kafka.common.security.scram.ScramLoginModule required;
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With no other replica, only the disk outlasts a power cut: each batch is synced before it is acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 2
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      # 90 days: offsets outlast a long stop, so that nothing is recorded or notified a second time.
      KAFKA_OFFSETS_RETENTION_MINUTES: 129600
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 2
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    # Kafka opens this port only once it can serve.
    healthcheck: {<<: *check, test: [CMD, bash, -c, "</dev/tcp/kafka/19092"]}

  postgres:
    <<: *container
    image: postgres:17
    mem_limit: 2g
    shm_size: 256m
    stop_grace_period: 1m
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: sleepstream
      POSTGRES_PASSWORD: *postgres-password
    # Over TCP, which the image's temporary set-up server does not answer.
    healthcheck: {<<: *check, test: [CMD, pg_isready, --host=127.0.0.1, --username=sleepstream]}

  topics:
    <<: *sleepstream
    # The image that every service uses is built once, here.
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: [topics]
    restart: "no"
    depends_on: {kafka: {condition: service_healthy}}

  credential:
    <<: *sleepstream
    command: [credential, "127.0.0.1:${KAFKA_PORT:-9092}"]
    restart: "no"
    depends_on: {topics: {condition: service_completed_successfully}}

  migrate:
    <<: *sleepstream
    command: [migrate]
    restart: "no"
    environment: *database
    depends_on: {postgres: {condition: service_healthy}}

  gateway:
    <<: *service
    command: [serve, gateway]
    ports: ["127.0.0.1:${GATEWAY_PORT:-8000}:8000"]
    environment:
      <<: *database
      SLEEPSTREAM_API_KEY: ${SLEEPSTREAM_API_KEY:?set it in .env, as .env.example shows}
      # Here and not in settings.env, so that no other service gets the client's secret.
      SLEEPSTREAM_OIDC_ISSUER: ${SLEEPSTREAM_OIDC_ISSUER:-}
      SLEEPSTREAM_OIDC_CLIENT_ID: ${SLEEPSTREAM_OIDC_CLIENT_ID:-}
      SLEEPSTREAM_OIDC_CLIENT_SECRET: ${SLEEPSTREAM_OIDC_CLIENT_SECRET:-}
      SLEEPSTREAM_OIDC_SCOPES: ${SLEEPSTREAM_OIDC_SCOPES:-}
      SLEEPSTREAM_OIDC_CLAIM: ${SLEEPSTREAM_OIDC_CLAIM:-}
      SLEEPSTREAM_OIDC_ROLES: ${SLEEPSTREAM_OIDC_ROLES:-}
      # Uploads of several gigabytes must not be held in /tmp, which is memory.
      TMPDIR: /var/lib/sleepstream

  diary: {<<: *service, command: [serve, diary]}
  trainer: {<<: *service, command: [serve, trainer], environment: *database}
  scoring: {<<: *service, command: [serve, scoring]}
  dropout: {<<: *service, command: [serve, dropout]}
  learner: {<<: *service, command: [serve, learner]}
  recorder: {<<: *service, command: [serve, recorder], environment: *database}

  notifier:
    <<: *service
    command: [serve, notifier]
    environment:
      <<: *database
      # For the links in messages, unless SLEEPSTREAM_CONSOLE_URL gives a public address.
      SLEEPSTREAM_GATEWAY_URL: http://127.0.0.1:${GATEWAY_PORT:-8000}

  prometheus:
    <<: *container
    image: prom/prometheus:v3.13.1
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    mem_limit: 1g
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["prometheus:/prometheus", "./deploy/prometheus:/etc/prometheus:ro"]
    healthcheck: {<<: *check, test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]}

  alertmanager:
    <<: *container
    image: prom/alertmanager:v0.33.0
    mem_limit: 256m
    ports: ["127.0.0.1:${ALERTMANAGER_PORT:-9093}:9093"]
    volumes: ["alertmanager:/alertmanager", "./deploy/alertmanager:/etc/alertmanager:ro"]
    healthcheck: {<<: *check, test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9093/-/ready"]}

  grafana:
    <<: *container
    image: grafana/grafana:13.1.0
    mem_limit: 1g
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env, as .env.example shows}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    healthcheck: {<<: *check, test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:3000/api/health"]}

volumes:
  kafka:
  postgres:
  home:
  prometheus:
  alertmanager:
  grafana:
