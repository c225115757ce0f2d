"""The picture of a density in one or two dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._checks import check_integer
from .._typing import FloatArray
from . import _style
from ._grid import enclosing_levels, fit_grid, period_start
from ._view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PROBABILITIES = (0.25, 0.5, 0.75, 0.95)


class DensityDisplay:
    """A density with its data: a curve in one dimension, and contours in two.

    Each contour bounds the smallest region that holds a probability, and is
    labelled with it. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    grid : list of one or two ndarrays
        The increasing nodes of each axis.
    density : ndarray of shape (len(grid[0]),) or (len(grid[0]), len(grid[1]))
        The density at the nodes.
    labels : list of str
        The name of each axis.
    X : ndarray of shape (n_samples, len(grid)), default=None
        Rows to draw.
    sample_weight : ndarray of shape (n_samples,), default=None
        Their weights in the histogram.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve, in one dimension.
    contours_, surface_ : matplotlib QuadContourSet
        The contour lines and the shading between them, in two dimensions.
    probabilities_ : ndarray
        The probability inside each of ``contours_.levels``.
    data_ : matplotlib Artist or None
        The histogram, or the markers of at most 5,000 rows.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_dens import GaussianDensity
    >>> from sklearn_dens.plot import DensityDisplay
    >>> X = load_iris().data[:, :2]
    >>> display = DensityDisplay.from_estimator(GaussianDensity().fit(X), X)
    >>> display.probabilities_
    array([0.95, 0.75, 0.5 , 0.25])
    """

    def __init__(
        self,
        *,
        grid: Sequence[FloatArray],
        density: FloatArray,
        labels: Sequence[str],
        X: FloatArray | None = None,
        sample_weight: FloatArray | None = None,
    ) -> None:
        self.grid = grid
        self.density = density
        self.labels = labels
        self.X = X
        self.sample_weight = sample_weight

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        probabilities: ArrayLike = PROBABILITIES,
        grid_resolution: int | None = None,
        show_data: bool = True,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted density over its data, within its bounds or one period.

        Parameters
        ----------
        estimator : estimator
            Any continuous density of one or two columns with ``score_samples``, alone
            or in a pipeline or a search. Steps that only shift and scale columns
            are undone, so that the axes are those of `X`; after other steps, the
            axes are the columns that the density sees. A `KNNDensity` is drawn in
            the version that integrates to 1, which its ``score`` uses.
        X : array-like of shape (n_samples, n_features)
            Rows, which set the range. A frame's column names label the axes.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.
        probabilities : array-like, default=(0.25, 0.5, 0.75, 0.95)
            What the contours enclose.
        grid_resolution : int, default=None
            The nodes along each axis: 1,000 in one dimension, and 200 in two.
        show_data : bool, default=True
            Whether to draw `X`.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs
            Passed to matplotlib's ``plot`` or ``contour``.

        Returns
        -------
        display : DensityDisplay
        """
        outermost = _style.check_probabilities(probabilities)[-1]
        view = View(estimator, X, sample_weight)
        rows = view.rows
        if rows is None or rows.shape[1] > 2:
            raise ValueError(
                "X must give the density one or two columns, got "
                f"{None if rows is None else rows.shape[1]}. Fit it on two columns, or "
                "after PCA(2) in a pipeline."
            )
        if grid_resolution is None:
            grid_resolution = 1000 if rows.shape[1] == 1 else 200
        most = 10**6 if rows.shape[1] == 1 else 2000
        n_nodes = check_integer("grid_resolution", grid_resolution, 10, most)
        periods = view.periods()
        for column, period in zip(rows.T, periods, strict=True):
            if period:
                start = period_start(column, period)
                column[:] = start + (column - start) % period
        grid, density = fit_grid(view, rows, periods, n_nodes, outermost)
        display = cls(
            grid=grid,
            density=density,
            labels=view.labels,
            X=rows if show_data else None,
            sample_weight=view.weights,
        )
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
        probabilities : array-like, default=(0.25, 0.5, 0.75, 0.95)
            What the contours enclose.
        **kwargs
            Passed to matplotlib's ``plot`` or ``contour``.

        Returns
        -------
        display : DensityDisplay
        """
        enclosed = _style.check_probabilities(probabilities)
        self.ax_ = ax = _style.axes_or_new(ax)
        self.figure_ = ax.figure
        self.data_: Any = None
        if len(self.grid) == 1:
            self._draw_curve(ax, kwargs)
        else:
            self._draw_contours(ax, enclosed, kwargs)
        _style.label_axes(ax, [*self.labels, "Density"])
        return self

    def _draw_curve(self, ax: Axes, kwargs: dict[str, Any]) -> None:
        if self.X is not None:
            heights, edges = _style.histogram(self.X[:, 0], self.sample_weight)
            self.data_ = ax.bar(
                edges[:-1], heights, np.diff(edges), align="edge", **_style.BAR_STYLE
            )
        style = _style.with_defaults(kwargs, linewidth=2)
        (self.line_,) = ax.plot(self.grid[0], self.density, **style)
        self.line_.sticky_edges.y.append(0)
        ax.set_xmargin(0)

    def _draw_contours(
        self, ax: Axes, probabilities: FloatArray, kwargs: dict[str, Any]
    ) -> None:
        from matplotlib.colors import to_rgba
        from matplotlib.patheffects import withStroke

        enclosed = enclosing_levels(self.grid, self.density, probabilities)
        levels, field = list(enclosed), (*self.grid, self.density.T)
        self.probabilities_ = np.array(list(enclosed.values()))
        colors = None if "cmap" in kwargs else "C0"
        style: dict[str, Any] = {"linewidths": 1.2, "colors": colors, **kwargs}
        self.contours_ = ax.contour(*field, levels, zorder=2, **style)
        color = np.asarray(self.contours_.get_edgecolor())[-1]
        shades = [
            to_rgba(color, alpha) for alpha in np.linspace(0.08, 0.45, len(levels))
        ]
        top = 2 * self.density.max()
        self.surface_ = ax.contourf(*field, [*levels, top], colors=shades, zorder=0.5)
        if self.X is not None:
            self.data_ = _style.scatter_rows(ax, self.X)
        names = {level: _style.percent(mass) for level, mass in enclosed.items()}
        texts = ax.clabel(self.contours_, fmt=names, fontsize="small", colors="0.1")
        for text in texts:  # a halo keeps a label legible among the markers
            text.set_path_effects([withStroke(linewidth=2.5, foreground="white")])
