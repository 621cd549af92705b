"""Prometheus's text format, written a column at a time.

prometheus_client sorts and escapes the labels of every sample anew. With thousands of arms that
is most of a scrape, and time that ingest and decisions lose. Here they are written once an arm.
"""

from collections.abc import Iterable
from math import isfinite


def labels(**values: object) -> str:
    return ",".join([f'{name}="{_escaped(str(value))}"' for name, value in values.items()])


def family(name: str, meaning: str, samples: Iterable[tuple[str, float | None]]) -> str:
    """Write a counter if the name ends in `_total`, else a gauge. A sample is labels and a value.

    One whose value is unknown or not finite is left out.
    """
    kind = "counter" if name.endswith("_total") else "gauge"
    return _head(name, meaning, kind) + _lines(name, samples)


def single(name: str, meaning: str, value: float) -> str:
    return family(name, meaning, [("", value)]).replace(f"{name}{{}} ", f"{name} ")


def distribution(
    name: str, meaning: str, kind: str, parts: dict[str, list[tuple[str, float]]]
) -> str:
    """Write a histogram or a summary from the samples of its `bucket`, `sum` and `count`."""
    lines = (_lines(f"{name}_{part}", samples) for part, samples in parts.items())
    return _head(name, meaning, kind) + "".join(lines)


def _head(name: str, meaning: str, kind: str) -> str:
    return f"# HELP rearm_{name} {meaning}\n# TYPE rearm_{name} {kind}\n"


def _lines(name: str, samples: Iterable[tuple[str, float | None]]) -> str:
    return "".join(
        [
            f"rearm_{name}{{{own}}} {value + 0}\n"  # adding turns a boolean into a number
            for own, value in samples
            if value is not None and isfinite(value)
        ]
    )


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
