import json

import pytest
from click.testing import CliRunner

from streams.cli.main import main

GOOD = {"horizon": 500, "segments": [{"start": 0, "means": [0.2, 0.8]}]}


@pytest.fixture
def simulate(tmp_path):
    def simulate(*arguments, scenario=GOOD):
        path = tmp_path / "$\\problem$.json"
        path.write_bytes(scenario if isinstance(scenario, bytes) else json.dumps(scenario).encode())
        return CliRunner().invoke(main, ["simulate", str(path), *map(str, arguments)])

    return simulate


def test_json_has_a_line_for_each_policy_and_follows_the_seed(simulate):
    def rows(seed):
        output = simulate("--policy", "glr-klucb", "published-local", "--json", "--seed", seed)
        return [json.loads(line) for line in output.stdout.splitlines()]

    default, published = rows(1)
    assert (default["policy"], published["policy"]) == ("glr-klucb", "published-local")
    assert 0 < default["ci95_low"] < default["regret"] < default["ci95_high"] < published["regret"]
    assert rows(1) == [default, published] != rows(2)


def test_the_table_and_the_plot(simulate, tmp_path):
    result = simulate("--runs", 1, "--plot", tmp_path / "regret.png")
    assert result.exit_code == 0
    assert all(word in result.stdout for word in ("glr-klucb", "published-global", "95% low"))
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")


def test_the_scenario_may_come_last_and_have_exponents_and_notes(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(GOOD | {"horizon": 1e3, "source": "ours"}))
    arguments = ["simulate", "--json", "--policy", "oracle", "glr-klucb", str(tmp_path / "s.json")]
    lines = CliRunner().invoke(main, arguments).stdout.splitlines()
    assert [json.loads(line)["policy"] for line in lines] == ["oracle", "glr-klucb"]


def test_flags_do_what_the_scenario_file_does_and_override_it(simulate):
    means, outcomes = [0.2, 0.8], {"delay": 2, "failure_delay": 9, "timeout": 30}
    stretches = [{"start": 100, "means": means, "hung": [1]}, {"start": 200, "means": means}]
    hung = GOOD | {"segments": GOOD["segments"] + stretches, "outcomes": outcomes}
    flags = "--json", "--policy", "glr-klucb"

    def row(*more, scenario=GOOD):
        return json.loads(simulate(*flags, *more, scenario=scenario).stdout)

    from_file = row(scenario=hung)
    assert from_file == row("--delay=2", "--failure-delay=9", "--timeout=30", "--hang=1:100:200")
    assert from_file.items() >= (outcomes | {"order": "decisions"}).items()
    for flag in ("--order=arrival", "--failure-delay=0"):
        assert row(flag, scenario=hung)["regret"] != from_file["regret"]
    assert "delay 0, timeout never, order decisions" in simulate("--hang=0:0:9").stdout


def segments(*pairs, **more):
    return {"horizon": 9, "segments": [{"start": s, "means": means} for s, means in pairs], **more}


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (b"", "is not a scenario"),
        (b"\xff\xfe", "is not a scenario"),
        (b'{"a":' * 100_000, "is not a scenario"),
        ({"segments": GOOD["segments"]}, "missing required field `horizon`"),
        (GOOD | {"horizon": 0}, "$.horizon"),
        (GOOD | {"roting": True}, "did you mean 'rotting'?"),
        (GOOD | {"failure_delay": 5}, "belongs in the object 'outcomes'"),
        (GOOD | {"outcomes": {"timeuot": 5}}, "unknown field `timeuot`"),
        (GOOD | {"outcomes": {"delay": -1}}, "$.outcomes.delay"),
        (
            GOOD | {"rotting": True, "segments": [{"start": 0, "means": [1], "hung": [0]}]},
            "rotting arms cannot hang",
        ),
        (segments(), "$.segments"),
        (segments((0, [0.5, 1.5])), "$.segments[0].means[1]"),
        (segments((1, [0.5])), "must start at 0"),
        (segments((0, [0.5]), (0, [0.5])), "segments[1] must start after"),
        (segments((0, [0.5]), (5, [0.5, 0.5])), "segments[1] has 2 means, not 1"),
        (segments((0, [0.5]), (5, [0.6]), rotting=True), "a mean rises in segments[1]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_scenario_is_explained(simulate, scenario, message):
    result = simulate(scenario=scenario)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--policy best", "unknown policy 'best'; the known ones are: glr-klucb"),
        ("--policy klucb:fast", "as key=value"),
        ("--policy glr-klucb:restart=never", "restart must be"),
        ("--policy glr-klucb:published=no", "published must be true or false"),
        ("--policy published-local:horizon=long", "'horizon'"),
        ("--policy river:UCB:gamma=1", "bad options for river:ucb"),
        ("--policy stroquool", "tunes a continuous setting"),
        ("--hang a:1:2", "three whole numbers"),
        ("--hang 2:1:9", "arm 2 cannot hang: the arms are 0 to 1"),
        ("--hang 0:9:9", "must start before its end"),
        ("--hang 0:500:600", "the horizon (500)"),
        ("--timeout 5", "add --hang"),
        ("--plot regret.txt", "--plot writes .png"),
        ("--plot no/such/folder.png", "there is no folder"),
    ],
)
def test_bad_arguments_are_explained(simulate, arguments, message):
    result = simulate(*arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
