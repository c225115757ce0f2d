"""The other kernels, bounds and periods, against KernelDensity."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import oracles
import peers
from datasets import angles, blobs, shape, split, usual_bandwidth
from harness import FASTEST, Peer

from .kernel_sums import kde_case

# A parameter, and the images of a column in [0, 2 pi] that have the same effect.
EDGES = {
    "bounds": ((0, 2 * np.pi), [lambda x: x, lambda x: -x, lambda x: 4 * np.pi - x]),
    "period": (
        2 * np.pi,
        [lambda x: x, lambda x: x - 2 * np.pi, lambda x: x + 2 * np.pi],
    ),
}


def sklearn_box(X, queries, side):
    """Return the box estimate: a tophat of another metric, normalised as a ball."""
    d = X.shape[1]
    ball = peers.kernel_density(
        X, queries, side / 2, kernel="tophat", metric="chebyshev"
    )
    return ball + np.log(oracles.ball_volume(d) / 2**d)


def other_kernel(kernel, d):
    X, queries = split(blobs, 20_000, 5_000, d)
    bandwidth = 2 * usual_bandwidth(X)  # these are narrower than the Gaussian
    peer = partial(peers.kernel_density, kernel=kernel)
    peer = partial(sklearn_box if kernel == "box" else peer, X, queries, bandwidth)
    return replace(
        kde_case(X, queries, bandwidth, kernel=kernel),
        peers={"KernelDensity": Peer(peer)},
        targets={FASTEST: 10},
    )


def with_edges(parameter, d):
    def near_an_edge(n, d):
        return (angles(n, d) - 2.5) % (2 * np.pi)

    X, queries = split(near_an_edge, 20_000, 2_000, d)
    bandwidth, (value, maps) = usual_bandwidth(X), EDGES[parameter]
    images = np.vstack(
        [
            np.column_stack([image(x) for image, x in zip(choice, X.T, strict=True)])
            for choice in product(maps, repeat=d)
        ]
    )
    log_copies = d * np.log(len(maps))
    spots = oracles.spot_rows(len(queries), len(images))
    expected = oracles.kde(images, queries[spots], bandwidth) + log_copies
    peer = Peer(lambda: peers.kernel_density(images, queries, bandwidth) + log_copies)
    return replace(
        kde_case(X, queries, bandwidth, **{parameter: value}),
        work=f"KDE with {parameter}, fit and score; {shape(X, queries)}",
        peers={"KernelDensity on images": peer},
        error=lambda answer: oracles.gap(answer[spots], expected),
        targets={FASTEST: 10},
    )


def rows():
    for kernel in oracles.LOG_KERNELS:
        for d in (1, 2, 8) * (kernel != "gaussian"):
            yield f"kernels/{kernel}/d{d}", partial(other_kernel, kernel, d)
    for parameter, d in product(EDGES, (1, 2)):
        yield f"kernels/{parameter}/d{d}", partial(with_edges, parameter, d)
