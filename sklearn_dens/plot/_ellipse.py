"""The ellipses of a Gaussian, or of each component of a mixture."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._typing import FloatArray, IndexArray
from ..distributions import Gaussian, Mixture
from . import _style
from ._axis import Axis, offsets_and_scales
from ._rows import scatter_rows
from ._view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PROBABILITIES = (0.5, 0.95)
_LONGEST_LEGEND = 10  # components; a longer one would cover the picture
_N_VERTICES = 200  # of an ellipse, which then looks smooth


class EllipseDisplay:
    """The ellipses that hold given shares of each Gaussian component, with the data.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    mixture : Mixture
        Gaussian components of two columns.
    labels : list of two str
        The name of each axis.
    X : ndarray of shape (n_samples, 2), default=None
        Rows to draw.
    assignments : ndarray of shape (n_samples,), default=None
        The component whose colour each row takes.

    Attributes
    ----------
    ellipses_ : list of lists of matplotlib Polygon
        For each component, one outline for each probability, the smallest first.
    data_ : matplotlib PathCollection or None
        The markers of at most 5,000 rows.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_dens import GradientGMM
    >>> from sklearn_dens.plot import EllipseDisplay
    >>> X = load_iris().data
    >>> mixture = GradientGMM(3, random_state=0).fit(X)
    >>> display = EllipseDisplay.from_estimator(mixture, X, features=(0, 2))
    >>> len(display.ellipses_)
    3
    """

    _axes: Sequence[Axis] = ()  # from `from_estimator`, for the ticks of dates

    def __init__(
        self,
        *,
        mixture: Mixture,
        labels: Sequence[str],
        X: FloatArray | None = None,
        assignments: IndexArray | None = None,
    ) -> None:
        self.mixture = mixture
        self.labels = labels
        self.X = X
        self.assignments = assignments

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike | None = None,
        *,
        features: Sequence[int | str] = (0, 1),
        probabilities: ArrayLike = PROBABILITIES,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the components of a fitted model, on two of its columns.

        Parameters
        ----------
        estimator : estimator
            A fitted `GaussianDensity`, `GradientGMM` or mixture of scikit-learn's,
            alone or in a pipeline or a search. Given `X`, steps that only shift and
            scale columns are undone; otherwise the axes are the columns that the
            model sees.
        X : array-like of shape (n_samples, n_features), default=None
            Rows to draw, each in the colour of its most likely component.
        features : pair of int or str, default=(0, 1)
            The columns to draw, by position or name. The rest are integrated out.
        probabilities : array-like, default=(0.5, 0.95)
            The share of a component inside each of its ellipses.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs
            Passed to matplotlib's ``fill``.

        Returns
        -------
        display : EllipseDisplay
        """
        view = View(estimator, X)
        mixture, pair = _gaussian_mixture(view), view.columns(features)
        if len(pair) != 2:
            raise ValueError(f"features must be two columns, got {features!r}.")
        axes = [view.axis(j) for j in pair]
        offset, scale = offsets_and_scales(axes)
        marginal = _gaussians(mixture.marginal(pair))
        drawn = Mixture(
            mixture.weights, [each.affine(np.diag(scale), offset) for each in marginal]
        )
        rows = assignments = None
        if view.rows is not None:
            seen = view.rows.complete(pair).values
            assignments = mixture.responsibilities(seen).argmax(axis=1)
            rows = offset + scale * seen[:, pair]
        labels = [axis.label for axis in axes]
        display = cls(mixture=drawn, labels=labels, X=rows, assignments=assignments)
        display._axes = axes
        return display.plot(ax, probabilities=probabilities, **kwargs)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        probabilities: ArrayLike = PROBABILITIES,
        **kwargs: Any,
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        probabilities : array-like, default=(0.5, 0.95)
            The share of a component inside each of its ellipses.
        **kwargs
            Passed to matplotlib's ``fill``.

        Returns
        -------
        display : EllipseDisplay
        """
        from matplotlib.colors import to_rgba, to_rgba_array

        masses = _style.check_probabilities(probabilities)
        components = _gaussians(self.mixture)
        self.ax_ = ax = _style.axes_or_new(ax)
        self.figure_ = ax.figure
        colors = to_rgba_array(_style.colors(len(components)))
        self.ellipses_ = []
        for component, color in zip(components, colors, strict=True):
            style = {"edgecolor": color, "facecolor": to_rgba(color, 0.1)} | kwargs
            outlines = [component.ellipse(mass, _N_VERTICES).T for mass in masses]
            self.ellipses_.append([ax.fill(*xy, **style)[0] for xy in outlines])
            ax.plot(*component.mean, "+", color="0.1", markersize=8, zorder=3)
        self.data_ = None
        if self.X is not None:
            shades = "0.2" if self.assignments is None else colors[self.assignments]
            self.data_ = scatter_rows(ax, self.X, shades)
        if len(components) <= _LONGEST_LEGEND:
            weights = enumerate(self.mixture.weights)
            ax.legend(
                [outlines[0] for outlines in self.ellipses_],
                [f"Component {k}, weight {weight:.2g}" for k, weight in weights],
                title=", ".join(map(_style.percent, masses)) + " ellipses",
                fontsize="small",
                title_fontsize="small",
            )
        for axis, ticks in zip(self._axes, [ax.xaxis, ax.yaxis], strict=False):
            axis.set_ticks(ticks)
        _style.label_axes(ax, self.labels)
        return self


def _gaussians(mixture: Mixture) -> list[Gaussian]:
    if not all(isinstance(each, Gaussian) for each in mixture.components):
        raise TypeError(f"EllipseDisplay needs Gaussian components, got {mixture!r}.")
    return cast(list[Gaussian], mixture.components)


def _gaussian_mixture(view: View) -> Mixture:
    fitted = view.distributions[0] if view.classes is None else None
    if isinstance(fitted, Gaussian):
        return Mixture([1.0], [fitted])
    if isinstance(fitted, Mixture) and isinstance(fitted.components[0], Gaussian):
        return fitted
    found = type(view.models[0]).__name__ if view.classes is None else "a classifier"
    raise TypeError(
        "estimator must be a Gaussian or a mixture of Gaussians, got "
        f"{found}. DensityDisplay draws any density."
    )
