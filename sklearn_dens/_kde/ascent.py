"""Climb from 0 to the nearest maximum of a costly log-likelihood in log widths."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from .._typing import FloatArray

# In log widths. An error of 4% in a width costs next to no likelihood.
_FIRST_MOVE, _TOLERANCE, _FARTHEST = 0.3, 0.04, 30.0
_MOST_GROWTH = 2  # of one move over the last, so that none leaps a valley
_LEAST_GAIN = 0.5  # nats; less is noise
_MAX_PASSES = 30


def climb_each(
    function: Callable[[FloatArray], tuple[float, FloatArray]], limits: FloatArray
) -> tuple[FloatArray, float]:
    """Move each coordinate within its limits, by L-BFGS; return the place and value."""
    previous, losses = np.zeros(limits.shape[1]), [0.0]
    first = first_value, first_gradient = function(previous)
    is_free = np.where(first_gradient > 0, limits[1] > 0, limits[0] < 0)
    # In these units L-BFGS first tries the same move, at any sample size.
    unit = _FIRST_MOVE * math.sqrt(max(is_free.sum() - 1, 1))
    size = unit * float(np.linalg.norm(first_gradient[is_free]))
    if size == 0:
        return previous, first_value

    def loss(move: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = function(unit * move) if move.any() else first
        return (first_value - value) / size, -gradient * unit / size

    def stop_when_still(intermediate_result: OptimizeResult) -> None:
        place, now = intermediate_result.x, intermediate_result.fun * size
        moved = unit * np.abs(place - previous).max()
        if moved < _TOLERANCE or losses[-1] - now < _LEAST_GAIN:
            raise StopIteration
        previous[:] = place
        losses.append(now)

    best = minimize(
        loss,
        previous.copy(),
        jac=True,
        method="L-BFGS-B",
        bounds=limits.clip(-_FARTHEST, _FARTHEST).T / unit,
        callback=stop_when_still,
        options={"maxfun": _MAX_PASSES, "maxls": 8},
    )
    return (unit * best.x).clip(*limits), first_value - best.fun * size


def climb_together(
    function: Callable[[FloatArray], tuple[float, FloatArray]], limits: FloatArray
) -> tuple[FloatArray, float]:
    """Move all coordinates alike, each as far as its limits let it, by secant steps."""
    low, high = max(limits[0].min(), -_FARTHEST), min(limits[1].max(), _FARTHEST)
    place, last, last_slope = 0.0, 0.0, 0.0
    for _ in range(_MAX_PASSES):
        value, gradient = function(np.clip(place, *limits))
        is_free = (limits[0] <= place) & (place <= limits[1]) & (limits[0] < limits[1])
        slope = float(gradient[is_free].sum())
        low, high = (place, high) if slope > 0 else (low, place)
        move = _MOST_GROWTH * abs(place - last) or _FIRST_MOVE
        if (place - last) * (slope - last_slope) < 0:
            move = min(move, abs(slope * (place - last) / (slope - last_slope)))
        target = min(max(place + move * np.sign(slope), low), high)
        if abs(target - place) < _TOLERANCE:  # the last move needs no new pass
            return np.clip(target, *limits), value + slope * (target - place) / 2
        place, last, last_slope = target, place, slope
    return np.clip(last, *limits), value
