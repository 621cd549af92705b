"""`rearm plan`: one plan on a model, or one search of a box."""

import json
import sys
from contextlib import redirect_stdout
from typing import Any

import click
from click.core import ParameterSource

from streams.errors import UsageError

# For each planner: its default budget, or 0 if it draws no samples, and the options that it takes
# beyond budget and seed.
_PLANNERS = {
    "value-iteration": (0, {"temperature", "means"}),
    "smoothcruiser": (1_000_000, {"temperature", "means", "epsilon", "delta"}),
    "sparse-sampling": (1_000_000, {"temperature", "means"}),
    "platypoos": (1_000_000, {"means"}),
    "uniform": (1_000_000, {"means"}),
    "sequool": (1_000, {"box"}),
    "stroquool": (10_000, {"box"}),
}
_ALIASES = {
    "smooth-cruiser": "smoothcruiser",
    "platgammapoos": "platypoos",
    "platγpoos": "platypoos",
    "sparse": "sparse-sampling",
    "exact": "value-iteration",
}


class _Planner(click.Choice[str]):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        name = str(value).lower().replace("_", "-")
        return super().convert(_ALIASES.get(name, name), param, ctx)


def _calls(text: str) -> int:
    """Take 1e6 as well as 1000000."""
    if not float(text).is_integer():
        raise ValueError(f"{text} is not a whole number")
    return int(float(text))


def _mean(text: str) -> tuple[str, float]:
    arm, _, mean = text.rpartition("=")
    if not arm:
        raise ValueError(f"{text!r} is not of the form ARM=MEAN")
    return arm, float(mean)


@click.command()
@click.argument("model")
@click.option(
    "--planner",
    type=_Planner(_PLANNERS),
    help="[default: value-iteration for a model file; smoothcruiser for a function, or with "
    "--budget or --epsilon]",
)
@click.option(
    "--budget",
    type=_calls,
    metavar="CALLS",
    help="Never exceeded.  [default: 1e6; sequool 1e3; stroquool 1e4; with --epsilon 1e9]",
)
@click.option(
    "--temperature",
    type=float,
    metavar="LAMBDA",
    help="The weight of an entropy bonus.  [default: 0, the expected return; with --epsilon 1]",
)
@click.option(
    "--mean",
    "means",
    type=_mean,
    multiple=True,
    metavar="ARM=MEAN",
    help="The mean of an arm that the model takes rewards from. Repeat for each.",
)
@click.option("--epsilon", type=float, help="Run SmoothCruiser as proven, to this accuracy.")
@click.option(
    "--delta", default=0.1, show_default=True, help="The chance of an error above --epsilon."
)
@click.option(
    "--box",
    type=(float, float),
    multiple=True,
    metavar="LOW HIGH",
    help="A side of the box that sequool or stroquool searches. Repeat for each.",
)
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Makes the run repeatable.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def plan(
    model: str, planner: str | None, budget: int | None, as_json: bool, **options: Any
) -> None:
    """Find the best first move, or the best point of a box.

    MODEL is a model file, or module:function for your own simulator or function to maximise.
    """
    from bandit_policy.planning import PlanningError
    from bandit_policy.planning.user_code import is_reference

    proven = options["epsilon"] is not None
    try:
        if planner is None:
            sampled = proven or budget is not None or is_reference(model)
            planner = "smoothcruiser" if sampled else "value-iteration"
        default_budget, taken = _PLANNERS[planner]
        used = {"seed", *taken} - (set() if proven else {"delta"})
        _note_ignored(planner, (options.keys() - used) | (set() if default_budget else {"budget"}))
        if budget is None:
            budget = 10**9 if "epsilon" in taken and proven else default_budget
        # What the user's code prints must not mix with the result.
        with redirect_stdout(sys.stderr):
            result = (_maximise if "box" in taken else _plan)(model, planner, budget, options)
    except PlanningError as error:
        raise UsageError(str(error)) from None
    click.echo(json.dumps(result) if as_json else _as_text(result))


def _note_ignored(planner: str, names: set[str]) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if (
            option.name in names
            and context.get_parameter_source(option.name) != ParameterSource.DEFAULT
        ):
            click.echo(f"Note: {planner} does not use {option.opts[0]}.", err=True)


def _plan(model: str, planner: str, budget: int, options: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    from bandit_policy import planning
    from bandit_policy.planning.planners.oracle import MAX_DEPTH

    simulator = planning.load_simulator(model).with_means(dict(options["means"]))
    function = getattr(planning, planner.replace("-", "_"))
    names = {"seed", "temperature"} & {"seed", *_PLANNERS[planner][1]}
    if planner == "smoothcruiser" and options["epsilon"] is not None:
        function, names = planning.smoothcruiser_theory, names | {"epsilon", "delta"}
        if options["temperature"] is None:
            click.echo(
                "Note: the proof needs an entropy bonus, so these values have one of weight 1 and "
                "exceed the expected returns. --temperature sets it.",
                err=True,
            )
    given = {name: options[name] for name in names if options[name] is not None}
    if planner == "value-iteration":
        found = function(simulator, given.get("temperature", 0.0))
    else:
        found = function(simulator, budget=budget, **given)
    if found.cut_short:
        click.echo(
            f"Note: episodes go on beyond the {found.depth:,} moves that the values count, and "
            "that part could change the answer. Lower `discount`, raise --budget (for up to "
            f"{MAX_DEPTH:,} moves), or solve a model file with value-iteration.",
            err=True,
        )
    action = found.action.item() if isinstance(found.action, np.generic) else found.action
    action = action if isinstance(action, str | int | float) else str(action)
    values = {str(action): value for action, value in found.values.items()}
    return {**found._asdict(), "action": action, "values": values}


def _maximise(model: str, planner: str, budget: int, options: dict[str, Any]) -> dict[str, Any]:
    from bandit_policy import planning
    from bandit_policy.planning.user_code import imported, is_reference

    if not (is_reference(model) and options["box"]):
        raise UsageError(
            f"{planner} maximises a function over a box: give module:function, "
            "and --box LOW HIGH for each dimension"
        )
    found = getattr(planning, planner)(imported(model), options["box"], budget, options["seed"])
    result = {"value": found.value, "action": found.point.tolist(), "calls": found.calls}
    return result | ({"interval": found.interval} if found.interval else {})


def _as_text(result: dict[str, Any]) -> str:
    """Names are printed by `repr`, so that none can pass for an escape code."""
    interval = (
        " ({:.6g} to {:.6g}, at 95%)".format(*result["interval"]) if "interval" in result else ""
    )
    lines = [
        f"action  {result['action']!r}",
        f"value   {result['value']:.6g}{interval}",
        f"calls   {result['calls']:,}",
    ]
    if result.get("depth") is not None:
        lines.append(f"depth   {result['depth']:,}")
    if "values" in result:
        lines += ["", "value of each first move"]
        lines += [f"{value:12.6g}  {action!r}" for action, value in result["values"].items()]
    return "\n".join(lines)
