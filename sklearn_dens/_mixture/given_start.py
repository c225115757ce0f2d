"""The start of a Gaussian mixture from a user's weights, means or precisions."""

from __future__ import annotations

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from .._typing import FloatArray
from ..distributions._arrays import check_array, check_weights
from ..distributions._covariance import cholesky
from .gaussian_components import GaussianComponents
from .gaussian_forms import DIAGONAL_TYPES, SPHERICAL_TYPES
from .objective import Objective, Parameters, log_shares
from .search import start_from
from .seeding import nearest_labels, partitions


def given_start(
    objective: Objective,
    n_components: int,
    rng: np.random.Generator,
    weights: ArrayLike | None,
    means: ArrayLike | None,
    precisions: ArrayLike | None,
) -> Parameters:
    """Return a start with what is given; the rest comes from clusters of the rows."""
    rows, family = objective.rows, cast(GaussianComponents, objective.family)
    points = family.embed(rows.X)
    if means is None:
        (labels,) = partitions(points, rows.weights, n_components, 1, rng, rows.workers)
        start = start_from(objective, labels, n_components)
    else:
        centres = _check_shape("means_init", means, (n_components, family.n_features))
        labels = nearest_labels(points, family.embed(centres), rows.workers)
        labels = np.unique(labels, return_inverse=True)[1]
        start = start_from(objective, labels, n_components)
        start.update(means=centres, log_weights=log_shares(np.ones(n_components)))
    if weights is not None:
        shares = check_weights("weights_init", weights, n_components)
        start["log_weights"] = log_shares(shares + objective.prior)
    if precisions is None:
        return start
    whitening = _whitening(precisions, family.covariance_type, *start["means"].shape)
    root = 1 / whitening if whitening.ndim == 2 else np.tril(np.linalg.inv(whitening))
    return family.conform({**start, "root": root, "whitening": whitening})


def _whitening(given: ArrayLike, kind: str, n_components: int, d: int) -> FloatArray:
    """Return each lower triangular, or diagonal, W for which W'W is the precision."""
    name = "precisions_init"
    if kind in DIAGONAL_TYPES:
        shape = (n_components,) if kind in SPHERICAL_TYPES else (n_components, d)
        values = _check_shape(name, given, shape).reshape(n_components, -1)
        if values.min() <= 0:
            raise ValueError(f"{name} must be positive, got {values.min()}.")
        return np.sqrt(values) * np.ones(d)
    values = _check_shape(
        name, given, (d, d) if kind == "tied" else (n_components, d, d)
    )
    factors = []
    for matrix in np.broadcast_to(values, (n_components, d, d)):
        factor = cholesky(matrix[::-1, ::-1].copy())
        scales = np.sqrt(np.abs(matrix.diagonal()))
        if (
            factor is None
            or (abs(matrix - matrix.T) > 1e-6 * np.outer(scales, scales)).any()
        ):
            raise ValueError(f"{name} must hold symmetric, positive-definite matrices.")
        factors.append(factor.T[::-1, ::-1])
    return np.array(factors)


def _check_shape(name: str, given: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    values = np.array(check_array(name, given))
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {values.shape}.")
    return values
