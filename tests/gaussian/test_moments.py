import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

from sklearn_dens._data.weights import Weights
from sklearn_dens._gaussian.moments import column_variances, merge, summarize
from sklearn_dens._native.threads import Workers


def in_batches(X, weights, cuts, **options):
    past = None
    for rows in np.split(np.arange(len(X)), cuts):
        before = Weights(past["n_rows"], past["weight"]) if past else Weights()
        batch = summarize(X[rows], weights[rows], Workers(1), before=before, **options)
        past = merge(past, batch, decay=options.get("decay", 0)) if past else batch
    return past


@given(
    cuts=st.sets(st.integers(1, 39)).map(sorted),
    exponent=st.integers(-150, 149),
    offset=st.sampled_from([0, 1.7e9, -1e13]),
    weight_range=st.sampled_from([0, 1, 30]),
    diagonal=st.booleans(),
    decay=st.sampled_from([0, 1e-3, 0.3]),
)
def test_batches_do_not_matter(cuts, exponent, offset, weight_range, diagonal, decay):
    rng = np.random.default_rng(len(cuts))
    X = (rng.normal(size=(40, 3)) + offset) * 10.0**exponent
    weights = 10 ** rng.uniform(-weight_range, 0, 40)
    options = {"diagonal": diagonal, "decay": decay}
    whole = summarize(X, weights, Workers(1), **options)
    merged = in_batches(X, weights, cuts, **options)
    assert merged["n_rows"] == 40
    assert merged["weight"] == pytest.approx(weights.sum())
    scale = np.abs(whole["covariance"]).max()
    assert_allclose(merged["covariance"], whole["covariance"], 0, 1e-12 * scale)
    gap = (merged["mean"] - whole["mean"]) + (merged["remainder"] - whole["remainder"])
    assert np.abs(gap).max() < 1e-13 * 10.0**exponent


def test_merge_changes_neither_summary():
    rng = np.random.default_rng(0)
    parts = [summarize(rng.normal(size=(n, 2)), None, Workers(1)) for n in (3, 5)]
    before = copy.deepcopy(parts)
    merge(*parts)
    assert_equal(parts, before)


def test_only_a_column_constant_in_all_batches_takes_the_constant_scale():
    X = np.array([[0.1, 0, 1], [0.1, 0, 3], [0.1, 4, 1], [0.1, 4, 3]])
    moments = in_batches(X, np.full(4, 0.3), [2])
    assert_allclose(column_variances(moments, np.array([5.0, 6, 7])), [25, 4, 1])


@pytest.mark.parametrize("cuts", [[], [1]])
@pytest.mark.parametrize(
    ("size", "fault"), [(1e160, "overflows"), (1e308, "overflows"), (1e-170, "underf")]
)
def test_variance_beyond_float64_is_refused(cuts, size, fault):
    X = np.array([[0, -size], [1, size]])
    with pytest.raises(ValueError, match=f"Column 1 of X .* {fault}"):
        column_variances(in_batches(X, np.ones(2), cuts), np.ones(2))
