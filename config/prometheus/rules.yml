groups:
  - name: sensor-monitor
    rules:
      - alert: MonitorDown
        expr: up{job="sensor-monitor"} == 0 or absent(up{job="sensor-monitor"})
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The daemon at {{ or $labels.instance \"any address\" }} does not answer, so its machines are not watched."
      - alert: MonitorBrokerLost
        expr: monitor_broker_connected == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The daemon at {{ $labels.instance }} has lost its broker, so its machines are not watched."
      - alert: MonitorCannotStore
        expr: monitor_store_writable == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The daemon at {{ $labels.instance }} cannot write to its store, and refuses feedback."
      # Shelved alarms and machines out of service do not count. Nor does a daemon in shadow mode.
      - alert: MachineInAlarm
        expr: |
          sum by (machine, kind) (
            monitor_machine_alarm{severity="alarm"} unless on (instance) monitor_shadow == 1
          ) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.machine }} has a {{ $labels.kind }} alarm."
      - alert: MachineSilent
        expr: sum(monitor_machines{state="silent"}) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Machines that send no readings: {{ $value }}."
      - alert: ModelNotFitting
        expr: min by (profile) (monitor_model_fitting) == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The model of profile {{ $labels.profile }} has stopped fitting its labels."
