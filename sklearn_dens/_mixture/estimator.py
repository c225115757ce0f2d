"""The base class of the mixture estimators."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from functools import partial
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from typing_extensions import NotRequired

from .._base.criteria import ParametricDensity
from .._base.streaming import StreamingDensity
from .._checks import as_generator, caller_level, check_integer, check_number
from .._data.schema import Schema
from .._data.source import Batch, Source
from .._data.weights import Weights
from .._native.threads import blocks
from .._typing import FloatArray, IndexArray, RandomStateLike
from .ascent import Ascent
from .objective import Family, Objective, Parameters, Rows
from .rows import remoteness, rows_of
from .search import MixtureSearch, Settings, n_parameters
from .selection import select
from .stream import take_batch

MAX_COMPONENTS = 10_000

# A stream is refitted from its first rows until there are this many a component.
_EARLY_ROWS = 100
_UNSEEN_COMPONENTS = 3  # that "auto" allows for, as few rows show too few
# Fewer rows cannot show that a stream is sorted, so smaller batches are pooled.
_POOLED_ROWS = 400
# A search in mid-stream works on draws, whose noise is well above this.
_STREAM_TOL = 1e-4


class Stream(TypedDict):
    """What a mixture needs to go on learning."""

    family: dict[str, Any]  # the family's arguments
    summary: NotRequired[Any]  # of the rows, if those arguments cannot merge
    parameters: Parameters
    n_rows: int
    weight: float
    early_rows: tuple[FloatArray, FloatArray] | None  # and their weights
    # The same for the last small batches, and the stream as it was before them.
    pool: tuple[FloatArray, FloatArray, Stream] | None


class MixtureDensity(StreamingDensity, ParametricDensity):
    """A mixture fitted by gradient ascent. A subclass supplies the family."""

    n_components: int | str
    random_state: RandomStateLike
    tol: float
    max_iter: int
    n_init: int
    max_components: int
    n_components_: int
    n_iter_: int
    stream_: Stream

    @abstractmethod
    def _describe_families(
        self, source: Source, rows: Rows, schema: Schema
    ) -> list[Any]:
        """Return the "family" and any "summary" of each `Stream` that may be chosen."""

    @abstractmethod
    def _family(self, **arguments: Any) -> Family:
        """Return the family of the components."""

    @abstractmethod
    def _publish(self, parameters: Parameters) -> None:
        """Set ``distribution_`` and the attributes that describe the components."""

    def _settings(self) -> Settings:
        """Return the checked parameters of the optimiser."""
        return Settings(
            check_number("tol", self.tol, 0),
            check_integer("max_iter", self.max_iter),
            check_integer("n_init", self.n_init),
            check_integer("max_components", self.max_components, 1, MAX_COMPONENTS),
        )

    def _given_start(self, objective: Objective) -> Parameters | None:
        """Return the start that the user asks for, if any."""
        return None

    def _check_parameters(self) -> None:
        self._settings()
        if not isinstance(self.n_components, str):
            check_integer("n_components", self.n_components, 1, MAX_COMPONENTS)
        elif self.n_components != "auto":
            raise ValueError(
                "n_components must be a positive integer or 'auto', "
                f"got {self.n_components!r}."
            )

    def _fit(self, source: Source) -> None:
        n_samples = source.weights.n_observations
        if not isinstance(self.n_components, str) and n_samples < self.n_components:
            raise ValueError(
                f"n_components must be at most n_samples={n_samples:g}, "
                f"got {self.n_components}."
            )
        self._optimize(source)
        self.stream_.pop("summary", None)  # it may hold rows, which only a stream needs

    def _start(self, batch: Batch) -> None:
        self._optimize(batch)
        n_unseen = _UNSEEN_COMPONENTS if self.n_components == "auto" else 0
        if len(batch.X) < _EARLY_ROWS * (self.n_components_ + n_unseen):
            self.stream_["early_rows"] = batch.X.copy(), batch.weights.each

    def _update(self, batch: Batch) -> None:
        stream = self.stream_
        if (early := stream["early_rows"]) is not None:
            self._start(_joined(*early, batch))
            return
        pooled, unpooled = batch, stream
        if (pool := stream["pool"]) is not None:
            X, weights, unpooled = pool
            pooled = _joined(X, weights, batch)
            # Taking the pool again may cost a search, so it waits for a power of two.
            if len(pooled.X) >= min(2 ** len(X).bit_length(), _POOLED_ROWS):
                batch, stream = pooled, unpooled
        seen = Weights(stream["n_rows"], stream["weight"]).plus(batch.weights)
        self.stream_ = {**stream, "n_rows": seen.n_rows, "weight": seen.total}
        self._step(batch, seen)
        is_open = len(pooled.X) < _POOLED_ROWS and self.n_components != 1
        self.stream_["pool"] = (
            (pooled.X.copy(), pooled.weights.each.copy(), unpooled) if is_open else None
        )

    def _step(self, batch: Batch, seen: Weights) -> None:
        """Take a batch into the fitted parameters; `seen` counts it too."""
        weight = batch.weights.total
        rows = Rows(batch.X, batch.weights.each / weight, 1.0, self._workers())
        family = self._family(**self.stream_["family"])
        objective = Objective(family, rows, seen.n_observations)
        share = max(weight / seen.total, 1e-100)
        rng = partial(as_generator, self.random_state)

        def search(whole: Objective) -> Ascent:
            settings = self._settings()._replace(tol=_STREAM_TOL, batch_size=None)
            if "bic_path_" not in vars(self):
                return MixtureSearch(whole, settings, rng()).fit(self.n_components_)
            shares = whole.rows.weights  # a few heavy rows are not many observations
            n_observations = min(whole.n_observations, 1 / float(shares @ shares))
            whole = Objective(family, whole.rows, max(n_observations, 1))
            return select([whole], settings, rng())[0]

        # Rows that wait in the pool may be sorted, and are too few to show it.
        parameters, forgets = self.stream_["parameters"], self.stream_["pool"] is None
        self._adopt(take_batch(objective, parameters, share, search, rng, forgets))
        self.n_parameters_ = n_parameters(objective, self.n_components_)
        self.n_iter_ += 1

    def _optimize(self, source: Source) -> None:
        """Fit from the start, and set the fitted attributes."""
        settings, workers, weights = self._settings(), self._workers(), source.weights
        self.__dict__.pop("bic_path_", None)
        with workers.progress("Fitting passes") as bar:
            sample = source.sample()
            rows = rows_of(source, sample, workers)
            schema = self._schema(sample.X, sample.weights.frequencies)
            choices = self._describe_families(source, rows, schema)
            families = [self._family(**each["family"]) for each in choices]
            n = weights.n_observations
            if self.n_components == "auto" or len(families) > 1:
                n = schema.observations_among(weights)
            if len(sample.X) < weights.n_rows:  # give a small, far cluster a start
                sample = source.sample(importance=partial(remoteness, families[0]))
                rows = rows_of(source, sample, workers)
            ascent = self._search([Objective(f, rows, n, bar.update) for f in families])
        self.resolution_: FloatArray | None = schema.resolution
        self.stream_ = choices[families.index(ascent.objective.family)] | {
            "parameters": {},
            "n_rows": weights.n_rows,
            "weight": weights.total,
            "early_rows": None,
            "pool": None,
        }
        self._adopt(ascent.point.parameters)
        self.n_parameters_ = n_parameters(ascent.objective, self.n_components_)
        self.converged_ = ascent.converged
        self.n_iter_ = ascent.n_iter
        self.loss_curve_ = -np.array(ascent.values[1:])
        if not ascent.converged:
            warnings.warn(
                f"{type(self).__name__} did not converge to tol={settings.tol:g} in "
                f"max_iter={settings.max_iter} iterations. Raise max_iter or tol, or "
                "use fewer components.",
                ConvergenceWarning,
                stacklevel=caller_level(),
            )
        is_last = 1 < self.n_components_ == settings.max_components
        if is_last and "bic_path_" in vars(self):
            warnings.warn(
                f"BIC was still falling at max_components={settings.max_components}, "
                f"where {type(self).__name__} stopped. Raise it for a closer fit.",
                ConvergenceWarning,
                stacklevel=caller_level(),
            )

    def _search(self, objectives: list[Objective]) -> Ascent:
        """Return the best ascent, from the given start or from many."""
        first, settings = objectives[0], self._settings()
        rng = as_generator(self.random_state)
        search = MixtureSearch(first, settings, rng)
        if (start := self._given_start(first)) is not None:
            return search.finish(Ascent(first, start))
        if isinstance(self.n_components, str):
            ascent, self.bic_path_ = select(objectives, settings, rng)
            return ascent
        if len(objectives) > 1:
            return select(objectives, settings, rng, int(self.n_components))[0]
        return search.fit(int(self.n_components))

    def _adopt(self, parameters: Parameters) -> None:
        self.stream_ = {**self.stream_, "parameters": parameters}
        self.weights_ = np.exp(parameters["log_weights"])
        self.n_components_ = len(self.weights_)
        self._publish(parameters)

    def _responsibilities(self, X: FloatArray) -> FloatArray:
        return self.distribution_._responsibilities(X, self._workers())

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Compute the probability that each component produced each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        responsibilities : ndarray of shape (n_samples, n_components)
            Each row sums to 1.
        """
        return self._responsibilities(self._check_rows(X))

    def predict(self, X: ArrayLike) -> IndexArray:
        """Find the component that most likely produced each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The argmax of `predict_proba`.
        """
        rows = self._check_rows(X)
        labels = np.empty(len(rows), dtype=np.intp)
        for block in blocks(len(rows), self.n_components_):
            self._responsibilities(rows[block]).argmax(axis=1, out=labels[block])
        return labels

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> IndexArray:
        """Fit the mixture, and find the component of each training row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The same as ``fit(X).predict(X)``.
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)


def _joined(X: FloatArray, weights: FloatArray, batch: Batch) -> Batch:
    return Batch(np.vstack([X, batch.X]), np.append(weights, batch.weights.each))
