"""A distribution seen through an increasing map of each column."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._data.domain import Domain
from .._native.threads import Workers, blocks
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ._base import Distribution, Normals, check_distributions, draw_without_nan
from ._batches import Batch, MappedBatch, TruncatedBatch, hermite_rule
from ._density import ends_of
from ._maps import EVERYWHERE, ColumnMap
from ._mixture import Mixture
from ._modes import climb
from ._probabilities import within_turn
from ._quadrature import Nodes
from ._summaries import spread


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
        periodic column takes only "identity". A fourth item, ``(low, high)``, makes
        the map straight beyond those values. An entry may also be any object with
        the methods ``forward``, ``inverse`` and ``log_slope``, of an array of values.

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
        self._maps: tuple[Any, ...] = tuple(
            each if hasattr(each, "forward") else ColumnMap.check(each)
            for each in given
        )
        self.maps = tuple(
            tuple(m) if isinstance(m, ColumnMap) else m for m in self._maps
        )
        self._bent = bent = np.array(
            [getattr(m, "link", "") != "identity" for m in self._maps]
        )
        if len(bent) != d or base.is_discrete or (base.domain.periodic & bent).any():
            raise ValueError(
                f"maps must be one name, or {d} entries for continuous columns, with "
                f"'identity' for a periodic one, got {maps!r}."
            )

    @property
    def domain(self) -> Domain:
        """Where the columns lie: the image of the base's domain."""
        low, high, periodic = self.base.domain
        low, high = self._apply("inverse", np.array([low, high]))
        centre = np.where(periodic, [getattr(m, "shift", 0) for m in self._maps], 0)
        return Domain(low - centre, high - centre, periodic)

    def _apply(self, method: str, X: FloatArray, columns: Any = None) -> FloatArray:
        """Call a method of the map of each column, or of some."""
        maps = self._maps if columns is None else [self._maps[j] for j in columns]
        return np.column_stack(
            [getattr(m, method)(x) for m, x in zip(maps, X.T, strict=True)]
        )

    def _through(
        self, X: FloatArray, evaluate: Callable[..., FloatArray]
    ) -> FloatArray:
        """Add the log Jacobian to ``evaluate(mapped rows, which rows those are)``."""
        mapped, logs = self._apply("forward", X), np.full(len(X), -np.inf)
        inside = np.isfinite(mapped).all(axis=1)
        log_jacobian = self._apply("log_slope", X[inside]).sum(axis=1)
        logs[inside] = evaluate(mapped[inside], inside) + log_jacobian
        return logs

    @property
    def _takes_gaps(self) -> bool:
        return self.base._takes_gaps

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        if self._takes_gaps:
            return self._log_marginal(X, workers)
        return self._through(X, lambda Z, _: self.base._log_density(Z, workers))

    def _held_out(
        self, X: FloatArray, removed: FloatArray, workers: Workers
    ) -> FloatArray:
        return self._through(
            X, lambda Z, rows: self.base._held_out(Z, removed[rows], workers)
        )

    @derived
    def _images(self) -> FloatArray:
        """The ends of what each map reaches, to which the base is cut."""
        return np.array([getattr(each, "image", EVERYWHERE) for each in self._maps])

    @derived
    def _truncated(self) -> Batch | None:
        """One column as a batch of one row, if its map cuts the base."""
        if np.isinf(self._images).all():
            return None
        return self._batch(np.full((1, 1), np.nan), 0, Workers())

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        low, high = self._images.T

        def draw(size: int) -> FloatArray:
            Z = self.base._draw(size, rng)
            return np.where((low <= Z) & (high >= Z), Z, np.nan)

        return self._restore(draw_without_nan(draw, n_samples))

    def _restore(self, Z: FloatArray) -> FloatArray:
        """Map rows of the base back, and keep them finite and off the open ends."""
        low, high = self.domain.bounds.T
        rows, period = self._apply("inverse", Z), self.domain.period
        np.mod(rows, period, out=rows, where=period > 0)
        return rows.clip(np.nextafter(low, np.inf), np.nextafter(high, -np.inf))

    @derived
    def _support(self) -> FloatArray:
        ends = self._apply("inverse", self.base._support)
        return np.where(self.domain.periodic, ends_of(self.domain), ends)

    @property
    def _n_terms(self) -> int:
        return self.base._n_terms

    def _on(self, base: Distribution, columns: IndexArray) -> Transformed:
        return Transformed(base, [self._maps[j] for j in columns])

    def _marginal(self, kept: IndexArray) -> Transformed:
        return self._on(self.base._marginal(kept), kept)

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> Transformed | None:
        (mapped,) = self._apply("forward", values[None], given)
        if not np.isfinite(mapped).all():
            return None
        base = self.base._conditional(given, rest, mapped)
        return None if base is None else self._on(base, rest)

    def _map_known(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mapped rows with their gaps, and the known cells' log Jacobian."""
        mapped, log_jacobian = np.full(X.shape, np.nan), np.zeros(len(X))
        for each, x, z in zip(self._maps, X.T, mapped.T, strict=True):
            known = ~np.isnan(x)
            z[known] = each.forward(x[known])
            inside = np.isfinite(z)
            log_jacobian[inside] += each.log_slope(x[inside])
            log_jacobian[known & ~inside], z[~inside] = -np.inf, np.nan
        return mapped, log_jacobian

    def _log_marginal(self, X: FloatArray, workers: Workers) -> FloatArray:
        mapped, log_jacobian = self._map_known(X)
        return self.base._log_marginal(mapped, workers) + log_jacobian

    def _batch(self, X: FloatArray, column: int, workers: Workers) -> Batch:
        (mapped, log_jacobian), own = self._map_known(X), self._maps[column]
        is_unmapped = own == ColumnMap()
        if self.domain.periodic[column] and not is_unmapped:
            return super()._batch(X, column, workers)
        batch = self.base._batch(mapped, column, workers)
        batch.log_marginal = batch.log_marginal + log_jacobian
        if np.isfinite(self._images[column]).all():
            batch = TruncatedBatch(batch, *self._images[column])
        return batch if is_unmapped else MappedBatch(batch, own.forward, own.inverse)

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        if self._truncated:
            return self._truncated.tail(x, upper, np.zeros(len(x), np.intp))
        if not (period := self.domain.period[0]):
            return self.base._tails(self._maps[0].forward(x), upper, workers)
        edge = np.full(len(x), period * upper)
        low, high = (x, edge) if upper else (edge, x)
        return self._mass(low[:, None], high[:, None], workers)

    def _mass(self, low: FloatArray, high: FloatArray, workers: Workers) -> FloatArray:
        return self.base._box(
            self._apply("forward", low), self._apply("forward", high), workers
        )

    def _quantiles(self, q: FloatArray, workers: Workers) -> FloatArray:
        if self._truncated:
            return self._truncated.quantile(q, np.zeros(len(q), np.intp))
        if self.domain.periodic[0]:
            return super()._quantiles(q, workers)
        return self._maps[0].inverse(self.base._quantiles(q, workers))

    def _knots(self) -> FloatArray:
        return np.unique(self._restore(self.base._knots()[:, None]))

    def _starts(self) -> tuple[FloatArray, FloatArray]:
        points, roots = self.base._starts()
        points = self._restore(points)
        return points, roots * np.exp(-self._apply("log_slope", points))[..., None]

    def _modes(self) -> FloatArray:
        # A mode of the mapped tail alone is left out, as the base leaves out its own.
        if self._typical is not self:
            return self._apart._modes()
        if self.n_features == 1:
            return super()._modes()

        # The climb is in the base's units, where a bump has one width throughout.
        def log_density(Z: FloatArray) -> FloatArray:
            log_jacobian = self._apply("log_slope", self._restore(Z)).sum(axis=1)
            logs = self.base._log_density(np.ascontiguousarray(Z), Workers())
            return logs + log_jacobian

        points, roots = self.base._starts()
        return self._restore(climb(log_density, points, roots, self.base.domain))

    @derived
    def _apart(self) -> Any:
        """The same distribution, with the map inside a base that is a mixture."""
        base = self.base._apart if isinstance(self.base, Transformed) else self.base
        if not isinstance(base, Mixture):
            return self
        parts = [Transformed(each, self._maps) for each in base.components]
        return Mixture(base.weights, parts, has_tail=base.has_tail)

    @property
    def _typical(self) -> Any:
        base = self.base._typical
        return self if base is self.base else Transformed(base, self._maps)

    def _moments(self) -> tuple[FloatArray, FloatArray]:
        if not self._bent.any():
            scales = np.array([each.scale for each in self._maps])
            mean = self._apply("inverse", np.reshape(self.base.mean, (1, -1)))[0]
            covariance = self.base.covariance * scales * scales[:, None]
            mean = np.array(list(map(within_turn, mean, self.domain.period)))
            return mean, covariance
        if self._apart is not self:
            return self._apart._moments()
        if np.isinf(self._images).all() and (normals := self.base._normals()):
            with np.errstate(all="ignore"):
                mean, covariance = self._normal_moments(normals)
            if np.isfinite(covariance).all():
                return mean, covariance
        return super()._moments()

    def _column_moments(self, j: int) -> tuple[float, float]:
        if self.n_features > 1:
            return super()._column_moments(j)
        nodes, (low, high) = self.base._nodes, self._images[0]
        masses = nodes.masses * ((low <= nodes.nodes) & (nodes.nodes <= high))
        return Nodes(nodes.nodes, masses).moments(0, self._maps[0].inverse)

    def _normal_moments(self, normals: Normals) -> tuple[FloatArray, FloatArray]:
        """Expand each map in Hermite polynomials, whose covariances Mehler gave."""
        points, scales, shares, root = normals
        deviations = np.hypot.reduce(root, axis=1, initial=0)
        correlation = (root / deviations[:, None]) @ (root / deviations[:, None]).T
        nodes, weights = hermite_rule(scales.max() * deviations[self._bent].max())
        basis = np.zeros((len(nodes) + 1, len(nodes)))
        basis[0] = weights
        for k in range(1, len(nodes)):
            basis[k] = (nodes * basis[k - 1] - (k - 1) ** 0.5 * basis[k - 2]) / k**0.5
        means, covariance = np.empty(points.shape), np.zeros(root.shape)
        for rows in blocks(len(points), len(nodes) * self.n_features, 2**18):
            Z = points[rows] + nodes[:, None, None] * (scales[rows, None] * deviations)
            values = self._apply("inverse", Z.reshape(-1, self.n_features))
            terms = np.tensordot(basis[:-1], values.reshape(Z.shape), 1)
            means[rows] = terms[0]
            for k, term in enumerate(terms[1:] * np.sqrt(shares[rows, None]), 1):
                covariance += correlation**k * (term.T @ term)
        mean, between = spread(means, shares)
        return mean, covariance + between
