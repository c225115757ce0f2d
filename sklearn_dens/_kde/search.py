"""Choose a kernel: its form on a sample of the rows, and then its size on them all."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from .leave_one_out import Kernel, LeaveOneOut
from .shape import refit_shape, with_factor
from .space import Space
from .tail import fit_student
from .widths import find_radii, with_power

_POWERS = 0.0, 0.5, 1.0
# In nats for the whole sample, for each correlation that was fitted to the held-out
# rows themselves, or only to the data as a whole.
_REFITTED_CHARGE, _OVERALL_CHARGE = 1.0, 0.2
_MOST_REFITTED = 128  # columns; more would take too much memory

_score: Callable[[Kernel], float] = attrgetter("score")


def fixed_kernel(criterion: LeaveOneOut) -> Kernel:
    """Return the best kernel that has one width a column."""
    space = criterion.space
    rule = criterion.size ** (-1 / (space.n_dimensions + 4))
    widths = np.clip(rule, space.narrowest, space.widest)
    return criterion.climb(Kernel(widths, space.narrowest), keep_shape=space.on_sphere)


def adaptive_kernel(criterion: LeaveOneOut) -> Kernel:
    """Return the best kernel of any form."""
    fixed = fixed_kernel(criterion)
    radii = find_radii(criterion, fixed)
    varied = with_power(criterion, fixed, radii, 0.5)
    best = max(
        fixed, criterion.climb(varied, keep_shape=criterion.space.on_sphere), key=_score
    )
    tried, d, charge = {0.0, 0.5}, len(fixed.widths), 0.0
    if criterion.space.can_tilt and criterion.size > d + 1:
        tilted, charge = _tilted_kernel(criterion, best)
        if tilted.score - charge > best.score:
            best, tried = tilted, {best.power}
        else:
            charge = 0.0
    if d > 1 and len(tried) + (not best.power) < len(_POWERS):
        radii = find_radii(criterion, best)
    for power in sorted(set(_POWERS) - tried, reverse=bool(best.power)):
        if abs(power - best.power) <= 0.5:  # the criterion has one peak in the power
            start = with_power(criterion, best, radii, power)
            best = max(best, criterion.climb(start, keep_shape=True), key=_score)
    return best._replace(score=best.score - charge)


def _tilted_kernel(criterion: LeaveOneOut, upright: Kernel) -> tuple[Kernel, float]:
    """Return the best tilted kernel, and the charge for its extra parameters."""
    d, space = len(upright.widths), criterion.space
    overall = fit_student(
        criterion.rows, criterion.observations, space.narrowest
    ).factor
    cost = d * (d - 1) / 2 / (min(criterion.size, len(criterion.rows) + d) - d)
    rule = criterion.size ** (-1 / (d + 4))
    whole = resized(criterion, with_factor(criterion, upright, rule * overall))
    if d > _MOST_REFITTED:
        return whole, _OVERALL_CHARGE * cost
    start = whole if whole.score - _OVERALL_CHARGE * cost > upright.score else upright
    refitted = resized(criterion, refit_shape(criterion, start, overall))
    charged = (whole, _OVERALL_CHARGE * cost), (refitted, _REFITTED_CHARGE * cost)
    return max(charged, key=lambda pair: pair[0].score - pair[1])


def resized(criterion: LeaveOneOut, kernel: Kernel, keep_shape: bool = True) -> Kernel:
    """Return a kernel of the same form, with new scales and the best widths."""
    if kernel.power:
        kernel = with_power(
            criterion, kernel, find_radii(criterion, kernel), kernel.power
        )
    keep_shape |= kernel.axes is not None or criterion.space.on_sphere
    return criterion.climb(kernel, keep_shape=keep_shape)


def narrowed(kernel: Kernel, share: float, space: Space) -> Kernel:
    """Return the kernel for all the rows, by the usual rate from that for a share."""
    widths = kernel.widths * share ** (1 / (space.n_dimensions + 4))
    return kernel._replace(widths=np.maximum(widths, kernel.least_widths(space)))
