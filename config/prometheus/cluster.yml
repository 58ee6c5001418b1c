# As prometheus.yml, for docker-compose.cluster.yml. Every gateway and worker is a target.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: sensor-monitor
    static_configs:
      - targets: ["gateway:8000", "monitor:8000", "monitor2:8000"]
