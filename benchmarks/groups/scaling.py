"""Time against N: from 100,000 rows to a million, and the curves for the plot."""

from dataclasses import replace
from functools import partial

import peers
from datasets import angles, blobs, correlated, label, sized, split, usual_bandwidth
from harness import FASTEST, Peer

from . import bandwidths, kernel_sums, neighbors, parametric

# The most pairs that a peer sums in seconds.
PAIRS_AT_MOST = {
    "mlpack": 1e10,
    "blocked NumPy": 1e9,
    "KernelDensity": 1e8,
    "gaussian_kde": 1e8,
}


def kde(d, n):
    X, queries = split(blobs, n, n, d)
    job = X, queries, usual_bandwidth(X)
    able = {
        name: peer
        for name, peer in peers.kernel_sums(*job).items()
        if n * n <= PAIRS_AT_MOST[name]
    }
    return replace(kernel_sums.kde_case(*job), peers=able)


def search(d, n):
    return neighbors.search_case(*split(blobs, n, n // 5, d), k=10)


def bandwidth_search(n):
    return bandwidths.searching_fit(*split(blobs, n, 2_000, 2), peers={}, target=1)


def mixture_fit(n):
    """Return one fit, which must be as likely as scikit-learn's default one."""
    case = parametric.mixture_fit(blobs(sized(n), 2), n_seeds=1)
    peer = {parametric.DEFAULT: case.peers[parametric.DEFAULT]}
    return replace(case, peers=peer, error_origin=parametric.DEFAULT, tolerance=0.01)


GROWING = {
    **{f"kde/d{d}": partial(kde, d) for d in (1, 2)},
    **{f"neighbors/d{d}": partial(search, d) for d in (1, 2, 3)},
    "fit/kde": bandwidth_search,
    "fit/mixture": mixture_fit,
    "fit/gaussian": lambda n: parametric.gaussian_fit(correlated(sized(n), 10)),
    "fit/von_mises": lambda n: parametric.von_mises_fit(angles(sized(n), 1)),
}
CURVES = {
    "kde": ("Gaussian KDE in 2-D, N queries", partial(kde, 2)),
    "neighbors": ("10 neighbours in 3-D, N/5 queries", partial(search, 3)),
    "mixture": ("Fit of 8 Gaussians in 2-D", mixture_fit),
}


def tenfold(build):
    small, large = build(10**5), build(10**6)
    name = "15 x a tenth of the rows"
    allowed = {name: Peer(small.ours, factor=15, checked=False, own=True)}
    if large.error_origin:
        allowed[large.error_origin] = large.peers[large.error_origin]
    return replace(large, peers=allowed, targets={name: 1})


def curve_point(title, build, n):
    case = build(n)
    return replace(case, work=f"{title}; N = {sized(n):,}", targets={FASTEST: 1})


def rows():
    for name, build in GROWING.items():
        yield f"scaling/{name}", partial(tenfold, build)
    for name, (title, build) in CURVES.items():
        for n in (1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 10**6):
            yield f"curve/{name}/{label(n)}", partial(curve_point, title, build, n)
