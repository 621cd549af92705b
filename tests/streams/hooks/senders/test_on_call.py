import json
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
from apprise import NotifyBase
from apprise.plugins import jira, opsgenie
from click.testing import CliRunner
from msgspec.structs import replace

from streams.cli.main import main
from tests.support.outbox import Shard, opened, resolved, updated, verdict
from tests.support.receiver import Receiver

KEY = "abcdef0123456789abcdef0123456789"
UUID = "01234567-89ab-4def-8123-456789abcdef"
ACCEPTED = (200, {}, b'{"requestId": "r1", "result": "success"}')


def hooks(url):
    return {"main": {"type": "apprise", "url": url}}


@pytest.fixture
def service(monkeypatch):
    """A stand-in on loopback, to which every request goes whatever host its plugin names."""
    with Receiver(answer=ACCEPTED) as receiver:
        send = requests.Session.send

        def to_stand_in(session, request, **options):
            parts = urlsplit(request.url)
            request.url = f"{receiver.url}{parts.path}?{parts.query}"
            return send(session, request, **options | {"proxies": {}})

        monkeypatch.setattr(requests.Session, "send", to_stand_in)
        monkeypatch.setattr(NotifyBase, "throttle", lambda *_, **__: None)
        for urls in (opsgenie.OPSGENIE_API_LOOKUP, jira.JIRA_API_LOOKUP):
            for region in urls:
                monkeypatch.setitem(urls, region, f"{receiver.url}/v2/alerts")
        yield receiver


def two_incidents_across_a_restart(url):
    with Shard(hooks(url)) as shard:
        shard.send(opened("i1"), opened("i2"), updated("i1"))
        assert shard.drain().delivered == 3
    with Shard(hooks(url), shard.records) as shard:
        shard.send(resolved("i2"), resolved("i1"))
        assert shard.drain().delivered == 2
    assert shard.records == {}


@pytest.mark.parametrize(
    ("url", "key", "field", "closed"),
    [
        (f"amonit://{KEY}@team", "alias", "action", "resolve"),
        (f"firehydrant://{KEY}", "idempotency_key", "status", "CLOSED"),
        (f"goalert://localhost/{UUID}", "dedup", "action", "close"),
        (f"ilert://{KEY}", "alertKey", "eventType", "RESOLVE"),
        (
            f"incidentio://01ARZ3NDEKTSV4RRFFQ69G5FAV/{KEY}",
            "deduplication_key",
            "status",
            "resolved",
        ),
        (f"opsimate://{KEY}@localhost", "id", "status", "resolved"),
        ("pagerduty://routing@key?action=trigger", "dedup_key", "event_action", "resolve"),
        ("pagertree://int_abcdef012", "id", "event_type", "resolve"),
        (f"signl4://{KEY}?status=new", "X-S4-ExternalID", "X-S4-Status", "resolved"),
        (f"splunk://route@{KEY}", "entity_id", "message_type", "RECOVERY"),
        (f"victorops://route@{KEY}/one?:success=info", "entity_id", "message_type", "RECOVERY"),
        (f"squadcast://{KEY}", "event_id", "status", "resolve"),
        (f"teampager://0123456789/tpwh_{KEY}", "dedupKey", "status", "resolved"),
    ],
)
def test_each_incident_opens_and_closes_its_own_alerts(service, url, key, field, closed):
    two_incidents_across_a_restart(url)
    bodies = [
        json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        for body in (request.body.decode() for request in service.requests)
    ]
    assert [(body[key], body.get(field) == closed) for body in bodies] == [
        ("rearm-i1", False),
        ("rearm-i2", False),
        ("rearm-i1-updated1", False),
        ("rearm-i2", True),
        ("rearm-i1", True),
        ("rearm-i1-updated1", True),
    ]


@pytest.mark.parametrize("url", [f"opsgenie://{KEY}?region=eu", f"jira://{KEY}?alias=one"])
def test_opsgenie_and_jira_close_by_alias(service, url):
    two_incidents_across_a_restart(url)
    aliases = [body["alias"] for body in service.accepted()[:3]]
    assert aliases == ["rearm-i1", "rearm-i2", "rearm-i1-updated1"]
    assert [request.path for request in service.requests[3:]] == [
        "/v2/alerts/rearm-i2/close?identifierType=alias",
        "/v2/alerts/rearm-i1/close?identifierType=alias",
        "/v2/alerts/rearm-i1-updated1/close?identifierType=alias",
    ]
    assert {request.headers["authorization"] for request in service.requests} == {f"GenieKey {KEY}"}


def test_opsgenie_counts_as_delivered_only_what_it_accepted(service):
    service.script = [ACCEPTED, 503]
    with Shard(hooks(f"opsgenie://{KEY}")) as shard:
        shard.send(verdict(), resolved())
        status = shard.drain()
    assert (status.delivered, status.failures["error"]) == (2, 1)
    assert [request.status for request in service.requests] == [200, 503, 200]


def test_an_alert_that_cannot_be_closed_leaves_no_other_open(service):
    service.script = [ACCEPTED, 503, ACCEPTED, 400]
    with Shard(hooks("pagerduty://routing@key")) as shard:
        shard.send(opened(), updated(), resolved())
        assert shard.drain().dead_letters == 1
        shard.outbox.resend()
        shard.drain()
    assert [(body["event_action"], body["dedup_key"]) for body in service.accepted()] == [
        ("trigger", "rearm-i1"),
        ("trigger", "rearm-i1-updated1"),
        ("resolve", "rearm-i1-updated1"),
        ("resolve", "rearm-i1"),
        ("resolve", "rearm-i1-updated1"),
    ]
    assert service.accepted()[1]["payload"]["severity"] == "critical" and shard.records == {}


def test_a_hook_without_resolutions_keeps_nothing(service):
    only_pages = hooks("pagerduty://routing@key")["main"] | {"events": ["incident.opened"]}
    with Shard({"main": only_pages}) as shard:
        shard.send(opened(), updated(), resolved())
        assert shard.drain().delivered == 2
    assert shard.records == {}


def check(tmp_path, settings):
    (tmp_path / "rearm.toml").write_text(f'[hooks.pager]\ntype = "apprise"\n{settings}')
    return CliRunner().invoke(main, ["check", str(tmp_path / "rearm.toml")])


@pytest.mark.parametrize(
    "url", [f"betterstack://{KEY}", f"spike://{KEY}", f"xmatters://{KEY}@team/{UUID}"]
)
def test_a_service_that_cannot_resolve_is_refused(tmp_path, url):
    refused = check(tmp_path, f'url = "{url}"')
    assert refused.exit_code == 2 and "'pager': apprise cannot close an alert" in refused.stderr
    assert KEY not in refused.output
    assert check(tmp_path, f'url = "{url}"\nevents = ["incident.opened"]').exit_code == 0


def test_a_file_can_be_checked_without_its_secrets(tmp_path):
    result = check(tmp_path, 'url = { env = "REARM_TEST_UNSET" }')
    assert result.exit_code == 0 and "`url` is not checked" in result.stderr


@pytest.mark.parametrize("url", ["pagerduty://routing@key", f"opsgenie://{KEY}", f"jira://{KEY}"])
def test_a_segments_parts_join_the_details_of_its_alert_alone(service, url):
    segment = replace(opened("i1"), labels={"card.brand": "visa", "team": "theirs"})
    with Shard(hooks(f"{url}?+team=ours")) as shard:
        shard.send(segment, opened("i2"))
        assert shard.drain().delivered == 2
    first, second = (
        body.get("details") or body["payload"]["custom_details"] for body in service.accepted()
    )
    assert first == second | {"card.brand": "visa"} and "card.brand" not in second
    assert first["team"] == "ours"
