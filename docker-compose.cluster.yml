# docker compose -f docker-compose.cluster.yml up    one plant, two workers, and their servers
#
# It shows the parts on one computer. In service, each goes on its own, and RabbitMQ and PostgreSQL
# are replicated: see docs/cluster.md.
name: sensor-monitor-cluster

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local
  depends_on:
    secrets: {condition: service_completed_successfully}

x-member: &member
  <<: *service
  build: {context: ., args: {EXTRAS: "[cluster]"}}
  user: "10001"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on:
    mosquitto: {condition: service_healthy}
    rabbitmq: {condition: service_healthy}
    postgres: {condition: service_healthy}
  entrypoint:
    - sh
    - -c
    - |
      export MONITOR_CLUSTER__RABBITMQ="amqp://monitor:$$(cat /secrets/rabbitmq)@rabbitmq"
      export MONITOR_CLUSTER__POSTGRES="postgresql://monitor:$$(cat /secrets/postgres)@postgres"
      exec monitor "$$@"
    - monitor
  environment:
    MONITOR_CONFIG: /etc/sensor-monitor/monitor.toml
    MONITOR_BROKER__URL: mqtt://mosquitto:1883
    MONITOR_BROKER__USERNAME: monitor
    MONITOR_BROKER__PASSWORD_FILE: /secrets/monitor
    MONITOR_TOKEN_FILE: /secrets/token
  volumes:
    - ./config:/etc/sensor-monitor:ro
    - secrets:/secrets:ro
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
    interval: 5s
    start_period: 3m

services:
  secrets:
    extends: {file: docker-compose.yml, service: secrets}

  mosquitto:
    extends: {file: docker-compose.yml, service: mosquitto}

  rabbitmq:
    <<: *service
    image: rabbitmq:4.2.5
    hostname: rabbitmq  # its data is filed under this name
    entrypoint:
      - sh
      - -c
      - RABBITMQ_DEFAULT_PASS="$$(cat /secrets/rabbitmq)" exec docker-entrypoint.sh rabbitmq-server
    environment:
      RABBITMQ_DEFAULT_USER: monitor
    volumes:
      - secrets:/secrets:ro
      - rabbitmq:/var/lib/rabbitmq
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672"]
      interval: 5s
      start_period: 1m

  postgres:
    <<: *service
    image: postgres:18.1
    environment:
      POSTGRES_USER: monitor
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes:
      - secrets:/secrets:ro
      - postgres:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, monitor]
      interval: 5s
      start_period: 1m

  gateway:
    <<: *member
    command: [gateway, --plant, main, --shards, "4"]

  monitor:
    <<: *member
    command: [worker]
    ports: ["127.0.0.1:8000:8000"]

  monitor2:
    <<: *member
    command: [worker]
    ports: ["127.0.0.1:8001:8000"]

  simulator:
    extends: {file: docker-compose.yml, service: simulator}

  prometheus:
    extends: {file: docker-compose.yml, service: prometheus}
    command: [--config.file=/etc/prometheus/cluster.yml, --storage.tsdb.path=/prometheus]

  grafana:
    extends: {file: docker-compose.yml, service: grafana}

volumes:
  secrets:
  mosquitto:
  rabbitmq:
  postgres:
  prometheus:
  grafana:
