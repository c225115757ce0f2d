"""Discrete data, losses, histograms and the meta-estimators, on a million rows."""

from fnmatch import fnmatchcase
from itertools import chain

import counterparts
import numpy as np
import oracles
from datasets import blobs, shape, split, usual_bandwidth
from harness import Case, Peer
from sklearn.neighbors import KernelDensity, LocalOutlierFactor

import sklearn_dens

from . import wide, wide_distributions

# The rows of the wide group that belong here too.
SHARED = [
    *("Bernoulli.*", "Binomial.*", "Categorical.*", "Multinomial.*", "Poisson.*"),
    *("*cross_entropy*", "poisson_loss*", "DiscreteDensity*", "HistogramDensity*"),
    *("CircularEncoder.*", "DensityClassifier.*", "DensityOutlierDetector.*"),
]


def default_classifier():
    """Return a case in which the peer is spared the search for bandwidths."""
    X, queries = split(blobs, 10**6, 300, 2)
    y = (np.sin(X[:, 0] + X[:, 1]) > 0).astype(int)
    peer = counterparts.Bayes(lambda: KernelDensity(bandwidth=usual_bandwidth(X)))

    def ours():
        model = sklearn_dens.DensityClassifier().fit(X, y)
        return model, model.predict_proba(queries)

    def error(answer):
        model, probabilities = answer
        each = (counterparts.DirectKDE(kde.bandwidth_) for kde in model.estimators_)
        oracle = counterparts.Bayes(each.__next__).fit(X, y)
        return oracles.gap(probabilities[:16], oracle.predict_proba(queries[:16]))

    each_class = Peer(lambda: peer.fit(X, y).predict_proba(queries), checked=False)
    return Case(
        work=f"Default DensityClassifier, fit and predict_proba; {shape(X, queries)}",
        ours=ours,
        peers={"KernelDensity per class": each_class},
        error=error,
        tolerance=1e-9,
        input_bytes=X.nbytes,
    )


def default_detector():
    """Return a case whose error is in the share of fresh rows that are flagged."""
    X, queries = split(blobs, 10**6, 100_000, 2)
    peer = LocalOutlierFactor(novelty=True, contamination=0.05, n_jobs=-1)
    return Case(
        work=f"Default DensityOutlierDetector, fit and predict; {shape(X, queries)}",
        ours=lambda: sklearn_dens.DensityOutlierDetector().fit(X).predict(queries),
        peers={"LocalOutlierFactor": Peer(lambda: peer.fit(X).predict(queries))},
        error=lambda flags: abs(np.mean(flags == -1) - 0.05),
        tolerance=0.005 + 1 / np.sqrt(len(queries)),
        input_bytes=X.nbytes + queries.nbytes,
    )


def rows():
    for row, case in chain(wide_distributions.rows(), wide.rows()):
        if any(fnmatchcase(row, f"wide/{pattern}/1e6/array") for pattern in SHARED):
            yield f"catalogue/{row.split('/')[1]}", case
    yield "catalogue/DensityClassifier.default", default_classifier
    yield "catalogue/DensityOutlierDetector.default", default_detector
