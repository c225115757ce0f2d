"""EM for the components of a view.

`MEMBERS` mixtures are fitted at once, each to its own weights for the rows; component
i belongs to member ``i % MEMBERS``. Each component borrows from the others of its
member, which is what lets a few hundred rows support dozens of them.

EM sees each value at the middle of its cell. So its Gaussians include the "noise" that
rounding adds to a coarse column, which `TableComponents.finish` takes out again.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._data.resolution import CELL_DEVIATION
from .._data.sphere import TURN
from .._mixture.objective import PSEUDO_COUNT, Parameters, log_shares
from .._native.bessel import solve_concentration
from .._native.gaps import MEMBERS, MixtureLoops
from .._native.gaussian import cholesky_and_inverse
from .._native.threads import Workers
from .._typing import FloatArray
from ..distributions._table_view import Encoded, View

# The least deviation given the other columns, in cells. A Gaussian so wide sums to 1
# over a grid within 0.2%, so its density at a rounded value is that value's mass.
# A rating's cells may be far wider than its spread; it need only exceed its noise.
_LEAST_DEVIATION = 0.6
_MOST_CONCENTRATION = 1e8  # beyond it, a cosine has too few digits
_MOST_NOISE = 0.9  # as a share of the variance in any direction

# The weights of priors, in rows, as the quality tables favoured them: that on the size
# of a covariance, that on a column's shares of levels, and that on a concentration.
_SIZE_PRIOR = 4.0
_LEVEL_PRIOR = 0.5
_ANGLE_PRIOR = 2.0
# The limits of the prior on a component's table. Most of that prior is the table of
# the coarser fit where the component started, so that a pair of labels which never
# meet stays unlikely. The rest is the table of all the rows.
_POOLING = (0.2, 100.0)
_LOCAL_SHARE = 0.9
_TRACE = 1e-9  # of a row, so that an empty component divides by no zero

# Each component's moments of (1, whitened numbers), and its sums for the other terms.
Sums = tuple[FloatArray, FloatArray]


class TableComponents:
    """EM for the members' components.

    Parameters
    ----------
    view : View
    resolution : sequence of float
        That of each column.
    shrinkage : float, default=0
        The share that is taken off the correlations of each component's own rows.
    """

    def __init__(
        self, view: View, resolution: Sequence[float], shrinkage: float = 0.0
    ) -> None:
        self.view, d = view, len(view.numbers)
        self._kept = 1 - shrinkage * (1 - np.eye(d))
        self._shape_prior = d / 2 + 2  # rows
        self._widths = [j for j in view.numbers if view.maps[j].cell]
        self._rounded = [view.numbers.index(j) for j in self._widths]
        is_noisy = np.array([view.maps[j].is_coarse for j in self._widths])
        self._noise_shares = is_noisy * CELL_DEVIATION**2
        is_graded = [view.maps[j].is_graded for j in self._widths]
        self._least_shares = np.where(
            is_graded, CELL_DEVIATION**2 / _MOST_NOISE, _LEAST_DEVIATION**2
        )
        self._firsts = np.array([place.start for place in view.levels.values()], int)
        self._sizes = np.diff(self._firsts, append=view.n_levels)
        steps = np.take(resolution, view.angles) * TURN / view.periods
        least = np.maximum(_LEAST_DEVIATION * steps, _MOST_CONCENTRATION**-0.5)
        self._caps = least**-2.0

    def encode(self, X: FloatArray) -> Encoded:
        """Return the rows as the other methods take them."""
        return self.view.encode(X, self._widths)

    def _loops(self, parameters: Parameters) -> MixtureLoops:
        return self.view.loops(parameters, len(self._widths))

    def neutral(self) -> Parameters:
        """Return one component a member, which knows nothing but the maps."""
        d, n_angles = len(self.view.numbers), len(self.view.angles)
        identity = np.tile(np.eye(d), (MEMBERS, 1, 1))
        return {
            "log_weights": np.full(MEMBERS, -np.log(MEMBERS)),
            "means": np.zeros((MEMBERS, d)),
            "root": identity,
            "whitening": identity,
            "noise": np.zeros((MEMBERS, d)),
            "directions": np.zeros((MEMBERS, n_angles)),
            "concentrations": np.zeros((MEMBERS, n_angles)),
            "tables": np.tile(1 / self._sizes.repeat(self._sizes), (MEMBERS, 1)),
        }

    def start_at(self, seeds: FloatArray, coarser: Parameters) -> Parameters:
        """Put a component on each row of `seeds`, shaped as a coarser fit is there."""
        d, n_angles = len(self.view.numbers), len(self.view.angles)
        n_coarser = len(coarser["log_weights"])
        shares: FloatArray = np.empty((len(seeds), n_coarser))
        self._loops(coarser).log_density(seeds, Workers(1), shares)
        # Each seed's responsibilities, among the components of its own member.
        shares = shares.reshape(-1, MEMBERS, n_coarser // MEMBERS, MEMBERS)
        shares = np.einsum("kmjm->mkj", shares) + 1e-300
        shares /= shares.sum(axis=-1, keepdims=True)

        def local(values: FloatArray) -> FloatArray:
            flat = _by_member(values.reshape(n_coarser, values[0].size)).swapaxes(0, 1)
            return (shares @ flat).swapaxes(0, 1).reshape(len(seeds), *values.shape[1:])

        covariances = coarser["root"] @ coarser["root"].swapaxes(1, 2)
        root, whitening = cholesky_and_inverse(local(covariances))
        y, parents = seeds[:, :d], local(coarser["tables"])
        cos, sin = (seeds[:, d + i : d + 3 * n_angles : 3] for i in (0, 1))
        is_seen = np.hypot(sin, cos)
        kappa = is_seen * (1 + local(coarser["concentrations"]))
        n_features = 3 * n_angles + len(self._widths)
        tables = np.pad(parents, ((0, 0), (0, 1)))  # the last level takes the gaps
        own = seeds[:, d + n_features :].astype(np.intp) - n_features
        tables[np.arange(len(seeds))[:, None], own] += 1
        return {
            "log_weights": np.full(len(seeds), -np.log(len(seeds))),
            "means": np.where(np.isnan(y), local(coarser["means"]), y),
            "root": root,
            "whitening": whitening,
            "noise": local(coarser["noise"]),
            "directions": np.arctan2(sin, cos),
            "concentrations": kappa,
            "tables": tables[:, :-1] / self._totals(tables[:, :-1]),
            "parents": parents,
        }

    def finish(self, parameters: Parameters) -> Parameters:
        """Return the components without their noise, and each member's weights as 1."""
        logs = _by_member(parameters["log_weights"])
        found = {"log_weights": (logs - np.logaddexp.reduce(logs)).ravel()}
        if parameters["noise"].any():
            # Whitened first, so that a thin direction keeps its digits.
            scaled = parameters["whitening"] * np.sqrt(parameters["noise"])[:, None]
            # Rounding errors are not independent where a column is the sum of others.
            # Gershgorin's bound tells how much of them can go.
            radii = np.abs(scaled.swapaxes(1, 2) @ scaled).sum(axis=2)
            scaled /= np.sqrt(np.maximum(radii / _MOST_NOISE, 1))[:, None]
            kept = np.eye(scaled.shape[1]) - scaled @ scaled.swapaxes(1, 2)
            root, whitening = cholesky_and_inverse(kept)
            found["root"] = parameters["root"] @ root
            found["whitening"] = whitening @ parameters["whitening"]
        return self._regraded(parameters | found)

    def _regraded(self, parameters: Parameters) -> Parameters:
        """Give each member a mean of 0 and a variance of 1 in the graded columns."""
        is_graded = [self.view.maps[j].is_graded for j in self.view.numbers]
        if not any(is_graded):
            return parameters
        means, root = _by_member(parameters["means"]), parameters["root"]
        shares = _by_member(np.exp(parameters["log_weights"]))[..., None]
        means = means - is_graded * (shares * means).sum(axis=0)
        variances = _by_member(np.einsum("kij,kij->ki", root, root)) + means**2
        scales = np.where(is_graded, (shares * variances).sum(axis=0) ** -0.5, 1)
        scales = np.tile(scales, (len(means), 1))
        return parameters | {
            "means": means.reshape(scales.shape) * scales,
            "root": root * scales[:, :, None],
            "whitening": parameters["whitening"] / scales[:, None, :],
        }

    def log_densities(
        self, parameters: Parameters, folds: Sequence[Encoded], workers: Workers
    ) -> FloatArray:
        """Return each finished member's log densities of its own fold, end to end."""
        members = self._loops(self.finish(parameters)).members()
        return np.concatenate(
            [
                member.log_density(rows, workers, cells=cells) + offset
                for member, (rows, cells, offset) in zip(members, folds, strict=True)
            ]
        )

    def statistics(
        self,
        parameters: Parameters,
        X: FloatArray,
        weights: FloatArray,
        workers: Workers,
    ) -> Sums:
        """Return each component's sums; `weights` has a column for each member."""
        return self._loops(parameters).statistics(X, weights, workers)[1:]

    def maximize(self, parameters: Parameters, sums: Sums) -> Parameters:
        """Return the parameters that the `statistics` and the priors favour."""
        (moments, others), first = sums, 3 * len(self.view.angles)
        last = first + len(self._widths)
        found = {"log_weights": log_shares(moments[:, 0, 0] + PSEUDO_COUNT)}
        if self.view.numbers:
            found |= self._gaussians(parameters, moments, others[:, first:last])
        if self.view.angles:
            found |= self._von_mises(others[:, :first])
        if self.view.levels:  # the last sum is that of the gaps
            found["tables"] = self._tables(
                others[:, last:-1], parameters.get("parents")
            )
        return parameters | found

    def _gaussians(
        self, parameters: Parameters, moments: FloatArray, widths: FloatArray
    ) -> Parameters:
        root, whitening = parameters["root"], parameters["whitening"]
        n = moments[:, :1, :1] + _TRACE
        shift = moments[:, 1:, :1] / n
        means = parameters["means"] + (root @ shift)[..., 0]
        scatter = moments[:, 1:, 1:] - shift * moments[:, :1, 1:]
        scatter = _by_member(root @ scatter @ root.swapaxes(1, 2) * self._kept)
        rows = _by_member(n)
        if len(rows) == 1:
            target = (scatter + _TRACE * np.eye(root.shape[1])) / rows
        else:
            target = self._target(scatter, rows, whitening)
        # The mean has used up one row, or most of what there is.
        total = np.maximum(rows - 1, 0.3 * rows) + self._shape_prior
        covariances = (scatter + self._shape_prior * target) / total
        factors = self._factor(covariances.reshape(root.shape), widths / n[:, 0])
        return {"means": means, **factors}

    def _factor(self, covariances: FloatArray, squares: FloatArray) -> Parameters:
        """Factor covariances, once they are wide enough for their cells' `squares`."""
        variances = np.einsum("kii->ki", covariances)
        variances += 1e-10 * variances + 1e-24  # for collinear and constant columns
        root, whitening = cholesky_and_inverse(covariances)
        noise = np.zeros(variances.shape)
        if self._widths:
            noise[:, self._rounded] = self._noise_shares * squares
            given_others = 1 / np.einsum("kij,kij->kj", whitening, whitening)
            lack = self._least_shares * squares - given_others[:, self._rounded]
            if (narrow := (lack > 0).any(axis=1)).any():
                variances[:, self._rounded] += np.maximum(lack, 0)
                widened = covariances[narrow]
                root[narrow], whitening[narrow] = cholesky_and_inverse(widened)
        return {"root": root, "whitening": whitening, "noise": noise}

    def _target(
        self, scatter: FloatArray, rows: FloatArray, whitening: FloatArray
    ) -> FloatArray:
        """Return the covariance to which each component is drawn.

        Its shape is the harmonic mean of the member's covariances, which a few broad
        components of outliers do not inflate. Its size is mostly the component's own.
        """
        trust = rows / (rows + self._shape_prior)
        precisions = _by_member(whitening.swapaxes(1, 2) @ whitening)
        precision = (trust * precisions).sum(axis=0) / trust.sum(axis=0)
        inverse_root = cholesky_and_inverse(precision)[1]
        shape = inverse_root.swapaxes(1, 2) @ inverse_root
        size = np.einsum("kmij,mij->km", scatter, precision) / len(shape[0])
        size = np.maximum(size, 0)[..., None, None]
        target = shape * ((size + _SIZE_PRIOR) / (rows + _SIZE_PRIOR))
        # To be wide across a thin direction must not make it wide in every column.
        own, rows = np.einsum("kmii->kmi", scatter), rows[..., 0]
        pooled = own.sum(axis=0) / rows.sum(axis=0)
        widest = np.maximum(own + _SIZE_PRIOR * pooled, 1e-24) / (rows + _SIZE_PRIOR)
        factors = np.sqrt(np.minimum(widest / np.einsum("kmii->kmi", target), 1))
        return target * factors[..., None] * factors[..., None, :]

    def _von_mises(self, sums: FloatArray) -> Parameters:
        cos, sin, rows = sums[:, ::3], sums[:, 1::3], sums[:, 2::3]
        rows, lengths = _by_member(rows), _by_member(np.hypot(cos, sin))
        usual = (rows - lengths).sum(axis=0) + _ANGLE_PRIOR
        usual /= rows.sum(axis=0) + _ANGLE_PRIOR
        dispersion = (rows - lengths + _ANGLE_PRIOR * usual) / (rows + _ANGLE_PRIOR)
        dispersion = np.clip(dispersion, 0, 1).reshape(cos.shape)
        kappa = solve_concentration(1 - dispersion, dispersion)
        return {
            "directions": np.arctan2(sin, cos),
            "concentrations": np.minimum(kappa, self._caps),
        }

    def _tables(self, counts: FloatArray, parents: FloatArray | None) -> FloatArray:
        """Draw each table to its parent's, the more so the less the tables differ.

        The strength is a moment estimate for a Dirichlet prior, from Pearson's
        chi-square.
        """
        counts = _by_member(counts)
        usual = counts.sum(axis=0) + _LEVEL_PRIOR
        usual /= self._totals(usual)
        rows = np.add.reduceat(counts, self._firsts, axis=-1) + _TRACE
        expected = rows.repeat(self._sizes, axis=-1) * usual
        terms = ((counts - expected) ** 2 / expected).sum(axis=0)
        chi_square = np.add.reduceat(terms, self._firsts, axis=-1)
        excess = chi_square - (self._sizes - 1) * (len(counts) - 1)
        excess /= np.maximum(np.minimum(self._sizes, len(counts)) - 1, 1)
        strength = (rows.sum(axis=0) - len(counts)) / np.maximum(excess, _TRACE) - 1
        strength = strength.clip(*_POOLING).repeat(self._sizes, axis=-1)
        if parents is not None:
            usual = usual + _LOCAL_SHARE * (_by_member(parents) - usual)
        tables = (counts + strength * usual).reshape(-1, counts.shape[-1])
        return tables / self._totals(tables)

    def _totals(self, tables: FloatArray) -> FloatArray:
        """Return, for each level, the sum over the levels of its column."""
        if not tables.size:
            return tables
        totals = np.add.reduceat(tables, self._firsts, axis=-1)
        return totals.repeat(self._sizes, axis=-1)


def _by_member(values: FloatArray) -> FloatArray:
    """Split the axis of components into one within a member, and one of members."""
    return values.reshape(len(values) // MEMBERS, MEMBERS, *values.shape[1:])
