"""Other libraries' kernel sums and neighbour searches, each at its fastest.

Every function takes float64 rows, does the whole job (build and query), and uses
all cores if its library can. mlpack's KDE, KDEpy, KernelDensity and gaussian_kde
have no threads.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from harness import Peer
from joblib import cpu_count
from scipy.spatial import cKDTree
from scipy.stats import gaussian_kde
from sklearn.neighbors import KernelDensity, NearestNeighbors
from threadpoolctl import ThreadpoolController

N_CORES = cpu_count()
controller = cache(ThreadpoolController)


def optional(name, module, function, *args):
    """Return {name: peer} if the library is installed, and import it untimed."""
    if find_spec(module.partition(".")[0]) is None:
        return {}
    return {name: Peer(partial(function, import_module(module), *args))}


def log(density):
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(density)


def kernel_density(X, queries, bandwidth, **options):
    return KernelDensity(bandwidth=bandwidth, **options).fit(X).score_samples(queries)


def scipy_kde(X, queries, bandwidth):
    model = gaussian_kde(X.T)
    # No parameter gives a round kernel. The time is the same for any shape.
    model.cho_cov = bandwidth * np.eye(X.shape[1])
    return log(model.pdf(queries.T))  # faster than logpdf


def mlpack_kde(mlpack, X, queries, bandwidth):
    result = mlpack.kde(
        reference=X,
        query=queries,
        bandwidth=bandwidth,
        rel_error=1e-6,
        copy_all_inputs=True,  # or its tree reorders our arrays
    )
    return log(result["predictions"])


def kdepy_fft(kdepy, X, grid, bandwidth):
    return log(kdepy.FFTKDE(bw=bandwidth).fit(X).evaluate(grid))


def blocked_numpy(X, queries, bandwidth):
    """Return log-sum-exps of matrix products, in blocks that stay in the cache."""
    n, d = X.shape
    X, queries = X / bandwidth, queries / bandwidth
    right = np.vstack([X.T, -(X**2).sum(axis=1) / 2])
    left = np.column_stack([queries, np.ones(len(queries))])

    def log_sums(block):
        terms = block @ right
        top = terms.max(axis=1, keepdims=True)
        terms -= top
        np.maximum(terms, -700, out=terms)  # exp is slow where it underflows
        return np.log(np.exp(terms, out=terms).sum(axis=1)) + top[:, 0]

    step = max(16, 320_000 // n)
    blocks = (left[i : i + step] for i in range(0, len(left), step))
    with controller().limit(limits=1), ThreadPoolExecutor(N_CORES) as pool:
        sums = np.concatenate(list(pool.map(log_sums, blocks)))
    constant = np.log(n) + d * np.log(bandwidth * np.sqrt(2 * np.pi))
    return sums - (queries**2).sum(axis=1) / 2 - constant


def kernel_sums(X, queries, bandwidth):
    """Return the peers that compute Gaussian log densities at any points."""
    job = X, queries, bandwidth
    peers = optional("mlpack", "mlpack", mlpack_kde, *job)
    for peer in peers.values():
        peer.slow = X.shape[1] > 3
    return peers | {
        "blocked NumPy": Peer(partial(blocked_numpy, *job)),
        "KernelDensity": Peer(partial(kernel_density, *job), slow=True),
        "gaussian_kde": Peer(partial(scipy_kde, *job), slow=True),
    }


def scipy_tree(X):
    careful = X.shape[1] > 3  # in fewer dimensions, the build is most of the time
    return cKDTree(X, balanced_tree=careful, compact_nodes=careful)


def scipy_search(X, queries, k):
    return scipy_tree(X).query(queries, k, workers=-1)


def pykdtree_search(kdtree, X, queries, k):
    return kdtree.KDTree(X).query(queries, k)


def nanoflann_search(pynanoflann, X, queries, k):
    tree = pynanoflann.KDTree(k)
    tree.fit(X)
    return tree.kneighbors(queries, n_jobs=N_CORES)


def faiss_search(faiss, X, queries, k):
    squares, indices = faiss.knn(queries.astype("f4"), X.astype("f4"), k)
    return np.sqrt(squares), indices


def sklearn_search(X, queries, k):
    return NearestNeighbors(n_neighbors=k, n_jobs=-1).fit(X).kneighbors(queries)


def sklearnex_search(neighbors, X, queries, k):
    return neighbors.NearestNeighbors(n_neighbors=k).fit(X).kneighbors(queries)


def neighbor_searches(X, queries, k):
    """Return the exact searches that suit the dimension; faiss is in float32."""
    job, d = (X, queries, k), X.shape[1]
    peers = {"scikit-learn": Peer(partial(sklearn_search, *job))}
    peers |= optional("sklearnex", "sklearnex.neighbors", sklearnex_search, *job)
    if d >= 8:
        peers |= optional("faiss", "faiss", faiss_search, *job)
    if d <= 16:
        for name, peer in peers.items():
            peer.slow = d <= 3 or name != "sklearnex"
        peers["cKDTree"] = Peer(partial(scipy_search, *job))
        peers |= optional("pykdtree", "pykdtree.kdtree", pykdtree_search, *job)
        peers |= optional("nanoflann", "pynanoflann", nanoflann_search, *job)
    return peers


def contenders(peers):
    """Leave out the peers that are far from the fastest."""
    return {name: peer for name, peer in peers.items() if not peer.slow}
