"""The picture of a comparison."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from bandit_policy.simulation.regret import Regret
from bandit_policy.simulation.scenario import Scenario

_MAX_ARMS_DRAWN = 30


def plot_regret(path: Path, title: str, scenario: Scenario, regrets: Mapping[str, Regret]) -> None:
    """Draw the arms' means above each policy's mean regret and its 95% confidence band."""
    if not regrets:
        raise ValueError("the plot shows regret, which none of these policies reports")
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(9, 6.5), layout="constrained")
        arms, losses = figure.subplots(2, sharex=not scenario.rotting, height_ratios=(1, 3))
        for means in scenario.means().T[:_MAX_ARMS_DRAWN]:
            arms.stairs(means, scenario.starts(), baseline=None, color="dimgrey", alpha=0.7)
        arms.set(title=title, ylabel="arm means")
        if scenario.rotting:
            arms.set_xlabel("pulls of the arm")
        for number, (label, regret) in enumerate(regrets.items()):
            mean, margin = regret.mean(), regret.margin()
            dashes = ("-", "--", ":")[number // 10 % 3]  # the colours repeat after ten
            [line] = losses.plot(regret.rounds, mean, dashes, label=label)
            band = mean - margin, mean + margin
            losses.fill_between(regret.rounds, *band, color=line.get_color(), alpha=0.2, lw=0)
        losses.set(xlabel="round", ylabel="regret", xlim=(0, scenario.horizon), ylim=(0, None))
        losses.grid(alpha=0.3)
        losses.legend(loc="upper left")
        figure.savefig(path, dpi=120)
