"""Discrete data, losses, histograms and the meta-estimators, on a million rows."""

from fnmatch import fnmatchcase
from itertools import chain

import counterparts
import numpy as np
from datasets import blobs, shape, split, usual_bandwidth
from harness import Case, Peer
from sklearn.neighbors import KernelDensity

import sklearn_dens

from . import real_tables, wide, wide_distributions

# The rows of the wide group that belong here too.
SHARED = [
    *("Bernoulli.*", "Binomial.*", "Categorical.*", "Multinomial.*", "Poisson.*"),
    *("*cross_entropy*", "poisson_loss*", "DiscreteDensity*", "HistogramDensity*"),
    *("CircularEncoder.*", "DensityClassifier.*", "DensityOutlierDetector.*"),
]


def default_classifier():
    """Return a case in which the peer is spared the search for bandwidths."""
    X, queries = split(blobs, 10**6, 300, 2)
    y, expected = ((np.sin(z.sum(axis=1)) > 0).astype(int) for z in (X, queries))
    peer = counterparts.Bayes(lambda: KernelDensity(bandwidth=usual_bandwidth(X)))

    each_class = Peer(lambda: peer.fit(X, y).predict(queries))
    return Case(
        work=f"DensityClassifier(), fit and predict; {shape(X, queries)}",
        ours=lambda: sklearn_dens.DensityClassifier().fit(X, y).predict(queries),
        peers={"KernelDensity per class": each_class},
        error=lambda labels: np.mean(labels != expected),
        error_origin="KernelDensity per class",
        tolerance=0.03,
        input_bytes=X.nbytes,
    )


def default_detector():
    return real_tables.detection(*split(blobs, 10**6, 100_000, 2))


def rows():
    for row, case in chain(wide_distributions.rows(), wide.rows()):
        if any(fnmatchcase(row, f"wide/{pattern}/1e6/array") for pattern in SHARED):
            yield f"catalogue/{row.split('/')[1]}", case
    yield "catalogue/DensityClassifier.default", default_classifier
    yield "catalogue/DensityOutlierDetector.default", default_detector
