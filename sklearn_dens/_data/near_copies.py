"""Find the rows that nearly coincide, such as two measurements of one thing.

A row that is held out must take them with it, or they would vouch for it.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from .nearest import nearest

_MOST_COPIES = 7  # of one row; a larger group is a cluster, which deserves a peak
_ROWS_PER_COPY = 10  # nor is a group of more than a tenth of the rows
_FALSE_DISCOVERIES = 0.45  # a row that is wrongly taken for a copy costs little
_LEAST_GAP = 0.65  # as a ratio of distances; a lattice has gaps of 0.71
_FAR = 16  # the neighbour that is well beyond any copies
_HARMLESS_SHARE = 0.1  # of the rows; so few near copies do not narrow a kernel
_SCREENED_ROWS = 1024  # enough to measure that share


def group_near_copies(rows: FloatArray, workers: Workers) -> IndexArray | None:
    """Number the groups of near copies among sorted rows; None if they are rare."""
    if len(rows) < _ROWS_PER_COPY:
        return None
    # A run of sorted rows holds their near copies too, so it shows if there are any.
    start = max(len(rows) - _SCREENED_ROWS, 0) // 2
    screened = rows[start : start + _SCREENED_ROWS]
    is_copy, places = _near_copies(screened, workers)
    if is_copy[:, 0].mean() < _HARMLESS_SHARE:
        return None
    if len(screened) < len(rows):
        is_copy, places = _near_copies(rows, workers)
    pairs = np.nonzero(is_copy)[0], places[is_copy]
    links = coo_array((np.ones(len(pairs[0])), pairs), shape=(len(rows), len(rows)))
    n_groups, groups = connected_components(links, directed=False)
    return groups.astype(np.intp) if n_groups > 1 else None


def _near_copies(rows: FloatArray, workers: Workers) -> tuple[np.ndarray, IndexArray]:
    """Return which of each row's nearest neighbours are near copies, and those.

    Among independent rows, the ball out to one neighbour fills a uniform share of that
    out to the next, or a larger one for later neighbours. So this share is a p-value
    for a gap, which the rule of Benjamini and Hochberg (1995) judges. The dimension of
    the balls is the one that the data show further out.
    """
    most, far = min(_MOST_COPIES, len(rows) // _ROWS_PER_COPY), min(_FAR, len(rows) - 1)
    places, distances = nearest(rows, rows, far + 1, workers)
    distances = np.maximum(distances, np.finfo(float).tiny)
    growth = -np.log(np.median(distances[:, far // 2] / distances[:, far]))
    dimension = np.clip(np.log(2) / max(growth, 1e-9), 1, rows.shape[1])
    ratios = distances[:, 1 : most + 1] / distances[:, 2 : most + 2]
    p_values = np.where(ratios < _LEAST_GAP, ratios**dimension, 1)
    ascending = np.sort(p_values, axis=0)
    allowed = _FALSE_DISCOVERIES * np.arange(1, len(rows) + 1)[:, None] / len(rows)
    is_gap = p_values <= np.where(ascending <= allowed, ascending, -1).max(axis=0)
    is_copy = np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1]
    return is_copy, places[:, 1 : most + 1]
