"""The loops against high-precision arithmetic and plain NumPy, on each CPU target."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_dens._native import discrete
from sklearn_dens._native.threads import Workers

pytestmark = pytest.mark.usefixtures("cpu_target")

SIZES = [0, 1, 2, 3, 4, 5, 7, 8, 9, 63, 64, 65, 127, 128, 129, 256, 257]


def poisson_cells(rate):
    rate = np.asarray(rate, dtype=float)
    return discrete.make_cells(1.0, rate, np.log(rate))


def test_stirling_remainders_are_right_on_both_sides_of_the_series():
    counts = np.concatenate([np.arange(0.25, 40, 0.25), 10.0 ** np.arange(2, 40)])
    with mp.workdps(80):
        expected = [
            float(mp.loggamma(k + 1) - k * mp.log(k) + k) for k in map(mp.mpf, counts)
        ]
    assert_allclose(discrete.stirling_remainders(counts), expected, rtol=2e-15)
    assert discrete.stirling_remainders(np.zeros(1)) == 0


@pytest.mark.parametrize("mean", [1e-150, 0.3, 1.0, 20.0, 1e12, 1e150])
def test_deviances_keep_their_digits_at_every_distance_from_the_mean(mean):
    gaps = np.geomspace(1e-15, 0.999, 60)
    near = np.linspace(0.6, 1.6, 41)
    counts = mean * np.concatenate([1 - gaps, 1 + gaps, near, [5, 1e100]])
    with mp.workdps(80):
        expected = [
            float(k * mp.log(k / mean) + (mean - k)) for k in map(mp.mpf, counts)
        ]
    cells = poisson_cells(np.full(len(counts), mean))
    assert_allclose(discrete.deviances(counts, cells), expected, rtol=1e-14)


@pytest.mark.parametrize("n_rows", SIZES)
def test_log_masses_match_scipy_and_ignore_their_neighbours(n_rows):
    rng = np.random.default_rng(n_rows)
    X = rng.integers(-1, 40, (n_rows, 3)) + 0.5 * (rng.random((n_rows, 3)) < 0.05)
    rate, trials, p = np.array([0.5, 15, 30]), np.array([35.0, 50, 38]), 0.375
    chances = np.tile([1 - p, p], (3, 1))
    cells = discrete.make_cells(trials[:, None], chances, np.log(chances))
    table, edges = rng.normal(size=105), np.array([0, 30, 65, 105], dtype=np.intp)
    looked_up = [
        [table[a + int(x)] if x in range(b - a) else -np.inf for x in column]
        for column, a, b in zip(X.T, edges[:-1], edges[1:], strict=True)
    ]
    for log_mass, arguments, expected in [
        (
            discrete.poisson_log_mass,
            [poisson_cells(rate)],
            stats.poisson.logpmf(X, rate),
        ),
        (discrete.binomial_log_mass, [cells, trials], stats.binom.logpmf(X, trials, p)),
        (discrete.table_log_mass, [table, edges], np.transpose(looked_up)),
    ]:
        found = log_mass(X, *arguments, Workers())
        assert_allclose(found, expected.sum(axis=1), rtol=1e-12)
        assert_array_equal(log_mass(X[1:], *arguments, Workers()), found[1:])


@given(st.sampled_from(SIZES[1:]), st.integers(1, 9), st.booleans())
def test_sum_counts(n_rows, n_columns, weighted):
    rng = np.random.default_rng(n_rows)
    limits = rng.integers(1, 50, n_columns).astype(float)
    X = rng.integers(0, limits + 1, (n_rows, n_columns)).astype(float)
    weights = rng.integers(1, 9, n_rows).astype(float) if weighted else None
    each = weights if weighted else np.ones(n_rows)
    totals = discrete.sum_counts(X, weights, limits, Workers())
    assert_array_equal(totals.T, [each @ (limits - X), each @ X])
    for wrong in (-1, 0.5, limits[-1] + 1):
        X[-1, -1] = wrong
        assert discrete.sum_counts(X, weights, limits, Workers()) is None


def test_chunks_and_threads_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.poisson(20, (400_001, 2)).astype(float)
    weights, limits, cells = (
        rng.random(len(X)),
        np.full(2, 99.0),
        poisson_cells([9, 20]),
    )
    one, many = (
        (
            discrete.sum_counts(X, weights, limits, workers),
            discrete.poisson_log_mass(X, cells, workers),
        )
        for workers in (Workers(1), Workers(3))
    )
    assert_array_equal(one[0], many[0])
    assert_array_equal(one[1], many[1])
    assert_allclose(one[0][:, 1], weights @ X, rtol=1e-12)
    assert_allclose(one[1], stats.poisson.logpmf(X, [9, 20]).sum(axis=1), rtol=1e-12)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_draws_invert_the_cumulative_tables(sizes):
    rng = np.random.default_rng(sizes)
    tables = [np.append(np.sort(rng.integers(0, 9, n - 1)) / 8, 1) for n in sizes]
    edges = np.cumsum([0, *sizes], dtype=np.intp)
    draws = discrete.draw_from_tables(
        np.concatenate(tables), edges, 9000, np.random.default_rng(1)
    )
    uniform = np.random.default_rng(1).random(draws.shape)
    for table, found, u in zip(tables, draws.T, uniform.T, strict=True):
        assert_array_equal(found, np.searchsorted(table, u, side="right"))
