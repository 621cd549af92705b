"""The route that Prometheus scrapes."""

from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response

from streams.daemon.daemon import Daemon
from streams.web.endpoint import Endpoint


class _Collector:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def collect(self) -> Iterator[Metric]:
        events = CounterMetricFamily("rearm_events", "Events accepted.", labels=["shard"])
        for shard in self._daemon.shards:
            events.add_metric([str(shard.number)], shard.tally.events)
        yield events


def endpoints(daemon: Daemon) -> list[Endpoint]:
    def metrics(request: Request, query: None) -> Response:
        return Response(generate_latest(_Collector(daemon)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return [
        Endpoint(
            "/metrics", "Metrics for Prometheus.", metrics, media_type="text/plain", query=None
        )
    ]
