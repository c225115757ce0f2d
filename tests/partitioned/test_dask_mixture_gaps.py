"""Gaussian mixtures of partitioned rows with gaps."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sklearn_dens.dask as dd
from sklearn_dens import GradientGMM


@pytest.mark.parametrize("arguments", [(1,), (2, "diag"), ("auto",), (2, "auto")])
@pytest.mark.parametrize("n_gaps", [1, 3000])
def test_gaps_are_fitted_as_in_memory(monkeypatch, arguments, n_gaps):
    monkeypatch.setattr("sklearn_dens.dask._sampling.MAX_ROWS", 1000)
    rng = np.random.default_rng(0)
    X = rng.normal([[0], [5]] * 3000, [[1], [2]] * 3000, (6000, 3)) @ np.tri(3)
    X.flat[rng.integers(X.size, size=n_gaps)] = np.nan
    estimator = GradientGMM(*arguments, tol=1e-10, max_components=3, random_state=0)
    model = dd.fit(estimator, da.from_array(X, 3500))
    found = dd.score_samples(model, da.from_array(X, 2500)).compute()
    assert_allclose(found, estimator.fit(X).score_samples(X), atol=1e-3)
