"""The same fits on worker processes, which can be lost and can run out of memory."""

import os
from functools import partial
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import sklearn_dens.dask as dd
from sklearn_dens import (
    DiscreteDensity,
    GaussianDensity,
    GradientGMM,
    HistogramDensity,
    KNNClassifier,
    KNNDensity,
    ParzenKDE,
    TableDensity,
    VonMisesFit,
)
from sklearn_dens.dask import _sampling

MEMORY_LIMIT = 600 * 2**20

RNG = np.random.default_rng(0)
LABELS = RNG.integers(2, size=3000)
ROWS = (RNG.normal(size=(3000, 2)) + 4 * LABELS[:, None]).round(2)
WEIGHTS = RNG.integers(3, size=3000) / 4096


def start_cluster(scratch):
    """Return a cluster that shares no port or folder with another test process."""
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=MEMORY_LIMIT,
        local_directory=str(scratch),
    )


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # With no disk to spill to, a worker that holds too much is ended.
    remedies = [f"distributed.worker.memory.{x}" for x in ("target", "spill", "pause")]
    forked = {"distributed.worker.multiprocessing-method": "forkserver"}
    with (
        mock.patch.dict(os.environ),  # where Dask leaves OMP_NUM_THREADS=1
        dask.config.set(dict.fromkeys(remedies, False) | forked),
        pytest.MonkeyPatch.context() as patch,
    ):
        # Workers, and those that replace them, fork from a process that has imported
        # these. It must not start in the checkout, where nothing is compiled.
        get_mp_context().set_forkserver_preload(["distributed", "sklearn_dens.dask"])
        patch.chdir(scratch := tmp_path_factory.mktemp("workers"))
        with start_cluster(scratch) as cluster, Client(cluster) as client:
            yield client


def worker_ids(client):
    client.wait_for_workers(2, timeout=60)
    return set(client.run(os.getpid).values())


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianDensity(),
        VonMisesFit(period=12),
        DiscreteDensity(),
        HistogramDensity(),
        ParzenKDE(),
        KNNDensity(),
    ],
    ids=repr,
)
def test_densities_equal_the_local_ones(client, estimator):
    X = da.from_array(ROWS, (1000, 1))
    model = dd.fit(clone(estimator), X, sample_weight=da.from_array(WEIGHTS, 700))
    expected = clone(estimator).fit(ROWS, None, WEIGHTS).score_samples(ROWS)
    assert_allclose(dd.score_samples(model, X).compute(), expected, rtol=1e-8)


def test_predictions_equal_the_local_ones(client):
    X = client.persist(da.from_array(ROWS, 1000))
    model = dd.fit(KNNClassifier(), X, da.from_array(LABELS, 700))
    expected = KNNClassifier().fit(ROWS, LABELS).predict(ROWS + 2)
    assert_array_equal(dd.predict(model, X + 2).compute(), expected)


@pytest.mark.parametrize(
    ("estimator", "n_passes", "atol"),
    [
        # Three passes count and sample; the fifth is in the middle of the ascent.
        (GradientGMM(2, tol=1e-10, random_state=0), 5, 1e-3),
        (TableDensity(random_state=0), 2, None),
        (ParzenKDE(), 2, None),
    ],
    ids=repr,
)
def test_a_lost_worker_changes_nothing(
    client, tmp_path, monkeypatch, estimator, n_passes, atol
):
    monkeypatch.setattr(_sampling, "MAX_ROWS", 500)

    def read(fatal_pass, block, block_id=None):
        """End the worker, once, when it reads the last block in a given pass."""
        if block_id[0] == 3:
            with open(tmp_path / "reads", "ab") as reads:
                reads.write(b".")
                is_fatal = reads.tell() == fatal_pass
            if is_fatal:
                os._exit(1)
        return block

    X = da.from_array(ROWS, (750, 2))
    calm, before = dd.fit(clone(estimator), X), worker_ids(client)
    fatal = X.map_blocks(partial(read, n_passes), meta=ROWS[:0])
    scores = dd.score_samples(model := dd.fit(clone(estimator), fatal), X).compute()
    assert len(worker_ids(client) - before) == 1
    assert_array_equal(scores, dd.score_samples(calm, X).compute())
    if atol is not None:
        assert (tmp_path / "reads").stat().st_size > 7
        assert_array_equal(model.covariances_, calm.covariances_)
        assert_array_equal(model.loss_curve_, calm.loss_curve_)
        assert_allclose(
            scores, clone(estimator).fit(ROWS).score_samples(ROWS), atol=atol
        )


@pytest.mark.parametrize(
    "estimator", [GaussianDensity("diag"), ParzenKDE(1.0)], ids=repr
)
def test_more_data_than_a_worker_can_hold(client, estimator):
    n_blocks, tile = 40, ROWS[:2048].reshape(64, 64)

    def make(block_id=None):
        return np.tile(tile + block_id[0], (512, 1))

    X = da.map_blocks(make, chunks=((64 * 512,) * n_blocks, (64,)), meta=tile[:0])
    assert X.nbytes > MEMORY_LIMIT
    before = worker_ids(client)
    scores = dd.score_samples(dd.fit(clone(estimator), X), tile[:3]).compute()
    assert worker_ids(client) == before
    distinct = np.vstack([tile + i for i in range(n_blocks)])
    expected = clone(estimator).fit(distinct).score_samples(tile[:3])
    assert_allclose(scores, expected, rtol=1e-6)
