import pytest
from click.testing import CliRunner

from streams.cli.main import main
from streams.cli.options import settings_from
from streams.cli.run import run
from streams.config.loading import load_settings
from streams.config.section import Secret
from streams.errors import UsageError

FILE = """
follow = "rewards.jsonl"

[defaults]
delta = 0.05
restart = "global"
options = { alpha = 0.1 }

[experiments."check.out"]
delta = 0.001

[experiments.headline]
policy = "p1"
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "rearm.toml").write_text(FILE)
    return tmp_path / "rearm.toml"


def settings_of(*arguments):
    return settings_from(run.make_context("run", list(map(str, arguments))).params)


def test_experiments_override_the_defaults_key_by_key(path):
    settings = load_settings(path)
    checkout = settings.of("check.out")
    assert (checkout.delta, checkout.restart, checkout.options) == (0.001, "global", {"alpha": 0.1})
    assert settings.of("headline").options == {}
    assert settings.of("any other").delta == 0.05


def test_flags_override_variables_which_override_the_file(path, monkeypatch):
    monkeypatch.setenv("REARM_CONFIG", str(path))
    monkeypatch.setenv("REARM_DELTA", "0.2")
    monkeypatch.setenv("REARM_RANGE", "0 500")
    monkeypatch.setenv("REARM_LOWER_IS_BETTER", "true")
    other = settings_of().of("other")
    assert (other.delta, other.range, other.lower_is_better) == (0.2, (0, 500), True)
    assert settings_of("--delta", 0.3).of("check.out").delta == 0.3
    assert settings_of().follow == "rewards.jsonl"
    assert settings_of("--kafka", "127.0.0.1:9092", "--topic", "t").follow is None


def test_flags_that_are_not_given_leave_the_file_alone(path):
    path.write_text("fields.single_arm = true\ndefaults.lower_is_better = true")
    assert settings_of("--config", path) == load_settings(path)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n\n\t"),
        lambda text: text.replace("0.05", '"0.05"'),
    ],
)
def test_a_file_as_editors_save_it_means_the_same(path, rewrite):
    clean = load_settings(path)
    path.write_bytes(rewrite(FILE).encode())
    assert load_settings(path) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[defaults]\ndelat = 0.1", "`defaults`: unknown key `delat`; did you mean `delta`?"),
        ("[Defaults]\ndelta = 0.1", "did you mean `defaults`?"),
        ("delta = 0.1", "it belongs in another table"),
        ("[experiments.checkout]\ndelta = 7", "`experiments.checkout.delta`"),
        ("[defaults]\ndelta = nan", "`defaults.delta`"),
        ("[defaults]\ndelta = 0,05", "line 2"),
        ("[defaults]\nrestart = 'all'", "`defaults.restart`"),
        ("[defaults]\nrange = [5, 1]", "the lower one first"),
        ("[defaults]\npolicy = 'best'", "glr-klucb"),
        ("[experiments.a.options]\nalfa = 1", "alfa"),
        ("defaults.shares.x = {min = 0.5, max = 0.4}", "`min` is 0.5, which is over"),
        ("defaults.shares = {x = {min = 0.6}, y = {min = 0.5}}", "more than 1"),
        ("defaults = {arms = ['x', 'y'], retired = ['y'], shares.x.max = 0.9}", "less than 1"),
        ("defaults = {arms = ['x'], shares.z.min = 0.1}", "names 'z', which is not in `arms`"),
        ("[kafka]\nbrokers = '127.0.0.1:9092'", "missing key `topic`"),
        ("[hooks.pager]\ntype = 'webhok'", "`hooks.pager.type`"),
        ("experiments = 3", "`experiments`"),
        ("token = 'hunter2'", "`token`: a secret does not belong in this file"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("delta = 1".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_check_names_what_is_wrong(path, content, message):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    result = CliRunner().invoke(main, ["check", str(path)])
    assert result.exit_code == 2
    assert message in result.stderr
    assert "hunter2" not in result.output


def test_check_accepts_a_good_file(path):
    assert CliRunner().invoke(main, ["check", str(path)]).exit_code == 0


def test_a_policy_in_other_case_keeps_its_options(path):
    settings = settings_of("--config", path, "--policy", "GLR-klUCB")
    assert settings.defaults.options == {"alpha": 0.1}


def test_a_policy_carries_its_options_as_in_simulate(path):
    own = settings_of("--config", path, "--policy", "murphy:threshold=.9,stopping=box").defaults
    assert (own.policy, own.options) == ("murphy", {"threshold": 0.9, "stopping": "box"})
    own = settings_of("--config", path, "--policy", "glr-klucb:lookahead=1,restart=local").defaults
    assert (own.options, own.restart) == ({"alpha": 0.1, "lookahead": 1}, "local")
    with pytest.raises(UsageError, match="as key=value, not '3'"):
        settings_of("--policy", "murphy:3")


def test_a_secret_file_that_is_not_text_is_explained(path):
    path.write_bytes(b"\xff\xfe\x80")
    with pytest.raises(UsageError, match="is not text"):
        Secret(file=str(path)).reveal()
