import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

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
