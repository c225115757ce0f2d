"""TableDensity reads any kind of table, and its draws come back as the same kind."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from sklearn_dens import TableDensity


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 120
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=n), "D")
    frame = pd.DataFrame(
        {
            "text": rng.choice(["north", "south"], n),
            "size": pd.Categorical(rng.choice(["S", "L"], n), ["S", "M", "L"], True),
            "flag": rng.random(n) < 0.3,
            "maybe": pd.array(rng.random(n) < 0.5, "boolean"),
            "visits": pd.array(rng.poisson(2, n), "Int64"),
            "byte": rng.integers(200, 256, n).astype(np.uint8),
            "price": rng.lognormal(size=n).round(2).astype(np.float32),
            "day": days.as_unit("ms"),
            "when": (days + pd.to_timedelta(rng.integers(86400, size=n), "s"))
            .tz_localize("UTC")
            .tz_convert("Asia/Tokyo"),
            "wait": pd.to_timedelta(rng.integers(1, 50, n), "min"),
        }
    )
    for name in frame.columns.drop(["flag", "byte"]):
        frame[name] = frame[name].mask(rng.random(n) < 0.1)
    return frame


@pytest.fixture(scope="module")
def model(frame):
    return TableDensity(random_state=0).fit(frame)


def test_kinds_dtypes_and_rounding(frame, model):
    kinds = (
        "categorical categorical boolean boolean count count numeric date date duration"
    )
    assert list(model.columns_.values()) == kinds.split()
    draws = model.sample(500)
    assert draws.dtypes.equals(frame.dtypes)
    assert draws.notna().all(axis=None)
    assert set(draws["size"]) == {"S", "L"}
    assert draws["day"].equals(draws["day"].dt.normalize())
    assert (draws["wait"].dt.seconds % 60 == 0).all()
    assert draws["price"].equals(draws["price"].astype(float).round(2).astype("f4"))
    assert draws["byte"].median() > 200
    assert abs(draws["when"].median() - frame["when"].median()) < pd.Timedelta(days=10)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_libraries_give_the_same_model(frame, model, convert):
    table = convert(frame)
    other = TableDensity(random_state=0).fit(table)
    assert_allclose(other.score_samples(table), model.score_samples(frame))
    draws = other.sample(50)
    assert type(draws) is type(table)
    assert draws.schema == table.schema
    assert_allclose(other.score_samples(draws), model.score_samples(model.sample(50)))
    assert other.sample(0).schema == table.schema


def test_dates_in_any_unit_but_not_as_numbers(frame, model):
    finer = frame.assign(day=frame["day"].dt.as_unit("ns"))
    assert_allclose(model.score_samples(finer), model.score_samples(frame))
    with pytest.raises(ValueError, match="'day' of X holds numbers"):
        model.score_samples(frame.assign(day=1.0))
    gaps = model.score_samples(frame.assign(day=pd.NaT))
    assert_allclose(model.score_samples(frame.assign(day=None)), gaps)
    day = pd.Timestamp("2024-02-03")
    assert (model.sample(3, given={"day": day})["day"] == day).all()


def test_arrays_lists_and_frames_without_names(frame):
    frame = frame[["text", "byte", "flag"]]
    expected = TableDensity(random_state=0).fit(frame).score_samples(frame)
    rows = frame.to_numpy()
    for X in (rows, rows.tolist(), frame.set_axis(range(3), axis=1)):
        model = TableDensity(random_state=0).fit(X)
        assert_allclose(model.score_samples(X), expected)
        draws = np.asarray(model.sample(9, given={0: "south"}))
        assert draws.shape == (9, 3)
        assert set(draws[:, 0]) == {"south"}
