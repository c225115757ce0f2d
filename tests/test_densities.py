"""The promises that every density makes, and that check_estimator does not test."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from subjects import (
    CONTINUOUS,
    DENSITIES,
    DISCRETE,
    PERIOD,
    UNBOUNDED,
    each,
    rows_for,
)

from sklearn_dens import GaussianDensity, KNNDensity


def takes_gaps(model):
    return get_tags(model).input_tags.allow_nan


def quadrature(model, n_features):
    """Return the midpoints and volumes of cells that cover the model's support."""
    n_cells = 20000 if n_features == 1 else 400
    parameters = model.get_params()
    if parameters.get("period") or parameters.get("bounds") == (0, PERIOD):
        edges = np.linspace(0, PERIOD, n_cells + 1)
    else:  # fine near the data, and out to 1e5 for the heavy tails of backgrounds
        steps = np.linspace(-1, 1, n_cells + 1)
        edges = 3.5 + 6 * steps + 0.3 * np.sinh(13.4 * steps) * steps**40
        edges[np.abs(edges).argmin()] = 0
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    points = np.stack(np.meshgrid(*[middles] * n_features), axis=-1)
    volumes = np.prod(np.meshgrid(*[widths] * n_features), axis=0)
    return points.reshape(-1, n_features), volumes.ravel()


@each(CONTINUOUS)
@pytest.mark.parametrize("n_features", [1, 2])
def test_integrates_to_one_and_samples_follow_it(model, n_features):
    weights = np.random.default_rng(0).integers(3, size=150)
    model.fit(rows_for(model, 150, n_features), sample_weight=weights)
    points, volumes = quadrature(model, n_features)
    masses = np.exp(model.log_likelihood(points)) * volumes
    is_estimated = isinstance(model, KNNDensity)  # its integral is by Monte Carlo
    assert_allclose(masses.sum(), 1, atol=0.02 if is_estimated else 0.008)

    logs = model.score_samples(points)
    if not is_estimated:
        masses = np.exp(logs) * volumes
        assert_allclose(masses.sum(), 1, atol=0.008)
    draws = model.sample(30000, random_state=0)
    drawn_logs = model.score_samples(draws)
    assert np.isfinite(drawn_logs).all()
    # Compare shares below thresholds, of each coordinate and of the density itself.
    for of_draws, of_points in [
        *zip(draws.T, points.T, strict=True),
        (drawn_logs, logs),
    ]:
        for threshold in np.quantile(of_draws, [0.05, 0.3, 0.6, 0.95]) + 1e-6:
            expected = masses[of_points < threshold].sum()
            assert_allclose(np.mean(of_draws < threshold), expected, atol=0.02)
    # The order is random too: neighbouring draws are uncorrelated.
    low = draws[:, 0] < np.median(draws[:, 0])
    assert abs(np.corrcoef(low[1:], low[:-1])[0, 1]) < 0.03


@each(DISCRETE)
def test_masses_sum_to_one_and_samples_follow_them(model):
    model.fit(rows_for(model))
    support = np.array(list(itertools.product(range(25), repeat=2)), dtype=float)
    if model.family == "multinomial":
        support = support[support.sum(axis=1) == 4]
    masses = np.exp(model.score_samples(support))
    assert_allclose(masses.sum(), 1)
    draws = model.sample(20000, random_state=0)
    assert_allclose((draws[:, None] == support).all(2).mean(0), masses, atol=0.015)


@each(DENSITIES)
def test_weights_equal_repeats_in_any_order(model):
    rng = np.random.default_rng(1)
    X, queries = rows_for(model), rows_for(model, 30, seed=1)
    weights = rng.integers(4, size=len(X))
    repeated = clone(model).fit(rng.permutation(X.repeat(weights, axis=0)))
    model.fit(X, sample_weight=weights)
    assert_allclose(model.score_samples(queries), repeated.score_samples(queries), 1e-7)
    assert_allclose(model.score(queries), repeated.score(queries), 1e-7)
    assert_allclose(
        model.score(X, sample_weight=weights), model.score(X.repeat(weights, axis=0))
    )


@each(DENSITIES)
def test_small_weights_are_scaled_up(model):
    X = rows_for(model)
    expected = clone(model).fit(X).score_samples(X)
    for weight in (1 / len(X), 1e-200):
        model.fit(X, sample_weight=np.full(len(X), weight))
        assert_allclose(model.score_samples(X), expected, rtol=1e-6)


@each(UNBOUNDED)
@pytest.mark.parametrize(
    ("shift", "units"),
    [(1.7e9, [1, 1]), (0, [1e-9, 3e5]), (-7, [1e-150, 1e150]), (0, [1e150, 1e-150])],
)
def test_units_do_not_matter(model, shift, units):
    is_euclidean = isinstance(model, KNNDensity) or "spherical" in repr(model)
    units = np.full(2, units[0]) if is_euclidean else np.array(units)
    # Multiples of 2^-20, which the shift leaves exact.
    X, queries = (np.round(rows_for(model, seed=s) * 2**20) / 2**20 for s in (0, 1))
    moved = clone(model).fit((X + shift) * units)
    model.fit(X)
    log_units = np.log(units).sum()
    found = moved.score_samples((queries + shift) * units) + log_units
    assert_allclose(found, model.score_samples(queries), atol=1e-4)
    found = moved.score((queries + shift) * units) + log_units
    assert_allclose(found, model.score(queries), atol=1e-4)


AWKWARD = {
    "constant column": lambda X: np.column_stack([X, np.full(len(X), 0.1)]),
    "collinear columns": lambda X: np.column_stack([X, X.sum(axis=1) / 2]),
    "identical rows": lambda X: np.tile(X[0], (40, 1)),
    "two rows": lambda X: X[:2],
    "mostly copies": lambda X: np.vstack([X[:5], np.tile(X[0], (300, 1))]),
}


@each(CONTINUOUS)
@pytest.mark.parametrize("spoil", AWKWARD.values(), ids=AWKWARD)
def test_degenerate_data_give_finite_scores(model, spoil):
    X = spoil(rows_for(model))
    assert np.isfinite(model.fit(X).score_samples(X)).all()
    assert np.isfinite(model.score(X + 0.25))
    assert np.isfinite(model.sample(5, random_state=0)).all()


@each(UNBOUNDED)
def test_more_columns_than_rows(model):
    X = rows_for(model, 6, 40)
    assert np.isfinite(model.fit(X).score(X[::-1] + 0.1))


@each(CONTINUOUS)
def test_far_rows_are_never_nan(model):
    model.fit(rows_for(model))
    far = np.array([[1e6, 1], [-1e150, 1e150], [1.7e308, -1.7e308], [1, 1e-320]])
    assert np.all(model.score_samples(far) < np.inf)
    assert np.all(model.log_likelihood(far) < np.inf)


@each(DENSITIES)
def test_a_row_is_scored_alone_on_any_cpu(model, cpu_target):
    X = rows_for(model)
    together = model.fit(X).score_samples(X)
    assert together.dtype == np.float64
    alone = [model.score_samples(X[[i]])[0] for i in range(0, len(X), 15)]
    assert_allclose(alone, together[::15], rtol=0, atol=2e-10)


HOLDERS = {
    "list": lambda X: X.tolist(),
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "uint64": lambda X: X.astype(np.uint64),
    "object": lambda X: X.astype(object),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "pandas": lambda X: pd.DataFrame(X, columns=["a", "b"]).astype({"a": "Int64"}),
    "polars": lambda X: pl.DataFrame({"a": X[:, 0].astype(int), "b": X[:, 1]}),
}


@each([model for model in DENSITIES if "kernel" not in repr(model)])
def test_data_as_users_hold_it(model):
    X = np.floor(rows_for(model, 60))
    expected = model.fit(X).score_samples(X)
    for name, hold in HOLDERS.items():
        assert_allclose(
            model.fit(hold(X)).score_samples(hold(X)), expected, 1e-12, 0, False, name
        )


@each(DENSITIES)
def test_no_array_is_shared_with_the_caller(model):
    X, weights = rows_for(model), np.ones(150)
    queries = X.copy()
    expected = clone(model).fit(X).score_samples(queries)
    model.fit(X, sample_weight=weights)
    assert_array_equal(X, queries)
    X *= 0
    weights[:75] = 9
    assert_allclose(model.score_samples(queries), expected, rtol=1e-7)


@each(DENSITIES)
def test_pickling_keeps_the_answers_and_no_private_class(model):
    X = rows_for(model)
    expected = model.fit(X).score_samples(X), model.score(X), model.sample(9, 0)
    stored = pickle.dumps(model)
    assert b"sklearn_dens._" not in stored
    assert b"distributions._" not in stored
    copy = pickle.loads(stored)
    found = copy.score_samples(X), copy.score(X), copy.sample(9, 0)
    for after, before in zip(found, expected, strict=True):
        assert_array_equal(after, before)


@each(DENSITIES)
def test_random_states(model):
    with pytest.raises(NotFittedError):
        model.sample()
    model.fit(rows_for(model))
    assert model.sample().shape == (1, 2)
    assert model.sample(0).shape == (0, 2)
    for make in (int, np.random.RandomState, np.random.default_rng):
        assert_array_equal(model.sample(20, make(1)), model.sample(20, make(1)))
        assert np.any(model.sample(20, make(1)) != model.sample(20, make(2)))
    state = np.random.RandomState(0)
    assert np.any(model.sample(20, state) != model.sample(20, state))
    with pytest.raises(ValueError, match="n_samples must be"):
        model.sample(-1)


@each(DENSITIES)
def test_bad_input_is_named_and_leaves_the_model(model):
    X = rows_for(model)
    expected = model.fit(X).score_samples(X)
    wider = rows_for(model, n_features=3)
    fits = [model.fit] + ([model.partial_fit] if hasattr(model, "partial_fit") else [])
    for call in [*fits, model.score]:
        for bad in [np.inf] if takes_gaps(model) else [np.nan, np.inf]:
            with pytest.raises(ValueError, match=r"NaN|inf"):
                call(np.vstack([X, [1, bad]]))
        for weights in (-np.ones(150), np.ones(3), np.full(150, np.nan)):
            with pytest.raises(ValueError, match="sample_weight"):
                call(X, sample_weight=weights)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(wider, sample_weight=np.zeros(150))
    with pytest.raises(ValueError, match="3 features"):
        model.score_samples(wider)
    assert_array_equal(model.score_samples(X), expected)


@each(DENSITIES)
def test_gaps_that_pandas_would_cast_to_numbers_are_refused(model):
    categories = pd.DataFrame({"a": pd.Categorical([1, 0, None, 1]), "b": [1, 0, 1, 0]})
    times = pd.DataFrame(
        {name: pd.to_datetime(["2001", None, "2003"]) for name in "ab"}
    )
    for frame in categories, times:
        if takes_gaps(model):
            assert np.isfinite(model.fit(frame).score_samples(frame)).all()
            continue
        with pytest.raises(ValueError, match="missing values"):
            model.fit(frame)


@each(DENSITIES)
def test_listing_the_attributes_computes_nothing(model):
    before = set(model.fit(rows_for(model))._derived)
    assert "fit" in dir(model)
    assert model._repr_html_()
    assert set(model._derived) == before


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_column_names_are_kept_and_checked(frame):
    X = rows_for(None)
    model = GaussianDensity().fit(frame({"a": X[:, 0], "b": X[:, 1]}))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.score_samples(frame({"b": X[:, 1], "a": X[:, 0]}))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.score_samples(X)
    assert not hasattr(model.fit(X), "feature_names_in_")


def test_the_mean_score_at_the_ends_of_float64():
    model = GaussianDensity().fit([[-1], [1]])
    assert_allclose(model.score([[1e154]] * 9), -5e307)
    assert model.score([[1e200], [0]], sample_weight=[1e-200, 1e200]) == -np.inf
