"""A distribution seen through an increasing map of each column."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._data.domain import Domain
from .._native.threads import Workers
from .._typing import FloatArray
from ._base import Distribution, check_distributions
from ._maps import ColumnMap


class Transformed(Distribution):
    r"""The distribution of x, given that of an increasing map f of each column.

    .. math:: p(x) = p_\mathrm{base}(f(x)) \prod_j f_j'(x_j)

    Parameters
    ----------
    base : distribution
        A continuous distribution of the mapped columns.
    maps : str or sequence
        One name for all columns, or for each a name or a ``(name, shift, scale)``,
        which applies the named function to ``(x - shift) / scale``. The names are
        "identity", "log", "negative_log" (``-log(-x)``), "logit" and "asinh". A
        periodic column takes only "identity".

    Examples
    --------
    >>> from sklearn_dens.distributions import Gaussian, Transformed
    >>> Transformed(Gaussian(0, 1), "log").logpdf([1, -1]).round(4)
    array([-0.9189,    -inf])
    """

    def __init__(self, base: Distribution, maps: str | Sequence[Any]) -> None:
        (self.base,) = check_distributions("base", [base])
        self.n_features = d = base.n_features
        given = [maps] * d if isinstance(maps, str) else maps
        self._maps = tuple(map(ColumnMap.check, given))
        self.maps = tuple(map(tuple, self._maps))
        bent = [each.link != "identity" for each in self._maps]
        if len(bent) != d or base.is_discrete or (base.domain.periodic & bent).any():
            raise ValueError(
                f"maps must be one name, or {d} entries for continuous columns, with "
                f"'identity' for a periodic one, got {maps!r}."
            )

    @property
    def domain(self) -> Domain:
        """Where the columns lie: the image of the base's domain."""
        low, high, periodic = self.base.domain
        low, high = self._apply(ColumnMap.inverse, np.array([low, high]))
        centre = np.where(periodic, [each.shift for each in self._maps], 0)
        return Domain(low - centre, high - centre, periodic)

    def _apply(self, method: Callable[..., FloatArray], X: FloatArray) -> FloatArray:
        return np.column_stack(list(map(method, self._maps, X.T)))

    def _through(
        self, X: FloatArray, evaluate: Callable[..., FloatArray]
    ) -> FloatArray:
        """Add the log Jacobian to ``evaluate(mapped rows, which rows those are)``."""
        mapped, logs = self._apply(ColumnMap.forward, X), np.full(len(X), -np.inf)
        inside = np.isfinite(mapped).all(axis=1)
        log_jacobian = self._apply(ColumnMap.log_slope, X[inside]).sum(axis=1)
        logs[inside] = evaluate(mapped[inside], inside) + log_jacobian
        return logs

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return self._through(X, lambda Z, _: self.base._log_density(Z, workers))

    def _held_out(
        self, X: FloatArray, removed: FloatArray, workers: Workers
    ) -> FloatArray:
        return self._through(
            X, lambda Z, rows: self.base._held_out(Z, removed[rows], workers)
        )

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        draws = self._apply(ColumnMap.inverse, self.base._draw(n_samples, rng))
        # Rounding must not carry a draw onto an open end, or out of float64's range.
        low, high = self.domain.bounds.T
        return draws.clip(np.nextafter(low, np.inf), np.nextafter(high, -np.inf))
