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
            "incident.updated",
            "incident.resolved",
        ]
        assert wait_for(lambda: alertmanager.notified("firing"))
        assert rearm_hooks("test", "--config", config, "good").exit_code == 0
    unknown = rearm_hooks("test", "--config", config, "god")
    assert unknown.exit_code == 2 and "there are bad, good, alerts" in unknown.stderr


def test_a_chat_that_refuses_a_webhook_is_quoted_without_secrets(tmp_path, monkeypatch):
    answer = (
        b'\x1b[2J{"error": "no_text",\r\n'
        b'"url": "\\/services\\/T0AB\\/s3cretpath?key=k3y%2Fvalue", '
        b'"login": "Bearer t0kenvalu...", "user": "pa55"}\xe2\x80\xae' + b" more" * 5000
    )
    config = tmp_path / "rearm.toml"
    config.write_text("""[hooks.chat]
        type = "webhook"
        url = { env = "URL" }
        headers = { X-Token = "Bearer t0kenvalue-long" }
    """)
    with Receiver(answer=(400, {}, answer)) as chat:
        url = chat.url.replace("//", "//me:pa55@") + "/services/T0AB/s3cretpath?key=k3y%2Fvalue"
        monkeypatch.setenv("URL", url)
        result = rearm_hooks("test", "--config", config)
    failed, reason, hint = result.stdout.split("\n")[:-1]
    assert (result.exit_code, failed) == (1, "chat: failed: HTTP 400")
    assert '"error": "no_text"' in reason and reason.isprintable() and len(reason) < 400
    assert not [
        word for word in ("T0AB", "s3cret", "k3y", "value", "t0ken", "pa55") if word in reason
    ]
    assert 'type = "apprise"' in hint


def test_testing_no_hooks_is_bad_usage():
    assert rearm_hooks("test").exit_code == 2


def test_dead_letters_need_a_daemon():
    result = rearm_hooks("dead", "--listen", f"127.0.0.1:{free_port()}")
    assert result.exit_code == 1 and "no daemon answers" in result.stderr
