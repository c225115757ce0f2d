"""The direct kernel sum against the hardware, with nothing to prune."""

from dataclasses import replace
from functools import partial

from datasets import blobs, shape, split
from harness import FASTEST, Peer

from sklearn_dens._native import dispatch

from .kernel_sums import kde_case

# The most float64 pairs that one core sums in a second, with 8 lanes. It is taken
# to be proportional to the lanes. Our rate is the row's ratio times the figure.
PAIRS_A_SECOND = {2: 3.0e9, 8: 2.2e9, 32: 1.2e9}
LANES = {"avx512": 8, "avx2": 4, "baseline": 2}


def direct_sum(d, n_threads):
    X, queries = split(blobs, 20_000, 10_000, d)
    case = kde_case(X, queries, 30.0, rtol=0, n_threads=n_threads)
    work = f"Direct sum, n_threads={n_threads}; {shape(X, queries)}"
    return replace(case, work=work), len(X) * len(queries)


def one_core(d):
    case, n_pairs = direct_sum(d, n_threads=1)
    rate = PAIRS_A_SECOND[d] * LANES[dispatch.target] / 8
    ceiling = Peer(None, factor=n_pairs / rate, own=True)
    peers = {f"{rate / 1e9:g} billion pairs/s": ceiling}
    return replace(case, peers=peers, targets={FASTEST: 0.7})


def two_threads(d):
    (one, _), (two, _) = direct_sum(d, n_threads=1), direct_sum(d, n_threads=2)
    peers = {"ours, one thread": Peer(one.ours, own=True)}
    return replace(two, peers=peers, targets={FASTEST: 1.8})


def rows():
    for d in PAIRS_A_SECOND:
        yield f"limit/d{d}", partial(one_core, d)
    yield "limit/threads", partial(two_threads, 8)
