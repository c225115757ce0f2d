import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_dens._native.sorting import lexicographic_runs, run_numbers


@pytest.mark.parametrize("n_rows", [1, 2, 17, 500])
@pytest.mark.parametrize("n_values", [1, 3, 40, 10**6])
def test_runs_equal_numpys_unique_rows(monkeypatch, n_rows, n_values):
    monkeypatch.setattr("sklearn_dens._native.sorting._MOST_AT_ONCE", 16)
    X = np.random.default_rng(0).integers(n_values, size=(n_rows, 4))
    distinct, places = np.unique(X, axis=0, return_inverse=True)
    order, is_first = lexicographic_runs(X)
    assert_array_equal(X[order[is_first]], distinct)
    assert_array_equal(run_numbers(order, is_first), places.ravel())
