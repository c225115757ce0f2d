"""Choose a kernel: its form on a sample of the rows, and then its size on them all."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from .leave_one_out import Kernel, LeaveOneOut
from .shape import refit_shape, with_factor
from .space import Space
from .tail import KERNEL_SHRINKAGES, fit_student
from .widths import find_radii, with_power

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
    """Return the best kernel of any shape, with scales of the power 0, 0.5 or 1."""
    space, fixed = criterion.space, fixed_kernel(criterion)
    varied = with_power(criterion, fixed, find_radii(criterion, fixed), 0.5)
    upright = max(
        fixed, criterion.climb(varied, keep_shape=space.on_sphere), key=_score
    )
    if space.can_tilt and criterion.size > len(fixed.widths) + 1:
        tilted, charge = _tilted_kernel(criterion, upright)
        if tilted.score - charge > upright.score:
            others = (1.0, 0.0) if tilted.power else (0.5, 1.0)
            best = _best_power(criterion, tilted, others)
            return best._replace(score=best.score - charge)
    return _best_power(criterion, upright, (1.0,)) if upright.power else upright


def _best_power(
    criterion: LeaveOneOut, best: Kernel, powers: tuple[float, ...]
) -> Kernel:
    """Try each power that is next to the best so far, as the criterion has one peak."""
    radii = find_radii(criterion, best)
    for power in powers:
        if abs(power - best.power) == 0.5:
            start = with_power(criterion, best, radii, power)
            best = max(best, criterion.climb(start, keep_shape=True), key=_score)
    return best


def _tilted_kernel(criterion: LeaveOneOut, upright: Kernel) -> tuple[Kernel, float]:
    """Return the best tilted kernel, and the charge for its extra parameters."""
    d, space, rows = len(upright.widths), criterion.space, criterion.rows
    observations = criterion.observations
    overall = fit_student(rows, observations, space.narrowest, KERNEL_SHRINKAGES).factor
    cost = d * (d - 1) / 2 / (min(criterion.size, len(rows) + d) - d)
    rule = criterion.size ** (-1 / (d + 4))
    whole = resized(criterion, with_factor(criterion, upright, rule * overall))
    if d > _MOST_REFITTED:
        return whole, _OVERALL_CHARGE * cost
    start = whole if whole.score - _OVERALL_CHARGE * cost > upright.score else upright
    refitted = resized(criterion, refit_shape(criterion, start, overall))
    charged = (whole, _OVERALL_CHARGE * cost), (refitted, _REFITTED_CHARGE * cost)
    return max(charged, key=lambda pair: pair[0].score - pair[1])


def resized(
    criterion: LeaveOneOut, kernel: Kernel, *, keep_shape: bool = True
) -> Kernel:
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
