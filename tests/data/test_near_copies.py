import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_dens._data.near_copies import group_near_copies
from sklearn_dens._native.threads import Workers


@pytest.mark.parametrize("n_rows", [100, 3000])
def test_near_copies_are_grouped_and_independent_rows_are_not(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    X = X[np.argsort(X[:, 0])]
    assert group_near_copies(X, Workers()) is None
    owners = np.arange(n_rows).repeat(rng.integers(1, 5, n_rows))
    groups = group_near_copies(
        X[owners] + rng.normal(0, 1e-4, (len(owners), 4)), Workers()
    )
    assert_array_equal(np.diff(groups)[np.diff(owners) == 0], 0)
    assert groups.max() > 0.7 * n_rows
