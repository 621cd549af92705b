"""The status page, in Chromium."""

import csv
import gzip
import re
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from streams.daemon import troubles
from tests.support.receiver import Receiver
from tests.support.served import START, outage, rewards
from tests.support.servers import require, wait_for

FLIGHTS = Path(__file__).parents[4] / "examples" / "flights-2013-h1.csv.gz"
HEALTHY = [1] * 19 + [0]
HOSTILE = [
    '<script>window.hacked = 1</script>"><img src=x onerror="window.hacked = 1">',
    "__proto__",
    "..",
    "a/decision?b+c&d#e%2F" + "W" * 230,
]

expect.set_options(timeout=60_000)


def refresh(page):
    """Have the page ask again now, as it does when its tab is shown."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=require("chromium"), args=["--disable-gpu"]
        )


@pytest.fixture
def visit(browser):
    """Open the page, and fail if it throws, breaks its policy or asks another server."""
    pages, faults = [], []

    def open_page(served, address="", **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Failed to" in m.text or faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(served.web.url) or faults.append(r.url))
        page.goto(f"{served.web.url}/{address}")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def test_an_incident_from_the_first_event_to_its_record(serve, visit):
    served = serve("defaults.incidents.silence = false")
    # The shares come from whole steps of the chart, so the fall must keep its place within one.
    start = int(time.time()) // 1_200 * 1_200 - 12_000
    page = visit(served, timezone_id="Asia/Tokyo")
    expect(page.locator("#first-steps")).to_contain_text("rearm inspect")
    expect(page.locator("#health")).to_have_text("Waiting for events")

    def play(since, seconds, leader, *rates):
        """The leader has nine events in ten."""
        arms = ["ab"[leader if second % 10 else 1 - leader] for second in range(seconds)]
        lucky = [second * 0.618034 % 1 < rates[arm == "b"] for second, arm in enumerate(arms)]
        events = zip(arms, lucky, range(start + since, start + since + seconds), strict=True)
        served.feed([rewards(arm, [int(won)], "shop", at)[0] for arm, won, at in events])
        refresh(page)

    play(0, 3_000, 0, 0.95, 0.9)
    expect(page.locator("#calm")).to_contain_text("No open incidents")
    play(3_000, 60, 0, 0.5, 0.9)
    play(3_060, 2_940, 1, 0.3, 0.9)
    expect(page.locator("#health")).to_contain_text("1 open incident")
    page.click("#open a")
    [incident] = served.http.get("/v1/incidents").json()["incidents"]
    expect(page).to_have_url(incident["url"])
    expect(page.locator("#troubles-then")).to_contain_text(re.compile(r"(89|9\d)[.\d]*%$"))
    expect(page.locator("#troubles-now")).to_contain_text(re.compile(r"fallen3\d.*(9|10).*weight"))
    expect(page.locator("#shares tr").nth(1)).to_contain_text(
        re.compile(r"^b10%.*(89|90)[.\d]*%at")
    )
    expect(page.locator(".facts")).to_contain_text(f"{incident['opened_at'][11:19]} UTC")
    expect(page.locator(".facts")).to_contain_text("extra failures")
    for selector, count in ((".observed", 3), (".expected", 3), (".mark.incident", 1)):
        expect(page.locator(f"#plot {selector}")).to_have_count(count)

    bound = {"kind": "bound", "arm": "a", "min": 0.05, "reason": "<i>a trial</i>"}
    served.http.post("/v1/experiments/shop/overrides", params=bound).raise_for_status()
    play(6_000, 6_000, 0, 0.95, 0.9)
    expect(page.locator("#now")).to_contain_text("How it ended")
    steps = ["Began", "Opened", "Recovering", "Resolved"]
    expect(page.locator("#timeline .badge:not(.override)")).to_have_text(steps)
    expect(page.locator("#overrides")).to_contain_text("5% and 100%: <i>a trial</i>")
    page.click("#controls >> text=Day")
    expect(page.locator("#plot .mark.override")).to_have_count(1)
    page.click("#home")
    expect(page.locator("#overrides")).to_contain_text("shop")
    expect(page.locator("#past")).to_contain_text("a is back at 9")

    served.web.close()
    refresh(page)
    expect(page.locator("#health")).to_have_text("The daemon does not answer")
    expect(page.locator("#unanswered")).to_contain_text("What you see is from")


def test_any_day_of_six_months_of_flights_can_be_read_and_linked_to(serve, visit):
    with gzip.open(FLIGHTS, "rt") as file:
        flights = list(csv.DictReader(file))
    served = serve("fields = { arm = 'carrier', reward = 'on_time' }")
    served.feed(flights)
    page = visit(served, "#default", timezone_id="America/Los_Angeles")
    expect(page.locator("#period")).to_have_text("1 Jan 2013 to 1 Jul 2013 (UTC)")

    page.click("#arms >> text=YV")  # one of the least busy
    expect(page.locator("#legend bdi")).to_have_text(["All arms", "YV"])
    for key in ("Home", *["ArrowRight"] * 3, "PageDown"):
        page.press("#plot", key)
    expect(page.locator("#period")).to_have_text("14 Jan 2013 (UTC)")
    day = [each for each in flights if each["timestamp"].startswith("2013-01-14")]
    for item, own in enumerate((day, [each for each in day if each["carrier"] == "YV"])):
        mean = sum(each["on_time"] == "1" for each in own) / len(own)
        shown = page.locator("#legend li").nth(item)
        assert float(shown.locator("b").inner_text()[:-1]) == pytest.approx(100 * mean, abs=0.05)
        expect(shown).to_contain_text(f" {len(own)} trials")
    page.press("#plot", "Escape")

    page.fill("[name=from]", "2013-02-08T00:00")
    page.fill("[name=to]", "2013-02-12T00:00")
    page.press("[name=to]", "Enter")
    expect(page.locator("#period")).to_have_text("8 Feb 2013 to 11 Feb 2013 (UTC)")
    assert page.url.endswith("#default?arm=YV&from=2013-02-08T00:00:00Z&to=2013-02-12T00:00:00Z")
    page.reload()
    expect(page.locator("#legend bdi")).to_have_text(["All arms", "YV"])
    box = page.locator("#plot").bounding_box()
    page.mouse.move(box["x"] + 0.31 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.51 * box["width"], box["y"] + 100)
    page.mouse.up()
    page.mouse.move(0, 0)
    expect(page.locator("#period")).to_have_text("9 Feb 2013 (UTC)")
    page.go_back()
    expect(page.locator("#period")).to_have_text("8 Feb 2013 to 11 Feb 2013 (UTC)")

    page.click("#controls >> text=5 min")
    expect(page.locator("#no-events")).to_contain_text("to 1 Jul 2013, 03:59:00 UTC")
    expect(page.locator("#plot .observed")).to_have_count(0)


def test_the_overall_line_shows_an_outage_of_sparse_arms_after_a_global_restart(serve, visit):
    served = serve("defaults.restart = 'global'")
    outcomes = [n * 0.618034 % 1 < (0.9 if n < 6_000 else 0.1) for n in range(6_600)]
    served.feed(
        [rewards(f"{n % 80}", [int(r)], start=START + n)[0] for n, r in enumerate(outcomes)]
    )
    page = visit(served, "#default?last=all")
    path = page.locator("#plot .overall .observed").get_attribute("d")
    heights = [float(height) for height in re.findall(r",([\d.]+)", path)]
    assert max(heights[: len(heights) // 2]) + 100 < heights[-2]


def test_it_says_what_is_wrong_with_the_daemon(serve, visit, monkeypatch):
    with Receiver(answer=503) as pager:
        served = serve(f"hooks.pager = {{ type = 'webhook', url = '{pager.url}' }}")
        [shard], page = served.daemon.shards, visit(served)

        def shows(kind, *texts):
            def found():
                return served.http.get("/v1/status").json()["troubles"]

            wait_for(lambda: kind in {each["kind"] for each in found()}, kind)
            refresh(page)
            for text in texts:
                expect(page.locator(f"[data-kind={kind}]")).to_contain_text(text)

        served.feed([{"arm": "<b>a</b>", "rewards": 1, "password": "hunter2"}] * 50)
        shows("rejects", "50 of the latest 50", '{"arm":"<b>a</b>"', "mean --reward 'rewards'?")
        assert "hunter2" not in page.content()
        expect(page.locator("#health")).to_have_class("critical")
        served.feed(outage(start=None))
        shows("hook", "The hook pager fails, with 1 event waiting", "503")
        served.config.write_text("nonsense = 1")
        served.http.post("/v1/reload")
        shows("settings", "nonsense")
        monkeypatch.setattr(troubles, "_STALE_SECONDS", 0.0)
        shows("stale", "No event has counted")
        shard.source.status.caught_up, shard.source.status.lag_events = False, 12_345
        shows("lag", "12,345 records")
        shard.source.status.connected, shard.source.status.problem = False, "no broker answers"
        shows("source", "no broker answers", "a restart does not help")
        monkeypatch.setattr(troubles, "_FROZEN_SECONDS", 0.1)
        with shard.view._lock:
            shard.source.batches.put([b'{"arm": "a", "reward": 1}'])
            shows("frozen", "out of date")


def test_a_standby_links_to_the_same_view_at_the_owner(serve, visit, monkeypatch):
    served = serve(shards=0)
    monkeypatch.setattr(served.daemon, "restoring", lambda: False)
    monkeypatch.setattr(served.daemon, "unready", lambda: None)
    monkeypatch.setattr(served.daemon, "other_owners", lambda: {0: "http://owner:9788"})
    page = visit(served, "#?incident=abc")
    expect(page.locator("#health")).to_have_text("Standby")
    expect(page.locator("#owners a")).to_have_attribute("href", "http://owner:9788/#?incident=abc")


def test_hostile_names_stay_text_and_fit_a_phone(serve, visit):
    served = serve()
    served.feed([event for name in HOSTILE for event in outage(name, name, start=None)])
    page = visit(served, viewport={"width": 375, "height": 700}, color_scheme="dark")
    for name in HOSTILE:
        page.locator("#experiments").get_by_text(name, exact=True).click()
        expect(page.locator("#name")).to_have_text(name)
        page.click("#arms a")
        for place in ("#arms", "#singled", "#legend a", "#changes"):
            expect(page.locator(f"{place} bdi")).to_have_text(name)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        page.press("#open a", "Enter")
        expect(page.locator("#troubles-now bdi")).to_have_text(name)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 20, 25)"
    assert page.evaluate("window.hacked") is None
    expect(page.locator("img, main script")).to_have_count(0)


def test_thousands_of_experiments_and_arms_can_be_searched(serve, visit):
    served = serve()
    served.feed([event for n in range(1000) for event in rewards("a", [1], str(n))])
    served.feed([event for n in range(5000) for event in rewards(f"arm-{n}", [n % 2], "wide")])
    served.feed(outage("zoo"))
    page = visit(served)
    expect(page.locator("#experiment-count span")).to_have_text("50 of 1,002 experiments")
    expect(page.locator("#open bdi")).to_have_text("zoo")
    page.click("#more-experiments")
    expect(page.locator("#experiments li")).to_have_count(200)
    page.fill("#experiment-search", "WID")
    expect(page.locator("#experiments li")).to_have_count(1)
    page.click("#experiments a")
    expect(page.locator("#arm-count span")).to_have_text("50 of 5,000 arms")
    page.fill("#arm-search", "4999")
    expect(page.locator("#arms bdi")).to_have_text(["arm-4999"])
    expect(page.locator("#arm-search")).to_be_focused()


def test_a_browser_gives_the_token_as_a_password(serve, visit, monkeypatch):
    monkeypatch.setenv("TEST_TOKEN", "secret")
    served = serve('token = { env = "TEST_TOKEN" }\nexperiments.new.arms = ["a", "b"]')
    page = visit(served, "#new", http_credentials={"username": "me", "password": "secret"})
    expect(page.locator("#arms tr")).to_have_count(2)
    expect(page.locator("#chart")).to_contain_text("No rewards to show.")
    monkeypatch.setenv("TEST_TOKEN", "another")
    served.http.post("/v1/reload", headers={"authorization": "Bearer secret"}).raise_for_status()
    refresh(page)
    expect(page.locator("#health")).to_have_text("Sign in again")
    expect(page.locator("#unanswered")).to_contain_text("token has changed")


def test_an_arm_that_fell_and_lost_its_traffic_is_shown_at_its_level(serve, visit):
    served = serve("defaults.incidents.silence = false")
    healthy = [("ab"[n % 10 == 0], n * 0.618034 % 1 < 0.95) for n in range(6_160)]
    probed = [("a", False) if n % 300 == 299 else ("b", True) for n in range(1_500)]
    events = enumerate(healthy + [("a", False)] * 15 + probed)
    served.feed([rewards(arm, [int(won)], start=START + n / 20)[0] for n, (arm, won) in events])
    [incident] = served.http.get("/v1/incidents").json()["incidents"]
    page = visit(served, f"#?incident={incident['id']}")
    expect(page.locator("#shares tr").first).to_contain_text(
        re.compile(r"^a.*at \d(\.\d+)?% since")
    )
    expect(page.locator("#troubles-now")).not_to_contain_text("Lately")
    path = page.locator("#plot .observed").first.get_attribute("d")
    height, end = map(float, re.search(r",([\d.]+)H([\d.]+)$", path).groups())
    assert height > 225 and end > 0.9 * page.locator("#plot").bounding_box()["width"]


def test_a_success_that_no_event_has_is_a_trouble(serve, monkeypatch):
    monkeypatch.setattr(troubles, "_MANY_EVENTS", 50)
    served = serve('fields.success = "paid"')

    def kinds():
        return [each["kind"] for each in served.http.get("/v1/status").json()["troubles"]]

    served.feed([{"arm": "a", "reward": "CHARGED"}] * 50)
    assert "success" in kinds()
    served.feed([{"arm": "a", "reward": "paid"}])
    assert "success" not in kinds()


def test_tiny_costs_have_short_labels(serve, visit):
    served = serve("defaults.continuous = true")
    served.feed(rewards("a", [2e-5] * 600 + [6e-5] * 600, "cost", int(time.time()) - 1_200))
    page = visit(served, "#cost")
    expect(page.locator("svg text", has_text="6e-5")).to_be_visible()
