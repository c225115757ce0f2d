import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dens import DensityClassifier, DensityOutlierDetector, ParzenKDE
from sklearn_dens._compose.folds import Folds


def test_copies_of_continuous_rows_are_held_out_together():
    rng = np.random.default_rng(0)
    folds = Folds(rng.normal(size=(50, 3)), rng.uniform(0.5, 4, 50))
    training, held_out = np.transpose(list(folds.deal()), (1, 0, 2))
    assert_array_equal(np.count_nonzero(held_out, axis=1), [5] * 10)
    assert_array_equal(training * held_out, 0)
    assert_allclose(held_out.sum(axis=0), folds.weights)
    assert_allclose(training + held_out, np.tile(folds.weights, (10, 1)))


def test_copies_of_labels_are_dealt_evenly():
    table = np.array([["a"]] * 95 + [["b"]] * 5, dtype=object)
    folds = Folds(table, None)
    held_out = np.array([weights for _, weights in folds.deal()])
    assert_array_equal(held_out.sum(axis=1), [10] * 10)
    assert_array_equal(np.ptp(held_out, axis=0), 1)
    assert dict(zip(table[folds.rows, 0], held_out.sum(axis=0), strict=True)) == {
        "a": 95,
        "b": 5,
    }


@given(
    seed=st.integers(0, 10**6),
    n_values=st.sampled_from([2, 8, 10**9]),
    n_folds=st.integers(2, 10),
)
def test_weights_are_dealt_once_and_like_repeats_in_any_order(seed, n_values, n_folds):
    rng = np.random.default_rng(seed)
    X, weights = rng.integers(n_values, size=(40, 2)), rng.integers(1, 5, 40)
    repeats = rng.permutation(X.repeat(weights, axis=0))
    weighted, repeated = Folds(X, weights.astype(float)), Folds(repeats, None)
    assert_array_equal(X[weighted.rows], repeats[repeated.rows])
    dealt = np.array(list(weighted.deal(n_folds)))
    assert_array_equal(dealt, list(repeated.deal(n_folds)))
    assert dealt.min() >= 0
    assert_allclose(dealt[:, 1].sum(axis=0), weighted.weights)


def test_a_weight_that_its_parts_do_not_divide_is_still_dealt_whole():
    X = np.random.default_rng(0).normal(size=(200, 1))
    folds = Folds(X, np.append(np.full(199, 3.0), 100))
    assert folds.n_parts.max() == 33
    held_out = np.array([weights for _, weights in folds.deal()])
    assert_array_equal(held_out.sum(axis=0), folds.weights)
    assert_array_equal(held_out % 1, 0)


@pytest.mark.parametrize("wrapper", [DensityClassifier, DensityOutlierDetector])
def test_a_density_of_one_thread_starts_no_other(monkeypatch, wrapper):
    def refuse(*_):
        raise AssertionError("A thread was started.")

    monkeypatch.setattr("sklearn_dens._native.threads.default_thread_count", lambda: 4)
    monkeypatch.setattr("_thread.start_new_thread", refuse)
    X = np.random.default_rng(0).normal(size=(1200, 8))
    wrapper(ParzenKDE(1.0, n_threads=1)).fit(X, X[:, 0] > 0)
