"""Densities of labels and counts, fitted by matching moments."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from .._base.criteria import ParametricDensity
from .._base.density import HeldOutDensity
from .._base.streaming import SummaryDensity
from .._checks import check_number, check_option
from .._data.frames import Table
from .._data.labels import (
    count_labels,
    find_labels,
    label_places,
    merge_labels,
    read_labels,
    with_common_dtype,
)
from .._data.source import Batch
from .._data.weights import Weights
from .._native.discrete import table_log_mass
from .._native.finite import in_row_order
from .._native.threads import blocks
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ..distributions._bernoulli import Bernoulli
from ..distributions._binomial import Binomial
from ..distributions._categorical import Categorical
from ..distributions._discrete import MAX_COUNT, MAX_TRIALS, check_trials, count_totals
from ..distributions._multinomial import Multinomial, common_total
from ..distributions._poisson import Poisson

FAMILIES = ("bernoulli", "binomial", "categorical", "multinomial", "poisson")
MAX_ALPHA = 1e100  # so that sums of smoothed counts stay finite

Summary = dict[str, Any]


class DiscreteDensity(SummaryDensity, ParametricDensity, HeldOutDensity):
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
        The fitted distribution. A categorical one takes and gives labels, and its
        ``p[j]`` goes with ``categories_[j]``.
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

    References
    ----------
    - Bishop, C. M. (2006). *Pattern Recognition and Machine Learning*, chapter 2.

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
        if self.n_trials is not None and not isinstance(self.n_trials, Mapping):
            size = 1 if self.family == "multinomial" else None
            check_trials("n_trials", self.n_trials, size)
        elif self.n_trials is None and self.family == "binomial":
            raise ValueError(
                "n_trials must be the number of trials for family='binomial', got None."
            )

    def _check_rows(self, X: ArrayLike, *, reset: bool = False) -> np.ndarray:
        """Return counts as float64 or as the caller's int64, or labels as they are."""
        if not reset:
            self._check_fitted()
        if (self.family if reset else self.stream_["family"]) != "categorical":
            workers = self._workers()
            rows: Any = self._check_numbers(X, reset, workers)
            return rows if rows.dtype == np.intp else in_row_order(rows, workers)
        rows, names, _ = read_labels(X)
        if not (type(rows) is np.ndarray and rows.ndim == 2 and rows.size):
            rows = check_array(rows, dtype=None, ensure_all_finite=False)
        self._match_columns(X, Table(rows, names), reset)
        return rows

    def shared_params(
        self, X: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> dict[str, Any]:
        """Find the parameters under which fits to parts of a table score alike.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            All the rows, of every class or fold.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.

        Returns
        -------
        params : dict
            For ``set_params``: the numbers of categories, if they were left open.
        """
        if self.family != "categorical" or self.n_categories is not None:
            return {}
        batch = DiscreteDensity()._check_batch(X, None, sample_weight, reset=True)
        columns = batch.sample().X.T  # without the rows of weight 0
        return {"n_categories": [len(count_labels(x, None)[0]) for x in columns]}

    def _summarize(self, batch: Batch) -> Summary:
        X, weights = batch.X, batch.weights.given
        summary: Summary = {
            "family": self.family,
            "n_trials": None,
            "n_rows": len(X),
            "weight": batch.weights.total,
        }
        if self.family == "categorical":
            summary["counts"] = [count_labels(column, weights) for column in X.T]
            return summary
        limit: Any = {"bernoulli": 1, "poisson": MAX_COUNT}.get(self.family, MAX_TRIALS)
        if self.family == "binomial":
            limit = check_trials("n_trials", self._by_position("n_trials"), X.shape[1])
            summary["n_trials"] = np.full(X.shape[1], limit, dtype=np.int64).tolist()
        totals = count_totals(X, weights, limit, self._workers())
        if self.family == "multinomial":
            summary["n_trials"] = common_total(X, self.n_trials, self._workers())
        has_failures = self.family in ("bernoulli", "binomial")
        summary["counts"] = totals if has_failures else totals[:, 1].copy()
        return summary

    def _update(self, batch: Batch) -> None:
        _check_unchanged("family", self.stream_["family"], self.family)
        super()._update(batch)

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
        family, counts = summary["family"], summary["counts"]
        self.stream_ = summary = {
            **summary,
            "alpha": float(self.alpha),
            "n_categories": None,
        }
        self.__dict__.pop("categories_", None)
        if family != "categorical":
            self._store(self._match_moments(self._smoothed(counts)))
            self.n_parameters_ = len(counts) - (family == "multinomial")
            return
        self.categories_ = [labels.copy() for labels, _ in counts]
        columns = [self._smoothed(totals) for _, totals in counts]
        p = [totals / totals.sum() for totals in columns]
        self._store(Categorical(p, categories=self.categories_))
        self.n_parameters_ = sum(len(totals) - 1 for totals in columns)
        if self.n_categories is not None:
            given = self._by_position("n_categories", 0)
            given = check_trials("n_categories", given, len(columns))
            summary["n_categories"] = np.maximum(given, list(map(len, columns)))

    @property
    def _weights(self) -> Weights:
        return Weights(self.stream_["n_rows"], self.stream_["weight"])

    def _smoothed(self, counts: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            counts = self._weights.scale_up(counts)
            if not math.isfinite(2 * (counts.sum() + self._weights.n_observations)):
                raise ValueError(
                    "X times sample_weight must have a sum below 1e307, got more."
                )
        return counts + self.stream_["alpha"]

    def _match_moments(self, counts: FloatArray) -> Any:
        family, n_trials = self.stream_["family"], self.stream_["n_trials"]
        if family == "poisson":
            return Poisson(counts / self._weights.n_observations)
        if family == "bernoulli":
            return Bernoulli._from_totals(counts)
        fitted = Binomial if family == "binomial" else Multinomial
        return fitted._from_totals(counts, n=n_trials)

    @derived
    def _places(self) -> list[dict[Hashable, int]]:
        return [label_places(labels) for labels, _ in self.stream_["counts"]]

    @derived
    def _proper(self) -> Any:  # type: ignore[override]
        """The counts' distribution behind `score`, which the class's Notes describe."""
        counts = self._smoothed(self.stream_["counts"])
        seen = counts > 1e-300 * self._weights.n_observations  # or a share underflows
        if seen.all():
            return self.distribution_
        return self._match_moments(np.where(seen, counts, 0.5))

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
        n, n_seen = self._weights.n_observations, len(self.stream_["counts"][j][0])
        extra, size = 1, n_seen
        if self.stream_["n_categories"] is not None:
            extra, size = n_seen, self.stream_["n_categories"][j]
        return np.log(n * p + extra / (size + 1)) - math.log(n + extra)

    def _can_hold_out(self) -> bool:
        return self.family == "categorical" and super()._can_hold_out()

    def _held_out(self, X: np.ndarray, removed: FloatArray) -> FloatArray:
        # The background stays, so that a label seen once scores as a new one does.
        places, scores = self._encode(X), np.zeros(len(X))
        alpha = self.stream_["alpha"]
        for j, (_, counts) in enumerate(self.stream_["counts"]):
            counts = self._weights.scale_up(counts)
            left = np.append(counts, 0)[places[:, j]] - removed
            total = np.maximum(counts.sum() - removed, 0) + 1
            p = (left + alpha) / (total + alpha * len(counts))
            scores += self._proper_log_mass(j, np.where(left > 1e-9 * removed, p, 0))
        return scores

    def _encode(self, X: np.ndarray) -> np.ndarray:
        """Return counts, or the indices of labels; a new one's is past the end."""
        if self.stream_["family"] != "categorical":
            return in_row_order(X, self._workers())
        columns = list(map(find_labels, X.T, self._places))
        return np.column_stack(columns) if len(columns) > 1 else columns[0][:, None]

    def _log_density(self, X: np.ndarray) -> FloatArray:
        rows, workers = self._encode(X), self._workers()
        if self.stream_["family"] == "categorical":
            return self.distribution_._log_mass_at(rows, workers)
        return self.distribution_._log_density(rows, workers)

    def _log_likelihood(self, X: np.ndarray) -> FloatArray:
        rows, workers = self._encode(X), self._workers()
        if self.stream_["family"] == "categorical":
            return table_log_mass(rows, *self._proper_tables, workers)
        return self._proper._log_density(rows, workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        if self.stream_["family"] != "categorical":
            return self.distribution_._draw(n_samples, rng)
        categories = with_common_dtype(self.categories_)
        rows = np.empty((n_samples, len(categories)), dtype=categories[0].dtype)
        for part in blocks(*rows.shape):
            block = rows[part]
            draws = self.distribution_._draw_indices(len(block), rng)
            for column, labels, places in zip(
                block.T, categories, draws.T, strict=True
            ):
                column[:] = labels.take(places)
        return rows


def _check_unchanged(name: str, earlier: Any, later: Any) -> None:
    if earlier != later:
        raise ValueError(
            f"{name} must be the same in every batch, got {earlier!r} and then "
            f"{later!r}. Call fit to start again."
        )
