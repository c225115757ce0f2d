"""Densities of labels and counts, fitted by matching moments."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from .._base.criteria import ParametricDensity
from .._base.streaming import SummaryDensity
from .._checks import check_number, check_option
from .._data.labels import (
    as_label_rows,
    count_labels,
    find_labels,
    label_places,
    merge_labels,
    with_common_dtype,
)
from .._data.weights import total_weight
from .._native.discrete import table_log_mass
from .._native.finite import in_row_order
from .._persistence import derived, public
from .._typing import FloatArray, IndexArray
from ..distributions._bernoulli import Bernoulli
from ..distributions._binomial import Binomial
from ..distributions._categorical import Categorical
from ..distributions._discrete import MAX_COUNT, MAX_TRIALS, check_trials, count_totals
from ..distributions._multinomial import Multinomial, common_total
from ..distributions._poisson import Poisson

FAMILIES = ("bernoulli", "binomial", "categorical", "multinomial", "poisson")
MAX_ALPHA = 1e100
_BLOCK_VALUES = 2**22  # the indices that `sample` holds at once

Summary = dict[str, Any]


@public("sklearn_dens")
class DiscreteDensity(SummaryDensity, ParametricDensity):
    r"""The probability of labels or counts, estimated by matching moments.

    With :math:`N_k` the weighted count of outcome :math:`k` (a label, a success
    or a failure), its probability is

    .. math:: p_k = \frac{N_k + \alpha}{\sum_j (N_j + \alpha)}

    and a Poisson rate is :math:`(\sum_i w_i x_i + \alpha) / \sum_i w_i`. With
    ``alpha=0`` these are the maximum likelihood estimates.

    Parameters
    ----------
    family : str, default="categorical"
        What the columns hold:

        - ``"categorical"``: labels of any type, which are only ever compared for
          equality. Missing values are refused.
        - ``"bernoulli"``: 0 or 1.
        - ``"binomial"``: successes in `n_trials` trials.
        - ``"poisson"``: counts with no upper limit.
        - ``"multinomial"``: the count of one category each, with the same sum in
          every row. In the other families the columns are independent.
    n_trials : int or array-like of shape (n_features,), default=None
        Required for ``"binomial"``, where it may differ by column. For
        ``"multinomial"``, None takes the sum of the rows. Otherwise unused.
    alpha : float, default=0.0
        A pseudo-count added to every outcome; 1 is Laplace's rule. The outcomes
        of a categorical column are the labels seen in it.
    n_categories : int or array-like of shape (n_features,), default=None
        How many labels a categorical column can hold, if more than were seen. It
        only affects `score`; see the notes.
    n_threads : int, default=None
        The most threads to use; None means every available core.

    Attributes
    ----------
    distribution_ : Bernoulli, Binomial, Categorical, Multinomial or Poisson
        The fitted distribution. A categorical one is over indices into
        `categories_`: ``distribution_.p[j]`` goes with ``categories_[j]``.
    categories_ : list of ndarray
        The sorted labels of each column. Only for ``family="categorical"``.
    n_parameters_ : int
        The number of free parameters.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if they were all strings.

    Notes
    -----
    `score_samples` is ``-inf`` for an outcome that the fit never saw, and one
    such row would make every model tie. So `score` uses a proper version:

    - A categorical column with :math:`K` labels and :math:`N` observations gets
      one more observation, spread evenly over its labels and one extra outcome
      that stands for any other label: :math:`(N p_k + 1 / (K + 1)) / (N + 1)`.
      With `n_categories`, that is :math:`K`, and there is one more observation for
      each label seen: the more labels have turned up, the likelier is a new one.
    - In the other families, an outcome with a count of zero gets a count of a
      half. If there is none, `score` is the mean of `score_samples`. A value that
      the family cannot produce at all, such as a count of 1.5, stays ``-inf``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens import DiscreteDensity
    >>> weather = DiscreteDensity().fit([["sun"], ["rain"], ["sun"], ["sun"]])
    >>> np.exp(weather.score_samples([["sun"], ["snow"]])).round(2)
    array([0.75, 0.  ])
    >>> round(weather.score([["snow"]]), 3)
    -2.708
    >>> DiscreteDensity("poisson").fit([[0], [2], [7]]).distribution_
    Poisson(rate=array([3.]))
    """

    def __init__(
        self,
        family: str = "categorical",
        n_trials: ArrayLike | None = None,
        alpha: float = 0.0,
        *,
        n_categories: ArrayLike | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.family = family
        self.n_trials = n_trials
        self.alpha = alpha
        self.n_categories = n_categories
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        labels = self.family == "categorical"
        # Not `categorical`: with it, a check of scikit-learn 1.6 fails on its own data.
        tags.input_tags.string = labels
        tags.input_tags.positive_only = not labels
        return tags

    def _check_parameters(self) -> None:
        check_option("family", self.family, FAMILIES)
        check_number("alpha", self.alpha, 0, MAX_ALPHA)
        self._workers()
        if self.n_trials is not None:
            size = 1 if self.family == "multinomial" else None
            check_trials("n_trials", self.n_trials, size)
        elif self.family == "binomial":
            raise ValueError(
                "n_trials must be the number of trials for family='binomial', got None."
            )

    def _check_rows(self, X: ArrayLike, *, reset: bool = False) -> np.ndarray:
        """Return counts as float64 or as the caller's int64, or labels as they are."""
        if not reset:
            self._check_fitted()
        summary = None if reset else vars(self).get("_summary")
        if (summary["family"] if summary else self.family) != "categorical":
            workers = self._workers()
            rows: Any = self._check_numbers(X, reset, workers)
            return rows if rows.dtype == np.intp else in_row_order(rows, workers)
        rows = as_label_rows(X)
        if not (type(rows) is np.ndarray and rows.ndim == 2 and rows.size):
            rows = check_array(rows, dtype=None, ensure_all_finite=False)
        if not self._accept_columns(X, rows.shape[1], reset):
            table = X if hasattr(X, "columns") else rows
            validate_data(self, table, reset=reset, skip_check_array=True)
        return rows

    def _summarize(self, X: np.ndarray, weights: FloatArray | None) -> Summary:
        summary: Summary = {
            "family": self.family,
            "n_trials": None,
            "n_rows": len(X),
            "weight": total_weight(weights, len(X)),
        }
        if self.family == "categorical":
            summary["counts"] = [count_labels(column, weights) for column in X.T]
            return summary
        limit: Any = {"bernoulli": 1, "poisson": MAX_COUNT}.get(self.family, MAX_TRIALS)
        if self.family == "binomial":
            limit = check_trials("n_trials", self.n_trials, X.shape[1])
            summary["n_trials"] = np.full(X.shape[1], limit, dtype=np.int64).tolist()
        totals = count_totals(X, weights, limit, self._workers())
        if self.family == "multinomial":
            summary["n_trials"] = common_total(X, self.n_trials, self._workers())
        has_failures = self.family in ("bernoulli", "binomial")
        summary["counts"] = totals if has_failures else totals[:, 1].copy()
        return summary

    def _update(self, X: np.ndarray, weights: FloatArray | None) -> None:
        _check_unchanged("family", self._summary["family"], self.family)
        super()._update(X, weights)

    def _merge(self, earlier: Summary, later: Summary) -> Summary:
        _check_unchanged("n_trials", earlier["n_trials"], later["n_trials"])
        merged = {**earlier, **{k: earlier[k] + later[k] for k in ("n_rows", "weight")}}
        first, second = earlier["counts"], later["counts"]
        with np.errstate(over="ignore"):
            if earlier["family"] == "categorical":
                merged["counts"] = list(map(merge_labels, first, second))
            else:
                merged["counts"] = first + second
        return merged

    def _fit_summary(self, summary: Summary) -> None:
        family, weight = summary["family"], summary["weight"]
        self._n_observations = n = max(weight, summary["n_rows"])

        def smoothed(counts: FloatArray) -> FloatArray:
            with np.errstate(over="ignore"):
                counts = counts if n == weight else counts / weight * n
                if not math.isfinite(2 * (counts.sum() + n)):
                    raise ValueError(
                        "X times sample_weight must have a sum below 1e307, got more."
                    )
            return counts + float(self.alpha)

        self.__dict__.pop("categories_", None)
        self.distribution_: Any
        if family == "categorical":
            self.categories_ = [labels.copy() for labels, _ in summary["counts"]]
            columns = [smoothed(counts) for _, counts in summary["counts"]]
            self.distribution_ = Categorical([c / c.sum() for c in columns])
            self.n_parameters_ = sum(len(counts) - 1 for counts in columns)
            self._alpha, self._n_categories = float(self.alpha), None
            if self.n_categories is not None:
                given = check_trials("n_categories", self.n_categories, len(columns))
                self._n_categories = np.maximum(given, list(map(len, columns)))
        else:
            self._counts = smoothed(summary["counts"])
            self.distribution_ = self._match_moments(self._counts)
            self.n_parameters_ = len(self._counts) - (family == "multinomial")

    def _match_moments(self, counts: FloatArray) -> Any:
        family, n_trials = self._summary["family"], self._summary["n_trials"]
        if family == "poisson":
            return Poisson(counts / self._n_observations)
        if family == "bernoulli":
            return Bernoulli._from_totals(1, counts)
        fitted = Binomial if family == "binomial" else Multinomial
        return fitted._from_totals(n_trials, counts)

    @derived
    def _places(self) -> list[dict[Hashable, int]]:
        return [label_places(labels) for labels, _ in self._summary["counts"]]

    @derived
    def _proper(self) -> Any:
        """The counts' distribution behind `score`, which the class's Notes describe."""
        seen = self._counts > 1e-300 * self._n_observations  # or a share underflows
        return self._match_moments(np.where(seen, self._counts, 0.5))

    @derived
    def _proper_tables(self) -> tuple[FloatArray, IndexArray]:
        """The log mass of each column's labels and then of a new one, end to end."""
        columns = [
            self._proper_log_mass(j, np.append(p, 0))
            for j, p in enumerate(self.distribution_.p)
        ]
        return np.concatenate(columns), np.cumsum([0, *map(len, columns)])

    def _proper_log_mass(self, j: int, p: FloatArray) -> FloatArray:
        """Mix the background into some probabilities of column j."""
        n, n_seen = self._n_observations, len(self._summary["counts"][j][0])
        extra, size = 1, n_seen
        if self._n_categories is not None:
            extra, size = n_seen, self._n_categories[j]
        return np.log(n * p + extra / (size + 1)) - math.log(n + extra)

    def _proper_without(self, X: ArrayLike, removed: FloatArray) -> FloatArray:
        """Score training rows of labels, as if this much less of each had been seen.

        The background stays, so that a label seen once scores just as a new one does.
        """
        places, scores = self._encode(self._check_rows(X)), np.zeros(len(removed))
        for j, (_, counts) in enumerate(self._summary["counts"]):
            left = counts[places[:, j]] - removed
            total = np.maximum(counts.sum() - removed, 0) + 1
            p = (left + self._alpha) / (total + self._alpha * len(counts))
            scores += self._proper_log_mass(j, np.where(left > 1e-9 * removed, p, 0))
        return scores

    def _encode(self, X: np.ndarray) -> np.ndarray:
        """Return rows for the distribution; a new label gets the index past the end."""
        if self._summary["family"] != "categorical":
            return in_row_order(X, self._workers())
        return _side_by_side(list(map(find_labels, X.T, self._places)))

    def _log_density(self, X: np.ndarray) -> FloatArray:
        return self.distribution_._log_density(self._encode(X), self._workers())

    def _proper_log_density(self, X: np.ndarray) -> FloatArray:
        rows, workers = self._encode(X), self._workers()
        if self._summary["family"] == "categorical":
            return table_log_mass(rows, *self._proper_tables, workers)
        return self._proper._log_density(rows, workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        if self._summary["family"] != "categorical":
            return self.distribution_._draw(n_samples, rng)
        categories = with_common_dtype(self.categories_)
        rows = np.empty((n_samples, len(categories)), dtype=categories[0].dtype)
        step = _BLOCK_VALUES // len(categories) + 1
        for start in range(0, n_samples, step):
            block = rows[start : start + step]
            draws = self.distribution_._draw(len(block), rng)
            for column, labels, places in zip(
                block.T, categories, draws.T, strict=True
            ):
                column[:] = labels.take(places)
        return rows


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    return np.column_stack(columns) if len(columns) > 1 else columns[0].reshape(-1, 1)


def _check_unchanged(name: str, earlier: Any, later: Any) -> None:
    if earlier != later:
        raise ValueError(
            f"{name} must be the same in every batch, got {earlier!r} and then "
            f"{later!r}. Call fit to start again."
        )
