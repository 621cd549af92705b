"""A segment is an experiment that several fields name. Its parts are its labels."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from streams.names import parts_of

# Those of rearm's alerts and of the series that are joined with a segment's, and Prometheus's own.
_RESERVED = {
    *("alertname", "arm", "event", "experiment", "incident", "severity", "summary"),
    *("alertstate", "instance", "job", "le", "quantile"),
}
_PREFIX = "segment_"


def labels_of(experiment: str, fields: Sequence[str]) -> dict[str, str]:
    """Return the parts by field. A name from other settings may not have one for each."""
    if len(fields) == 1 or len(parts := parts_of(experiment)) != len(fields):
        return {}
    return dict(zip(fields, parts, strict=True))


def for_prometheus(labels: Mapping[str, str], taken: Collection[str] = ()) -> dict[str, str]:
    """Rename the labels so that Prometheus and Alertmanager accept them, and none is lost."""
    names = _label_names(tuple(labels), frozenset(taken))
    return {names[field]: part for field, part in labels.items()}


@lru_cache(maxsize=64)
def _label_names(fields: tuple[str, ...], taken: frozenset[str]) -> dict[str, str]:
    wanted = {field: _plain(field) or str(number) for number, field in enumerate(fields, 1)}
    names: dict[str, str] = {}
    for field in sorted(fields, key=lambda field: wanted[field] != field):  # valid ones stay
        name = wanted[field]
        while name[0].isdigit() or name in {*_RESERVED, *taken, *names.values()}:
            name = _PREFIX + name
        names[field] = name
    return names


def _plain(field: str) -> str:
    """Keep ASCII letters and digits. A leading underscore goes, since two mark internal labels."""
    letters = (c for c in unicodedata.normalize("NFKD", field) if not unicodedata.combining(c))
    return "_".join(re.findall(r"\w+", "".join(letters), re.ASCII)).lstrip("_")
