"""The experiments and their arms."""

from typing import Any

from starlette.requests import Request

from streams.daemon.daemon import Daemon
from streams.web.endpoint import Endpoint, NoQuery
from streams.web.routes.naming import MISSING, NamedQuery, experiment_name, missing

_FIGURES = ("count", "mean", "lower", "upper", "index", "weight", "share", "changes", "retired")


def endpoints(daemon: Daemon) -> list[Endpoint]:
    def list_experiments(request: Request, query: NoQuery) -> dict[str, Any]:
        counts = [shard.view.events_by_experiment() for shard in daemon.shards]
        return {"experiments": {name: {"events": n} for c in counts for name, n in c.items()}}

    def get_experiment(request: Request, query: NamedQuery) -> dict[str, Any]:
        name = experiment_name(request, query)
        shard = daemon.owner(name)
        if not shard or not (detail := shard.view.detail(name)):
            raise missing(daemon, name)
        rows = zip(*(getattr(detail, figure).tolist() for figure in _FIGURES), strict=True)
        figures = [dict(zip(_FIGURES, row, strict=True)) for row in rows]
        return {
            "name": name,
            "policy": detail.outline.policy,
            "events": detail.outline.events,
            "verdict": detail.outline.verdict,
            "report": detail.report,
            "arms": dict(zip(detail.arms, figures, strict=True)),
        }

    return [
        Endpoint("/v1/experiments", "List the experiments.", list_experiments, dict[str, Any]),
        Endpoint(
            "/v1/experiments/{name}",
            "Describe an experiment and its arms.",
            get_experiment,
            dict[str, Any],
            query=NamedQuery,
            errors=MISSING,
        ),
    ]
