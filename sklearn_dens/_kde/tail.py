"""The broad density that stands for the one observation that has not been seen yet."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from .._data.domain import Domain
from .._typing import FloatArray
from ..distributions import (
    Distribution,
    KernelMixture,
    Product,
    StudentT,
    Transformed,
    VonMises,
)
from .observations import Observations
from .space import MOST_TILTED, Frame, Space, through

_DEGREES = np.array([0.5, 1, 2, 4, 8, 16])  # of freedom
# Toward the diagonal. A kernel may be as thin as a relation between columns is exact,
# while the tail must leave room for the row that breaks it.
_TAIL_SHRINKAGES = np.geomspace(1e-4, 1, 9)
KERNEL_SHRINKAGES = np.append([1e-8, 1e-6], _TAIL_SHRINKAGES)
_STEPS = 5  # of EM; a tail needs only a rough fit
_MOST_ROWS = 2048  # for the same reason
# In asinh of the usual distance from the bound, so that 1% lies past 100 of those.
_HALF_LINE_WIDTH = 2.0


class Student(NamedTuple):
    """A t distribution; `factor` is a root of its shape, or of the diagonal of that."""

    location: FloatArray
    factor: FloatArray
    df: float


def fit_tail(
    space: Space, frame: Frame, sample: Observations, domain: Domain
) -> Distribution:
    """Return a t on the open columns, times a broad density on each of the others."""
    sample = sample.sample(_MOST_ROWS)
    factors = [
        _folded_tail(domain.take(j), frame.centre[j], frame.scale[j])
        for j in domain.folded
    ]
    columns = [[j] for j in domain.folded]
    if len(lines := np.setdiff1d(np.arange(len(frame.maps)), domain.folded)):
        rows = space.rows_of(sample)[:, lines]
        location, factor, df = fit_student(rows, sample, space.narrowest[lines])
        if space.can_tilt:  # or it would win by a spike across a sum of rounded columns
            axes, floors = space.axes_and_floors(factor)
            factor = axes * np.maximum(floors, 1)
        maps, centre, scale = frame.moderated()
        factor = (factor.T * scale[lines]).T
        shape = factor @ factor.T if factor.ndim == 2 else np.square(factor)
        student = StudentT(centre[lines] + location * scale[lines], shape, df)
        factors.append(through(student, [maps[j] for j in lines]))
        columns.append(lines.tolist())
    return factors[0] if len(factors) == 1 else Product(factors, columns)


def _folded_tail(column: Domain, centre: float, scale: float) -> Distribution:
    """Return a density for one column that is finite on its bounds, and nowhere 0."""
    low, high = float(column.low), float(column.high)
    if column.periodic:
        return VonMises(0, 0, period=high - low)
    if high - low < np.inf:
        return KernelMixture([low], 4 * (high - low), kernel="box", bounds=(low, high))
    bound, side = (low, (0, None)) if high == np.inf else (high, (None, 0))
    half = KernelMixture([0], _HALF_LINE_WIDTH, bounds=side)
    return Transformed(half, [("asinh", bound, max(abs(centre - bound), scale))])


def fit_student(
    rows: FloatArray,
    observations: Observations,
    floors: FloatArray,
    shrinkages: FloatArray = _TAIL_SHRINKAGES,
) -> Student:
    """Fit standardised rows by EM steps (Kent, Tyler and Vardi 1994).

    The degrees of freedom and the shrinkage are chosen by leave-one-out, which the
    formula of Sherman and Morrison gives without a refit.
    """
    d, df = rows.shape[1], 2.0
    shares = observations.weights / observations.weights.sum()
    # Few rows prove no light tail.
    degrees = _DEGREES[observations.size + 0.5 > _DEGREES]
    squares = np.einsum("ij,ij->i", rows, rows)
    if not 1 < d <= MOST_TILTED:
        shrinkages = np.ones(1)
    for _ in range(_STEPS):
        pulls = shares / (df + squares)
        pulls /= pulls.sum()
        location = pulls @ rows
        gaps = rows - location
        scale = np.maximum(np.sqrt(pulls @ np.square(gaps)), floors)
        gaps /= scale
        values, vectors = np.ones(d), None
        if len(shrinkages) > 1:
            correlations = (gaps.T * pulls) @ gaps
            np.fill_diagonal(correlations, 1)  # of the columns at their floors too
            values, vectors = np.linalg.eigh(correlations)
            gaps = gaps @ vectors
        spectra = np.outer(np.maximum(values, 0), 1 - shrinkages) + shrinkages
        fitted = np.square(gaps) @ (1 / spectra)
        left = np.maximum(1 - pulls[:, None] * (1 - shrinkages) * fitted, 1e-9)
        held_out = fitted / left / np.maximum(1 - pulls[:, None], 1e-9) ** 2
        volumes = (np.log(spectra).sum(axis=0) + shares @ np.log(left)) / 2
        best = np.argmax(_mean_log_density(held_out, shares, df, d) - volumes)
        scores = _mean_log_density(held_out[:, [best]], shares, degrees, d)
        df = float(degrees[scores.argmax()])
        squares = fitted[:, best]
    if vectors is None:
        return Student(location, scale, df)
    return Student(location, scale[:, None] * vectors * np.sqrt(spectra[:, best]), df)


def _mean_log_density(
    squares: FloatArray, shares: FloatArray, df: float | FloatArray, d: int
) -> FloatArray:
    """Return the standard t's mean log density down each column, but for a constant."""
    log_peak = gammaln((df + d) / 2) - gammaln(df / 2) - d / 2 * np.log(df)
    return log_peak - (df + d) / 2 * (shares @ np.log1p(squares / df))
