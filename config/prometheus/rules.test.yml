# promtool test rules rules.test.yml
rule_files: [rules.yml]
tests:
  - name: a short restart pages nobody, and a lasting fault does
    interval: 1m
    input_series:
      - {series: 'up{job="sensor-monitor", instance="a"}', values: 1 0 1 0 0}
      - {series: 'monitor_broker_connected{instance="b"}', values: 1 0 1 0 0}
      - {series: 'monitor_store_writable{instance="b"}', values: 1 0 1 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: MonitorDown}
      - {eval_time: 1m, alertname: MonitorBrokerLost}
      - {eval_time: 1m, alertname: MonitorCannotStore}
      - eval_time: 4m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: {severity: page, job: sensor-monitor, instance: a}
            exp_annotations: {summary: "The daemon at a does not answer, so its machines are not watched."}
      - eval_time: 4m
        alertname: MonitorBrokerLost
        exp_alerts:
          - exp_labels: {severity: page, instance: b}
            exp_annotations: {summary: "The daemon at b has lost its broker, so its machines are not watched."}
      - eval_time: 4m
        alertname: MonitorCannotStore
        exp_alerts:
          - exp_labels: {severity: page, instance: b}
            exp_annotations: {summary: "The daemon at b cannot write to its store, and refuses feedback."}

  - name: a daemon that is not scraped at all is down
    interval: 1m
    alert_rule_test:
      - eval_time: 2m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: {severity: page, job: sensor-monitor}
            exp_annotations: {summary: "The daemon at any address does not answer, so its machines are not watched."}

  - name: alarms page at once, but not warnings or a shadow daemon's
    interval: 1m
    input_series:
      - {series: 'monitor_machine_alarm{instance="a", machine="pump-1", kind="limit", severity="alarm"}', values: _ 1}
      - {series: 'monitor_machine_alarm{instance="a", machine="pump-2", kind="drift", severity="warning"}', values: 1 1}
      - {series: 'monitor_machine_alarm{instance="b", machine="pump-3", kind="limit", severity="alarm"}', values: 1 1}
      - {series: 'monitor_shadow{instance="a"}', values: 0 0}
      - {series: 'monitor_shadow{instance="b"}', values: 1 1}
    alert_rule_test:
      - {eval_time: 0m, alertname: MachineInAlarm}
      - eval_time: 1m
        alertname: MachineInAlarm
        exp_alerts:
          - exp_labels: {severity: page, machine: pump-1, kind: limit}
            exp_annotations: {summary: pump-1 has a limit alarm.}

  - name: silence and a model that does not fit give one ticket each
    interval: 1m
    input_series:
      - {series: 'monitor_machines{state="silent", shard="0"}', values: 2x20}
      - {series: 'monitor_machines{state="silent", shard="1"}', values: 1x20}
      - {series: 'monitor_model_fitting{instance="a", profile="pumps"}', values: 1 0x20}
      - {series: 'monitor_model_fitting{instance="b", profile="pumps"}', values: 1 0x20}
      - {series: 'monitor_model_fitting{instance="a", profile="fans"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: MachineSilent}
      - {eval_time: 9m, alertname: ModelNotFitting}
      - eval_time: 6m
        alertname: MachineSilent
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Machines that send no readings: 3."}
      - eval_time: 12m
        alertname: ModelNotFitting
        exp_alerts:
          - exp_labels: {severity: ticket, profile: pumps}
            exp_annotations: {summary: The model of profile pumps has stopped fitting its labels.}
