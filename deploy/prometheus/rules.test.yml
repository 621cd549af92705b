# Every series has one sample a minute. A check without `exp_alerts` expects silence.
rule_files: [rules.yml]

tests:
  - name: an incident waits for the backlog, outlasts lag and a restart, and ends
    interval: 1m
    input_series:
      - series: rearm_incident_info{instance="a", experiment="shop", incident="1", summary="It fell."}
        values: 1x8 stale 1x2 stale
      - series: rearm_source_caught_up{instance="a"}
        values: 0 0 1 0x20
    alert_rule_test:
      - { alertname: RearmIncidentOpen, eval_time: 1m }
      - alertname: RearmIncidentOpen
        eval_time: 8m
        exp_alerts: &incident
          - exp_labels: { severity: critical, experiment: shop, incident: "1", summary: It fell. }
            exp_annotations: { summary: It fell. }
      - { alertname: RearmIncidentOpen, eval_time: 9m, exp_alerts: *incident }
      - { alertname: RearmIncidentOpen, eval_time: 17m }

  - name: an update fires again in spite of lag, and nothing ends before the incident does
    interval: 1m
    input_series:
      - series: rearm_incident_info{instance="a", experiment="shop", incident="1", summary="It fell."}
        values: 1x4 stale
      - series: rearm_incident_info{instance="a", experiment="shop", incident="1", summary="It died."}
        values: _x5 1x4 stale 1x9 stale
      - series: rearm_source_caught_up{instance="a"}
        values: 1x2 0x30
    alert_rule_test:
      - { alertname: RearmIncidentOpen, eval_time: 4m, exp_alerts: *incident }
      - alertname: RearmIncidentOpen
        eval_time: 5m
        exp_alerts: &updated
          - exp_labels: { severity: critical, experiment: shop, incident: "1", summary: It fell. }
            exp_annotations: { summary: It fell. }
          - exp_labels: { severity: critical, experiment: shop, incident: "1", summary: It died. }
            exp_annotations: { summary: It died. }
      - { alertname: RearmIncidentOpen, eval_time: 10m, exp_alerts: *updated }
      - { alertname: RearmIncidentOpen, eval_time: 20m, exp_alerts: *updated }
      - { alertname: RearmIncidentOpen, eval_time: 24m }

  - name: a mute keeps an alert that fires, and holds back its update
    interval: 1m
    input_series:
      - series: rearm_incident_info{instance="a", experiment="shop", incident="1", summary="It fell."}
        values: 1x4 stale
      - series: rearm_incident_info{instance="a", experiment="shop", incident="1", summary="It died."}
        values: _x5 1x20
      - series: rearm_override_active{instance="a", experiment="shop", kind="mute"}
        values: _x2 1x10 stale
    alert_rule_test:
      - { alertname: RearmIncidentOpen, eval_time: 12m, exp_alerts: *incident }
      - { alertname: RearmIncidentOpen, eval_time: 14m, exp_alerts: *updated }

  - name: settings that stay refused
    interval: 1m
    input_series:
      - series: rearm_config_last_reload_successful{instance="a"}
        values: 1 0x20
    alert_rule_test:
      - { alertname: RearmReloadFailed, eval_time: 9m }
      - alertname: RearmReloadFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a has refused its new settings, and runs on the old ones.

  - name: a busy experiment that stops is silent, and a sparse one is not
    interval: 1m
    input_series:
      - series: rearm_experiment_events_total{experiment="busy"}
        values: 0+1000x10 10000x50
      - series: rearm_experiment_last_event_timestamp_seconds{experiment="busy"}
        values: 0+60x10 600x50
      - series: rearm_experiment_events_total{experiment="sparse"}
        values: 0 1x60
      - series: rearm_experiment_last_event_timestamp_seconds{experiment="sparse"}
        values: 0 60x60
    alert_rule_test:
      - { alertname: RearmExperimentSilent, eval_time: 39m }
      - alertname: RearmExperimentSilent
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning, experiment: busy }
            exp_annotations: { summary: busy has had no reward for 35m 0s. }

  - name: a planner that keeps failing
    interval: 1m
    input_series:
      - series: rearm_backend_report{experiment="retry", figure="plan_failing"}
        values: 0 1x20
      - series: rearm_backend_report{experiment="fine", figure="plans"}
        values: 3x20
    alert_rule_test:
      - { alertname: RearmPlannerFailing, eval_time: 5m }
      - alertname: RearmPlannerFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, experiment: retry }
            exp_annotations: { summary: "The planner of retry fails, so its weights are out of date." }

  - name: a backend fails for a while, and then for good
    interval: 1m
    input_series:
      - series: rearm_backend_failing{experiment="retry"}
        values: 1x4 0 1x20
    alert_rule_test:
      - { alertname: RearmBackendFailing, eval_time: 12m }
      - alertname: RearmBackendFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, experiment: retry }
            exp_annotations: { summary: "The backend of retry fails, so the default policy decides." }

  - name: a standby takes over from a dead instance, and later loses the shard
    interval: 1m
    input_series:
      - series: up{job="rearm", instance="a"}
        values: 1 0x30
      - series: rearm_shards{instance="b"}
        values: 0 0 1x10 0x20
    alert_rule_test:
      - { alertname: RearmInstanceDown, eval_time: 3m }
      - alertname: RearmInstanceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: rearm, instance: a }
            exp_annotations: { summary: a cannot be scraped. }
      - { alertname: RearmNotWatching, eval_time: 10m }
      - alertname: RearmNotWatching
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No instance is reading rewards, so no incident can open." }

  - name: one shard is cut off and another is behind
    interval: 1m
    input_series:
      - { series: 'rearm_source_connected{shard="0"}', values: 0x20 }
      - { series: 'rearm_source_caught_up{shard="0"}', values: 0x20 }
      - { series: 'rearm_source_connected{shard="1"}', values: 1x20 }
      - { series: 'rearm_source_caught_up{shard="1"}', values: 0x20 }
    alert_rule_test:
      - { alertname: RearmSourceDown, eval_time: 4m }
      - alertname: RearmSourceDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, shard: "0" }
            exp_annotations: { summary: Shard 0 cannot read its source. }
      - { alertname: RearmLagging, eval_time: 14m }
      - alertname: RearmLagging
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "1" }
            exp_annotations: { summary: Shard 1 has been behind its source for 15 minutes. }

  - name: a transaction that stays open fires, and those that commit every minute do not
    interval: 1m
    input_series:
      - { series: 'rearm_source_open_transaction_seconds{shard="0"}', values: 0+60x10 }
      - { series: 'rearm_source_open_transaction_seconds{shard="1"}', values: 55x10 }
    alert_rule_test:
      - { alertname: RearmOpenTransaction, eval_time: 4m }
      - alertname: RearmOpenTransaction
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0" }
            exp_annotations:
              summary: An open transaction has kept records from shard 0 for 5 minutes.

  - name: a loss from before the first scrape fires for an hour
    interval: 1m
    input_series:
      - { series: 'rearm_source_lost_events_total{shard="0"}', values: 7x70 }
      - { series: 'rearm_source_lost_events_total{shard="1"}', values: 0x70 }
    alert_rule_test:
      - alertname: RearmEventsLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0" }
            exp_annotations: { summary: 7 records left the source before shard 0 read them. }
      - { alertname: RearmEventsLost, eval_time: 65m }

  - name: a common reason for rejects fires, and a rare one does not
    interval: 1m
    input_series:
      - { series: rearm_events_total, values: 0+899x20 }
      - { series: 'rearm_rejected_events_total{reason="malformed"}', values: 0+100x20 }
      - { series: 'rearm_rejected_events_total{reason="empty"}', values: 0+1x20 }
    alert_rule_test:
      - { alertname: RearmRejectingEvents, eval_time: 5m }
      - alertname: RearmRejectingEvents
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, reason: malformed }
            exp_annotations: { summary: 10% of events are rejected as malformed. }

  - name: limits and split experiments
    interval: 1m
    input_series:
      - { series: 'rearm_limit_usage_ratio{limit="arms"}', values: 0.5x5 0.9x10 }
      - { series: rearm_split_experiments, values: 0x5 2x10 }
    alert_rule_test:
      - { alertname: RearmNearLimit, eval_time: 5m }
      - alertname: RearmNearLimit
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, limit: arms }
            exp_annotations: { summary: 90% of limits.arms is taken. }
      - { alertname: RearmExperimentSplit, eval_time: 5m }
      - alertname: RearmExperimentSplit
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: The rewards of 2 experiment(s) are in more than one shard. }

  - name: a hook fails and then gives up, while another only holds an event back
    interval: 1m
    input_series:
      - { series: 'rearm_hook_oldest_waiting_timestamp_seconds{hook="down"}', values: 0x20 }
      - { series: 'rearm_hook_failures_total{hook="down", reason="timeout"}', values: 0+1x20 }
      - { series: 'rearm_hook_dead_letters{hook="down"}', values: 0x15 1x5 }
      - { series: 'rearm_hook_oldest_waiting_timestamp_seconds{hook="holding"}', values: 0x20 }
      - { series: 'rearm_hook_failures_total{hook="holding", reason="timeout"}', values: 0x20 }
    alert_rule_test:
      - { alertname: RearmHookFailing, eval_time: 9m }
      - alertname: RearmHookFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, hook: down }
            exp_annotations: { summary: Events have waited 12m 0s for hook down. }
      - { alertname: RearmDeadLetters, eval_time: 12m }
      - alertname: RearmDeadLetters
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, hook: down }
            exp_annotations: { summary: Hook down gave up on 1 event(s). }

  - name: checkpoints stop
    interval: 1m
    input_series:
      - { series: 'rearm_checkpoint_timestamp_seconds{shard="0"}', values: 0+60x10 600x10 }
    alert_rule_test:
      - { alertname: RearmCheckpointStale, eval_time: 14m }
      - alertname: RearmCheckpointStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, shard: "0" }
            exp_annotations: { summary: Shard 0 has saved nothing for 6m 0s. }

  - name: checkpoints fail for a known cause
    interval: 1m
    input_series:
      - { series: 'rearm_checkpoint_timestamp_seconds{shard="1"}', values: 0x10 }
      - { series: 'rearm_checkpoint_problem_info{shard="1", problem="no leader"}', values: 1x10 }
    alert_rule_test:
      - alertname: RearmCheckpointStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, shard: "1" }
            exp_annotations: { summary: "Shard 1 has saved nothing for 6m 0s: no leader." }

  - name: one shard of three moves, and later has no owner
    interval: 1m
    input_series:
      - { series: 'rearm_configured_shards{instance="a"}', values: 3x20 }
      - { series: 'rearm_configured_shards{instance="b"}', values: 3x20 }
      - { series: 'rearm_arms{instance="a", shard="0"}', values: 5x20 }
      - { series: 'rearm_arms{instance="b", shard="1"}', values: 0x20 }
      - { series: 'rearm_arms{instance="a", shard="2"}', values: 5 5 stale }
      - { series: 'rearm_arms{instance="b", shard="2"}', values: _x3 5x6 stale }
    alert_rule_test:
      - { alertname: RearmShardMissing, eval_time: 9m }
      - alertname: RearmShardMissing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No instance is running 1 shard(s), so their experiments are not watched.

  - name: lost state fires for an hour
    interval: 1m
    input_series:
      - { series: 'rearm_state_lost_timestamp_seconds{shard="0"}', values: 30x70 }
    alert_rule_test:
      - alertname: RearmStateLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, shard: "0" }
            exp_annotations: { summary: "Shard 0 found its saved state gone, and started afresh." }
      - { alertname: RearmStateLost, eval_time: 65m }

  - name: a topic cannot be created again
    interval: 1m
    input_series:
      - { series: 'rearm_kafka_problem_info{instance="a", problem="no right"}', values: 1x20 }
    alert_rule_test:
      - { alertname: RearmKafkaProblem, eval_time: 9m }
      - alertname: RearmKafkaProblem
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a has trouble with Kafka: no right." }
