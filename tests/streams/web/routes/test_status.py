"""The status page, in Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.served import START, outage, rewards
from tests.support.servers import require

HOSTILE = [
    "<script>window.hacked = 1</script>",
    '"><img src=x onerror="window.hacked = 1">',
    "__proto__",
    "..",
    "a/decision?b+c&d#e%2F",
    "W" * 256,
]

expect.set_options(timeout=60_000)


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

    def open_page(served, **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Failed to" in m.text or faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(served.web.url) or faults.append(r.url))
        page.goto(served.web.url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def test_it_shows_levels_changes_shares_and_incidents_as_they_come(serve, visit):
    served = serve()
    page = visit(served)
    expect(page.locator("#notice")).to_contain_text("No experiments yet")
    served.feed(rewards("b", [1, 1, 1, 0] * 50, "shop", START) + outage("shop", start=START + 200))
    expect(page.locator(".incident")).to_contain_text("fell from an expected 9")
    expect(page.locator("#chart .level")).to_have_count(2)
    expect(page.locator("#chart .change")).to_have_count(1)
    expect(page.locator("#changes")).to_contain_text("a fell from 95%")
    expect(page.locator("#arms tr").last.locator(".number").first).to_contain_text("75%")
    weight = served.experiment("shop")["arms"]["b"]["weight"]
    shown = page.locator("#arms tr").last.locator(".share").first.inner_text()
    assert float(shown.strip("%\n")) == pytest.approx(100 * weight, abs=0.06)

    chart, ring = (page.locator(part).bounding_box() for part in ("#chart svg", "#chart .change"))
    assert ring["x"] - chart["x"] > 0.85 * chart["width"]  # 3,200 s into 3,500
    page.select_option("#span", "Last 5 minutes")
    expect(page.locator("#chart .level")).to_have_count(1)

    served.web.close()
    expect(page.locator("#health")).to_have_text("The daemon does not answer")


def test_hostile_names_stay_text_and_fit_a_phone(serve, visit):
    served = serve()
    served.feed([event for name in HOSTILE for event in outage(name, name, start=None)])
    page = visit(served, viewport={"width": 375, "height": 700}, color_scheme="dark")
    for name in HOSTILE:
        page.locator("#experiments").get_by_text(name, exact=True).click()
        expect(page.locator("#name")).to_have_text(name)
        for place in ("#arms", "#legend", "#changes"):
            expect(page.locator(f"{place} bdi")).to_have_text(name)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("window.hacked") is None
    expect(page.locator("img, main script")).to_have_count(0)


def test_thousands_of_experiments_and_arms_can_be_searched(serve, visit):
    served = serve()
    served.feed([event for n in range(1000) for event in rewards("a", [1], str(n))])
    served.feed([event for n in range(5000) for event in rewards(f"arm-{n}", [n % 2], "wide")])
    served.feed(outage("zoo"))
    page = visit(served)
    expect(page.locator("#experiment-count")).to_have_text("50 of 1,002 experiments")
    expect(page.locator("#name")).to_have_text("zoo")
    page.click("#more-experiments")
    expect(page.locator("#experiments li")).to_have_count(200)
    page.fill("#experiment-search", "WID")
    expect(page.locator("#experiments li")).to_have_count(1)
    page.click("#experiments a")
    expect(page.locator("#arm-count")).to_have_text("50 of 5,000 arms")
    page.fill("#arm-search", "4999")
    expect(page.locator("#arms bdi")).to_have_text(["arm-4999"])


def test_a_browser_gives_the_token_as_a_password(serve, visit, monkeypatch):
    monkeypatch.setenv("TEST_TOKEN", "secret")
    served = serve('token = { env = "TEST_TOKEN" }\nexperiments.new.arms = ["a", "b"]')
    page = visit(served, http_credentials={"username": "me", "password": "secret"})
    expect(page.locator("#arms tr")).to_have_count(2)
    expect(page.locator("#chart")).to_have_text("No rewards to show.")
