"""`rearm simulate`: compare policies on a scenario."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streams.cli.outputs import check_outputs
from streams.errors import UsageError

if TYPE_CHECKING:
    from bandit_policy.simulation.regret import Regret
    from bandit_policy.simulation.scenario import Scenario

_DEFAULT_POLICIES = ("glr-klucb", "published-local", "published-global")
_ROUNDS = click.IntRange(0, 10_000_000)


def _hang(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+:\d+:\d+", text):
        raise ValueError(f"write three whole numbers, as in 0:9000:11000, not {text!r}")
    return tuple(map(int, text.split(":")))


@click.command()
@click.argument("words", metavar="SCENARIO.json", nargs=-1, required=True)
@click.option(
    "--policy",
    "policies",
    metavar="NAME[:KEY=VALUE,...]...",
    multiple=True,
    help="Backends, published-local, published-global, oracle or river:NAME.  "
    f"[default: {' '.join(_DEFAULT_POLICIES)}]",
)
@click.option("--runs", type=click.IntRange(1, 100_000), default=20, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--delay", type=_ROUNDS, help="Each outcome arrives so many decisions late.  [default: 0]"
)
@click.option("--failure-delay", type=_ROUNDS, help="The same for zeros.  [default: --delay]")
@click.option(
    "--hang",
    "hangs",
    metavar="ARM:START:END",
    type=_hang,
    multiple=True,
    help="This arm earns nothing from round START up to END. All count from 0. Repeatable.",
)
@click.option(
    "--timeout",
    type=_ROUNDS,
    help="A hung pull reports a zero so many decisions late.  [default: never]",
)
@click.option(
    "--order",
    type=click.Choice(["decisions", "arrival"]),
    help="Count outcomes in the order of their decisions, as the daemon does, or as they arrive, "
    "as a policy in Python does.  [default: decisions]",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each policy.")
@click.option(
    "--plot",
    metavar="FILE.png",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the regret over time.",
)
def simulate(
    words: tuple[str, ...],
    policies: tuple[str, ...],
    as_json: bool,
    plot: Path | None,
    runs: int,
    seed: int,
    hangs: tuple[tuple[int, int, int], ...],
    **outcomes: int | str | None,
) -> None:
    """Compare policies on a scenario of known arms."""
    import msgspec

    from bandit_policy.simulation.scenario import read_scenario

    # All but the first name after --policy arrive here, before or after the scenario.
    named = max(words, key=lambda word: word.lower().endswith(".json") or "/" in word.split("=")[0])
    path, more_policies = Path(named), tuple(word for word in words if word != named)
    check_outputs([path], plot)
    try:
        given = {key: value for key, value in outcomes.items() if value is not None}
        scenario = read_scenario(path).with_outcomes(**given)
        for hang in hangs:
            scenario = scenario.with_hang(*hang)
        if "timeout" in given and not scenario.hangs:
            raise ValueError(
                "--timeout is for an arm that hangs; add --hang, or use --failure-delay"
            )
        settings, timing = {"runs": runs, "seed": seed}, _timing(scenario)
        rows, regrets = _compare(
            scenario, (policies + more_policies) or _DEFAULT_POLICIES, settings
        )
        if as_json:
            for row in rows:
                click.echo(msgspec.json.encode(row | settings | timing))
        else:
            notes = (
                f"{key.replace('_', ' ')} {'never' if value is None else value}"
                for key, value in timing.items()
            )
            _print_tables(rows, ", ".join([f"{runs} runs from seed {seed}", *notes]))
        if plot:
            from bandit_policy.simulation.plot import plot_regret

            plot_regret(plot, path.stem, scenario, regrets)
    except (ValueError, OSError) as error:
        raise UsageError(str(error)) from None


def _timing(scenario: "Scenario") -> dict[str, int | str | None]:
    """Return those settings of the outcomes that bear on the result."""
    outcomes = scenario.outcomes
    timing: dict[str, int | str | None] = {"delay": outcomes.delay}
    if outcomes.failure_delay is not None:
        timing["failure_delay"] = outcomes.failure_delay
    if scenario.hangs:
        timing["timeout"] = outcomes.timeout
    if len(timing) > 1:
        timing["order"] = outcomes.order
    return timing


def _compare(
    scenario: "Scenario", labels: tuple[str, ...], settings: dict[str, int]
) -> tuple[list[dict[str, Any]], dict[str, "Regret"]]:
    from rich.console import Console
    from rich.progress import Progress

    from bandit_policy.simulation.contenders import Contender
    from bandit_policy.simulation.regret import measure
    from bandit_policy.simulation.reports import report_of

    contenders = [Contender.parse(label) for label in dict.fromkeys(labels)]
    for contender in contenders:  # so that a bad option is found before the long wait
        if not report_of(contender.name):
            contender.players(scenario)(0)
    rows, regrets, console = [], {}, Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        for contender in contenders:
            task = progress.add_task(contender.name, total=settings["runs"] * scenario.horizon)
            arguments: dict[str, Any] = {"advance": partial(progress.advance, task), **settings}
            if report := report_of(contender.name):
                figures = report(scenario, contender, **arguments)
            else:
                regrets[contender.label] = regret = measure(scenario, contender, **arguments)
                figures = _figures(regret)
            rows.append({"policy": contender.label, **figures})
    return rows, regrets


def _figures(regret: "Regret") -> dict[str, float]:
    mean, margin = float(regret.mean()[-1]), float(regret.margin()[-1])
    worst = float(regret.curves[:, -1].max())
    return {"regret": mean, "ci95_low": mean - margin, "ci95_high": mean + margin, "worst": worst}


def _print_tables(rows: list[dict[str, Any]], caption: str) -> None:
    """Print one table for each set of figures."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    tables: dict[tuple[str, ...], Table] = {}
    for row in rows:
        policy, *figures = (key.replace("ci95", "95%").replace("_", " ") for key in row)
        columns = Column(policy, overflow="fold"), *(Column(f, justify="right") for f in figures)
        table = tables.setdefault(tuple(row), Table(*columns, box=box.SIMPLE_HEAD, show_edge=False))
        table.add_row(*map(_cell, row.values()))
    console = Console(markup=False, emoji=False, highlight=False)
    for table in tables.values():
        console.print(table, "")
    console.print(caption)


def _cell(value: float | str | None) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else value
