"""The route that Prometheus scrapes."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from starlette.requests import Request
from starlette.responses import Response

from streams.daemon.daemon import Daemon
from streams.web.endpoint import Endpoint
from streams.web.fleet import Fleet
from streams.web.metrics.controls import control_metrics
from streams.web.metrics.experiments import experiment_metrics
from streams.web.metrics.exposition import family, labels, single
from streams.web.metrics.shards import checkpoint_metrics, shard_metrics


def endpoints(daemon: Daemon) -> list[Endpoint]:
    process = CollectorRegistry()
    ProcessCollector("rearm", registry=process)
    build = family("build_info", "The release.", [(labels(version=version("rearm")), 1)])

    def metrics(request: Request, query: None) -> Response:
        families = _families(daemon, dict(request.app.state.answered))
        body = b"".join([generate_latest(process), build.encode(), *map(str.encode, families)])
        return Response(body, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return [
        Endpoint(
            "/metrics", "Metrics for Prometheus.", metrics, media_type="text/plain", query=None
        )
    ]


def _families(daemon: Daemon, answered: Mapping[tuple[str, int], int]) -> Iterator[str]:
    yield single("ready", "Whether /readyz succeeds.", daemon.unready() is None)
    yield family(
        "http_requests_total",
        "Requests answered.",
        ((labels(route=route, code=code), count) for (route, code), count in answered.items()),
    )
    yield single(
        "split_experiments",
        "Experiments whose rewards have turned up in more than one shard.",
        len(daemon.split_experiments()),
    )
    yield family(
        "kafka_problem_info",
        "What is wrong with the group, or with a topic that rearm writes to.",
        ((labels(problem=problem), 1) for problem in sorted({p[:300] for p in daemon.problems()})),
    )
    kafka = daemon.settings.kafka
    yield single(
        "configured_shards",
        "Shards that all instances together should run.",
        kafka.shards if kafka and not daemon.settings.follow else 1,
    )
    yield from checkpoint_metrics(dict(daemon.checkpoints))
    yield from control_metrics(daemon)
    fleet = Fleet(daemon)
    yield from shard_metrics(fleet.censuses, daemon.settings.limits)
    yield from experiment_metrics(fleet, daemon.settings)
