# docker compose up                   the broker, the daemon, Prometheus and Grafana
# docker compose --profile demo up    the same, with simulated pumps
# docker compose logs secrets         how to sign in
name: sensor-monitor

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-ours: &ours
  <<: *service
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  secrets:
    image: &mosquitto eclipse-mosquitto:2.0.22
    entrypoint: [sh, /secrets.sh]
    network_mode: none
    volumes:
      - ./config/compose/secrets.sh:/secrets.sh:ro
      - secrets:/secrets

  mosquitto:
    <<: *service
    image: *mosquitto
    depends_on:
      secrets: {condition: service_completed_successfully}
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./config/compose/mosquitto.conf:/etc/mosquitto.conf:ro
      - ./config/mosquitto/acl:/etc/mosquitto.acl:ro
      - secrets:/secrets:ro
      - mosquitto:/mosquitto/data
    command: [mosquitto, -c, /etc/mosquitto.conf]
    healthcheck:
      test: [CMD-SHELL, "netstat -ltn | grep -q ':1883 '"]
      interval: 5s

  monitor:
    <<: *ours
    user: "10001"
    depends_on:
      mosquitto: {condition: service_healthy}
    ports: ["127.0.0.1:8000:8000"]
    environment:
      MONITOR_CONFIG: /etc/sensor-monitor/monitor.toml
      MONITOR_BROKER__URL: mqtt://mosquitto:1883
      MONITOR_BROKER__USERNAME: monitor
      MONITOR_BROKER__PASSWORD_FILE: /secrets/monitor
      MONITOR_TOKEN_FILE: /secrets/token
    volumes:
      - ./config:/etc/sensor-monitor:ro
      - secrets:/secrets:ro
      - monitor:/var/lib/sensor-monitor
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
      interval: 5s
      start_period: 3m

  simulator:
    <<: *ours
    profiles: [demo]
    user: "10002"
    depends_on:
      monitor: {condition: service_healthy}
    command: [simulate, plant, --machines, "8", --rate, "0.05", --speed, "100", --start, -365d]
    environment:
      MONITOR_BROKER__URL: mqtt://mosquitto:1883
      MONITOR_BROKER__USERNAME: simulator
      MONITOR_BROKER__PASSWORD_FILE: /secrets/simulator
    volumes:
      - secrets:/secrets:ro
    healthcheck:
      disable: true

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./config/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    depends_on:
      secrets: {condition: service_completed_successfully}
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/plant.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    volumes:
      - ./config/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./config/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./config/grafana/dashboards:/etc/grafana/dashboards:ro
      - secrets:/secrets:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m

volumes:
  secrets:
  mosquitto:
  monitor:
  prometheus:
  grafana:
