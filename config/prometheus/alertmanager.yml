# An example. Fill in the addresses, and put the secrets in the files that it names.
route:
  receiver: maintenance
  group_by: [alertname]  # a flood of machines is one message
  group_wait: 10s
  group_interval: 2m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="page"']
      receiver: on-call
      repeat_interval: 1h

inhibit_rules:
  - source_matchers: ['alertname=~"MonitorDown|MonitorBrokerLost"']
    target_matchers: ['alertname="MachineSilent"']

receivers:
  - name: on-call
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/pagerduty-key
  - name: maintenance
    email_configs:
      - to: maintenance@plant.example
        from: monitor@plant.example
        smarthost: mail.plant.example:587
        auth_username: monitor
        auth_password_file: /etc/alertmanager/mail-password
