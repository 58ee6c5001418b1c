global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: sensor-monitor  # the rules and the Service dashboard look for this name
    static_configs:
      - targets: ["monitor:8000"]

# To page someone, run Alertmanager with alertmanager.yml and uncomment this.
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["alertmanager:9093"]
