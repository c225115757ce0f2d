"""Carry a density of transformed columns back to the original ones."""

from __future__ import annotations

import copy
from contextlib import suppress
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator

from .._base.density import mean_log_likelihood
from .._data.frames import Table, as_frame, read_numbers
from .._native.threads import Workers
from .._typing import FloatArray, Function
from ..distributions import ChangeOfVariables, Distribution, Transformed
from ..distributions._change_of_variables import Transformer, TransformerColumn
from ..distributions._jacobian import Jacobian
from .any_density import draw_rows, is_own, log_likelihoods, takes_gaps
from .chain import Chain

_N_EXAMPLES = 16  # rows, which give numerical derivatives their scale


class LostInformation(ValueError):
    """A transform is not one-to-one, so a density cannot be carried back through it."""


def as_function(chain: Chain, X: Any) -> Function:
    """Return the chain's transform of arrays, which it is given in the form of `X`."""
    frame = as_frame(X)

    def transform(rows: FloatArray) -> FloatArray:
        given: Any = rows
        if frame is not None:
            columns = dict(zip(frame.columns, rows.T, strict=True))
            given = nw.from_dict(columns, backend=frame.implementation).to_native()
        return np.asarray(read_numbers(chain.transform(given)).values, np.float64)

    return transform


def log_jacobians(transform: Function, rows: FloatArray) -> tuple[Jacobian, FloatArray]:
    """Return a one-to-one transform's Jacobian, and its log size at each row."""
    jacobian = Jacobian(transform, rows)
    n_inputs, n_outputs = jacobian.matrix.shape
    if n_inputs != n_outputs:
        raise LostInformation(
            f"The transformers turn {n_inputs} columns into {n_outputs}, so the result "
            "says nothing of the density in the original units."
        )
    signs, logs = jacobian.log_determinants(rows)
    is_folded = np.any((signs > 0).any(axis=0) & (signs < 0).any(axis=0))
    if is_folded or np.mean(np.isfinite(logs)) < 0.5:
        raise LostInformation(
            "The transformers give different rows the same result, so it says nothing "
            "of the density in the original units."
        )
    return jacobian, np.where(np.isnan(logs), -np.inf, logs)


def chain_log_jacobians(chain: Chain, X: Any) -> FloatArray:
    """Return `log_jacobians` of a chain's transformers, at rows as users hold them."""
    table = read_numbers(X)
    if table.kinds is not None:
        raise LostInformation("The transformers of dates cannot be differentiated.")
    transform, rows = as_function(chain, X), np.asarray(table.values, np.float64)
    if _fills_gaps(transform, rows[np.isnan(rows).any(axis=1)]):
        raise LostInformation(
            "The transformers fill the gaps of X, so the result is not a density of "
            "its known cells. Leave the gaps to GaussianDensity or GradientGMM."
        )
    return log_jacobians(transform, rows)[1]


def _fills_gaps(transform: Function, incomplete: FloatArray) -> bool:
    return len(incomplete) > 0 and not np.isnan(transform(incomplete)).any(axis=1).all()


def keeps_information(chain: Chain, X: Any) -> bool:
    """Return whether a chain has transformers, and they are one-to-one on numbers."""
    distribution = getattr(chain.model, "distribution_", None)
    if not chain.transformers or getattr(distribution, "is_discrete", False):
        return False
    try:
        chain_log_jacobians(chain, X)
    except (TypeError, ValueError):  # an encoder refuses the numbers near its labels
        return False
    # An imputer changes nothing in rows without gaps, but later rows may have some.
    with suppress(ValueError):
        gaps = np.full((1, np.shape(X)[1]), np.nan)
        return not _fills_gaps(as_function(chain, X), gaps)
    return True


class EstimatorDensity(Distribution):
    """Any fitted density, by its own scores and draws."""

    def __init__(self, estimator: Any, n_features: int) -> None:
        self.estimator, self.n_features = estimator, n_features

    @property
    def _takes_gaps(self) -> bool:
        return takes_gaps(self.estimator)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        names = getattr(self.estimator, "feature_names_in_", None)
        table = Table(X, None if names is None else tuple(names))
        return log_likelihoods(self.estimator, table) if len(X) else np.empty(0)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        return draw_rows(self.estimator, max(n_samples, 1), rng)[:n_samples]


def own_distribution(model: Any) -> Distribution | None:
    """Return the distribution of one of our densities, unless it is overridden."""
    return model.distribution_ if is_own(model, "score_samples") else None


def distribution_of(density: Any, X: FloatArray) -> Distribution:
    """Return the distribution of any density that was fitted to `X`, in its units."""
    chain = Chain(density)
    base = own_distribution(chain.model) or EstimatorDensity(
        chain.model, chain.model.n_features_in_
    )
    return through_transformers(base, invertible_steps(chain), X)


def conditionable(density: Any) -> Distribution:
    """Return the distribution of a fitted density that can be conditioned."""
    chain = Chain(density)
    if (base := own_distribution(chain.model)) is None:
        raise TypeError(
            "estimator must be a density of sklearn_dens, which has conditionals, got "
            f"{density!r}."
        )
    if hasattr(chain.model, "categories_"):
        raise TypeError(
            f"The columns of {density!r} are independent, so none tells of another. "
            "To condition on labels, use TableDensity."
        )
    if not (steps := invertible_steps(chain)):
        return base
    rows = base.sample(_N_EXAMPLES, 0)
    for step in reversed(steps):
        rows = np.asarray(step.inverse_transform(rows), np.float64)
    return through_transformers(base, steps, rows[np.isfinite(rows).all(axis=1)])


def check_invertible(step: Any) -> None:
    """Raise unless a transformer has an inverse."""
    if not hasattr(step, "inverse_transform"):
        raise LostInformation(f"Each transformer must have an inverse, got {step}.")


def invertible_steps(chain: Chain) -> list[Any]:
    """Return a chain's transformers, as copies that take arrays without a warning."""
    steps = []
    for step, *_ in chain.transformers:
        check_invertible(step)
        own = copy.copy(step.estimator if isinstance(step, FrozenEstimator) else step)
        vars(own).pop("feature_names_in_", None)
        steps.append(own)
    return steps


def through_transformers(
    base: Distribution, steps: list[Any], X: FloatArray
) -> Distribution:
    """Return the distribution of rows like `X`, given that of their transforms."""
    if not steps:
        return base
    rows = np.where(np.isnan(X), np.nanmedian(X, axis=0), X)
    # Made of each column's quantiles, the examples give no training row away.
    examples = np.quantile(rows, np.linspace(0, 1, _N_EXAMPLES), axis=0)
    transformer = Transformer(
        steps, np.random.default_rng(0).permuted(examples, axis=0)
    )
    jacobian, _ = log_jacobians(transformer.transform, rows)
    if np.isnan(transformer.forward(rows)).any():
        raise LostInformation(
            f"inverse_transform must give back the rows of X, but that of {steps} does "
            "not. A FunctionTransformer needs its inverse_func."
        )
    slopes = jacobian.matrix.diagonal()
    if not (jacobian.is_columnwise and slopes.min() > 0):
        return ChangeOfVariables(base, steps, transformer.examples)
    if not jacobian.is_affine:
        column = partial(TransformerColumn, steps, transformer.examples)
        return Transformed(base, list(map(column, range(len(slopes)))))
    shifts = transformer.inverse_transform(np.zeros((1, len(slopes))))[0]
    return Transformed(
        base, [("identity", *pair) for pair in zip(shifts, 1 / slopes, strict=True)]
    )


def log_likelihood(
    estimator: Any, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
) -> float:
    """Score a density, or a pipeline that ends in one, in the units of `X`.

    A pipeline's own `score` is in the units that its transformers produce, so a search
    over them prefers whichever shrinks the data most. Pass this as ``scoring``.

    Parameters
    ----------
    estimator : estimator
        Any fitted density with `score_samples`, after any one-to-one transformers.
    X : array-like of shape (n_samples, n_features)
        Rows to evaluate.
    y : None
        Ignored.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the mean.

    Returns
    -------
    score : float
        The mean log-likelihood, with the transformers' Jacobian.

    See Also
    --------
    TransformedDensity : Also samples, and answers questions, in the original units.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_dens import GaussianDensity, log_likelihood
    >>> X = np.array([[10.0], [30.0], [50.0]])
    >>> scaled = make_pipeline(StandardScaler(), GaussianDensity()).fit(X)
    >>> round(log_likelihood(scaled, X), 4), round(GaussianDensity().fit(X).score(X), 4)
    (-4.2119, -4.2119)
    """
    terms, chain = log_likelihoods(estimator, X), Chain(estimator)
    if chain.transformers:
        terms = terms + chain_log_jacobians(chain, X)
    return mean_log_likelihood(terms, sample_weight)
