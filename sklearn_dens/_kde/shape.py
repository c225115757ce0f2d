"""Kernels that are tilted against the columns."""

from __future__ import annotations

import numpy as np

from .._data.nearest import nearest
from .._typing import FloatArray
from .leave_one_out import Kernel, LeaveOneOut

_NEIGHBORS = 32  # of a held-out row; these hold nearly all that it says of the shape
_STEPS = 3  # more fit the noise
_PRIOR_ROWS = 0.2  # for each column, that have the shape of the whole data


def with_factor(criterion: LeaveOneOut, kernel: Kernel, factor: FloatArray) -> Kernel:
    """Return the kernel of covariance ``factor @ factor.T``, raised to the floors."""
    axes, floors = criterion.space.axes_and_floors(factor)
    return kernel._replace(widths=np.maximum(floors, 1), floors=floors, axes=axes)


def refit_shape(criterion: LeaveOneOut, kernel: Kernel, overall: FloatArray) -> Kernel:
    """Take some EM steps on the covariance, drawn toward the factor `overall`.

    It becomes the mean outer product of the gaps from each held-out row to the others,
    each weighted by its responsibility for that row.
    """
    own, (_, weights, _, kept) = criterion.held_out, criterion.observations
    rows = np.ascontiguousarray(kernel.along_axes(criterion.rows) / kernel.widths)
    (n_rows, d), log_volume = rows.shape, criterion.log_volume(kernel)
    count = min(_NEIGHBORS + 2, n_rows)
    places, distances = nearest(rows, rows[own], count, criterion.workers)
    scales = np.ones(n_rows) if kernel.scales is None else kernel.scales
    gaps = (rows[places] - rows[own, None]) / scales[places, None]
    masses = np.where(places == own[:, None], kept[places], weights[places])
    # Rows that tie with the last are all left out, so that rounding cannot choose.
    masses[(distances > distances[:, -1:] * (1 - 1e-9)) & (count < n_rows)] = 0
    with np.errstate(divide="ignore"):
        heights = np.maximum(np.log(masses) - d * np.log(scales)[places], -1e300)

    prior = np.linalg.solve(kernel.factor, overall)
    prior = prior @ prior.T / np.exp(2 * np.linalg.slogdet(prior)[1] / d)
    gaps, factor = gaps.reshape(-1, d), np.eye(d)
    for _ in range(_STEPS):
        white = gaps @ np.linalg.inv(factor).T
        terms = heights - np.einsum("ij,ij->i", white, white).reshape(places.shape) / 2
        peaks = terms.max(axis=1)
        shares = np.exp(terms - peaks[:, None])
        totals = shares.sum(axis=1)
        trust = criterion.mix(peaks + np.log(totals), log_volume)[1]
        shares *= (trust / trust.sum() / totals)[:, None]
        moments = (gaps.T * shares.ravel()) @ gaps
        values, vectors = np.linalg.eigh(moments + _PRIOR_ROWS * d / n_rows * prior)
        # The neighbours are too few to tell the size, so only the shape moves.
        logs = np.log(np.maximum(values, 1e-12 * values[-1])) / 2
        factor = vectors * np.exp(logs - logs.mean())
    return with_factor(criterion, kernel, kernel.factor @ factor)
