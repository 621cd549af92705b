import json
import pickle
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import rearm
from streams.cli.main import main
from streams.sources.files import data_frame

SIZE = 4_000
FIELDS = {"arm": "route", "reward": "paid", "time": "at"}


@pytest.fixture(scope="module")
def payments():
    random = np.random.default_rng(1)
    route = random.choice(["<b>a</b>", "b"], SIZE)
    broken = (route != "b") & (np.arange(SIZE) // 500 == 4)
    at = np.datetime64("2024-03-01", "us") + np.arange(SIZE) * np.timedelta64(10, "s")
    paid = random.random(SIZE) < np.where(broken, 0.2, 0.9)
    return pl.DataFrame({"route": route, "paid": paid, "at": at})


@pytest.fixture(scope="module")
def expected(payments, tmp_path_factory):
    payments.write_csv(path := tmp_path_factory.mktemp("log") / "payments.csv")
    flags = [word for name, field in FIELDS.items() for word in (f"--{name}", field)]
    output = CliRunner().invoke(main, ["replay", str(path), "--json", *flags]).stdout
    return path, [json.loads(line) for line in output.splitlines()[:-1]]


def pandas_of(frame):
    return pd.DataFrame({name: frame[name].to_numpy() for name in frame.columns})


def berlin(frame):
    return frame.assign(at=frame["at"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"))


SHAPES = {
    "polars": lambda frame: frame,
    "lazy": lambda frame: frame.lazy(),
    "shuffled": lambda frame: frame.sample(fraction=1, shuffle=True, seed=1),
    "enum": lambda frame: frame.cast({"route": pl.Categorical, "paid": pl.Int8}),
    "pandas": pandas_of,
    "zone": lambda frame: berlin(pandas_of(frame)),
    "extension types": lambda f: pandas_of(f).astype({"route": "category", "paid": "boolean"}),
    "objects": lambda frame: pandas_of(frame).astype(object),
    "unnamed index": lambda frame: pandas_of(frame).set_index("at").rename_axis(None),
    "periods": lambda f: pandas_of(f).set_index("at").rename_axis(None).to_period("s"),
    "series": lambda frame: pandas_of(frame).set_index(["at", "route"])["paid"],
    "unnamed level": lambda f: pandas_of(f).set_index(["route", "at"]).rename_axis(["route", None]),
    "columns in levels": lambda f: pandas_of(f).rename(columns=lambda name: (name, "")),
    "odd columns": lambda f: pandas_of(f).assign(x=object(), y=[[1], {"a": 2}] * (SIZE // 2)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_frame_gives_what_the_command_gives(payments, expected, shape):
    assert rearm.replay(SHAPES[shape](payments), **FIELDS).events == expected[1]


@pytest.mark.parametrize("name", [None, "when"])
@pytest.mark.parametrize("kind", ["datetime64[us]", object])
def test_an_index_of_times_is_the_default_time(payments, expected, name, kind):
    frame = pandas_of(payments)
    frame.index = pd.Index(frame.pop("at"), dtype=kind).rename(name)
    assert rearm.replay(frame, arm="route", reward="paid").events == expected[1]


def test_an_index_does_not_replace_a_time_that_is_named(payments, expected):
    frame = pandas_of(payments).set_index(pd.date_range("2001", periods=SIZE, freq="s"))
    assert rearm.replay(frame, **FIELDS).events == expected[1]
    with pytest.raises(ValueError, match="no column 'att'"):
        rearm.replay(frame.rename_axis("when"), **FIELDS | {"time": "att"})
    with pytest.warns(UserWarning, match="`time=` 'at'"):
        rearm.replay(frame.rename_axis("signed up"), arm="route", reward="paid")


def test_a_grouped_frame_is_read_as_pandas_makes_it(payments):
    rows = pandas_of(payments).set_index("at").rename_axis(None)
    sums = rows.groupby([pd.Grouper(freq="5min"), "route"]).agg({"paid": ["sum", "size"]})
    result = rearm.replay(sums, arm="route", reward="paid.sum", trials="paid.size")
    (opened,) = result.incidents["opened_at"]
    assert (opened.day, opened.hour) == (1, 5)


def test_a_path_gives_frames_a_figure_and_a_table(expected):
    result = rearm.replay(expected[0], **FIELDS)
    assert result.changes["arm"].to_list() == ["<b>a</b>"] * 2
    (incident,) = result.incidents.iter_rows(named=True)
    assert (incident["arms"], incident["reason"]) == (["<b>a</b>"], "recovered")
    assert incident["resolved_at"] - incident["opened_at"] > timedelta(hours=1)
    assert (result.summary["events"], len(result.arms)) == (SIZE, 2)
    assert "paged once" in repr(result)
    assert "&lt;b&gt;a" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert isinstance(figure := result.plot(), Figure) and len(figure.axes) == 2
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_verdicts_end_with_the_questions_that_are_undecided():
    close = pl.DataFrame(
        {"experiment": "close", "arm": ["a", "b"] * 200, "reward": [1, 1, 0, 0] * 100}
    )
    clear = close.with_columns(experiment=pl.lit("clear"), reward=pl.col("arm") == "a")
    rows = pl.concat([close, clear], how="vertical_relaxed")
    decided, waiting = rearm.replay(rows, policy="track-and-stop").verdicts.iter_rows(named=True)
    assert (decided["experiment"], decided["verdict"]) == ("clear", "a")
    assert waiting.pop("summary").startswith("close: ")
    assert waiting == {
        "experiment": "close",
        "policy": "track-and-stop",
        "verdict": None,
        "samples": 400,
        "withdrawn": False,
    }
    shown = repr(rearm.replay(rows, policy="track-and-stop"))
    assert decided["summary"] in shown and "close: " in shown
    assert rearm.replay(rows).verdicts.is_empty()


def test_frames_without_rows_keep_their_columns(payments):
    quiet, loud = (rearm.replay(rows, **FIELDS) for rows in (payments.head(100), payments))
    assert quiet.incidents.is_empty() and quiet.incidents.schema == loud.incidents.schema
    assert quiet.changes.is_empty() and quiet.changes.schema == loud.changes.schema


def test_options_take_python_values_and_not_the_environment(payments, monkeypatch):
    monkeypatch.setenv("REARM_ARM", "nowhere")
    options = {"failure": False, "success": True, "wait": timedelta(minutes=1)}
    result = rearm.replay(payments, **FIELDS, **options, where=["route!=b"])
    assert result.summary["filtered"] == (payments["route"] == "b").sum()
    assert result.changes["mean_after"][0] < 0.5 and len(result.incidents) == 1


@pytest.mark.parametrize(
    ("kind", "success"),
    [(pl.Boolean, 1), (pl.Int8, True), (pl.Int8, range(1, 9)), (pl.Float64, np.ones(1))],
)
def test_a_success_may_be_given_in_any_form(payments, expected, kind, success):
    frame = payments.cast({"paid": kind})
    assert rearm.replay(frame, **FIELDS, success=success).events == expected[1]


def test_fields_are_read_in_dicts_of_mixed_types(payments, expected):
    frame = pandas_of(payments)
    frame["paid"] = [{"ok": 1.0 if ok else 0, "note": ok or "no"} for ok in frame["paid"].tolist()]
    assert rearm.replay(frame, **FIELDS | {"reward": "paid.ok"}).events == expected[1]


@pytest.mark.parametrize("name", ["time", "when"])
def test_a_hint_is_a_warning_in_pythons_terms(payments, name):
    with pytest.warns(UserWarning, match=f"`time=` '{name}'"):
        rearm.replay(payments.rename({"at": name}), arm="route", reward="paid")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("success", [200, 200.0])
def test_codes_that_pandas_holds_as_floats_give_no_hint(payments, expected, success):
    frame = pandas_of(payments).assign(paid=np.where(payments["paid"], 200.0, 500.0))
    assert rearm.replay(frame, **FIELDS, success=success).events == expected[1]


def test_missing_values_are_rejected_with_a_warning(payments):
    frame = pandas_of(payments).astype({"paid": float})
    frame.loc[6, "paid"] = frame.loc[8, "route"] = None
    with pytest.warns(UserWarning, match="Rejected 2 of 4,000 rows"):
        rejects = rearm.replay(frame, **FIELDS).rejects
    assert rejects["line", "reason"].rows() == [(7, "missing_reward"), (9, "missing_arm")]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"arm": "rout"}, ValueError, "the data frame has no column.*`arm=`"),
        ({"reward": "route"}, ValueError, "`success=`"),
        ({"where": "route=c"}, ValueError, "leave out all 4,000 rows"),
        ({"success": "CHARGED"}, ValueError, "no row has a value that `success=` lists"),
        ({"delta": 2}, ValueError, "delta=2: .*range"),
        ({"range": 5}, ValueError, "range=5"),
        ({"rewards": "paid"}, TypeError, "did you mean 'reward'"),
    ],
)
def test_errors_name_the_cause_in_pythons_terms(payments, options, error, message):
    with pytest.raises(error, match=message):
        rearm.replay(pandas_of(payments), **FIELDS | options)


def test_other_data_is_refused():
    with pytest.raises(TypeError, match="a data frame or paths, not dict"):
        rearm.replay({"arm": ["a"]})


def test_every_name_is_there_and_the_import_is_light():
    assert all(getattr(rearm, name).__name__ == name for name in rearm.__all__)
    assert {"BernoulliGLR", "GLRKLUCB"} < set(dir(rearm))
    assert CliRunner().invoke(main, ["--version"]).stdout.split()[-1] == rearm.__version__
    code = "import rearm, sys; assert not {'numba', 'river', 'polars'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_pickled_result_has_all_but_the_data(payments):
    with pytest.warns(UserWarning, match="Rejected"):
        result = rearm.replay(payments.with_columns(pl.col("route").shift(1)), **FIELDS)
    pickled = pickle.dumps(result)
    restored = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert len(restored.changes) and len(restored.incidents) and len(restored.rejects)
    for name in ("changes", "incidents", "verdicts", "arms", "rejects"):
        assert getattr(restored, name).equals(getattr(result, name))
    assert (restored.summary, restored.events) == (result.summary, result.events)
    assert (repr(restored), restored._repr_html_()) == (repr(result), result._repr_html_())
    assert len(pickled) < payments.estimated_size()
    with pytest.raises(ValueError, match="plot the original"):
        restored.plot()


@pytest.mark.parametrize(("last", "read"), [("e", "e"), (None, None), (np.nan, None), (7, "7")])
def test_a_pandas_column_of_strings_may_end_in_anything(monkeypatch, last, read):
    monkeypatch.setattr(data_frame, "_PIECE_ROWS", 2)
    column = pd.Series([*"abcd", last], dtype=object)
    assert data_frame._series(column).to_list() == [*"abcd", read]
