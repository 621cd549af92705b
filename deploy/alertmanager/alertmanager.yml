# Takes incidents straight from rearm's hook, and alerts about the daemon from Prometheus.
# As shipped, alerts show only on Alertmanager's own page. Give each receiver a place to send them:
# https://prometheus.io/docs/alerting/latest/configuration/#receiver
route:
  receiver: tickets
  group_by: [alertname, experiment]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h
  routes:
    # The hook has already paged for this, as RearmIncident. Without the hook, delete this route.
    - matchers: ['alertname="RearmIncidentOpen"']
      receiver: tickets
    # A segment's alerts have its parts as labels. With --experiment merchant --experiment card.brand:
    # - matchers: ['severity="critical"', 'card_brand="amex"']
    #   receiver: cards
    #   group_by: [merchant] # one message for all of a merchant's incidents
    - matchers: ['severity="critical"']
      receiver: pager
      # PagerDuty and Opsgenie page once for each group, so each update of an incident needs its own.
      # An update has a new `event` if it comes from the hook, and a new `summary` from Prometheus.
      group_by: [alertname, experiment, incident, event, summary]

# An incident can arrive both from the hook and from Prometheus's rule. One page is enough.
inhibit_rules:
  - source_matchers: ['alertname="RearmIncident"']
    target_matchers: ['alertname="RearmIncidentOpen"']
    equal: [experiment, incident]

receivers:
  - name: pager
    # pagerduty_configs:
    #   - routing_key_file: /run/secrets/pagerduty
  - name: tickets
    # webhook_configs:
    #   - url: https://tickets.example.com/alerts
