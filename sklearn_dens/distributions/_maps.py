"""Increasing maps of one column, from its own units to those of a base distribution."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from .._checks import check_number, check_option
from .._typing import FloatArray, Function

EVERYWHERE = (-math.inf, math.inf)


class Link(NamedTuple):
    """An increasing function on the interval from `low` to `high`."""

    forward: Function
    inverse: Function
    log_slope: Function
    low: float = -math.inf
    high: float = math.inf


LINKS = {
    "identity": Link(np.positive, np.positive, np.zeros_like),
    "log": Link(np.log, np.exp, lambda u: -np.log(u), low=0),
    "negative_log": Link(
        lambda u: -np.log(-u), lambda z: -np.exp(-z), lambda u: -np.log(-u), high=0
    ),
    "logit": Link(
        lambda u: np.log(u) - np.log1p(-u),
        expit,
        lambda u: -np.log(u) - np.log1p(-u),
        0,
        1,
    ),
    "asinh": Link(np.arcsinh, np.sinh, lambda u: -np.log(np.hypot(1, u))),
}


class ColumnMap(NamedTuple):
    """The map ``x -> link((x - shift) / scale)``, which is straight beyond `curve`."""

    link: str = "identity"
    shift: float = 0.0
    scale: float = 1.0
    curve: tuple[float, float] = EVERYWHERE

    @classmethod
    def check(cls, value: Any) -> ColumnMap:
        """Return the map that a name, or a tuple of these fields, stands for."""
        link, shift, scale, curve = (
            cls(value) if isinstance(value, str) else cls(*value)
        )
        plain = cls(
            check_option("A map's name", link, LINKS),
            check_number("A map's shift", shift),
            check_number("A map's scale", scale, 0, above=True),
        )
        if tuple(curve) == EVERYWHERE:
            return plain
        low, high = (check_number("A map's curve", end) for end in curve)
        if low > high or not np.isfinite(plain.forward(np.array(curve))).all():
            raise ValueError(
                f"A map's curve must be an interval on which {link!r} is finite, got "
                f"{curve!r}."
            )
        return plain._replace(curve=(low, high))

    def forward(self, x: FloatArray) -> FloatArray:
        """Map values; those beyond the link's interval go to an infinity."""
        link, within = LINKS[self.link], self._within(x)
        with np.errstate(divide="ignore", over="ignore"):
            z = link.forward(np.clip((within - self.shift) / self.scale, *link[3:]))
            if within is x:
                return z
            return z + (x - within) * np.exp(self.log_slope(within))

    def inverse(self, z: FloatArray) -> FloatArray:
        """Map values back."""
        with np.errstate(over="ignore"):
            if self.curve == EVERYWHERE:
                return self.shift + self.scale * LINKS[self.link].inverse(z)
            ends = np.array(self.curve)
            within = np.clip(z, *self.forward(ends))
            slopes = np.where(z < within, *np.exp(-self.log_slope(ends)))
            return ColumnMap(*self[:3]).inverse(within) + (z - within) * slopes

    def log_slope(self, x: FloatArray) -> FloatArray:
        """Return the log derivative, at values that `forward` keeps finite."""
        standard = (self._within(x) - self.shift) / self.scale
        return LINKS[self.link].log_slope(standard) - math.log(self.scale)

    def _within(self, x: FloatArray) -> FloatArray:
        return x if self.curve == EVERYWHERE else np.clip(x, *self.curve)
