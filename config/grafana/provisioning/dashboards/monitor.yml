apiVersion: 1
providers:
  - name: sensor-monitor
    folder: Sensor monitor
    type: file
    options:
      path: /etc/grafana/dashboards
