import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbors_oracle import DATA, distances, kth_distance
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from sklearn_dens._native import neighbors
from sklearn_dens._native.distinct import find_distinct, mean_multiplicity
from sklearn_dens._native.heavy_tails import log_student_sum
from sklearn_dens._native.threads import Workers


@pytest.fixture(params=["walk", "filter"])
def method(request, monkeypatch):
    """Run the test with each search, in every dimension."""
    monkeypatch.setattr(
        neighbors, "FILTER_FROM", {"walk": 999, "filter": 1}[request.param]
    )


def search(X, queries, *goal, p=2):
    lists = {}

    def consume(found):
        for i, row in enumerate(found.rows):
            assert row not in lists
            part = slice(*found.starts[i : i + 2])
            lists[row] = found.points[part], found.distances[part]

    index = neighbors.NeighborIndex(X, Workers(2), p)
    index.search(queries, neighbors.Goal(*goal), consume, Workers(2))
    return [lists[row] for row in range(len(queries))]


def check_lists(lists, expected, k, weights=None):
    weights = np.ones(expected.shape[1]) if weights is None else weights
    for (points, found), row in zip(lists, expected, strict=True):
        radius = kth_distance(row, weights, k)
        assert np.array_equal(found, row[points])
        assert np.all(found[1:] >= found[:-1])
        assert sorted(points[found <= radius]) == list(np.flatnonzero(row <= radius))


@settings(max_examples=60)
@given(
    kind=st.sampled_from(list(DATA)),
    n=st.sampled_from([1, 2, 11, 12, 13, 24, 25, 33, 49, 200, 700, 1500]),
    d=st.sampled_from([1, 2, 3, 4, 5, 8, 9, 17, 40]),
    n_queries=st.sampled_from([1, 3, 5, 64, 67]),
    k=st.sampled_from([1, 2, 10, 200]),
    spread=st.sampled_from([None, 0.3, 30]),
    exponent=st.sampled_from([0, 0, -520, 520, -900, 800]),
)
def test_lists_are_exact(
    cpu_target, method, kind, n, d, n_queries, k, spread, exponent
):
    rng = np.random.default_rng(n + d)
    rows = DATA[kind](rng, (n + n_queries, d))
    X, queries, unit = rows[:n], rows[n - 1 : -1], 2.0**exponent
    weights = None if spread is None else 10 ** rng.uniform(-spread, spread / 30, n)
    lists = search(X * unit, queries * unit, k, weights)
    check_lists(lists, distances(queries, X) * unit, k, weights)


@settings(max_examples=100)
@given(
    kind=st.sampled_from(list(DATA)),
    n=st.sampled_from([1, 2, 13, 49, 700]),
    d=st.sampled_from([1, 2, 3, 9, 20]),
    n_queries=st.sampled_from([1, 9, 67]),
    k=st.sampled_from([1, 10, 200]),
    weighted=st.booleans(),
    p=st.sampled_from([1, 1.5, 3, math.inf]),
)
def test_lists_are_exact_in_any_norm(cpu_target, kind, n, d, n_queries, k, weighted, p):
    rng = np.random.default_rng(n + d)
    rows = DATA[kind](rng, (n + n_queries, d))
    X, queries = rows[:n], rows[n - 1 : -1]
    weights = rng.uniform(0.5, 2, n) if weighted else None
    lists = search(X, queries, k, weights, p=p)
    check_lists(lists, distances(queries, X, p), k, weights)


@settings(max_examples=60)
@given(
    kind=st.sampled_from(list(DATA)),
    n=st.sampled_from([1, 13, 700]),
    d=st.sampled_from([1, 3, 20]),
    share=st.sampled_from([0, 0.02, 0.5, 1]),
    k=st.sampled_from([0, 0, 3, 100]),
    p=st.sampled_from([2, 2, 1, 3, math.inf]),
)
def test_lists_hold_all_within_a_radius(cpu_target, method, kind, n, d, share, k, p):
    rows = DATA[kind](np.random.default_rng(n + d), (n + 67, d))
    X, queries = rows[:n], rows[n - 1 :]
    table = distances(queries, X, p)
    radius = np.quantile(table, share, method="lower")  # a point lies right on it
    lists = search(X, queries, k, None, min(k, 1), False, radius, p=p)
    for (points, found), row in zip(lists, table, strict=True):
        assert_array_equal(found, row[points])
        inside = points[found <= radius] if k else points
        assert sorted(inside) == list(np.flatnonzero(row <= radius))
    if k:
        check_lists(lists, table, k)


@pytest.mark.parametrize("p", [1, 3, 400, 1e9, math.inf])
@pytest.mark.parametrize("unit", [1e-250, 1, 1e250])
def test_no_power_overflows(cpu_target, p, unit):
    X, queries = np.random.default_rng(0).normal(size=(2, 90, 3))
    gaps = np.abs(queries[:, None] - X)
    largest = gaps.max(axis=2)
    table = largest * np.linalg.norm(gaps / largest[..., None], p, axis=2)
    found = [row[:4] for _, row in search(X * unit, queries * unit, 4, p=p)]
    assert_allclose(found, np.sort(table)[:, :4] * unit, 1e-12)


@pytest.mark.parametrize("d", [1, 3, 9])
def test_values_whose_squares_leave_the_range(cpu_target, method, d):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(130, d)) * 10.0 ** rng.choice(
        [-280, -150, 0, 150], (130, 1)
    )
    X, queries = rows[:100], np.vstack([rows[95:], np.full((1, d), 1e300)])
    for (_, found), query in zip(search(X, queries, 3), queries, strict=True):
        assert_allclose(found[:3], sorted(math.dist(query, x) for x in X)[:3], 1e-14)


def test_near_ties_below_float32_precision(cpu_target, method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 16))
    X *= (1 + 1e-9 * rng.random((2000, 1))) / np.linalg.norm(X, axis=1, keepdims=True)
    queries = np.outer([0, 1e-12, 1e-9, 1e-6, 1e-3, 1e3, 1e9], X[0])
    check_lists(search(X, queries, 10), distances(queries, X), 10)


def test_no_neighbour_is_lost_where_the_triangle_inequality_is_tight(cpu_target):
    """On a line through the centre, a gap between norms is the distance itself."""
    rng = np.random.default_rng(0)
    X = np.outer(np.arange(-400, 400), rng.normal(size=16))
    table = distances(X, X)
    check_lists(search(X, X, 25), table, 25)
    radius = np.median(table.diagonal(12))
    lists = search(X, X, 0, None, 0, False, radius)
    for (points, _), row in zip(lists, table, strict=True):
        assert sorted(points) == list(np.flatnonzero(row <= radius))


def test_results_too_long_for_one_call(cpu_target, method):
    X = np.eye(400)  # every other point ties
    check_lists(search(X, X, 2), np.sqrt(2) * (1 - X), 2)


def test_distances_bunched_far_from_an_outlier_are_sorted(cpu_target, method):
    X = np.vstack([np.random.default_rng(0).normal(size=(3000, 2)), [[1e9, 0]]])
    check_lists(search(X, X[:2], len(X)), distances(X[:2], X), len(X))


def test_values_past_the_limit_are_refused():
    with pytest.raises(ValueError, match=r"at most 1e\+290, got 1e\+300"):
        neighbors.NeighborIndex(np.array([[0], [-1e300]]), Workers(1))


@given(kind=st.sampled_from(list(DATA)), n=st.integers(1, 500), d=st.integers(1, 5))
def test_find_distinct(cpu_target, kind, n, d):
    X = DATA[kind](np.random.default_rng(n), (n, d))  # "rounded" has both zeros
    points, copies = find_distinct(X, Workers(1))
    assert len(points) == len(set(map(tuple, X)))
    if len(points) == n:
        assert copies is None
        return
    assert_array_equal(points[copies.labels], X)
    assert_array_equal(copies.rows, np.argsort(copies.labels, kind="stable"))
    assert_array_equal(np.diff(copies.starts), np.bincount(copies.labels))


@pytest.mark.parametrize("n_copies", [1, 5, 200])
@pytest.mark.parametrize("repeat", [np.repeat, lambda X, n, _: np.tile(X, (n, 1))])
def test_mean_multiplicity(cpu_target, n_copies, repeat):
    X = repeat(np.random.default_rng(0).normal(size=(300, 2)), n_copies, 0)
    assert mean_multiplicity(X) == pytest.approx(n_copies, rel=0.4)


@given(n_bumps=st.integers(1, 20), d=st.integers(1, 40))
def test_log_bumps(cpu_target, n_bumps, d):
    rng = np.random.default_rng(d)
    X, centres = rng.standard_cauchy((9, d)), rng.normal(size=(n_bumps, d))
    scales, heights = rng.lognormal(size=n_bumps), rng.normal(0, 99, n_bumps)
    powers = rng.uniform(1, d + 1, n_bumps)
    terms = heights - powers * np.log1p((distances(X, centres) / scales) ** 2)
    result = log_student_sum(X, centres, scales, powers, heights, Workers(1))
    assert_allclose(result, logsumexp(terms, axis=1), rtol=0, atol=1e-11)
