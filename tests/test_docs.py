"""The manual's examples run, its settings are valid, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import click
import pytest

from streams.cli.main import main
from streams.config.loading import load_settings
from streams.experiments.profiles import Profiles

ROOT = Path(__file__).parents[1]
PAGES = [
    *ROOT.glob("*.md"),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/**/*.md")),
]


def blocks(*languages):
    pattern = re.compile(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", re.M | re.S)
    return [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in PAGES
        for number, text in enumerate(pattern.findall(page.read_text()), 1)
    ]


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.syspath_prepend(ROOT)


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code):
    exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("text", blocks("toml"))
def test_settings_are_valid(text, tmp_path):
    (tmp_path / "rearm.toml").write_text(text)
    Profiles(load_settings(tmp_path / "rearm.toml"))


@pytest.mark.parametrize("text", blocks("sh", "console"))
def test_commands_and_their_flags_exist(text):
    for line in re.findall(r"^(?:\$ )?(?:\S*/)?rearm (.*)", text.replace("\\\n", " "), re.M):
        words, command = shlex.split(line.split(" | ")[0], comments=True), main
        while isinstance(command, click.Group) and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
        known = {flag for parameter in command.params for flag in parameter.opts} | {"--help"}
        assert {word for word in words if word.startswith("--")} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}
