import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bandit_policy import registry

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_names_ignore_case_and_options_are_converted():
    assert registry.create("KLUCB", {"lookahead": "7"}, seed=0).rule.lookahead == 7
    assert registry.create("klucb", {"lookahead": np.int64(7)}, seed=0).rule.lookahead == 7


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ucb", {}, "unknown policy 'ucb'; the known ones are: glr-klucb, klucb"),
        ("klucb", {"ahead": 1}, "no option 'ahead'; its options are: lookahead"),
        ("klucb", {"lookahead": "far"}, "'lookahead' of klucb: Expected `int`"),
        ("glr-klucb", {"alpha": 2}, "'alpha' of glr-klucb: Expected `float` <= 1"),
        ("glr-klucb", {"alpha": float("nan")}, "'alpha' of glr-klucb"),
        ("glr-klucb", {"alpha": 0.1, "horizon": 100}, "not both"),
        ("sw-klucb", {"window": 10**9}, "'window' of sw-klucb"),
        ("sw-klucb", {"window": 10, "horizon": 100}, "only choose a `window`"),
        ("glr-klucb", {"lookahead": 5}, "only with `published`"),
        ("murphy", {"threshold": 0.5, "sampling": "lcb"}, "only with `steer`"),
        ("platypoos", {}, "needs the option 'model'"),
    ],
)
def test_a_mistake_is_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        registry.create(name, options, seed=0)


def test_an_installed_backend_is_found_and_simulated(tmp_path):
    package = tmp_path / "mine-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[rearm.backends]\nepsilon-greedy = epsilon_greedy:EpsilonGreedy\nbroken = no_such:Thing\n"
    )
    scenario = tmp_path / "two.json"
    scenario.write_text('{"horizon": 2000, "segments": [{"start": 0, "means": [0, 1]}]}')

    def simulate(policy):
        command = [Path(sys.executable).with_name("rearm"), "simulate", scenario, "--json"]
        return subprocess.run(
            [*command, "--runs", "2", "--policy", policy],
            env=os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{EXAMPLES}"},
            capture_output=True,
            text=True,
        )

    regret = json.loads(simulate("epsilon-greedy:epsilon=0.5").stdout)["regret"]
    assert regret == pytest.approx(2000 * 0.5 / 2, rel=0.1)
    broken = simulate("broken")
    assert broken.returncode == 2
    assert "cannot load the policy 'broken'" in broken.stderr


def test_the_default_backend_loads_neither_river_nor_scipy_statistics():
    code = (
        "import sys; from bandit_policy import registry; registry.create('glr-klucb', {}, seed=0);"
        "print({'river', 'scipy.stats', 'scipy.special'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
