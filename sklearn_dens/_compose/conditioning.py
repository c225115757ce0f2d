"""The base of the estimators that are thin uses of a joint density's conditionals."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._table.estimator import TableDensity
from .._typing import RandomStateLike
from .any_density import Training, fit_density, takes_gaps
from .gaps import missing_cells
from .wrapper import DensityWrapper


class ConditioningWrapper(DensityWrapper):
    """An estimator of one joint density, which takes gaps whether or not that does."""

    random_state: RandomStateLike

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _default_density(self, X: Any) -> Any:
        return TableDensity(random_state=self.random_state)

    def _fit_joint(self, density: Any, data: Training) -> None:
        data, _ = data.with_weight()
        if not takes_gaps(density):
            complete = np.flatnonzero(~missing_cells(data.table).any(axis=1))
            if not len(complete):
                raise ValueError(
                    f"Every row of X has a gap, and {density!r} takes none. "
                    "TableDensity, GradientGMM and GaussianDensity do."
                )
            data = data.take(complete)
        self.estimator_ = fit_density(density, data)
        self._joint  # noqa: B018 (made now, so that its errors come from fit)
