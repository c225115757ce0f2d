"""The default on Dask, where each row borrows its scale from a sample."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_dens import ParzenKDE
from sklearn_dens import dask as dd


@pytest.mark.parametrize(
    "parameters", [{}, {"bounds": (0, None)}, {"metric": "haversine", "period": 1e5}]
)
@pytest.mark.parametrize(("sample_size", "tolerance"), [(6000, 1e-8), (1500, 0.03)])
def test_partitioned_rows_give_the_local_estimate(
    monkeypatch, parameters, sample_size, tolerance
):
    monkeypatch.setattr("sklearn_dens.dask._sampling.MAX_ROWS", sample_size)
    X, fresh = np.random.default_rng(0).lognormal(0, 1.5, (2, 4000, 2))
    model = dd.fit(ParzenKDE(**parameters), da.from_array(X, (1500, 2)))
    found = dd.score_samples(model, da.from_array(fresh)).compute()
    assert_allclose(
        found.mean(), ParzenKDE(**parameters).fit(X).score(fresh), atol=tolerance
    )
