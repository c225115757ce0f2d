"""Fit and score on Dask arrays, for data that outgrow one machine.

The work runs on Dask's current scheduler: its threads, or the cluster of the active
``distributed.Client``. Each task uses one thread, unless the estimator sets
``n_threads``. This module needs the ``dask`` extra; the rest of the package does not.
"""

from __future__ import annotations

from functools import partial
from typing import Any, TypeVar

from sklearn.base import is_classifier

try:
    import dask.array as da
except ImportError as error:
    raise ImportError(
        "sklearn_dens.dask needs Dask: pip install 'dask[array]'."
    ) from error

from .._base.estimator import SourceEstimator, overrides
from .._base.partitioned import fit_source
from ._arrays import aligned_blocks, as_table
from ._partitions import Partitions
from ._queries import apply

__all__ = ["fit", "predict", "predict_proba", "score_samples"]

E = TypeVar("E")


def fit(estimator: E, X: da.Array, y: Any = None, sample_weight: Any = None) -> E:
    """Fit an estimator to rows that no one process has to hold.

    Parameters
    ----------
    estimator : estimator
        Any density of this package but `TransformedDensity`, or a `KNNClassifier`.
    X : dask.array.Array of shape (n_samples, n_features)
        Training rows, in any chunks. Each pass computes them again, so persist an
        array that is costly to make and fits in the cluster's memory.
    y : array-like of shape (n_samples,), default=None
        The labels, for `KNNClassifier`; otherwise ignored. In any chunks.
    sample_weight : array-like of shape (n_samples,), default=None
        How often each row was seen, in any chunks. Weights that total less than
        the number of rows of positive weight, over all partitions, are scaled up.

    Returns
    -------
    estimator : estimator
        The same object, fitted. If the fit fails, it is left as it was.

    Notes
    -----
    A Gaussian, a single von Mises density and a discrete density merge the summaries
    of `partial_fit` in one pass (two with ``step_size``), and a histogram does so in
    the last of three. A mixture takes a pass for each step of its optimiser. All of
    these become ordinary fitted models. Chunks of unknown size cost one more pass if
    there are labels or weights to line up.

    `ParzenKDE`, `KNNDensity` and `KNNClassifier` keep a reference to `X` in place of
    its rows, so `X` must stay computable and unchanged. Use them through this module:
    their own methods, and pickling, raise `NotImplementedError` until their own `fit`
    is called. Each chunk of queries meets each chunk of `X`, so prefer large chunks.

    Bandwidth rules, bin rules and the starts of a mixture see at most 131,072 rows
    (fewer beyond 32 columns, down to 4,096), plus each column's extremes. Up to that
    size the model is that of the estimator's own `fit`. Beyond it they see a weighted
    sample, which depends on the order of the rows but not on the chunks:

    - A bandwidth is chosen on the sample and narrowed at the rate
      ``n ** (-1 / (d + 4))``. For "loo", n counts distinct rows, and the bandwidth
      stays above its floor for rounded data.
    - A bin rule has the exact range and number of rows, and the sample's quartiles
      and moments. "stone" is refused. The counts are exact.
    - A mixture climbs to a maximum of the likelihood of all rows, which may be another
      local maximum than its own `fit` finds. Mini-batches come from the sample.

    Examples
    --------
    >>> import dask.array as da
    >>> import sklearn_dens.dask
    >>> from sklearn_dens import GaussianDensity
    >>> X = da.arange(12, chunks=4).reshape(6, 2)
    >>> sklearn_dens.dask.fit(GaussianDensity("diag"), X).mean_
    array([5., 6.])
    """
    if not isinstance(estimator, SourceEstimator) or overrides(estimator, "fit"):
        raise TypeError(
            "estimator must be a density of sklearn_dens or a KNNClassifier, with the "
            f"package's own fit, got {estimator!r}."
        )
    X = as_table(X)
    labels = y if is_classifier(estimator) else None
    blocks = aligned_blocks(X, y=labels, sample_weight=sample_weight)
    fit_source(estimator, partial(Partitions, blocks), X)
    return estimator


def score_samples(estimator: Any, X: da.Array) -> da.Array:
    """Compute the log density of each row, lazily.

    Parameters
    ----------
    estimator : estimator
        Any of this package with `score_samples`, fitted by `fit` or by its own method.
        Fitting it again does not change the result.
    X : dask.array.Array of shape (n_samples, n_features)
        Rows to evaluate, in any chunks.

    Returns
    -------
    log_density : dask.array.Array of shape (n_samples,)
        Chunked as the rows of `X` are.

    Notes
    -----
    Partitioned training rows stay on the workers, which spill them to disk if need be,
    until every chunk of queries has met them.

    A neighbour estimator whose rows are partitioned gathers the neighbours of a chunk
    of queries in one process. Chunks of known size are split so that these take about
    128 MB at most; call ``X.compute_chunk_sizes()`` first if the sizes are unknown.

    Examples
    --------
    >>> import dask.array as da
    >>> import sklearn_dens.dask
    >>> from sklearn_dens import ParzenKDE
    >>> X = da.from_array([[0], [1], [3]], chunks=2)
    >>> kde = sklearn_dens.dask.fit(ParzenKDE(bandwidth=1.0), X)
    >>> sklearn_dens.dask.score_samples(kde, X).compute().round(3)
    array([-1.537, -1.463, -1.881])
    """
    return apply(estimator, "score_samples", X)


def predict(estimator: Any, X: da.Array) -> da.Array:
    """Predict the class, the component or the target of each row, lazily.

    Parameters
    ----------
    estimator : estimator
        Any of this package with `predict`, fitted by `fit` or by its own method.
    X : dask.array.Array of shape (n_samples, n_features)
        Rows to classify, in any chunks.

    Returns
    -------
    labels : dask.array.Array of shape (n_samples,)
        Chunked as the rows of `X` are.

    Examples
    --------
    >>> import dask.array as da
    >>> import sklearn_dens.dask
    >>> from sklearn_dens import KNNClassifier
    >>> X = da.from_array([[0], [1], [5], [6]], chunks=2)
    >>> model = sklearn_dens.dask.fit(KNNClassifier(3), X, ["a", "a", "b", "b"])
    >>> sklearn_dens.dask.predict(model, X + 0.5).compute().tolist()
    ['a', 'a', 'b', 'b']
    """
    return apply(estimator, "predict", X)


def predict_proba(estimator: Any, X: da.Array) -> da.Array:
    """Compute the probability of each class or component, lazily.

    Parameters
    ----------
    estimator : estimator
        Any of this package with `predict_proba`, fitted by `fit` or by its own method.
    X : dask.array.Array of shape (n_samples, n_features)
        Rows to classify, in any chunks.

    Returns
    -------
    probabilities : dask.array.Array of shape (n_samples, n_classes)
        Chunked as the rows of `X` are.

    Examples
    --------
    >>> import dask.array as da
    >>> import sklearn_dens.dask
    >>> from sklearn_dens import KNNClassifier
    >>> X = da.from_array([[-1], [1]], chunks=1)
    >>> model = sklearn_dens.dask.fit(KNNClassifier(1), X, ["left", "right"])
    >>> sklearn_dens.dask.predict_proba(model, da.zeros((1, 1))).compute()  # a tie
    array([[0.5, 0.5]])
    """
    return apply(estimator, "predict_proba", X)
