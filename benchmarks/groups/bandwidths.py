"""S4 and S5: choosing the bandwidth."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import oracles
from datasets import blobs, shape, split
from harness import FASTEST, Case, Peer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KernelDensity

import sklearn_dens

GRID = np.geomspace(0.05, 2, 20)
N_FOLDS = 5


def grid_search(estimator, X, n_jobs=None):
    search = GridSearchCV(estimator, {"bandwidth": GRID}, cv=N_FOLDS, n_jobs=n_jobs)
    return search.fit(X).cv_results_["mean_test_score"]


@cache
def shared_problem():
    X, held_out = split(blobs, 4_000, 2_000, 2)
    grid_search(KernelDensity(), X[:50], n_jobs=-1)  # start the worker processes
    fold_size = len(X) / N_FOLDS  # its score is a total, and ours a mean
    peer = Peer(lambda: grid_search(KernelDensity(), X, n_jobs=-1) / fold_size)
    return X, held_out, {"KernelDensity search": peer}


def searched_by_grid():
    X, _, peers = shared_problem()
    folds = KFold(N_FOLDS).split(X)
    expected = np.mean([oracles.kde(X[a], X[b], GRID[0]).mean() for a, b in folds])
    return Case(
        work=f"GridSearchCV, {len(GRID)} bandwidths, {N_FOLDS} folds; {shape(X)}",
        ours=lambda: grid_search(sklearn_dens.ParzenKDE(), X),
        peers=peers,
        error=lambda scores: oracles.gap(scores[0], expected),
        tolerance=1e-10,
        input_bytes=X.nbytes,
        targets={FASTEST: 10},
    )


def searching_fit(X, held_out, peers, target):
    def error(model):
        """Check the densities, and that half or twice the bandwidth is no better."""
        spots = held_out[oracles.spot_rows(len(held_out), len(X))]
        expected = oracles.kde(X, spots, model.bandwidth_)
        half, chosen, twice = (
            sklearn_dens.ParzenKDE(factor * model.bandwidth_).fit(X).score(held_out)
            for factor in (0.5, 1, 2)
        )
        regret = max(half, twice) - chosen - 0.02  # less the noise of held-out rows
        return max(oracles.gap(model.score_samples(spots), expected), regret)

    return Case(
        work=f"KDE, fit with a leave-one-out search; {shape(X)}",
        ours=lambda: sklearn_dens.ParzenKDE("loo").fit(X),
        peers=peers,
        error=error,
        tolerance=1.1e-10,
        input_bytes=X.nbytes,
        targets={FASTEST: target},
    )


def search_against_grid():
    X, held_out, peers = shared_problem()
    # The peer's answer is not a model, so `error` cannot judge it.
    unchecked = {name: replace(peer, checked=False) for name, peer in peers.items()}
    return searching_fit(X, held_out, unchecked, target=100)


def search_against_scoring(n, d):
    X, held_out = split(blobs, n, 2_000, d)
    bandwidth = sklearn_dens.ParzenKDE("loo").fit(X).bandwidth_
    scoring = Peer(
        lambda: sklearn_dens.ParzenKDE(bandwidth).fit(X).score_samples(X),
        factor=5,
        checked=False,
        own=True,
    )
    return searching_fit(X, held_out, {"5 x scoring those rows": scoring}, target=1)


def rows():
    yield "S4/grid", searched_by_grid
    yield "S4/loo", search_against_grid
    yield "S5/d2", partial(search_against_scoring, 10**6, 2)
    yield "S5/d8", partial(search_against_scoring, 10**5, 8)
