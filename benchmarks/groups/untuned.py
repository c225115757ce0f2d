"""S1 and S6 on data other than the blobs that the code was tuned on."""

from dataclasses import replace
from functools import partial

import peers
from datasets import heavy_tailed, photograph, rounded, thin_curve, uniform

from . import kernel_sums, neighbors


def kde(d, kind):
    case = kernel_sums.everyday(d, kind)
    return replace(case, peers=peers.contenders(case.peers))


def rows():
    for row, case, dimensions in [
        ("S1", kde, (1, 2, 3, 8)),
        ("S6", neighbors.variation, (2, 8, 32)),
    ]:
        for kind in (uniform, heavy_tailed, rounded, thin_curve, photograph):
            for d in dimensions:
                yield f"untuned/{row}/{kind.__name__}/d{d}", partial(case, d, kind)
