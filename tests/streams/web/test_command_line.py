"""The commands that speak to a running daemon."""

from click.testing import CliRunner

from streams.cli.main import main
from tests.support.served import rewards

ARMS = "experiments.shop.arms = ['a', 'b']\nexperiments.pay.arms = ['a', 'b']\n"


def run(*arguments, **variables):
    result = CliRunner().invoke(main, arguments, env=variables)
    return result.exit_code, result.output


def test_a_broken_file_keeps_nobody_from_the_daemon(serve, monkeypatch):
    monkeypatch.setenv("TEST_TOKEN", "secret")
    served = serve(ARMS + "token = { env = 'TEST_TOKEN' }")
    served.config.write_text("[oops")
    drain = "drain", "shop", "a", "--config", str(served.config)
    code, said = run(*drain)
    assert code and "not valid TOML" in said and "--listen" in said
    code, said = run(*drain, "--listen", served.address)
    assert code and "REARM_TOKEN" in said and "not valid TOML" in said
    done = run(*drain, "--listen", served.address, REARM_TOKEN="secret")
    assert done == (0, "shop: drain a until restored\n")


def test_overrides_are_listed_together_and_say_what_they_replace(serve):
    at = {"REARM_LISTEN": serve(ARMS).address}
    assert run("overrides", **at) == (0, "No override is in force.\n")
    assert "replaces" not in run("drain", "shop", "a", **at)[1] + run("pin", "pay", "b", **at)[1]
    assert "This replaces shop: drain a from" in run("pin", "shop", "a", **at)[1]
    assert run("overrides", **at)[1] == "pay: pin b until restored\nshop: pin a until restored\n"


def test_the_incidents_of_an_unknown_experiment_are_an_error(serve):
    served = serve()
    served.feed(rewards("a", [1], "checkout"))
    assert run("incidents", "checkout", "--listen", served.address) == (0, "No incidents.\n")
    code, said = run("incidents", "chekout", "--listen", served.address)
    assert code and "no experiment 'chekout'" in said
