"""The picture of a replay: a panel for each arm, with rates, levels, changes and incidents."""

import io
import warnings
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from detector.compiled import Floats
from streams.events import Change
from streams.incidents.wording import short
from streams.replay.run import Progress, Replay
from streams.replay.traces import BINS, Trace, trace_arms
from streams.text import count, printable

MAX_PANELS = 16
_TRIALS_PER_DOT = 30
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "date.converter": "concise",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
}
_OBSERVED: dict[str, Any] = {"color": "#8c96a0", "marker": ".", "markersize": 3, "linestyle": ""}
_LEVEL: dict[str, Any] = {"color": "#0b5cad", "linewidth": 1.3}
_EXPECTED: dict[str, Any] = {"color": "#1a8a4a", "linewidth": 1.0, "zorder": 3}
_CHANGE: dict[str, Any] = {"color": "#e08a00", "marker": "|", "markersize": 7, "linestyle": ""}
_WILD: dict[str, Any] = {"color": "#59636e", "fontsize": 8, "clip_on": True}
_INCIDENT: dict[str, Any] = {"facecolor": "#f6c9c6", "edgecolor": "#f6c9c6", "zorder": 0}


class _Picture(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # a script that the font lacks
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows a figure by this, where pyplot has not been imported."""
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def draw_replay(replay: Replay, progress: Progress) -> Figure:
    traces = trace_arms(replay, MAX_PANELS, progress)
    arms, timed = replay.engine.catalog.arm_count, traces[0].timed
    overview = timed and arms > len(traces) and bool(replay.events)
    columns = 1 if len(traces) <= 4 else 2
    rows = -(-len(traces) // columns) + overview
    with rc_context(_STYLE):
        figure = _Picture(figsize=(12, max(4.5, 0.8 + 1.25 * rows)), dpi=110, layout="constrained")
        grid = figure.add_gridspec(rows, columns)
        if overview:
            _draw_overview(figure.add_subplot(grid[0, :]), replay, traces[0].span)
        several = len(replay.engine.catalog.slot_of) > 1
        for number, trace in enumerate(traces):
            axes = figure.add_subplot(grid[overview + number // columns, number % columns])
            axes.set_title(printable(short(" / ".join(trace.name) if several else trace.name[1])))
            _draw_arm(axes, trace)
            if timed and number < len(traces) - columns:
                axes.tick_params(labelbottom=False)
                axes.xaxis.offsetText.set_visible(False)
        _label(figure, replay, len(traces), timed)
    return figure


def _label(figure: Figure, replay: Replay, drawn: int, timed: bool) -> None:
    arms = replay.engine.catalog.arm_count
    title = (
        f"{count(replay.accepted, 'event')}, {count(len(replay.changes), 'change')}, "
        f"{count(len(replay.incidents), 'incident')}"
    )
    caption = "time (UTC)" if timed else "trials of the arm"
    if arms > drawn:
        caption += f", for the {drawn} most eventful of {arms:,} arms"
    figure.suptitle(title, x=0.005, ha="left", fontweight="bold")
    figure.supxlabel(caption, fontsize=9)
    handles = [
        Line2D([], [], label="observed", **_OBSERVED),
        Line2D([], [], label="fitted level", **_LEVEL),
        Line2D([], [], label="expected", **_EXPECTED),
        Line2D([], [], label="change detected", **_CHANGE),
        Patch(label="incident", **_INCIDENT),
    ]
    figure.legend(handles=handles, loc="upper right", ncols=5, frameon=False, borderaxespad=0.1)


def _draw_arm(axes: Axes, trace: Trace) -> None:
    def x(positions: Any) -> Any:
        return _dates(positions) if trace.timed else positions

    wild = trace.take_out_wild()
    positions, rates, expected = _observed(trace)
    axes.plot(x(positions), rates, **_OBSERVED)
    axes.plot(x(positions[1:]), expected[1:], **_EXPECTED)  # at first nothing is expected
    if trace.first <= trace.last:
        edges, means = trace.levels()
        axes.plot(x(edges), [*means, means[-1]], drawstyle="steps-post", **_LEVEL)
    found = x(trace.detections())
    axes.plot(found, np.full(len(found), 0.04), transform=axes.get_xaxis_transform(), **_CHANGE)
    for trouble in trace.troubles:
        axes.axvspan(*x(np.fmin(trouble, trace.span[1])), **_INCIDENT)
    axes.set_xlim(x(trace.span))
    bottom, top = axes.get_ylim()
    if trace.scale.bounded:
        bottom, top = max(bottom, trace.scale.low), min(top, trace.scale.high)
    axes.set_ylim(bottom - 0.14 * (top - bottom), top + 0.04 * (top - bottom))  # room for changes
    axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= top])
    if trace.scale.is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    for position, reward in wild[["position", "value"]].tolist():
        value = trace.scale.to_units(reward)
        is_high = (
            reward > trace.bins[1].sum() / trace.bins[0].sum()
        ) != trace.scale.lower_is_better
        text = f"{'▲' if is_high else '▼'} {value:,.6g}"
        height = 0.92 if is_high else 0.03
        axes.text(x(position), height, text, transform=axes.get_xaxis_transform(), **_WILD)


def _observed(trace: Trace) -> tuple[Floats, Floats, Floats]:
    """Pool neighbouring bins until each has enough trials to show a rate rather than noise."""
    trials, totals, expected = trace.bins
    mean = (totals.sum() + 0.5) / (trials.sum() + 1)
    for_a_rate = max(_TRIALS_PER_DOT, 3 / min(mean, 1 - mean)) if not trace.continuous else 1
    wanted = min(for_a_rate, trials.sum() / 10 + 1)
    dots = (np.cumsum(trials) - trials / 2) // wanted
    _, dot = np.unique(dots, return_inverse=True)
    centres = np.interp(np.arange(BINS) + 0.5, (0, BINS), trace.span)
    weight = np.bincount(dot, trials)
    place, *means = (
        np.bincount(dot, each)[weight > 0] / weight[weight > 0]
        for each in (trials * centres, totals, expected)
    )
    return place, trace.scale.to_units(means[0]), trace.scale.to_units(means[1])


def _draw_overview(axes: Axes, replay: Replay, span: tuple[float, float]) -> None:
    times = [
        e.detected_at.timestamp() for e in replay.events if isinstance(e, Change) and e.detected_at
    ]
    counts, edges = np.histogram(times, BINS // 3, span)
    axes.stairs(counts, _dates(edges), fill=True, color=_CHANGE["color"])
    for opened, resolved in replay.incidents:
        if opened.at:
            end = resolved.at.timestamp() if resolved and resolved.at else span[1]
            axes.axvspan(*_dates([opened.at.timestamp(), end]), **_INCIDENT)
    axes.set(title="changes and incidents of all arms", xlim=_dates(span))


def _dates(seconds: Any) -> Any:
    return (np.asarray(seconds, float) * 1e3).astype("datetime64[ms]")
