"""S6: exact nearest neighbours; also other K, and rows that are mostly copies."""

from dataclasses import replace
from functools import partial

import numpy as np
import oracles
import peers
from datasets import blobs, duplicates, shape, split
from harness import FASTEST, Case

import sklearn_dens

SIZES = dict.fromkeys((1, 2, 3), (10**6, 200_000))
SIZES |= {8: (10**5, 10_000), 32: (10**5, 5_000), 128: (10**5, 5_000)}


def search_case(X, queries, k):
    spots = oracles.spot_rows(len(queries), len(X))
    expected = oracles.neighbor_distances(X, queries[spots], k)

    def error(answer):
        """Check the distances, and that the indices are of distinct rows that far."""
        distances, indices = (part[spots].reshape(-1, k) for part in answer)
        if any(len(set(row)) < k for row in indices):
            return np.inf
        actual = np.linalg.norm(X[indices] - queries[spots, None], axis=2)
        return max(oracles.gap(distances, expected), oracles.gap(actual, expected))

    return Case(
        work=f"{k} nearest neighbours, build and query; {shape(X, queries)}",
        ours=lambda: sklearn_dens.KNNDensity(k).fit(X).kneighbors(queries),
        peers=peers.neighbor_searches(X, queries, k),
        error=error,
        tolerance=1e-11,
        input_bytes=X.nbytes + queries.nbytes,
        targets={FASTEST: 2},
    )


def standard(d):
    return search_case(*split(blobs, *SIZES[d], d), k=10)


def variation(d, kind=blobs, k=10):
    n_train, n_queries = SIZES[d]
    case = search_case(*split(kind, n_train, min(n_queries, 10**7 // k), d), k)
    return replace(case, peers=peers.contenders(case.peers))


def rows():
    for d in SIZES:
        yield f"S6/d{d}", partial(standard, d)
    for d in (2, 8, 32):
        yield f"neighbors/k1/d{d}", partial(variation, d, k=1)
        yield f"neighbors/k200/d{d}", partial(variation, d, k=200)
        yield f"neighbors/duplicates/d{d}", partial(variation, d, duplicates)
