import json

import pytest
from click.testing import CliRunner

from streams.cli.main import main
from tests.support.planning import EXAMPLES, one_state, router

CASCADE, ONBOARDING = EXAMPLES / "cascade.json", EXAMPLES / "onboarding.json"
MEANS = "--mean domestic=0.8 --mean backup=0.6 --mean premium=0.95"


def plan(model, flags=""):
    return CliRunner().invoke(main, ["plan", str(model), *flags.split()])


@pytest.mark.parametrize(
    ("model", "flags", "action"),
    [
        (CASCADE, f"--planner Smooth-Cruiser --temperature 0.01 {MEANS}", "domestic"),
        (CASCADE, f"--planner sparse-sampling --temperature 0 {MEANS}", None),
        (ONBOARDING, "--planner PlatGammaPOOS", "tutorial"),
        (ONBOARDING, "--planner uniform", "tutorial"),
        ("examples.planning.battery:trade", "--temperature 0.05", "buy"),
        ("examples.planning.pricing:expected_revenue", "--planner SequOOL --box 0 100", 0.001),
        ("examples.planning.pricing:one_customer", "--planner stroquool --box 0 100", 6.0),
    ],
)
def test_each_planner_prints_one_object(model, flags, action):
    result = plan(model, f"{flags} --budget 2e4 --seed 1 --json")
    found = json.loads(result.stdout)
    assert found["value"] > 0
    assert 0 < found["calls"] <= 20_000
    if action is not None:
        expected = [pytest.approx(20, abs=action)] if isinstance(action, float) else action
        assert found["action"] == expected


@pytest.mark.parametrize(("flags", "error"), [("", 1e-12), ("--planner smoothcruiser", 0.005)])
@pytest.mark.parametrize("discount", [0.99, 1])
def test_the_default_is_the_highest_expected_return(flags, error, discount, tmp_path):
    path = tmp_path / "router.json"
    path.write_text(json.dumps(router(discount)))
    result = plan(path, f"--mean small=0.1 --mean large=0.86 --seed 1 --json {flags}")
    found = json.loads(result.stdout)
    assert (found["action"], found["value"]) == ("large", pytest.approx(0.688, abs=error))


def test_a_plan_says_when_later_moves_could_change_it(tmp_path):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(one_state(0.999, a=0.9, b=0.1)))
    assert "could change the answer" in plan(path, "--budget 1000").stderr
    assert plan(path).stderr == ""


def test_stroquool_prints_an_interval():
    result = plan("examples.planning.pricing:one_customer", "--planner stroquool --box 0 100")
    assert ", at 95%)" in result.stdout.splitlines()[1]


def test_text_output_keeps_names_as_text(tmp_path):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(one_state(0.2, **{"\x1b[31m": 0.9, "b": 0.1})))
    result = plan(path, "--epsilon 1.3 --box 0 1")
    assert result.stdout.startswith("action  '\\x1b[31m'\n")
    ignored, bonus = result.stderr.splitlines()
    assert ignored == "Note: smoothcruiser does not use --box." and "entropy bonus" in bonus


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("missing.json", "", "missing.json: cannot be read"),
        (CASCADE, "", "--mean ARM=MEAN"),
        (CASCADE, "--mean domestic", "not of the form ARM=MEAN"),
        (CASCADE, "--mean domestic=80", "between 0 and 1"),
        (CASCADE, "--planner platypoos", "random next state"),
        (CASCADE, "--planner sequool", "module:function"),
        (CASCADE, "--planner magic", "smoothcruiser"),
        (ONBOARDING, "--epsilon 0.1", "the theory needs"),
        (ONBOARDING, "--budget 0", "the budget must be"),
        (ONBOARDING, "--budget inf", "not a whole number"),
        ("examples.planning.pricing:one_customer", "--box 0 1", "--planner stroquool"),
        ("examples.planning.battery:trade", "--planner sequool --box 0 1", "function failed"),
    ],
)
def test_bad_input_exits_with_2(model, flags, message):
    result = plan(model, flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("model", ["shop.py", "shop.py:step", "./models/shop.py:step"])
def test_the_path_of_python_code_is_answered_with_the_right_form(model):
    result = plan(model)
    assert result.exit_code == 2
    assert "as module:function" in result.stderr


def test_a_numpy_action_is_a_number_in_json(tmp_path, monkeypatch):
    (tmp_path / "numpy_shop.py").write_text(
        "import numpy as np\n"
        "from bandit_policy.planning import simulator\n"
        "@simulator(start=0, discount=0.5, actions=list(np.arange(2)))\n"
        "def step(state, action, rng): return float(action), state\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert json.loads(plan("numpy_shop:step", "--budget 1e3 --json").stdout)["action"] == 1
