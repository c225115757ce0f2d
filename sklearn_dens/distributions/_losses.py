"""Negative log-likelihoods as functions of the natural parameter.

Each has the same gradient, the prediction minus the target.
"""

import math
import sys

import numpy as np
from numpy.typing import ArrayLike

from .._native import discrete
from .._typing import FloatArray
from ._arrays import as_real
from ._discrete import MAX_COUNT, SUM_TOLERANCE, check_range, is_count


def binary_cross_entropy(logits: ArrayLike, targets: ArrayLike) -> FloatArray:
    r"""Compute the loss of a Bernoulli prediction from its logit.

    .. math:: -t \log \sigma(z) - (1 - t) \log \sigma(-z)

    Parameters
    ----------
    logits : array-like
        The log odds :math:`z` of a 1, of any size.
    targets : array-like
        The outcomes :math:`t`: 0, 1, or probabilities. Broadcast with `logits`.

    Returns
    -------
    loss : ndarray
        One value for each pair of a logit and a target.

    Examples
    --------
    >>> from sklearn_dens.distributions import binary_cross_entropy
    >>> binary_cross_entropy([-2, 0.5, 1000], [1, 0, 0]).round(4).tolist()
    [2.1269, 0.9741, 1000.0]
    """
    return _binary(logits, targets, gradient=False)


def binary_cross_entropy_gradient(logits: ArrayLike, targets: ArrayLike) -> FloatArray:
    r"""Compute :math:`\sigma(z) - t`, the derivative of `binary_cross_entropy`.

    Parameters
    ----------
    logits, targets : array-like
        As in `binary_cross_entropy`.

    Returns
    -------
    gradient : ndarray
        The derivative of each loss with respect to its logit.

    Examples
    --------
    >>> from sklearn_dens.distributions import binary_cross_entropy_gradient
    >>> binary_cross_entropy_gradient([-2, 0.5, 1000], [1, 0, 0]).round(4)
    array([-0.8808,  0.6225,  1.    ])
    """
    return _binary(logits, targets, gradient=True)


def cross_entropy(logits: ArrayLike, targets: ArrayLike) -> FloatArray:
    r"""Compute the loss of a categorical prediction from its logits.

    .. math:: \log \sum_k e^{z_k} - \sum_k t_k z_k

    Parameters
    ----------
    logits : array-like of shape (..., n_classes)
        The logits :math:`z`, of any size; ``-inf`` rules a class out.
    targets : array-like of shape (...) or (..., n_classes)
        Class indices, or probabilities :math:`t` that sum to 1.

    Returns
    -------
    loss : ndarray of shape (...)
        One value for each observation.

    Examples
    --------
    >>> from sklearn_dens.distributions import cross_entropy
    >>> cross_entropy([[0, 0, 0], [1000, 0, 0]], [2, 1]).round(4).tolist()
    [1.0986, 1000.0]
    """
    return _categorical(logits, targets, gradient=False)


def cross_entropy_gradient(logits: ArrayLike, targets: ArrayLike) -> FloatArray:
    """Compute ``softmax(z) - t``, the gradient of `cross_entropy`.

    Parameters
    ----------
    logits, targets : array-like
        As in `cross_entropy`.

    Returns
    -------
    gradient : ndarray of shape (..., n_classes)
        The gradient of each loss with respect to its logits.

    Examples
    --------
    >>> from sklearn_dens.distributions import cross_entropy_gradient
    >>> cross_entropy_gradient([[0, 0]], [1])
    array([[ 0.5, -0.5]])
    """
    return _categorical(logits, targets, gradient=True)


def poisson_loss(log_rate: ArrayLike, counts: ArrayLike) -> FloatArray:
    r"""Compute the loss of a Poisson prediction from its log rate.

    .. math:: e^z - k z + \log k!

    This is the whole negative log mass. Without the last term, which does not
    depend on :math:`z`, the loss would lose its digits at large counts.

    Parameters
    ----------
    log_rate : array-like
        The logarithm :math:`z` of the predicted mean, of any size.
    counts : array-like
        The counts :math:`k`, from 0 to 1e300; they need not be whole numbers.
        Broadcast with `log_rate`.

    Returns
    -------
    loss : ndarray
        One value for each pair; ``inf`` only where it exceeds float64's range.

    Examples
    --------
    >>> from sklearn_dens.distributions import poisson_loss
    >>> poisson_loss([0, -1000], [2, 1]).round(4).tolist()
    [1.6931, 1000.0]
    """
    return _poisson(log_rate, counts, gradient=False)


def poisson_loss_gradient(log_rate: ArrayLike, counts: ArrayLike) -> FloatArray:
    """Compute :math:`e^z - k`, the derivative of `poisson_loss`.

    Parameters
    ----------
    log_rate, counts : array-like
        As in `poisson_loss`.

    Returns
    -------
    gradient : ndarray
        The derivative of each loss with respect to its log rate.

    Examples
    --------
    >>> from sklearn_dens.distributions import poisson_loss_gradient
    >>> poisson_loss_gradient([0, -1000], [3, 1])
    array([-2., -1.])
    """
    return _poisson(log_rate, counts, gradient=True)


def _binary(logits: ArrayLike, targets: ArrayLike, gradient: bool) -> FloatArray:
    return _elementwise(
        "binary_cross_entropy",
        gradient,
        logits=check_range("logits", logits, -math.inf, math.inf),
        targets=check_range("targets", targets, 0, 1),
    )


def _poisson(log_rate: ArrayLike, counts: ArrayLike, gradient: bool) -> FloatArray:
    return _elementwise(
        "poisson_loss",
        gradient,
        log_rate=check_range("log_rate", log_rate, -math.inf, math.inf),
        counts=check_range("counts", counts, 0, MAX_COUNT),
    )


def _elementwise(name: str, gradient: bool, **arrays: FloatArray) -> FloatArray:
    first, second = arrays.values()
    if first.shape != second.shape:
        try:
            first, second = np.broadcast_arrays(first, second)
        except ValueError:
            raise ValueError(
                f"{' and '.join(arrays)} must broadcast together, got shapes "
                f"{first.shape} and {second.shape}."
            ) from None
        first, second = first.copy(), second.copy()
    result = discrete.elementwise_loss(name, first.ravel(), second.ravel(), gradient)
    return result.reshape(first.shape)[()]


def _categorical(logits: ArrayLike, targets: ArrayLike, gradient: bool) -> FloatArray:
    logits = check_range("logits", logits, -math.inf, sys.float_info.max)
    if logits.ndim == 0 or logits.shape[-1] == 0:
        raise ValueError(
            f"logits must have shape (..., n_classes), got {logits.shape}."
        )
    rows = logits.reshape(-1, logits.shape[-1])
    if rows.min(initial=0) == -np.inf and rows.max(axis=1).min() == -np.inf:
        raise ValueError("logits must hold a finite number in each row, got only -inf.")
    targets = _check_targets(as_real("targets", targets), logits.shape)
    result = discrete.cross_entropy(rows, targets, gradient)
    return result.reshape(logits.shape if gradient else logits.shape[:-1])[()]


def _check_targets(targets: FloatArray, shape: tuple[int, ...]) -> FloatArray:
    """Return a column of class indices, or rows of two or more probabilities."""
    n_classes = shape[-1]
    if targets.shape == shape[:-1]:
        indices = check_range("targets", targets, 0, n_classes - 1).reshape(-1, 1)
        if not is_count(indices).all():
            raise ValueError(
                f"targets must be class indices, got {indices[~is_count(indices)][0]}."
            )
        return indices
    if targets.shape != shape:
        raise ValueError(
            f"targets must have shape {shape[:-1]} (class indices) or {shape} "
            f"(probabilities), got {targets.shape}."
        )
    rows = check_range("targets", targets, 0, 1).reshape(-1, n_classes)
    totals = np.einsum("ij->i", rows)
    wrong = np.abs(totals - 1) > SUM_TOLERANCE
    if wrong.any():
        raise ValueError(f"targets must sum to 1, got a sum of {totals[wrong][0]}.")
    return rows if n_classes > 1 else np.zeros_like(rows)
