"""Turn the log densities of classes into probabilities that can be believed.

An estimate of a whole density exaggerates: far from the data, one class leads by
hundreds of nats that mean little. So each lead is compressed, and then multiplied by an
exponent that held-out rows choose. With two sets of densities there are two exponents.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._typing import FloatArray, IndexArray

# Nats, beyond which a lead grows as its logarithm. On 21 real tables, 1 to 3 did alike;
# without compression the mean log loss was a tenth higher.
_LINEAR_LEAD = 2.0
_FARTHEST = 1e100  # nats, which stand for an infinite lead
_PRIOR_ROWS = 1.0  # for an exponent of 1, and against certainty


def compress(log_densities: FloatArray) -> FloatArray:
    """Return how far each class, a row of the array, trails the best: always finite."""
    with np.errstate(invalid="ignore"):
        behind = np.nan_to_num(log_densities.max(axis=0) - log_densities)
    return -_LINEAR_LEAD * np.arcsinh(np.minimum(behind, _FARTHEST) / _LINEAR_LEAD)


def fit_exponents(
    evidence: FloatArray, codes: IndexArray, weights: FloatArray, shares: FloatArray
) -> tuple[FloatArray, float]:
    """Return the exponents of least log loss, and that loss.

    Parameters
    ----------
    evidence : ndarray of shape (n_sets, n_classes, n_rows)
        The `compress` of held-out log densities.
    codes, weights : ndarray of shape (n_rows,)
        The class of each row, and its weight.
    shares : ndarray of shape (n_classes,)
        The classes' positive shares of the training weight.
    """
    n_sets, _, n_rows = evidence.shape
    prior = _PRIOR_ROWS / (n_rows + _PRIOR_ROWS)
    weights = weights / weights.sum()
    targets = prior * shares[:, None] + (1 - prior) * (
        np.arange(len(shares))[:, None] == codes
    )

    def loss(exponents: FloatArray) -> tuple[float, FloatArray]:
        logits = np.einsum("s,skn->kn", exponents, evidence) + np.log(shares)[:, None]
        logs, total = log_softmax(logits, axis=0), exponents.sum()
        gradient = np.einsum("skn,kn->s", evidence, (np.exp(logs) - targets) * weights)
        value = -np.einsum("kn,kn,n", targets, logs, weights)
        value += prior * (total - np.log(total))
        return value, gradient + prior * (1 - 1 / total)

    best = minimize(
        loss,
        np.full(n_sets, 1 / n_sets),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-6, None)] * n_sets,
        options={"ftol": 1e-13, "gtol": 1e-9},
    )
    return best.x, float(best.fun)
