"""The floor that rounding puts under the variances of a mixture's components.

The floor is the variance of a rounding error, ``resolution**2 / 12``. Clipping at it
is not enough: a component on each rounded value would then beat the true density by
0.33 nats a row. So a narrow component pays for the rounding error of its rows, as if
they were spread over their cells. The charge fades out with width, and a component
wider than 0.7 steps pays nothing, so its fit is exact.

Each function takes `ratios`: the floor over the variance, along each principal axis.
"""

import numpy as np

from .._typing import FloatArray

# Variances, in units of the floor. A Gaussian sums to 1 over a grid, within 1e-4,
# from EXACT_ABOVE up. With _FULL_BELOW, a component on each value loses 0.06 nats.
EXACT_ABOVE = 6.0
_FULL_BELOW = 3.0
_FADE = EXACT_ABOVE - _FULL_BELOW


def charge(ratios: FloatArray) -> FloatArray:
    """Return what each row loses of its log density."""
    fading = np.clip(ratios * EXACT_ABOVE, 1, EXACT_ABOVE / _FULL_BELOW)
    full = np.maximum(ratios - 1 / _FULL_BELOW, 0)
    return ((fading - 1 - np.log(fading)) / _FADE + full) / 2


def charged_noise(ratios: FloatArray) -> FloatArray:
    """Return the share of a variance that is noise: the slope of `charge`, scaled."""
    return np.clip((EXACT_ABOVE * ratios - 1) / _FADE, 0, ratios)


def best_stretch(ratios: FloatArray) -> FloatArray:
    """Return the factor from the variance of some rows to the one that fits best."""
    return 1 + np.clip((EXACT_ABOVE * ratios - 1) / (_FADE + 1), 0, ratios)


def uncharged_stretch(ratios: FloatArray) -> FloatArray:
    """Return the least factor, from 1 up, that frees a variance of any charge."""
    return np.maximum(EXACT_ABOVE * ratios, 1)
