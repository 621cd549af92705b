from click.testing import CliRunner

from streams.cli.main import main
from tests.support.alertmanager import Alertmanager
from tests.support.receiver import Receiver
from tests.support.servers import free_port, wait_for


def rearm_hooks(*arguments):
    return CliRunner().invoke(main, ["hooks", *map(str, arguments)])


def test_a_test_incident_goes_through_each_hook_and_ends(tmp_path):
    config = tmp_path / "rearm.toml"
    with Receiver() as good, Receiver(answer=500) as bad, Alertmanager(tmp_path) as alertmanager:
        config.write_text(f"""[hooks]
            bad = {{ type = "webhook", url = "{bad.url}" }}
            good = {{ type = "webhook", url = "{good.url}", experiments = ["other"] }}
            alerts = {{ type = "alertmanager", url = "{alertmanager.url}" }}
        """)
        result = rearm_hooks("test", "--config", config)
        assert result.exit_code == 1
        assert result.stdout == "bad: failed: HTTP 500\ngood: delivered\nalerts: delivered\n"
        assert [body["type"] for body in good.accepted()] == [
            "incident.opened",
            "incident.resolved",
        ]
        assert wait_for(lambda: alertmanager.notified("firing"))
        assert rearm_hooks("test", "--config", config, "good").exit_code == 0
    unknown = rearm_hooks("test", "--config", config, "god")
    assert unknown.exit_code == 2 and "there are bad, good, alerts" in unknown.stderr


def test_testing_no_hooks_is_bad_usage():
    assert rearm_hooks("test").exit_code == 2


def test_dead_letters_need_a_daemon():
    result = rearm_hooks("dead", "--listen", f"127.0.0.1:{free_port()}")
    assert result.exit_code == 1 and "no daemon answers" in result.stderr
