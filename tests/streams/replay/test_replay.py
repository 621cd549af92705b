import gzip
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from streams.cli.main import main
from streams.config.settings import Settings
from streams.decoding.messages import Decoder
from streams.engine.engine import Engine
from streams.replay import plot, run
from streams.replay.rejects import Rejects
from streams.replay.traces import trace_arms
from streams.sources.files.logs import Logs
from streams.sources.follow import FollowSource
from tests.support.daemon import rearm
from tests.support.reward_logs import cycle, draw, during, hours

FLIGHTS = Path(__file__).parents[3] / "examples" / "flights-2013-h1.csv.gz"
FLIGHT_FIELDS = "--arm", "carrier", "--reward", "on_time"


def replay(*arguments, input=None):
    return CliRunner().invoke(main, ["replay", *map(str, arguments)], input, catch_exceptions=False)


def events(*arguments, input=None):
    result = replay(*arguments, "--json", input=input)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def outage(arm="a", timed=True):
    """JSON Lines: 3,000 rewards at 0.9, then 1,000 at 0.4."""
    rewards = np.random.default_rng(1).random(4_000) < np.repeat([0.9, 0.4], [3_000, 1_000])
    return "".join(
        json.dumps({"arm": arm, "reward": bool(r), "timestamp": 1.7e9 + n if timed else None})
        + "\n"
        for n, r in enumerate(rewards)
    )


def test_flights_has_changes_in_both_snowstorms_whatever_the_order_of_its_days(tmp_path):
    *found, summary = events(FLIGHTS, *FLIGHT_FIELDS)
    changes = [event for event in found if event["type"] == "change"]
    assert (summary["type"], summary["events"], summary["rejected"]) == ("summary", 166_158, 0)
    assert summary["changes"] == len(changes) > 100
    assert summary["incidents"] == sum(event["type"] == "incident.opened" for event in found)
    assert {"2013-02-08", "2013-03-08"} <= {change["detected_at"][:10] for change in changes}

    header, *rows = gzip.decompress(FLIGHTS.read_bytes()).splitlines(keepends=True)
    rows.sort(key=lambda row: row[8:10])
    (tmp_path / "mixed.csv").write_bytes(header + b"".join(rows))
    assert events(tmp_path / "mixed.csv", *FLIGHT_FIELDS) == [*found, summary]


def test_a_log_in_order_of_arrival_raises_nothing_for_the_late_successes_at_its_ends():
    second = np.arange(12_000) / 10
    reward = np.random.default_rng(1).random(len(second)) < 0.9
    rows = pl.DataFrame({"arm": "a", "reward": reward, "timestamp": 1.7e9 + second})
    rows = rows.with_columns(arrived=second + 45 * reward).sort("arrived")
    log = rows.filter(pl.col("arrived").is_between(100, 1_100)).write_csv()
    assert [event["type"] for event in events("-", input=log)] == ["summary"]


def test_clicks_that_echo_their_impressions_time_count_as_they_came():
    random, second = np.random.default_rng(1), np.arange(12_000) / 4
    shown = pl.DataFrame({"decision_id": np.arange(len(second)), "timestamp": 1.7e9 + second})
    delay = pl.Series(random.exponential(200, len(second)))
    clicks = shown.with_columns(reward=1, arrived=second + delay).sample(fraction=0.2, seed=1)
    rows = pl.concat([shown.with_columns(arm=pl.lit("a"), arrived=second), clicks], how="diagonal")
    (summary,) = events("-", input=rows.sort("arrived").write_csv())
    assert 50 < summary["too_late"] < 150


def test_shuffled_flights_has_no_change():
    lines = gzip.decompress(FLIGHTS.read_bytes()).splitlines(keepends=True)
    header, *rows = (line.partition(b",")[2] for line in lines)
    random.Random(1).shuffle(rows)
    [summary] = events("-", *FLIGHT_FIELDS, input=header + b"".join(rows))
    assert (summary["events"], summary["changes"]) == (166_158, 0)


def test_the_table_tells_how_often_it_would_have_paged_and_keeps_names_as_text():
    result = replay("-", input=outage("[red]\x1b[2J"))
    assert r"[red]\x1b[2J" in result.stdout and "still open" in result.stdout
    assert result.stdout.endswith(
        "1 change, 1 incident: rearm would have paged once in 67 minutes.\n"
    )
    assert result.stderr == ""


def test_rejects_are_reported_once_with_line_and_reason(tmp_path):
    text = "timestamp,arm,reward\n1,a,7\n" + "3,a,1\n" * 20_000 + "2,a,1\n" + "4,a,x\n" * 30
    result = replay("-", "--json", "--rejects", tmp_path / "rejects", input=text)
    assert json.loads(result.stdout.splitlines()[-1])["rejected"] == 31
    assert "standard input, line 2: the reward 7 is outside" in result.stderr
    assert "Rejected 31 of 20,032 rows: 30 bad_reward, 1 out_of_range." in result.stderr
    listed = [json.loads(line) for line in (tmp_path / "rejects").read_text().splitlines()]
    assert sorted(each["line"] for each in listed) == [2, *range(20_004, 20_034)]


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        (["-"], '{"route": "a", "ok": 1}\n', "'reward' for --reward; saw 'route', 'ok'"),
        (["-"], "arm,reward\n", "no usable row"),
        (["-"], "timestamp,arm,reward\nsoon,a,1\n", "All rows were rejected: `timestamp` must be"),
        ([FLIGHTS, FLIGHTS.parent / ".." / "examples" / FLIGHTS.name], "", "would count twice"),
        (["-"], "", "no usable row"),
        (["missing.csv"], "", "cannot read missing.csv: No such file"),
        (["-", "--where", "arm=b"], "arm,reward\na,1\n", "the settings leave out 1"),
        (["-", "--plot", "missing/a.png"], "", "there is no folder missing"),
        (["log.csv", "--rejects", "log.csv"], "", "would be overwritten"),
    ],
)
def test_unusable_input_is_exit_2(arguments, text, message):
    result = replay(*arguments, input=text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_rejects_of_unsorted_rows_may_go_to_a_device():
    text = "timestamp,arm,reward\n2,a,1\n1,a,1\n3,a,x\n"
    assert events("-", "--rejects", os.devnull, input=text)[-1]["rejected"] == 1


def test_a_closed_pipe_ends_it_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    command = [Path(sys.executable).with_name("rearm"), "replay", "-"]
    done = subprocess.run(
        command, input=outage(), stdout=writing, stderr=subprocess.PIPE, text=True
    )
    os.close(writing)
    assert "Error" not in done.stderr and done.returncode == 1


def test_following_a_file_gives_the_same_events_and_rejects(tmp_path):
    path, settings = tmp_path / "rewards.jsonl", Settings()
    junk = '\n \r\n{"arm": "a"\n{}{}\n' + "x" * 2_000_000 + '\n{"arm": "a", "reward": 2}\n'
    path.write_text("\ufeff" + outage() + junk + junk + '{"arm": "b", "reward": 1}')
    source, decoder = FollowSource(path, settings.limits), Decoder(settings.fields, settings.limits)
    engine, followed, refused = Engine(settings), [], set()
    source.open(None)
    while records := source.poll(0.3):
        batch, rejects = decoder.decode(records)
        outcome = engine.process(batch)
        followed += [event.id for event in outcome.events]
        refused |= {(records.locate(r.origin), r.reason) for r in rejects + outcome.rejects}
    source.close()
    *replayed, summary = events(path, "--rejects", tmp_path / "rejects")
    listed = map(json.loads, (tmp_path / "rejects").read_text().splitlines())
    assert followed == [event["id"] for event in replayed] != []
    assert refused == {(f"{path}:{each['line']}", each["reason"]) for each in listed}
    assert (summary["events"], len(refused), engine.catalog.arm_count) == (4_001, 8, 2)


@pytest.mark.parametrize("timed", [True, False])
def test_a_trace_has_the_levels_and_the_incident(tmp_path, timed):
    (tmp_path / "log").write_text(outage(timed=timed))
    settings = Settings()
    with Logs([str(tmp_path / "log")], settings.fields, settings.limits) as logs:
        result = run.replay(logs, settings, Rejects(logs), float)
        [trace] = trace_arms(result, 16, float)
    edges, means = trace.levels()
    [(opened, resolved)] = trace.troubles
    assert means == pytest.approx([0.9, 0.4], abs=0.03)
    assert edges - 1.7e9 * timed == pytest.approx([0, 3_000, 4_000], abs=20)
    assert edges[1] < opened < edges[1] + 100 and resolved == np.inf
    assert trace.bins[0].sum() == 4_000


@pytest.mark.parametrize(
    "text",
    [
        "arm,reward\na,1\n",
        outage(r"$\bad{$ 支付", timed=False),
        outage() + "".join(f'{{"arm": {n}, "reward": 0}}\n' for n in range(1_000)),
    ],
    ids=["one row", "odd name", "many arms"],
)
def test_plots(tmp_path, text):
    assert replay("-", "--plot", tmp_path / "plot.png", input=text).exit_code == 0
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("flags", "means"), [("", [0.9, 0.1]), ("--range 0 100", [90, 10])])
def test_percentages_are_in_the_units_of_the_range(flags, means):
    table = "arm,reward\n" + "a,90%\n" * 200 + "a,10 %\n" * 200
    change = events("-", *flags.split(), input=table)[0]
    assert [change["mean_before"], change["mean_after"]] == pytest.approx(means)


@pytest.mark.parametrize("keys", [[20240131, 20240201], ["202401310000", "202402010000"]])
def test_parquet_takes_date_keys_as_dates_and_typed_dates_as_names(tmp_path, keys):
    table = pl.DataFrame({"timestamp": keys, "trials": 100, "reward": [90, 10]})
    table.with_columns(arm=pl.date(2023, 5, 6)).write_parquet(tmp_path / "days.parquet")
    change = events(tmp_path / "days.parquet")[0]
    assert (change["arm"], change["detected_at"]) == ("2023-05-06", "2024-02-01T00:00:00Z")


def test_a_named_field_that_json_events_lack_gets_a_warning(caplog):
    event = '{"arm": "a", "reward": 1, "meta": {"at": 1700000000}}'
    events("-", "--time", "meta.at", input=event)
    assert "no field" not in caplog.text
    events("-", "--time", "at", input=event)
    assert "no field 'at' for --time; saw 'arm', 'reward', 'meta.at'" in caplog.text


@pytest.mark.parametrize(
    ("header", "line"), [("arm,reward\n", "a,%s\n"), ("", '{"arm": "a", "reward": "%s"}\n')]
)
def test_a_padded_reward_is_a_code_unless_rewards_are_measurements(header, line):
    rows = header + "".join(line % reward for reward in ("5", "05", "000"))
    assert "for words or codes" in replay("-", input=rows).stderr
    [summary] = events("-", "--range", 1, 100, input=rows)
    assert (summary["events"], summary["clipped"]) == (3, 1)


def test_a_verdict_is_a_sentence_and_an_undecided_replay_says_what_it_needs():
    rows = "arm,reward\n" + "a,1\nb,0\na,1\nb,1\n" * 10
    [verdict, summary] = events("-", "--policy", "murphy:threshold=0.99", input=rows)
    assert (verdict["verdict"], summary["undecided"]) == ("below", {})
    assert verdict["summary"].startswith("default: b misses the service level of 99%, with 99% ")
    assert verdict["summary"] in replay("-", "--policy", "murphy:threshold=0.99", input=rows).stdout

    [summary] = events("-", "--policy", "track-and-stop", input=rows)
    assert "it needs about" in summary["undecided"]["default"]
    shown = replay("-", "--policy", "track-and-stop", input=rows).stdout
    assert f"(undecided)  default: {summary['undecided']['default']}" in shown


def test_the_table_points_to_the_flag_when_no_time_was_read():
    assert "--time" in replay("-", input="date,arm,reward\n2024-01-31,a,1\n").stdout


def test_a_title_that_repeats_a_column_name_is_not_the_header():
    table = "Deaths\n\nDate,Deaths\n2024-01-31,1\n"
    [summary] = events("-", "--single-arm", "--time", "date", "--reward", "deaths", input=table)
    assert (summary["events"], summary["rejected"]) == (1, 0)


def test_it_says_why_a_fall_did_not_page_and_what_would(tmp_path):
    hour = hours(6, 500)
    log = draw(1, hour, np.where(during(hour, 120, 1), 0.3, cycle(hour)))
    path = tmp_path / "cycle.csv"
    pl.DataFrame({"timestamp": log.time, "arm": "a", "reward": log.reward}).write_csv(path)
    *events, summary = map(json.loads, rearm("replay", path, "--json").stdout.splitlines())
    falls = [
        e for e in events if e["type"] == "change" and e["mean_after"] < 0.9 * e["mean_before"]
    ]
    outage = next(e for e in falls if e["mean_after"] < 0.5 < 0.85 < e["mean_before"])
    assert outage["id"] not in summary["not_paged"]
    cyclic = [e for e in falls if 24_000 < e["detected_index"] < 60_000]
    assert cyclic and all("usual for that time" in summary["not_paged"][e["id"]] for e in cyclic)
    (arm,) = summary["arms"]
    assert arm["expected"] == pytest.approx(0.93, abs=0.02) and 0.05 < arm["smallest_fall"] < 0.2
    text = rearm("replay", path).stdout
    assert "smallest fall that pages within an hour" in text and "; an hour at " in text


def latencies(wild=None):
    values = np.random.default_rng(1).normal(np.repeat([400, 600], 1_000), 40)
    values[500] = wild or values[500]
    return "arm,reward,timestamp\n" + "".join(
        f"a,{value},{1.7e9 + 10 * n}\n" for n, value in enumerate(values)
    )


@pytest.mark.parametrize(("high", "warns"), [(100, True), (650, False)])
def test_a_range_that_clips_most_events_ends_in_a_warning(high, warns):
    last = replay("-", "--range", 0, high, input=latencies()).stdout.splitlines()[-1]
    assert (last.startswith("Warning: 2,000 of 2,000") and "--continuous" in last) == warns


@pytest.mark.parametrize(("wild", "label"), [(5e6, "▲ 5e+06"), (-60_000, "▼ -60,000")])
def test_one_wild_value_does_not_flatten_a_panel(tmp_path, monkeypatch, wild, label):
    drawn = []
    monkeypatch.setattr(plot._Picture, "savefig", lambda figure, *_, **__: drawn.append(figure))
    flags = "--continuous", "--lower-is-better", "--plot", tmp_path / "plot.png"
    replay("-", *flags, input=latencies(wild))
    [axes] = drawn[0].axes
    assert 200 < axes.get_ylim()[0] < 400 and 600 < axes.get_ylim()[1] < 800
    assert [text.get_text() for text in axes.texts] == [label]
