from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dens._native.histogram import BinGrid, CellTable, column_extremes
from sklearn_dens._native.threads import Workers

SIZES = st.sampled_from([1, 2, 3, 7, 8, 9, 255, 256, 257, 513])


def plain_cells(X, edges):
    """Return each row's bins, or None if it lies outside."""
    bins = [
        np.searchsorted(e[1:-1], x, side="right")
        for e, x in zip(edges, X.T, strict=True)
    ]
    inside = ([e[0] for e in edges] <= X) & ([e[-1] for e in edges] >= X)
    return [
        tuple(row) if ok.all() else None
        for row, ok in zip(np.transpose(bins), inside, strict=True)
    ]


@pytest.mark.parametrize(
    ("n_features", "n_bins"),
    [(1, 1), (1, 37), (2, 10), (2, 129), (3, 1000), (25, 1000), (130, 2)],
    ids=["one bin", "line", "dense", "large", "sorted", "many words", "many columns"],
)
@given(n_rows=SIZES, equal=st.booleans(), exponent=st.sampled_from([-150, 0, 150]))
def test_counts_and_look_ups_match_a_plain_search(
    cpu_target, n_features, n_bins, n_rows, equal, exponent
):
    rng = np.random.default_rng(n_rows)
    line = (
        np.linspace(-3, 3, n_bins + 1)
        if equal
        else np.sort(rng.normal(size=n_bins + 1))
    )
    line *= 10.0**exponent
    edges = [line] * n_features
    # On the edges, a rounding below them, and between them; a few rows outside.
    below = np.nextafter(line[1:], -np.inf)
    values = np.concatenate([line, below, (line[1:] + line[:-1]) / 2])
    X = rng.choice(values, (n_rows // 2 + 1, n_features))
    X = X[rng.integers(len(X), size=n_rows)]
    X[3::7, -1], X[5::11, 0] = 1e308, np.nextafter(line[0], -np.inf)
    expected, grid = plain_cells(X, edges), BinGrid(edges)

    for weights in (None, rng.uniform(1, 2, n_rows)):
        totals = Counter()
        for i, cell in enumerate(expected):
            totals[cell] += 1 if weights is None else weights[i]
        cells, counts, outside = grid.count(X, weights, Workers())
        assert outside == pytest.approx(totals.pop(None, 0))
        assert list(map(tuple, cells)) == sorted(totals)
        assert_allclose(counts, [totals[cell] for cell in sorted(totals)])

    known = dict(zip(map(tuple, cells[::2]), counts[::2], strict=True))
    found = CellTable(grid, cells[::2], counts[::2]).look_up(X, Workers())
    assert_array_equal(found, [known.get(cell, -np.inf) for cell in expected])


@pytest.mark.parametrize("n_bins", [20, 300, 1500])
def test_threads_change_nothing(cpu_target, n_bins):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(100_000, 2)), rng.random(100_000)
    edges = [np.linspace(-3, 3, n_bins + 1)] * 2
    one, two = (BinGrid(edges).count(X, weights, Workers(n)) for n in (1, 2))
    assert_array_equal(one[1], two[1])
    expected = np.histogramdd(X, edges, weights=weights)[0]
    assert_array_equal(two[0], np.argwhere(expected))
    assert_allclose(two[1], expected[expected > 0])


@given(SIZES | st.just(400_000), st.integers(1, 3))
def test_column_extremes(cpu_target, n_rows, n_features):
    X = np.random.default_rng(n_rows).normal(size=(n_rows, n_features))
    assert_array_equal(column_extremes(X, Workers(2)), [X.min(axis=0), X.max(axis=0)])
