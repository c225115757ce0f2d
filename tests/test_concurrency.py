"""Threads, processes, interruptions and long lives."""

import copy
import gc
import multiprocessing
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import cpu_count
from numpy.testing import assert_array_equal
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from subjects import PERIOD, each, rows_for

from sklearn_dens import (
    DensityClassifier,
    DensityImputer,
    DensityOutlierDetector,
    DensityRegressor,
    DiscreteDensity,
    GaussianDensity,
    GradientGMM,
    HistogramDensity,
    KNNClassifier,
    KNNDensity,
    NeighborsTransformer,
    ParzenKDE,
    TableDensity,
    TransformedDensity,
    VonMisesFit,
)
from sklearn_dens._native.threads import Workers, using_threads
from sklearn_dens.distributions import Gaussian

DENSITIES = [
    ParzenKDE(),
    ParzenKDE("scott", "box"),
    KNNDensity(10),
    GaussianDensity(),
    GradientGMM(2, random_state=0),
    VonMisesFit(2, period=PERIOD, random_state=0),
    HistogramDensity(),
    DiscreteDensity("poisson"),
    KNNDensity(10, metric="manhattan"),
    ParzenKDE(metric="haversine", period=360),
    TableDensity(random_state=0),
]
MODELS = [
    *DENSITIES,
    TransformedDensity(GaussianDensity()),
    DensityClassifier(),
    DensityOutlierDetector(),
    DensityImputer(GradientGMM(2, random_state=0)),
    DensityRegressor(GradientGMM(2, random_state=0)),
    KNNClassifier(metric="cosine"),
    NeighborsTransformer(radius=0.02),
]


def many_rows(model, n_rows, seed=0):
    """Return that many rows, but fewer for a model that fits many densities."""
    if isinstance(model, (DensityClassifier, DensityOutlierDetector)):
        n_rows = min(n_rows // 5, 3000)
    elif isinstance(model, (TableDensity, DensityImputer, DensityRegressor)):
        n_rows = min(n_rows, 6000)
    return rows_for(model, n_rows, seed=seed)


def fit(model, X, method="fit"):
    y = X[:, 0] > 5 if is_classifier(model) else np.sin(X[:, 0])
    return getattr(model, method)(X, y)


def answer(model, X):
    """Return what the model is for, as one array."""
    if isinstance(model, DensityImputer):
        X = np.where(np.arange(X.size).reshape(X.shape) % 5, X, np.nan)
    methods = "predict_proba", "score_samples", "predict_interval", "transform"
    found = next(getattr(model, name) for name in methods if hasattr(model, name))(X)
    return np.append(found.data, found.indices) if issparse(found) else found


@each(MODELS)
def test_one_model_serves_many_threads(model):
    def answers(model):
        if not isinstance(model, tuple(map(type, DENSITIES))):
            return [answer(model, X)]
        return answer(model, X), model.score(X), model.sample(50, 0)

    def use(_):
        start.wait()
        return answers(model)

    X, start = many_rows(model, 5000), threading.Barrier(6, timeout=30)
    expected = answers(fit(clone(model), X))
    fit(model, X)  # unused so far, so the threads race to build its search structures
    with ThreadPoolExecutor(6) as pool:
        for each_found in pool.map(use, range(6)):
            for found, wanted in zip(each_found, expected, strict=True):
                assert_array_equal(found, wanted)


@each(MODELS)
def test_the_thread_count_changes_nothing(model):
    X = many_rows(model, 60000)  # enough for the loops to be cut into chunks
    with using_threads(1):
        one = answer(fit(clone(model), X), X)
    with using_threads(3):
        assert_array_equal(answer(fit(model, X), X), one)


# BLAS keeps threads of its own, and Python 3.12 warns of any at a fork.
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@each(MODELS)
def test_a_forked_child_gets_the_parents_answer(model):
    def check():
        assert_array_equal(answer(model, X), expected)
        assert_array_equal(answer(fit(model, X), X), expected)

    X = many_rows(model, 60000)
    with using_threads(2):
        expected = answer(fit(model, X), X)
        child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
        child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_parallel_search_does_not_oversubscribe(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    search = GridSearchCV(
        ParzenKDE(),
        {"bandwidth": [1]},
        scoring=lambda model, X: model._workers().n_threads,
        n_jobs=2,
    )
    assert search.fit(rows_for(None)).best_score_ == max(1, cpu_count() // 2)


@each(MODELS)
def test_ctrl_c_at_any_step_of_a_fit_leaves_the_earlier_model(model, monkeypatch):
    X, others = rows_for(model), many_rows(model, 3000, seed=1) + 1
    expected = answer(fit(model, X), X)
    original, steps, fatal_step = Workers.map, [], None

    def interrupting(*arguments, **options):
        steps.append(None)
        if len(steps) == fatal_step:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments, **options)

    monkeypatch.setattr(Workers, "map", interrupting)
    for method in sorted({"fit", "partial_fit"} & set(dir(model))):
        trial, fatal_step = copy.deepcopy(model), None
        steps.clear()
        fit(trial, others, method)
        for fatal_step in {1, len(steps) // 2 + 1, len(steps)}:  # noqa: B007
            steps.clear()
            with pytest.raises(KeyboardInterrupt):
                fit(model, others, method)
            assert_array_equal(answer(model, X), expected)


def test_ctrl_c_stops_the_other_threads_too():
    started, ended = [], []

    def task(rows):
        started.append(rows)
        if threading.get_ident() == threading.main_thread().ident:
            signal.raise_signal(signal.SIGINT)
        threading.Event().wait(0.05)
        ended.append(rows)

    with pytest.raises(KeyboardInterrupt):
        Workers(2).map(task, 1000, 1e9)
    assert len(ended) + 1 == len(started) < 500


def test_ctrl_c_does_not_wait_for_a_large_factorisation(monkeypatch):
    released, finished = threading.Event(), threading.Event()

    def slow_cholesky(matrix):
        # As in LAPACK, a signal cannot stop this thread; it goes to the main one.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        threading.Event().wait(0.1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait(10)
        finished.set()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        return matrix

    monkeypatch.setattr(np.linalg, "cholesky", slow_cholesky)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        Gaussian(np.zeros(1024), np.eye(1024))
    assert not finished.is_set()
    released.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()


def test_minus_one_thread_means_all_of_them():
    threads = [ParzenKDE(n_threads=n)._workers().n_threads for n in (-1, None)]
    assert threads[0] == threads[1] >= 1


@each(DENSITIES)
def test_memory_stays_flat_over_a_thousand_calls(model):
    X = rows_for(model, 40)
    model.fit(X).score_samples(X)
    tracemalloc.start()
    for _ in range(1000):
        model.score_samples(X[:1])
    gc.collect()
    # Python remembers up to 4,096 names of attributes, and NumPy makes new ones.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 12_500  # a leak of one object a call would be 16,000 or more


@each([ParzenKDE(), KNNDensity(), GradientGMM(2, random_state=0)])
def test_progress_is_shown_only_on_request(model, capsys):
    X = rows_for(model, 500)
    model.fit(X).score_samples(X)
    assert capsys.readouterr().err == ""
    model.set_params(verbose=True).fit(X).score_samples(X)
    assert "it/s" in capsys.readouterr().err


def test_a_failed_allocation_is_a_memory_error():
    with pytest.raises(MemoryError):
        ParzenKDE(1).fit(np.zeros((1, 1))).sample(2**55)
