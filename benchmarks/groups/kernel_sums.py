"""S1 to S3: Gaussian kernel estimates at a given bandwidth."""

from dataclasses import replace
from functools import partial

import numpy as np
import oracles
import peers
from datasets import blobs, shape, sized, split, usual_bandwidth
from harness import FASTEST, Case

import sklearn_dens


def kde_case(X, queries, bandwidth, n_checked=None, **options):
    """Return a fit and its log densities, so far without peers."""
    model = sklearn_dens.ParzenKDE(bandwidth, **options)
    spots = oracles.spot_rows(n_checked or len(queries), len(X))
    expected = oracles.kde(X, queries[spots], bandwidth, model.kernel)
    return Case(
        work=f"KDE, {model.kernel} kernel, fit and score; {shape(X, queries)}",
        ours=lambda: (
            sklearn_dens.ParzenKDE(bandwidth, **options).fit(X).score_samples(queries)
        ),
        peers={},
        error=lambda answer: oracles.gap(answer[spots], expected),
        tolerance=model.rtol + 1e-11,
        input_bytes=X.nbytes + queries.nbytes,
    )


def everyday(d, kind=blobs):
    X, queries = split(kind, 20_000, 5_000, d)
    bandwidth = usual_bandwidth(X)
    return replace(
        kde_case(X, queries, bandwidth),
        peers=peers.kernel_sums(X, queries, bandwidth),
        targets={FASTEST: 10, "KernelDensity": 40},
    )


def million(d):
    X, queries = split(blobs, 10**6, 10**6, d)
    bandwidth, few = usual_bandwidth(X), queries[: sized(2_000)]
    name = f"mlpack, {len(few):,} queries"
    return replace(
        kde_case(X, queries, bandwidth, n_checked=len(few)),
        peers=peers.optional(name, "mlpack", peers.mlpack_kde, X, few, bandwidth),
        targets={FASTEST: 2},
    )


def onto_grid(d, n_nodes, target, **options):
    X, bandwidth = blobs(sized(10**6), d), 0.1
    axes = np.linspace(X.min(axis=0) - 0.3, X.max(axis=0) + 0.3, n_nodes).T
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, d)
    case = kde_case(X, grid, bandwidth, **options)
    return replace(
        case,
        work=f"{case.work} on a grid"
        + "".join(f", {k}={v}" for k, v in options.items()),
        peers=peers.optional("KDEpy FFT", "KDEpy", peers.kdepy_fft, X, grid, bandwidth),
        targets={FASTEST: target},
    )


def rows():
    for d in (1, 2, 3, 8, 32):
        yield f"S1/d{d}", partial(everyday, d)
    for d in (1, 2):
        yield f"S2/d{d}", partial(million, d)
    yield "S3/d1", partial(onto_grid, 1, 4096, target=0.5, rtol=1e-6)
    yield "S3/d2", partial(onto_grid, 2, 256, target=1)
