"""S9: one row through a fitted model, where overhead is everything."""

from functools import partial

import oracles
from datasets import blobs, shape, split, usual_bandwidth
from harness import FASTEST, Case, Peer
from scipy.spatial.distance import cdist
from sklearn.neighbors import KernelDensity, KNeighborsClassifier

import sklearn_dens

from .parametric import mixture_scores

TARGET = 1.5


def problem():
    return split(blobs, 4_000, 1, 2)


def one_row(work, method, ours, peer, X, row, expected):
    return Case(
        work=f"{work}, {method} of one row; fitted to {shape(X)}",
        ours=partial(getattr(ours, method), row),
        peers={type(peer).__name__: Peer(partial(getattr(peer, method), row))},
        error=partial(oracles.gap, expected=expected),
        tolerance=1.1e-10,
        input_bytes=X.nbytes,
        targets={FASTEST: TARGET},
    )


def kde():
    X, row = problem()
    bandwidth = usual_bandwidth(X)
    ours = sklearn_dens.ParzenKDE(bandwidth).fit(X)
    peer = KernelDensity(bandwidth=bandwidth).fit(X)
    expected = oracles.kde(X, row, bandwidth)
    return one_row("KDE", "score_samples", ours, peer, X, row, expected)


def classifier():
    X, row = problem()
    y = (X[:, 0] * 10).astype(int) % 2
    ours, peer = (
        sklearn_dens.KNNClassifier().fit(X, y),
        KNeighborsClassifier().fit(X, y),
    )
    expected = y[cdist(row, X)[0].argsort()[:5]].mean().round()
    return one_row("5-neighbour classifier", "predict", ours, peer, X, row, expected)


def rows():
    yield "S9/kde", kde
    yield "S9/classifier", classifier
    yield "S9/mixture", lambda: mixture_scores(problem()[0], 1, TARGET)
