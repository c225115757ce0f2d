"""The weight of the tail: how often a new row falls where no kernel reaches.

Among independent rows that is about once in n. But the rows of a slowly mixing chain,
or of a sensor, vouch for their neighbours in time. The kernels then trace a path that
the next run will not take, and leave-one-out cannot see it.

It shows without the order of the rows, if each is held out with its nearest ones. The
widest gap that chance leaves among n independent rows would hold about log n of them,
so kernels that suit such rows bridge a hole of that size. Those on a path do not.
"""

from __future__ import annotations

import math

import numpy as np

from .._data.nearest import nearest
from .._data.weights import thin_out
from .._typing import FloatArray
from .leave_one_out import Kernel, LeaveOneOut

# In log n rows. At 1, chains in three columns lose another half nat; at 2, a tenth of a
# noisy Swiss roll counts as isolated.
_HOLE = 1.5
# Independent rows on a curve look just like a path. They then lose 0.22 nats.
_MOST_SHARE = 0.2
_N_TESTED = 256  # rows, which show the share closely enough for its logarithm
_NEIGHBORS = 64  # of each; if these do not reach it, farther ones will not


def isolated_share(
    criterion: LeaveOneOut, kernel: Kernel, centres: FloatArray
) -> float:
    """Return the share of the rows that a hole around them leaves to the tail."""
    space, (_, weights, counts, _) = criterion.space, criterion.observations
    tested, shares = thin_out(criterion.shares, _N_TESTED)
    points, queries = (
        space.unrolled(kernel.along_axes(rows), kernel.widths)
        for rows in (centres, criterion.rows[criterion.held_out[tested]])
    )
    count = min(_NEIGHBORS, len(points))
    places, distances = nearest(points, queries, count, criterion.workers)
    hole = 1 + _HOLE * math.log(criterion.size)  # in observations, with the row itself
    outside = ((counts[places].cumsum(axis=1) - hole) / counts[places]).clip(0, 1)
    scales = 1.0 if kernel.scales is None else kernel.scales[places]
    with np.errstate(divide="ignore"):
        terms = np.log(outside * weights[places]) - space.n_dimensions * np.log(scales)
    log_sums = np.logaddexp.reduce(terms - (distances / scales) ** 2 / 2, axis=1)
    is_isolated = criterion.leads(log_sums, criterion.log_volume(kernel), tested) < 0
    # Any sample has a hole's worth of rows at its edge, with no kernels beyond them.
    share = float(shares @ is_isolated) - hole / criterion.size
    return min(max(share, 0.0), _MOST_SHARE)
