# docs/runbook.md has a section for each alert. Test with: promtool test rules rules.test.yml
groups:
  - name: rearm-experiments
    rules:
      # An incident in a backlog may be long over, so it pages only once the source has caught up.
      # If the source falls behind later, the alert stays.
      # An update changes `summary`, and so fires a further alert. The earlier ones fire until the
      # incident is over, since their end would read as a recovery. A mute lets no new one start.
      - alert: RearmIncidentOpen
        expr: |
          max by (experiment, incident, summary) (
            (
              rearm_incident_info unless on (instance) rearm_source_caught_up == 0
              or
              rearm_incident_info and on (experiment, incident) ALERTS{alertname="RearmIncidentOpen"}
            ) unless on (experiment) rearm_override_active{kind="mute"}
            or
            ALERTS{alertname="RearmIncidentOpen"} and on (experiment, incident) rearm_incident_info
          )
        keep_firing_for: 2m # through a restart or a failover
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.summary }}"

      # Only for those that averaged an event a minute, so a finished one is quiet after a day.
      - alert: RearmExperimentSilent
        expr: |
          time() - max by (experiment) (rearm_experiment_last_event_timestamp_seconds) > 1800
          and sum by (experiment) (increase(rearm_experiment_events_total[1d])) > 1440
          unless on (experiment) rearm_override_active{kind="mute"}
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.experiment }} has had no reward for {{ $value | humanizeDuration }}."

      - alert: RearmPlannerFailing
        expr: max by (experiment) (rearm_backend_report{figure="plan_failing"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The planner of {{ $labels.experiment }} fails, so its weights are out of date."

      - alert: RearmBackendFailing
        expr: max by (experiment) (rearm_backend_failing) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The backend of {{ $labels.experiment }} fails, so the default policy decides."

  - name: rearm-daemon
    rules:
      - alert: RearmNotWatching
        expr: absent(rearm_shards > 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No instance is reading rewards, so no incident can open.

      # With no shard at all the count is empty, and RearmNotWatching fires instead.
      - alert: RearmShardMissing
        expr: max(rearm_configured_shards) - count(count by (shard) (rearm_arms)) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No instance is running {{ $value }} shard(s), so their experiments are not watched."

      - alert: RearmInstanceDown
        expr: up{job="rearm"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: RearmSourceDown
        expr: rearm_source_connected == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.shard }} cannot read its source."

      - alert: RearmLagging
        expr: rearm_source_caught_up == 0 and rearm_source_connected == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Shard {{ $labels.shard }} has been behind its source for 15 minutes."

      - alert: RearmOpenTransaction
        expr: rearm_source_open_transaction_seconds > 300
        labels: { severity: warning }
        annotations:
          summary: "An open transaction has kept records from shard {{ $labels.shard }} for 5 minutes."

      # Not increase(), which misses a loss that was found before the first scrape.
      - alert: RearmEventsLost
        expr: |
          rearm_source_lost_events_total > 0
          unless rearm_source_lost_events_total == rearm_source_lost_events_total offset 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} records left the source before shard {{ $labels.shard }} read them."

      - alert: RearmRejectingEvents
        expr: |
          sum by (reason) (rate(rearm_rejected_events_total[5m]))
          / scalar(sum(rate(rearm_rejected_events_total[5m])) + sum(rate(rearm_events_total[5m])))
          > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of events are rejected as {{ $labels.reason }}."

      - alert: RearmNearLimit
        expr: rearm_limit_usage_ratio >= 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of limits.{{ $labels.limit }} is taken."

      - alert: RearmExperimentSplit
        expr: max(rearm_split_experiments) > 0
        labels: { severity: warning }
        annotations:
          summary: "The rewards of {{ $value }} experiment(s) are in more than one shard."

      - alert: RearmHookFailing
        expr: |
          time() - rearm_hook_oldest_waiting_timestamp_seconds > 600
          and sum without (reason) (increase(rearm_hook_failures_total[30m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Events have waited {{ $value | humanizeDuration }} for hook {{ $labels.hook }}."

      - alert: RearmDeadLetters
        expr: sum by (hook) (rearm_hook_dead_letters) > 0
        labels: { severity: warning }
        annotations:
          summary: "Hook {{ $labels.hook }} gave up on {{ $value }} event(s)."

      - alert: RearmCheckpointStale
        expr: time() - rearm_checkpoint_timestamp_seconds > 300
        labels: { severity: critical }
        annotations:
          summary: >-
            Shard {{ $labels.shard }} has saved nothing for {{ $value | humanizeDuration }}
            {{- range printf "rearm_checkpoint_problem_info{shard=%q}" $labels.shard | query }}:
            {{ .Labels.problem }}{{ end }}.

      - alert: RearmStateLost
        expr: time() - max by (shard) (rearm_state_lost_timestamp_seconds) < 3600
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.shard }} found its saved state gone, and started afresh."

      - alert: RearmReloadFailed
        expr: rearm_config_last_reload_successful == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has refused its new settings, and runs on the old ones."

      - alert: RearmKafkaProblem
        expr: count by (instance) (rearm_kafka_problem_info)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.instance }} has trouble with Kafka
            {{- range printf "rearm_kafka_problem_info{instance=%q}" $labels.instance | query }}:
            {{ .Labels.problem }}{{ end }}.
