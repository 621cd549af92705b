"""Events as other systems write them, and the flags that should be found for each."""

import json
import shlex
from datetime import UTC, datetime

import pytest

START = 1_767_225_600


def iso(n):
    return datetime.fromtimestamp(START + n, UTC).isoformat()


def arm(n):
    return "ab"[n % 2]


def ok(n):
    return n % 7 != 0


def status(n):
    word = "PENDING_VBV" if n % 11 == 0 else "CHARGED" if ok(n) else "AUTHORIZATION_FAILED"
    return {"id": f"p{n}", "created_at": START + n, "gateway": arm(n), "status": word}


def stripe(n):
    word = "succeeded" if ok(n) else "failed"
    charge = {"status": word, "paid": ok(n), "currency": ["usd", "eur"][n % 5 == 0], "amount": n}
    kind, inner = {
        0: ("customer.created", {"email": f"{n}@example.com"}),
        1: ("refund.created", {"status": "succeeded", "metadata": {"processor": arm(n)}}),
    }.get(n % 5, (f"charge.{word}", charge | {"metadata": {"processor": arm(n)}}))
    return {"type": kind, "created": START + n, "livemode": True, "data": {"object": inner}}


def adyen(n):
    item = {
        "eventCode": "AUTHORISATION" if n % 3 else "REFUND",
        "eventDate": iso(n),
        "acquirerCode": arm(n),
        "paymentMethod": ["visa", "ideal"][n % 5 == 0],
        "success": str(ok(n)).lower(),
    }
    return {"live": "true", "notificationItems": [{"Item": item}]}


def segment(n):
    if n % 3 == 0:
        return {"type": "page", "timestamp": iso(n), "sentAt": iso(n)}
    properties = {"experiment_name": "cart", "variation_name": arm(n), "converted": ok(n)}
    return {"type": "track", "timestamp": iso(n), "sentAt": iso(n), "properties": properties}


def otlp(n):
    pairs = {"http.method": ["GET", "POST"][n % 5 == 0], "payment.gateway": arm(n)}
    span = {
        "startTimeUnixNano": str((START + n) * 10**9),
        "endTimeUnixNano": str((START + n + 1) * 10**9),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in pairs.items()],
        "status": {"code": 1 if ok(n) else 2},
    }
    return {"scopeSpans": [{"spans": [span, span]}]}


def debezium(n):
    row = {"id": n, "psp": arm(n), "state": "SETTLED" if ok(n) else "DECLINED"}
    source = {"connector": "postgresql", "snapshot": "false"}
    after, op = (row, "u") if n % 5 else (None, "d")
    return {"before": row, "after": after, "source": source, "op": op, "ts_ms": (START + n) * 1000}


def cloud_event(n):
    kind = "payment.authorized" if ok(n) else "payment.declined"
    kind, data = (kind, {"acquirer": arm(n)}) if n % 3 else ("cart.created", {})
    return {"specversion": "1.0", "id": f"e{n}", "type": kind, "time": iso(n), "data": data}


def llm_call(n):
    return {
        "request_id": f"r{n}",
        "ts": (START + n) * 1000,
        "model": arm(n),
        "stream": n % 3 == 0,
        "status_code": 200 if ok(n) else 429,
        "latency_ms": 100 + n * 1.5,
        "usage": {"prompt_tokens": n, "total_tokens": 2 * n},
    }


CASES = {
    "usual names": (lambda n: {"timestamp": START + n, "arm": arm(n), "reward": ok(n)}, ""),
    "status words": (
        status,
        "--arm gateway --reward status --success CHARGED --failure AUTHORIZATION_FAILED "
        "--pending PENDING_VBV --time created_at",
    ),
    "Stripe": (
        stripe,
        "--arm data.object.metadata.processor --reward data.object.status --success succeeded "
        "--failure failed --time created --where type=charge.succeeded --where type=charge.failed",
    ),
    "Adyen": (
        adyen,
        "--arm Item.acquirerCode --reward Item.success --time Item.eventDate "
        "--each notificationItems --where Item.eventCode=AUTHORISATION",
    ),
    "Segment": (
        segment,
        "--arm properties.variation_name --reward properties.converted --where type=track "
        "--experiment properties.experiment_name",
    ),
    "OTLP": (
        otlp,
        "--arm attributes.1.value.stringValue --reward status.code --success 0 --success 1 "
        "--failure 2 --time startTimeUnixNano --each scopeSpans.0.spans",
    ),
    "Debezium": (
        debezium,
        "--arm after.psp --reward after.state --success SETTLED --failure DECLINED --time ts_ms "
        "--where op=u",
    ),
    "CloudEvents": (
        cloud_event,
        "--arm data.acquirer --reward type --success payment.authorized --failure payment.declined "
        "--time time --where 'type!=cart.created'",
    ),
    "LLM gateway": (llm_call, "--arm model --reward status_code --success 200 --time ts"),
    "card codes": (
        lambda n: {"acquirer_id": 101 + n % 2, "response_code": "00" if ok(n) else "05"},
        "--arm acquirer_id --reward response_code --success 00",
    ),
    "latency": (
        lambda n: {"upstream": arm(n), "duration_ms": 9e5 if n == 9 else 50.5 + n, "bytes": n},
        "--arm upstream --reward duration_ms --lower-is-better --continuous",
    ),
    "an error or none": (
        lambda n: (
            {"time": [2026, 1, 1, 9, n % 60], "route": arm(n), "error": None}
            | ({} if ok(n) else {"error": "reset by peer"})
        ),
        "--arm route --reward error --success '' --time time",
    ),
    "counts": (
        lambda n: {"day": 20_000 + n, "creative": arm(n), "impressions": 500 + n, "clicks": n % 9},
        "--arm creative --reward clicks --trials impressions --time day",
    ),
    "a chargeback is no success": (
        lambda n: {"psp": arm(n), "status": ["CHARGED", "FAILED", "CHARGED_BACK"][n % 3]},
        "--arm psp --reward status --success CHARGED --failure FAILED --skip CHARGED_BACK",
    ),
    "all items, not the first": (
        lambda n: {"model": arm(n), "items": [{"clicked": not ok(n + k)} for k in range(3)]},
        "--arm model --reward clicked --each items",
    ),
    "JSON in a string": (
        lambda n: {"body": json.dumps({"rows": [{"route.name": arm(n), "failed": not ok(n)}] * 2})},
        "--arm route.name --reward failed --lower-is-better --each body.rows",
    ),
    "attempts are no events": (
        lambda n: {"attempts": [{"route": arm(n)}, {"route": "c"}], "ok": ok(n)},
        "--arm attempts.0.route --reward ok",
    ),
    "an id is no arm": (
        lambda n: {"route_id": f"r{n}", "currency": ["usd", "eur"][n % 2], "success": ok(n)},
        "--single-arm --reward success",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_suggested_command_reads_what_the_report_says(case, inspected, rearm):
    event, flags = CASES[case]
    suggestion = inspected(map(event, range(210)))["suggestion"]
    assert suggestion["command"] == f"rearm replay log {flags}".strip()

    reading = suggestion["reading"]
    summary = json.loads(rearm(*shlex.split(suggestion["command"])[1:], "--json").splitlines()[-1])
    assert (summary["events"], summary["filtered"]) == (reading["accepted"], reading["filtered"])
    assert summary["rejected"] == reading["rejected"] == 0


@pytest.mark.parametrize("case", ["Stripe", "latency", "an error or none"])
def test_the_table_reads_as_the_flags_do(case, inspected, tmp_path):
    events = list(map(CASES[case][0], range(210)))
    suggestion = inspected(events)["suggestion"]
    (tmp_path / "rearm.toml").write_text(suggestion["toml"])
    again = inspected(events, "--config", "rearm.toml")
    assert again["present"] == suggestion["reading"]
    assert again["suggestion"]["command"] == "rearm replay log --config rearm.toml"


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ("--arm stream", "--reward status_code --success 200 --time ts"),
        ("--reward latency_ms", "--arm model --lower-is-better --continuous --time ts"),
        ("--bad-above 300", "--arm model --reward latency_ms --time ts"),
        ("--range 0 900", "--arm model --reward latency_ms --lower-is-better --time ts"),
        ("--success 429 --delta 0.1", "--arm model --reward status_code --time ts"),
        ("--experiment model", "--single-arm --reward status_code --success 200 --time ts"),
    ],
)
def test_given_flags_are_kept(given, added, inspected):
    flags = inspected(map(llm_call, range(210)), *given.split())["suggestion"]["flags"]
    assert flags == f"{given} {added}".split()


def test_doubts_are_told(inspected):
    events = [{"model": arm(n), "provider": arm(n // 2), "ok": ok(n)} for n in range(99)]
    suggestion = inspected(event | {"route": arm(n // 3)} for n, event in enumerate(events))
    assert suggestion["suggestion"]["unsure"] == ["arm"]
    assert suggestion["suggestion"]["alternatives"] == ["--arm route", "--arm provider"]

    suggestion = inspected([*map(status, range(99)), status(0) | {"status": "ODD"}])["suggestion"]
    assert suggestion["reading"]["rejected"] == 1
    assert "'ODD'" in suggestion["notes"][0]

    suggestion = inspected("Day;A;B\n01/02/2024;0,5;0,25\n02/02/2024;0,75;0,5\n")["suggestion"]
    assert suggestion["command"].endswith("--single-arm --reward A --time Day --dates day-first")
    assert "month-first" in suggestion["notes"][0] and "wide table" in suggestion["notes"][-1]


@pytest.mark.parametrize(
    ("events", "flags", "why"),
    [
        ([], [], "nothing to read"),
        ([{"text": f"line {n}"} for n in range(9)], [], "No field looks like a reward"),
        ([{"type": "shown", "arm": "a"}, {"type": "click"}] * 9, [], "both an outcome and an arm"),
        ([status(1)], ["--arm", "gatewy"], "Did you mean `gateway`?"),
        ([status(1), status(7)], ["--success", "CHARGD"], "Did you mean 'CHARGED'?"),
        ([status(1)], ["--reward", "status", "--where", "gateway=z"], "Leave some of it out"),
    ],
)
def test_flags_that_read_nothing_are_not_suggested(events, flags, why, inspected):
    report = inspected(events, *flags)
    assert report["suggestion"] is None
    assert why in report["notes"][0]


def test_clicks_are_joined_to_impressions_by_the_id_that_they_share(inspected):
    events = []
    for n in range(200):
        common = {"timestamp": 1_700_000_000 + n, "user": f"u{n % 7}", "view": f"v{n}"}
        events.append({"type": "shown", "variant": "ab"[n % 2], **common})
        events += [{"type": "click", **common}] * (n % 5 == 0)
    suggestion = inspected(events)["suggestion"]
    assert "--success click --pending shown --id view" in suggestion["command"]
    assert (suggestion["reading"]["accepted"], suggestion["reading"]["rejected"]) == (200, 0)


def steps(good, bad):
    return [
        {"amount": n, "payment_id": f"p{n}", "ts": START + 5 * n + k, "psp": arm(n), "status": word}
        for n in range(70)
        for k, word in enumerate((good if ok(n) else bad).split())
    ]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("PENDING AUTHORIZED CAPTURED", "PENDING DECLINED"),
        ("CREATED PENDING AUTHORIZED CAPTURED", "CREATED PENDING"),
        ("AUTHORIZED CAPTURED", "DECLINED"),
    ],
)
def test_the_steps_of_a_payment_count_once(good, bad, inspected):
    suggestion = inspected(steps(good, bad))["suggestion"]
    assert "--id payment_id" in suggestion["command"]
    arms, outcomes = suggestion["reading"]["arms"], suggestion["reading"]["outcomes"]
    assert [(each["events"], each["mean"]) for each in arms] == [(35, pytest.approx(6 / 7))] * 2
    assert outcomes["repeated"] >= 60
    assert outcomes["timed_out"] == (0 if "DECLINED" in bad else 10)


def test_an_id_that_hides_events_is_pointed_out(inspected, rearm):
    events = [{"decision_id": n % 5, "arm": arm(n), "reward": ok(n)} for n in range(99)]
    assert '--id ""' in inspected(events)["suggestion"]["notes"][-1]
    assert "By their ids: 89 repeated" in rearm("inspect", "log")


def test_outcomes_that_were_too_late_to_be_tested_are_in_their_arms(inspected):
    stamps = [(n + (0 if ok(n) else 20 + 200 * (n == 350)), n) for n in range(700)]
    events = [{"timestamp": START + n, "arm": arm(n), "reward": ok(n)} for _, n in sorted(stamps)]
    arms = inspected(events)["present"]["arms"]
    assert [(each["events"], each["mean"]) for each in arms] == [(350, pytest.approx(6 / 7))] * 2


@pytest.mark.parametrize("error", [{"code": 5}, "reset"])
def test_a_field_that_is_an_object_or_in_the_envelope_is_not_called_missing(error, inspected):
    items = [{"arm": arm(k), "reward": ok(k)} for k in range(3)]
    events = [{"error": None if ok(n) else error, "items": items} for n in range(30)]
    report = inspected(events, "--each", "items", "--where", "error=")
    assert (report["notes"], report["present"]["filtered"]) == ([], 15)
