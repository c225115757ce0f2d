"""R9: neighbours by other metrics, within a radius, and as graphs.

Where a metric is Euclidean after a map of the rows, the peers may use that map.
"""

from functools import partial

import numpy as np
import oracles
import peers
import tables
from datasets import blobs, shape, sized, split
from harness import FASTEST, Case, Peer
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import NearestNeighbors

import sklearn_dens

K = 10
MEAN_IN_RADIUS = 30
POWERS = {"manhattan": 1, "chebyshev": np.inf, "minkowski": 3}
MAPPED = "seuclidean", "mahalanobis", "cosine"
TARGETS = {FASTEST: 3}


def problem(d):
    """Return places on the globe, three columns of diamonds, or patches of a photo."""
    if d == 2:
        return [np.arctan(rows / 4) * [1, 2] for rows in split(blobs, 45_000, 8_000, 2)]
    if d == 3:
        X, n, n_queries = tables.standardised("diamonds")[:, [0, 1, 3]], 45_000, 8_000
    else:
        X, n, n_queries = tables.standardised("patches")[:, :d], 20_000, 2_000
    return X[: sized(n)].copy(), X[-sized(n_queries) :].copy()


def plain_distances(metric, X, queries):
    if metric == "haversine":
        return haversine_distances(queries, X)
    options = {
        "minkowski": {"p": POWERS["minkowski"]},
        "seuclidean": {"V": X.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(X.T))},
    }
    name = "cityblock" if metric == "manhattan" else metric
    return cdist(queries, X, name, **options.get(metric, {}))


def to_euclidean(metric, X, rows):
    if metric == "seuclidean":
        return rows / X.std(axis=0)
    if metric == "mahalanobis":
        return rows @ np.linalg.cholesky(np.linalg.inv(np.cov(X.T)))
    if metric == "cosine":
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)
    (cos_lat, cos_lon), (sin_lat, sin_lon) = np.cos(rows.T), np.sin(rows.T)
    return np.column_stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])


def scipy_search(X, queries, p):
    return peers.scipy_tree(X).query(queries, K, p=p, workers=-1)


def sklearn_search(X, queries, p):
    return NearestNeighbors(n_neighbors=K, p=p, n_jobs=-1).fit(X).kneighbors(queries)


def faiss_search(faiss, X, queries, p):
    named = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}
    metric = named.get(p, faiss.METRIC_Lp)
    return faiss.knn(queries.astype("f4"), X.astype("f4"), K, metric, metric_arg=p)


def searches(metric, X, queries):
    p = POWERS.get(metric, 2)

    def run(search, *library):
        if metric in (*POWERS, "euclidean"):
            return search(*library, X, queries, p)
        return search(*library, *(to_euclidean(metric, X, z) for z in (X, queries)), p)

    found = {"cKDTree": Peer(partial(run, scipy_search))}
    found["scikit-learn"] = Peer(partial(run, sklearn_search))
    if X.shape[1] > 3:
        found |= peers.optional("faiss", "faiss", partial(run, faiss_search))
    for name, peer in found.items():
        peer.checked = False
        peer.slow = metric == "minkowski" and name != "cKDTree"
    return found


def nearest(metric, d):
    X, queries = problem(d)
    spots = oracles.spot_rows(len(queries), len(X) * d)
    distances = plain_distances(metric, X, queries[spots])
    expected = np.sort(distances, axis=1)[:, :K]
    options = {"p": POWERS[metric]} if metric == "minkowski" else {}

    def ours():
        model = sklearn_dens.KNNDensity(K, metric=metric, **options)
        return model.fit(X).kneighbors(queries)

    def error(answer):
        stated, indices = (part[spots] for part in answer)
        actual = np.take_along_axis(distances, indices, axis=1)
        if metric in ("seuclidean", "mahalanobis"):  # variances over N or N - 1
            stated = stated * expected.sum() / stated.sum()
        return max(oracles.gap(stated, expected), oracles.gap(actual, expected))

    return Case(
        work=f"{K} neighbours, {metric}, build and query; {shape(X, queries)}",
        ours=ours,
        peers=searches(metric, X, queries),
        error=error,
        tolerance=1e-9,
        input_bytes=X.nbytes + queries.nbytes,
        targets=TARGETS,
    )


def scipy_pairs(X, queries, radius):
    tree, others = peers.scipy_tree(X), peers.scipy_tree(queries)
    return others.sparse_distance_matrix(tree, radius, output_type="ndarray")


def faiss_pairs(faiss, X, queries, radius):
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X.astype("f4"))
    return index.range_search(queries.astype("f4"), radius**2)


def listing(method, d):
    """Return a radius query or a graph. SciPy and faiss only find the pairs."""
    X, queries = problem(d)
    spots = oracles.spot_rows(len(queries), len(X))
    distances = np.sort(cdist(queries[spots], X), axis=1)
    if method == "kneighbors_graph":
        options, expected = {"n_neighbors": K}, distances[:, :K]
        others = searches("euclidean", X, queries)
    else:
        radius = np.quantile(distances, MEAN_IN_RADIUS / len(X)) * (1 + 1e-6)
        options, expected = {"radius": radius}, [r[r <= radius] for r in distances]
        others = {"cKDTree": Peer(partial(scipy_pairs, X, queries, radius))}
        if d > 3:
            others |= peers.optional("faiss", "faiss", faiss_pairs, X, queries, radius)
    if method.endswith("graph"):
        options["mode"] = "distance"

    def run(model):
        return getattr(model.fit(X), method)(queries, **options)

    def error(answer):
        if method.endswith("graph"):
            graph = csr_array(answer)
            answer = [np.split(graph.data, graph.indptr[1:-1])]
        found = [np.sort(answer[0][i]) for i in spots]
        if list(map(len, found)) != list(map(len, expected)):
            return np.inf
        return oracles.gap(np.concatenate(found), np.concatenate(expected))

    for peer in others.values():
        peer.checked = False
    others["scikit-learn"] = Peer(lambda: run(NearestNeighbors(n_jobs=-1)))
    return Case(
        work=f"{method}, build and query; {shape(X, queries)}",
        ours=lambda: run(sklearn_dens.KNNDensity(K)),
        peers=others,
        error=error,
        tolerance=1e-9,
        input_bytes=X.nbytes + queries.nbytes,
        targets=TARGETS,
    )


def rows():
    yield "R9/haversine", partial(nearest, "haversine", 2)
    for d in (3, 32):
        for metric in (*POWERS, *MAPPED):
            yield f"R9/{metric}/d{d}", partial(nearest, metric, d)
        for method in (
            "radius_neighbors",
            "radius_neighbors_graph",
            "kneighbors_graph",
        ):
            yield f"R9/{method}/d{d}", partial(listing, method, d)
