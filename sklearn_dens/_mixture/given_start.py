"""The start of a Gaussian mixture from a user's weights, means or precisions."""

from __future__ import annotations

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from .._typing import FloatArray
from ..distributions._arrays import check_array, check_weights
from ..distributions._covariance import Covariance, check_covariance
from .gaussian_components import SPHERICAL_TYPES, GaussianComponents
from .gaussian_forms import DIAGONAL_TYPES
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
    shapes = _covariances(precisions, family.covariance_type, *start["means"].shape)
    start["root"] = np.array([shape.root for shape in shapes])
    start["whitening"] = np.array([shape.whitening for shape in shapes])
    return family.conform(start)


def _covariances(
    precisions: ArrayLike, kind: str, n_components: int, d: int
) -> list[Covariance]:
    """Return the inverse of each component's precision."""
    name = "precisions_init"
    if kind == "tied":
        values = np.array([_check_shape(name, precisions, (d, d))] * n_components)
    else:
        ndim = 0 if kind in SPHERICAL_TYPES else 1 if kind in DIAGONAL_TYPES else 2
        values = _check_shape(name, precisions, (n_components, *[d] * ndim))
    return [check_covariance(name, each, d).inverse() for each in values]


def _check_shape(name: str, given: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    values = np.array(check_array(name, given))
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {values.shape}.")
    return values
