import gzip
import json
import re
import subprocess
import tomllib
from pathlib import Path

import polars as pl
import pytest

from streams.inspection import sample, survey

ROOT = Path(__file__).parents[3]


def payments(count, **more):
    return [{"gateway": "ab"[n % 2], "ok": n % 4 != 0, **more} for n in range(count)]


def test_the_present_settings_are_judged_by_the_engine_too(inspected, tmp_path):
    rows = ["timestamp,arm,reward,kind", "2026-01-01,a,1,x", "2026-01-02,a,0,x", "2026-01-03,b,1,x"]
    rows += ["2026-01-04,a,7,x", "2026-01-05,,1,x", "2026-01-06,a,1,y", "2026-01-07,c,1,x"]
    report = inspected("\n".join(rows) + "\n", "--where", "kind=x", "--sample", 6)
    present = report["present"]
    assert (report["formats"], report["messages"]) == (["CSV"], 6)
    assert (present["accepted"], present["filtered"], present["rejected"]) == (3, 1, 2)
    places = {each["reason"]: each["examples"][0]["at"] for each in present["reasons"]}
    assert places == {"out_of_range": "line 5", "missing_arm": "line 6"}
    assert [(arm["arm"], arm["mean"]) for arm in present["arms"]] == [("a", 0.5), ("b", 1.0)]
    assert (present["first_time"][:10], present["last_time"][:10]) == ("2026-01-01", "2026-01-03")
    arm = next(field for field in report["fields"] if field["name"] == "arm")
    assert (arm["types"], arm["present"]) == (["text"], pytest.approx(5 / 6))
    assert arm["values"] == [{"value": "a", "count": 4}, {"value": "b", "count": 1}]
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


@pytest.mark.parametrize(
    "flags", [[], ["--arm", "password", "--reward", "ok"], ["--single-arm", "--reward", "login"]]
)
def test_secrets_are_not_shown(flags, inspected, rearm, tmp_path):
    secrets = {
        "password": "hunter2",
        "login": {"apiKey": "hunter3"},
        "headers": [{"name": "Authorization", "value": "hunter4"}],
        "source": "4111 1111 1111 1111",
        "number": 5555555555554444,
        "url": "postgres://me:hunter5@db/x",
        "note": "x" * 25 + " sk-hunter6hunter6hunter6",
        "by_card": {"4111111111111111": 1},
    }
    lines = [json.dumps(event) for event in payments(20, total_tokens=1234, **secrets)]
    report = inspected("\n".join([*lines, '{"password": "hunter7", oops']) + "\n", *flags)
    for output in json.dumps(report), rearm("inspect", "log", *flags):
        assert not re.search("hunter|4111|5555", output)
        assert "1234" in output and "malformed" in output


@pytest.mark.parametrize(
    "line",
    [
        '{"password": "hunter: two", "a": oops',
        '{"cvv": 737, "a": oops',
        '{"n": "4111 1111 11", "a": x',
    ],
)
def test_a_broken_message_shows_no_secret_that_whole_ones_lack(line, inspected):
    report = inspected("\n".join([*map(json.dumps, payments(20)), line]) + "\n")
    assert "not valid JSON" in json.dumps(report)
    assert not re.search("hunter|two|737|4111", json.dumps(report))


def test_users_text_stays_text(inspected, rearm, tmp_path):
    odd = {"note\x1b[2J": "\x1b]0;title\x07[bold]" + "long" * 999, "lone": "\ud800"}
    events = [{"it's $(route)": "ab"[n % 2], "ok": n % 3 > 0, **odd} for n in range(20)]
    condition = 'lone!=\x1b"\\'
    suggestion = inspected(events, "--where", condition)["suggestion"]
    text = rearm("inspect", "log", "--where", condition)
    assert text.replace("\n", "").isprintable() and "[bold]long" in text
    assert max(map(len, text.splitlines())) < 120

    echo = f"rearm() {{ printf '%s\\n' \"$@\"; }}; {text.splitlines()[-1]}"
    words = subprocess.run(["bash", "-c", echo], capture_output=True, text=True, check=True).stdout
    assert words.splitlines() == ["replay", "log", *suggestion["flags"]]
    fields = tomllib.loads(suggestion["toml"])["fields"]
    assert fields == {"arm": "it's $(route)", "reward": "ok", "where": condition}


def test_a_folder_is_sampled_across_its_files(rearm, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MAX_FILES", 2)
    for name in "app", "tv", "web":
        (tmp_path / f"lake/experiment={name}").mkdir(parents=True)
        pl.DataFrame(payments(100)).write_parquet(f"lake/experiment={name}/0.parquet")
    report = json.loads(rearm("inspect", "lake", "--json", "--sample", 40))
    assert report["source"] == "2 of 3 files"
    arms = report["suggestion"]["reading"]["arms"]
    assert {(arm["experiment"], arm["events"]) for arm in arms} == {("app", 10), ("web", 10)}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_only_the_start_of_a_pipe_is_read(pack, rearm, monkeypatch):
    monkeypatch.setattr(sample, "MAX_BYTES", 2000)
    lines = (json.dumps(event | {"n": n}) + "\n" for n, event in enumerate(payments(9000)))
    report = json.loads(rearm("inspect", "-", "--json", input=pack("".join(lines).encode())))
    assert report["suggestion"]["command"] == "rearm replay - --arm gateway --reward ok"
    assert 20 < report["suggestion"]["reading"]["accepted"] == report["messages"] < 60


def test_a_file_may_be_one_large_object(inspected):
    report = inspected(json.dumps({"pad": "x" * 1_000_000, "data": payments(40)}))
    assert report["suggestion"]["flags"] == ["--arm", "gateway", "--reward", "ok", "--each", "data"]


def test_the_telling_fields_are_found_among_thousands(inspected):
    filler = {f"k{n}": 1 for n in range(1500)}
    report = inspected({**filler, f"user{n}": 1, **event} for n, event in enumerate(payments(20)))
    assert (report["field_count"], len(report["fields"])) == (1522, survey.MAX_FIELDS)
    assert report["suggestion"]["flags"] == ["--arm", "gateway", "--reward", "ok"]


def test_a_wrong_command_is_an_error(rearm):
    assert "nothing to inspect" in rearm("inspect", code=2)
    assert "cannot read gone.csv" in rearm("inspect", "gone.csv", code=2)
    assert "--topic is for a topic" in rearm("inspect", "gone.csv", "--topic", "t", code=2)


def test_the_manual_shows_real_output(rearm, monkeypatch):
    monkeypatch.chdir(ROOT)
    page = Path("docs/getting-started.md").read_text()
    command, shown = re.search(r"^\$ rearm (inspect .*?)\n(.*?)```", page, re.M | re.S).groups()
    assert rearm(*command.split()) == shown
