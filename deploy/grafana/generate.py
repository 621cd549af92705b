"""The Grafana dashboards. `python -m deploy.grafana.generate` writes them to dashboards/."""

from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.panels import board, choice, dashed, figure, graph, listing, marks, shares

FOLDER = Path(__file__).parent / "dashboards"


def rate(counter: str, by: str = "") -> str:
    return f"sum by ({by}) (rate(rearm_{counter}[$__rate_interval]))"


def fleet() -> Dashboard:
    changes = "sum by (experiment) (increase(rearm_experiment_changes_total[$__range]))"
    return board(
        "fleet",
        "Fleet",
        figure("Open incidents", "sum(rearm_experiment_open_incidents)", red_from=1),
        figure("Experiments", "sum(rearm_experiments)"),
        figure("Arms", "sum(rearm_arms)"),
        figure("Events a second", rate("events_total")),
        figure("Changes in this period", f"round(sum({changes}))"),
        figure("Arms without series", "sum(rearm_omitted_arms)", red_from=1),
        listing("Open incidents", "max by (experiment, summary) (rearm_incident_info)", "None"),
        listing(
            "Overrides in force",
            "max by (experiment, arm, kind) (rearm_override_active) > 0",
            "None",
        ).height(4),
        graph(
            "Events a second, busiest experiments",
            {"{{experiment}}": f"topk(10, {rate('experiment_events_total', 'experiment')})"},
        ),
        graph(
            "Open incidents over time",
            {"{{experiment}}": "max by (experiment) (rearm_experiment_open_incidents) > 0"},
        )
        .fill_opacity(30)
        .min(0)
        .decimals(0),
        listing(
            "Most changes in this period", f"topk(20, round({changes}))", "None", "changes"
        ).span(12),
        listing("Verdicts", "max by (experiment, verdict) (rearm_verdict_info)", "None").span(12),
    )


def experiment() -> Dashboard:
    own = '{experiment="$experiment"}'

    def of_arms(name: str) -> str:
        # The arms may move to another instance, and their lines should go on.
        return f"max by (arm) (rearm_arm_{name}{own})"

    def added(name: str) -> str:
        return f"sum by (arm) (delta(rearm_arm_{name}{own}[$__rate_interval]))"

    incidents = f"max by (summary) (rearm_incident_info{own})"
    last_event = f"max(rearm_experiment_last_event_timestamp_seconds{own})"
    observed = f"{added('cumulative_reward')} / ({added('rewards_total')} > 0)"
    overrides = f"max by (arm, kind) (rearm_override_active{own}) > 0"
    changed_at = of_arms("last_change_timestamp_seconds")
    return (
        board(
            "experiment",
            "Experiment",
            figure("Open incidents", f"max(rearm_experiment_open_incidents{own})", red_from=1),
            figure("Incidents so far", f"max(rearm_experiment_incidents_total{own})"),
            figure("Changes so far", f"max(rearm_experiment_changes_total{own})"),
            figure("Arms", f"max(rearm_experiment_arms{own})"),
            figure("Events a second", rate(f"experiment_events_total{own}")),
            figure("Since the last event", f"time() - {last_event}", "s", red_from=1800),
            listing("Open incidents", incidents, "None").height(4),
            graph("Mean since the last restart", {"{{arm}}": of_arms("mean")}),
            dashed(
                graph(
                    "Observed and expected mean",
                    {"{{arm}}": observed, "{{arm}} expected": of_arms("expected_mean")},
                ),
                "B",
            ),
            shares("Weights", of_arms("weight")),
            shares("Observed traffic", of_arms("traffic_share")),
            graph(
                "95% interval of the mean",
                {
                    "{{arm}} upper": of_arms("mean_upper_bound"),
                    "{{arm}} lower": of_arms("mean_lower_bound"),
                },
            ),
            graph("kl-UCB index", {"{{arm}}": of_arms("index")}),
            graph("Rewards a second", {"{{arm}}": rate(f"arm_rewards_total{own}", "arm")}),
            graph("Overrides in force", {"{{kind}} {{arm}}": overrides})
            .fill_opacity(30)
            .min(0)
            .decimals(0)
            .no_value("None"),
            graph(
                "Waiting to settle",
                {
                    "decisions without an outcome": f"max(rearm_experiment_waiting_decisions{own})",
                    "outcomes held back": f"max(rearm_experiment_held_outcomes{own})",
                },
            ),
            graph(
                "Outcomes are held for", {"hold": f"max(rearm_experiment_hold_seconds{own})"}, "s"
            ),
            graph("Weight limits", {"{{arm}}": of_arms("weight_limit")}, "percentunit")
            .min(0)
            .max(1),
            graph(
                "The backend's own figures",
                {"{{figure}}": f"max by (figure) (rearm_backend_report{own})"},
            ).no_value("This policy reports none"),
        )
        .with_variable(choice("experiment", "rearm_experiment_info"))
        .annotation(
            marks(
                "Changes", f"{changed_at} * 1000", "{{arm}} changed", "orange"
            ).use_value_for_time(True)
        )
        .annotation(marks("Incidents", incidents, "{{summary}}", "red"))
        .annotation(marks("Overrides", overrides, "{{kind}} {{arm}}", "purple"))
    )


def daemon() -> Dashboard:
    age = "time() - rearm_checkpoint_timestamp_seconds"
    batches = rate("batch_duration_seconds_bucket", "le")
    delays = rate("outcome_delay_seconds_bucket", "le, outcome")
    lag = "rearm_source_lag_events or rearm_source_lag_bytes"

    def mean_time(name: str) -> str:
        return f"{rate(f'{name}_duration_seconds_sum')} / {rate(f'{name}_duration_seconds_count')}"

    return board(
        "daemon",
        "Daemon",
        figure("Instances ready", "sum(rearm_ready)"),
        figure("Shards running", "sum(rearm_shards)"),
        figure("Sources down", "sum(1 - rearm_source_connected)", red_from=1),
        figure("Oldest checkpoint", f"max({age})", "s", red_from=300),
        figure("Dead letters", "sum(rearm_hook_dead_letters)", red_from=1).no_value("No hooks"),
        figure("Records lost", "sum(rearm_source_lost_events_total)", red_from=1),
        graph("Events a second", {"shard {{shard}}": rate("events_total", "shard")}),
        graph(
            "Rejects a second", {"{{reason}}": f"{rate('rejected_events_total', 'reason')} > 0"}
        ).no_value("None"),
        graph("Lag, in records or a file's bytes", {"shard {{shard}}": f"max by (shard) ({lag})"}),
        graph(
            "Waiting to settle",
            {
                "decisions without an outcome": "sum(rearm_experiment_waiting_decisions)",
                "outcomes held back": "sum(rearm_experiment_held_outcomes)",
            },
        ),
        graph(
            "How late outcomes come",
            {
                "{{outcome}}, median": f"histogram_quantile(0.5, {delays})",
                "{{outcome}}, 99th percentile": f"histogram_quantile(0.99, {delays})",
            },
            "s",
        ),
        graph(
            "Irregular outcomes a second",
            {
                "repeated": rate("repeated_events_total"),
                "conflicting": rate("conflicting_outcomes_total"),
                "timed out": rate("timed_out_decisions_total"),
                "after the wait": rate("late_outcomes_total"),
                "after the hold": rate("straggler_outcomes_total"),
                "orphans": rate("orphan_outcomes_total"),
            },
        ),
        graph("Last reload succeeded", {"{{instance}}": "rearm_config_last_reload_successful"})
        .min(0)
        .max(1)
        .decimals(0),
        graph("Checkpoint age", {"shard {{shard}}": f"max by (shard) ({age})"}, "s"),
        graph(
            "Durations",
            {
                "batch, mean": mean_time("batch"),
                "batch, 99th percentile": f"histogram_quantile(0.99, {batches})",
                "checkpoint, mean": mean_time("checkpoint"),
            },
            "s",
        ),
        graph(
            "Limits taken", {"{{limit}}": "max by (limit) (rearm_limit_usage_ratio)"}, "percentunit"
        ),
        graph(
            "Hook attempts a second",
            {
                "{{hook}} delivered": rate("hook_delivered_total", "hook"),
                "{{hook}} failed": rate("hook_failures_total", "hook"),
            },
        ).no_value("No hooks"),
        graph(
            "Events waiting for hooks", {"{{hook}}": "sum by (hook) (rearm_hook_waiting_events)"}
        ).no_value("No hooks"),
        graph(
            "Requests a second",
            {"{{code}} {{route}}": f"{rate('http_requests_total', 'route, code')} > 0"},
        ).span(8),
        graph("Cores", {"{{instance}}": rate("process_cpu_seconds_total", "instance")}).span(8),
        graph("Memory", {"{{instance}}": "rearm_process_resident_memory_bytes"}, "bytes").span(8),
    )


def dashboards() -> dict[str, str]:
    """Return the JSON of each file."""
    encoder = JSONEncoder(sort_keys=True, indent=1)
    return {
        f"{make.__name__}.json": encoder.encode(make().build()) + "\n"
        for make in (fleet, experiment, daemon)
    }


if __name__ == "__main__":
    for name, text in dashboards().items():
        (FOLDER / name).write_text(text)
