import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime

import polars as pl
import pytest

from streams.batch import Reason
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.errors import UsageError
from streams.sources.files import delimited
from streams.sources.files.logs import Logs, OutOfOrderError

CLEAN = """\
timestamp,arm,reward,trials
2024-01-02T08:00:00Z,007,0.5,
2024-01-02T08:00:00Z,gâteau b,1,
2024-01-13T15:30:00Z,007,0,
2024-02-03T00:00:00Z,7,1100,2000
"""
TIMES = [line.split(",")[0] for line in CLEAN.splitlines()[1:]]
SECONDS = [datetime.fromisoformat(time).timestamp() for time in TIMES]
ROWS = list(
    zip(SECONDS, ["007", "gâteau b", "007", "7"], [0.5, 1, 0, 1100], [1, 1, 1, 2000], strict=True)
)
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(*contents, fields=Fields(), limits=Limits(), spelling={}, order="sorted"):  # noqa: B006, B008
        """Return rows of (time, arm, reward, trials), and rejects as (line, reason)."""
        paths = [tmp_path / f"log-{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        rows, rejected = [], []
        with Logs(list(map(str, paths)), fields, limits, spelling) as logs:
            for batch, rejects, _ in getattr(logs, order)():
                times = [None if time != time else time for time in batch.time]
                arms = [batch.names[key][1] for key in batch.key]
                rows += zip(times, arms, batch.reward, batch.trials, strict=True)
                rejected += [(logs.locate(r.origin)[1], r.reason) for r in rejects]
        return rows, rejected

    return read


def dated(layout, text=SEMICOLONS):
    for time in TIMES:
        text = text.replace(time, datetime.fromisoformat(time).strftime(layout))
    return text


def newest_first(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *reversed(rows)])


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


TABLE = pl.read_csv(CLEAN.encode(), schema_overrides={"arm": pl.String}, try_parse_dates=True)
JSON_LINES = "".join(json.dumps(row) + "\n" for row in csv.DictReader(io.StringIO(CLEAN)))
FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": JSON_LINES,
    "json lines from windows": "\ufeff" + JSON_LINES.replace("\n", "\r\n \r\n").strip(),
    "json array": json.dumps(list(csv.DictReader(io.StringIO(CLEAN)))),
    "indented array": json.dumps(list(csv.DictReader(io.StringIO(CLEAN))), indent=2),
    "indented objects": JSON_LINES.replace("{", "{\n  ").replace("}", "\n}"),
    "parquet": parquet(TABLE),
    "parquet of text": parquet(pl.read_csv(CLEAN.encode(), infer_schema=False)),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace("0.5", "0,5"),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"'),
    "thousands points": SEMICOLONS.replace("0.5", "0,5").replace("1100;2000", "1.100;2.000"),
    "thousands commas": CLEAN.replace("1100,2000", '"1,100","2,000"'),
    "thousands spaces": CLEAN.replace("2000", "2\u00a0000"),
    "byte-order mark and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "header in other case": CLEAN.replace("timestamp,arm,reward", "Time Stamp, ARM ,Reward"),
    "title": 'sep=,\nReward by arm, "weekly\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", '\n\n  \n,,,\n"",""\n'),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "booleans": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",False,"),
    "yes and no": CLEAN.replace(",1,", ",yes,").replace(",0,", ",NO,"),
    "t and f": CLEAN.replace(",1,", ",t,").replace(",0,", ",f,"),
    "Y and N": CLEAN.replace(",1,", ",Y,").replace(",0,", ",N,"),
    "percentages": CLEAN.replace("0.5", "50%").replace(",1,", ",100.0 %,"),
    "decomposed accent": CLEAN.replace("â", "a\u0302"),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M:%S %p"),
    "dots": dated("%d.%m.%Y %H:%M:%S"),
    "year first": dated("%Y/%m/%d %H:%M"),
    "month names": dated("%a, %d %b %Y %H:%M:%S GMT"),
    "digits only": dated("%Y%m%d%H%M%S"),
    "digits to the minute": dated("%Y%m%d%H%M"),
    "access log": dated("%d/%b/%Y:%H:%M:%S +0000"),
    "Go": dated("%Y-%m-%d %H:%M:%S +0000 UTC"),
    "Java": dated("%Y-%m-%dT%H:%M:%S+00:00[Europe/London]"),
    "Kibana": dated("%b %d %Y @ %H:%M:%S.000"),
    "newest first": newest_first(CLEAN),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(read, form):
    assert read(FORMS[form]) == (ROWS, [])


UNSURE_DATE = "timestamp,arm,reward\n01/01/2024,a,1\n01/02/2024,a,1\n"
UNSURE_NUMBER = "arm;reward\na;1\na;1.200\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (UNSURE_DATE, "line 3: '01/02/2024' .* --dates day-first or --dates month-first"),
        ("timestamp,arm,reward\n24-03-09,a,1\n", "--dates day-first or --dates year-first"),
        (UNSURE_NUMBER, "line 3: '1.200' .* --decimal point or --decimal comma"),
        ("timestamp,arm,reward\n45293,a,1\n", "line 2: the time 45293 .* format the column"),
        ("arm,reward,trials\na,100%,20\n", "line 2: the reward '100%' is a rate"),
        ("Report\nroute;ok\na;1\n", "'reward' for --reward; saw 'route', 'ok'"),
        (parquet(TABLE.drop("arm")), "saw 'timestamp', 'reward', 'trials'"),
        ("arm,reward,reward\na,1,0\n", "two columns named 'reward'"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("day,route-a,route-b\n2024-01-31,0.9,93%\n", "a column for each arm. Unpivot it"),
        (FORMS["gzip"][:-20], "cannot read"),
        (FORMS["parquet"][:-20], "not readable as Parquet"),
    ],
    ids=range(12),
)
def test_what_cannot_be_read_for_certain_names_the_cause(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_a_flag_or_a_distant_row_settles_an_ambiguity(read):
    february = datetime(2024, 2, 1, tzinfo=UTC).timestamp()
    assert read(UNSURE_DATE, spelling={"--dates": "day-first"})[0][1][0] == february
    assert read(UNSURE_NUMBER, spelling={"--decimal": "comma"})[0][1][2] == 1200
    distant = UNSURE_DATE + "02/02/2024,a,1\n" * 20_000 + "13/02/2024,a,1\n"
    assert read(distant)[0][1][0] == february


def test_a_column_that_the_user_named_must_exist(read):
    with pytest.raises(UsageError, match="no column 'day' for --time; saw 'timestamp', 'arm'"):
        read(CLEAN, fields=Fields(time="day"))
    with pytest.raises(UsageError, match="no column 'experiment' for --experiment"):
        read(CLEAN, fields=Fields(experiment="experiment"))


def test_a_bad_row_costs_only_itself_and_is_known_by_its_line(read):
    text = (
        b'arm,reward\n"two\nlines",1\na,n/a\n"stray,1\n"b",0\na,0,5\n\xe9,1\n\n,1\na\n"c ""d""",1'
    )
    rows, rejects = read(text)
    assert [row[1] for row in rows] == ["two\nlines", "b", 'c "d"']
    assert rejects == [
        (4, Reason.BAD_REWARD),
        (5, Reason.MALFORMED),
        (7, Reason.MALFORMED),
        (8, Reason.BAD_NAME),
        (10, Reason.MISSING_ARM),
        (11, Reason.MISSING_REWARD),
    ]


@pytest.mark.parametrize("row", ["a,1,%s\n", '{"arm": "a", "reward": 1, "note": "%s"}\n'])
def test_a_huge_line_is_one_reject(read, row):
    header = "arm,reward,note\n" if row.startswith("a") else "\n"
    rows, rejects = read(header + row % "" + row % ("x" * 9_000_000) + row % "" + row % "x" * 2)
    assert (len(rows), rejects) == (4, [(3, Reason.TOO_LARGE)])


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_the_csv_module_wherever_blocks_are_cut(read, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(delimited, "_BLOCK", rng.randrange(1, 200))
    arms = ["<" + "".join(rng.choices('aé,;" \n\t', k=rng.randrange(9))) + ">" for _ in range(300)]
    text = io.StringIO()
    csv.writer(text).writerows([("arm", "reward"), *((arm, 1) for arm in arms)])
    rows, rejects = read(text.getvalue(), limits=Limits(event_bytes=40))
    assert ([row[1] for row in rows], rejects) == (arms, [])


def test_a_name_loses_its_point_only_if_it_is_a_whole_number(read):
    names = {"7.0": "7", " -12.0 ": "-12", "0.0": "0", '"30.0"': "30"}
    names |= {name: name for name in ("07.0", "-0.0", "1.10", "v1.0", "1.2.0", ".0")}
    rows, _ = read("arm,reward\n" + "".join(f"{name},1.0\n" for name in names))
    assert [row[1] for row in rows] == list(names.values())


def test_nested_parquet_columns(read):
    frame = TABLE.select(pl.col("timestamp").dt.date(), pay=pl.struct("arm", "reward"))
    rows, _ = read(parquet(frame), fields=Fields(arm="pay.arm", reward="pay.reward"))
    assert rows[-1] == (*ROWS[-1][:3], 1)


def log(*rows):
    return "timestamp,arm,reward\n" + "".join(f"{time},{arm},1\n" for time, arm in rows)


def arms_of(result):
    return "".join(row[1] for row in result[0])


def test_files_in_any_order_are_streamed(read):
    files = log((3, "c"), (4, "d")), "", log((1, "a"), (3, "b"))
    assert arms_of(read(*files, order="as_written")) == "abcd"


def test_rows_out_of_order_are_sorted_with_ties_and_untimed_rows_in_place(read):
    files = log((2, "c"), (5, "g"), (3, "e")), log((1, "a"), ("", "b"), (4, "f")), log((2, "d"))
    with pytest.raises(OutOfOrderError):
        read(*files, order="as_written")
    assert arms_of(read(*files)) == "abcdefg"


def test_a_short_year_may_come_first(read):
    assert read(dated("%y-%m-%d %H:%M"), spelling={"--dates": "year-first"}) == (ROWS, [])


def test_a_zero_among_real_times_stays_in_place(read):
    assert arms_of(read(log((1.7e9, "a"), (0, "b"), (1.7e9, "c")), order="as_written")) == "abc"


@pytest.mark.parametrize("word", ["NA", "N/A", "NULL", "null", "None", "NaN", "\\N"])
def test_words_for_nothing_are_absent_in_optional_columns(read, word):
    text = f"arm,reward,timestamp,trials,p,x\n{word},1" + f",{word}" * 4
    assert read(text, fields=Fields(propensity="p", point="x")) == ([(None, word, 1, 1)], [])


def test_a_propensity_with_a_decimal_comma_is_not_passed_over(tmp_path):
    (tmp_path / "a.csv").write_text("arm;reward;propensity\na;1;0,5\na;1;1,200\n")
    with Logs([str(tmp_path / "a.csv")], Fields(), Limits()) as logs:
        [(batch, _, _)] = logs.as_written()
    assert str(batch.propensity.tolist()) == "[0.5, nan]"


@pytest.mark.parametrize(
    "content",
    [
        "Date,arm,reward\n1,a,1",
        '{"createdAt": 1, "arm": 7.0, "reward": 1}',
        parquet(TABLE.rename({"timestamp": "ts"})),
    ],
    ids=["csv", "json", "parquet"],
)
def test_a_time_under_another_name_gets_one_warning(read, caplog, content):
    read(content, CLEAN, "arm,reward,response_time,candidate\na,1,2,3")
    assert caplog.text.count("give --time") == 1


def test_files_without_times_keep_the_order_given(read):
    assert arms_of(read("arm,reward\nb,1\na,1\n", "arm,reward\nc,1\n", order="as_written")) == "bac"


def test_sorting_keeps_points_and_propensities_with_their_rows(tmp_path):
    (tmp_path / "a.csv").write_text('timestamp,arm,reward,point,propensity\n3,a,1,"[1,2]",0.5\n')
    (tmp_path / "b.csv").write_text("timestamp,arm,reward,point\n1,a,1,7\n4,a,1,\n")
    with Logs([str(path) for path in tmp_path.iterdir()], Fields(), Limits()) as logs:
        *_, (batch, _, _) = logs.sorted()
    assert str(batch.point.tolist()) == "[[7.0, nan], [1.0, 2.0], [nan, nan]]"
    assert str(batch.propensity.tolist()) == "[nan, 0.5, nan]"


def names_in(*paths, **fields):
    with Logs(list(map(str, paths)), Fields(**fields), Limits()) as logs:
        return [
            (*batch.names[key], reward)
            for batch, _, _ in logs.sorted()
            for key, reward in zip(batch.key, batch.reward, strict=True)
        ]


def test_folders_give_fields(tmp_path):
    for name in ("web", "a%2Fb"):
        (folder := tmp_path / "trials=9" / f"experiment={name}").mkdir(parents=True)
        TABLE.head(1).write_parquet(folder / "part-0.parquet")
        (folder / "_SUCCESS").touch()
        (folder / ".part-0.parquet.crc").write_bytes(b"crc\0")
    expected = [("a/b", "007", 0.5), ("web", "007", 0.5)]
    assert names_in(tmp_path) == names_in(*tmp_path.glob("*/*/part*")) == expected
    assert names_in(tmp_path, experiment="experiment", where="experiment=web") == expected[1:]


def test_the_same_data_gives_the_same_events_in_every_format(tmp_path):
    table = pl.DataFrame(
        {
            "shop": [7.0, 7.0, 1.5, None, 7.0],
            "route": [" a ", "a", "e\u0301", "é", "a"],
            "code": ["00", "05", "00", "00", "00"],
            "live": [True, True, True, True, False],
            "body": ['{"card": "visa"}'] * 5,
        }
    )
    expected = [
        ("7/visa", "a", 1),
        ("7/visa", "a", 0),
        ("1.5/visa", "é", 1),
        ("default/visa", "é", 1),
    ]
    fields = {"experiment": ("shop", "body.card"), "arm": "route", "reward": "code"}
    for kind in ("csv", "parquet", "ndjson", "json"):
        getattr(table, f"write_{kind}")(tmp_path / kind)
        assert names_in(tmp_path / kind, success="00", where="live=true", **fields) == expected


def test_lists_and_maps_in_parquet(tmp_path):
    tries = [[{"arm": "a", "reward": 0}, {"arm": "b", "reward": 1}], []]
    table = pl.DataFrame({"tries": tries, "experiment": "web"})
    tags = pl.Series("tags", [{"shop.name": "acme"}, {}], pl.Map(pl.String, pl.String))
    table.with_columns(tags).write_parquet(path := tmp_path / "log")
    assert names_in(path, each="tries") == [("web", "a", 0), ("web", "b", 1)]
    second = {"arm": "tries.1.arm", "reward": "tries.1.reward"}
    assert names_in(path, experiment="tags.shop.name", **second) == [("acme", "b", 1)]


def test_a_bad_item_of_a_long_array_is_known_by_its_line(read):
    text = json.dumps([{"arm": "a", "reward": 1}] * 20_000, indent=1)
    lines = text.splitlines()
    lines[40_002] = '  "arm": "a,'
    rows, rejects = read("\n".join(lines), limits=Limits(event_bytes=100, list_length=10))
    assert (len(rows), rejects) == (19_999, [(40_002, Reason.MALFORMED)])


def test_a_sample_settles_whether_numbers_are_years_days_or_seconds(read):
    def last_time(times):
        rows, rejects = read(log(*((time, "a") for time in times)))
        assert not rejects
        return rows[-1][0]

    assert last_time(range(1900, 1972)) == 365 * 86_400
    assert last_time(range(1900, 5000)) == 4999
    assert last_time(range(19_000, 19_100)) == 19_099 * 86_400
    assert last_time(range(15_000, 30_000)) == 29_999


def test_a_quote_that_is_not_closed_costs_one_row_whatever_comes_before_it(read):
    rows, rejects = read('arm,reward,size,note\na,1,5" pipe,"oops\n' + "a,1,,\n" * 9 + "a,1,,,,x\n")
    assert (len(rows), rejects) == (9, [(2, Reason.MALFORMED), (12, Reason.MALFORMED)])


def test_filtered_rows_have_no_say_in_how_the_others_are_read(read):
    others = 'log,1700000000,,"1,200"\n' * 20
    text = "type,timestamp,arm,reward\n" + others + "pay,20240102,a,1\n"
    assert read(text, fields=Fields(where="type=pay")) == ([(SECONDS[0] - 8 * 3600, "a", 1, 1)], [])


def test_items_in_parquet_keep_their_types_and_their_nulls(tmp_path):
    items = [
        [{"arm": "a", "error": None, "key": b"\xff"}, {"arm": "b", "error": "x", "key": b""}],
        None,
    ]
    pl.DataFrame({"all": items, "arm": "z", "error": "partial"}).write_parquet(tmp_path / "log")
    found = names_in(tmp_path / "log", each="all", reward="error", success="")
    assert [row[1:] for row in found] == [("a", 1), ("b", 0), ("z", 0)]


@pytest.mark.parametrize(
    "broken", ['{"arm":"a","reward":1', '{"arm":"a,"reward":1}', '{"arm":"a"b"}']
)
@pytest.mark.parametrize("between", [",", ",\n"])
def test_an_item_that_lacks_a_brace_or_a_quote_costs_no_other(read, broken, between):
    good = ['{"arm":"a","reward":1,"more":[{"x":"]"},{}]}'] * 50
    rows, rejects = read("[" + between.join([*good, broken, *good]) + "]")
    assert (len(rows), len(rejects)) == (100, 1)


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"reward": "eror", "success": ""}, "Did you mean --reward 'error'"),
        (
            {"reward": "status", "success": "CHARGED", "each": "itemz"},
            "no field 'itemz' for --each",
        ),
        ({"reward": "status", "success": "CHARGD"}, "Did you mean --success 'CHARGED'"),
        ({"reward": "status", "success": "CHARGED"}, None),
    ],
)
def test_a_mistyped_setting_that_rejects_nothing_gets_a_warning(read, caplog, fields, warning):
    event = {"arm": "a", "status": "CHARGED", "error": "x", "timestamp": [2024, 3, 13]}
    read(json.dumps(event) + "\n", fields=Fields(**fields))
    assert warning in caplog.text if warning else not caplog.text


def test_a_word_for_no_value_is_no_id(tmp_path):
    (tmp_path / "log").write_text(
        "decision_id,arm,reward\nNULL,a,1\n\\N,a,1\nundefined,a,1\np,a,1\n"
    )
    with Logs([str(tmp_path / "log")], Fields(), Limits()) as logs:
        assert (next(logs.as_written()).batch.id != 0).tolist() == [False, False, False, True]
