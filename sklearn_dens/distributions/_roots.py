"""Roots of many increasing functions at once, and quantiles from them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtri

from .._typing import FloatArray, IndexArray

# Takes values, and the number of the function to evaluate at each.
Functions = Callable[[FloatArray, IndexArray], FloatArray]
Tails = Callable[[FloatArray, bool, IndexArray], FloatArray]

_LARGEST = np.finfo(np.float64).max
_PATIENCE = 12  # steps, after which a bracket is halved by its number of floats
_SCORE_TOLERANCE = 1e-12  # of a quantile's normal score
_ROUNDING = 1e-14  # a step of a cdf that is this close to a level reaches it


def find_quantiles(
    tail: Tails, q: FloatArray, centre: FloatArray, width: FloatArray, has_atoms: bool
) -> FloatArray:
    """Return the least values whose cdf reaches the levels, which are within (0, 1).

    ``tail(x, upper, i)`` is the mass below or above x, of level i's distribution.
    """

    def excess(
        upper: bool, chosen: IndexArray, x: FloatArray, i: IndexArray
    ) -> FloatArray:
        # Normal scores make most cdfs nearly straight, far into the tails.
        found = ndtri(tail(x, upper, chosen[i]).clip(0, 1))
        return (-found if upper else found) - scores[chosen[i]]

    scores = ndtri(q * (1 - _ROUNDING * has_atoms))
    is_upper, values = (q > 0.5) & (not has_atoms), np.empty(len(q))
    tolerance = 0.0 if has_atoms else _SCORE_TOLERANCE
    with np.errstate(over="ignore"):
        starts = np.nan_to_num(centre + width * scores)
    for upper in (False, True):
        if len(chosen := np.flatnonzero(is_upper == upper)):
            function = partial(excess, upper, chosen)
            values[chosen] = search(function, starts[chosen], width[chosen], tolerance)
    return values


def search(
    function: Functions,
    start: FloatArray,
    width: FloatArray,
    tolerance: float,
    resolution: float = 0.0,
) -> FloatArray:
    """Return `find_roots` near `start`; the function rises by about 1 a `width`."""
    rows = np.arange(len(start))
    a, fa = start.copy(), function(start, rows)
    b, fb, growth = a.copy(), fa.copy(), 2.0
    least = np.maximum(np.abs(a) * 1e-15, 1e-305)
    steps = np.maximum(width.clip(0, 1e307) * np.abs(fa).clip(1e-6, 2), least)
    steps *= np.where(fa < 0, 1.25, -1.25)
    while len(rows):
        a[rows], fa[rows] = b[rows], fb[rows]
        with np.errstate(over="ignore"):
            b[rows] = (a[rows] + steps[rows]).clip(-_LARGEST, _LARGEST)
            steps, growth = steps * growth, min(growth**1.5, 1e30)
        fb[rows] = function(b[rows], rows)
        rows = rows[((fa[rows] < 0) == (fb[rows] < 0)) & (np.abs(b[rows]) < _LARGEST)]
    beyond = (fa < 0) == (fb < 0)
    a[beyond] = b[beyond]
    return find_roots(function, a, b, fa, fb, tolerance, resolution)


def find_roots(
    function: Functions,
    a: FloatArray,
    b: FloatArray,
    fa: FloatArray,
    fb: FloatArray,
    tolerance: float,
    resolution: FloatArray | float,
) -> FloatArray:
    """Return where each function changes sign from a to b (Chandrupatla's method).

    A root is where the function is smaller than `tolerance`. Failing that, as at a
    jump, it is the end that is not negative, of a bracket as short as `resolution`.
    """
    roots, rows = np.empty(len(a)), np.arange(len(a))
    resolution = np.broadcast_to(resolution, len(a))
    c, fc, n_steps = a, fa, 0
    while True:
        low, high = np.minimum(a, b), np.maximum(a, b)
        with np.errstate(all="ignore"):
            first, last = np.nextafter(low, high), np.nextafter(high, low)
            is_close = np.abs(fa) < tolerance
            done = is_close | (first >= high) | (high - low <= resolution[rows])
            x = _interpolate(a, b, c, fa, fb, fc) if n_steps else _secant(a, b, fa, fb)
        roots[rows[done]] = np.where(is_close | (fa >= 0), a, b)[done]
        if done.all():
            return roots
        n_steps += 1
        if n_steps > _PATIENCE:
            x = np.where(np.isfinite(x) & (n_steps % 3 > 0), x, _middle_float(a, b))
        x = np.where(np.isfinite(x), x, a / 2 + b / 2).clip(first, last)
        if done.any():
            rows = rows[~done]
            x, a, b, fa, fb = (each[~done] for each in (x, a, b, fa, fb))
        fx = function(x, rows)
        same = (fx < 0) == (fa < 0)
        c, fc = np.where(same, a, b), np.where(same, fa, fb)
        b, fb = np.where(same, b, a), np.where(same, fb, fa)
        a, fa = x, fx


def _secant(a: FloatArray, b: FloatArray, fa: FloatArray, fb: FloatArray) -> FloatArray:
    return np.where(np.isfinite(fb), a + (b - a) * (fa / (fa - fb)), np.nan)


def _interpolate(
    a: FloatArray,
    b: FloatArray,
    c: FloatArray,
    fa: FloatArray,
    fb: FloatArray,
    fc: FloatArray,
) -> FloatArray:
    """Return the root of the inverse quadratic, or NaN if that is not monotone."""
    place, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
    is_monotone = (rise**2 < place) & ((1 - rise) ** 2 < 1 - place)
    step = (b - a) * (fa / (fb - fa) * fc / (fb - fc))
    step += (c - a) * (fa / (fc - fa) * fb / (fc - fb))
    return np.where(is_monotone, a + step, np.nan)


def _middle_float(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the float that has as many others between it and each end."""
    first, second = (np.abs(x).view(np.int64) * np.where(x < 0, -1, 1) for x in (a, b))
    middle = first // 2 + second // 2
    return np.abs(middle).view(np.float64) * np.sign(middle)
