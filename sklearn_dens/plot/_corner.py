"""The corner plot: every marginal of one and of two columns."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._typing import FloatArray
from . import _style
from ._contours import draw_contours
from ._curves import draw_curves, shade_regions
from ._panel import CURVE_MASS, Panel, check_scales
from ._rows import draw_rows
from ._view import Features, Rows, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

PROBABILITIES = (0.68, 0.95)
MAX_FEATURES = 12  # 78 panels, each about an inch wide
_CURVE_NODES = 400  # before any that a curve needs; a panel is small


class CornerDisplay:
    """Each column's density on the diagonal, and each pair's contours below it.

    The shading marks the smallest region that holds each probability: under the
    curves too, unless the data's bars are there. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    panels : dict
        What `from_estimator` has computed for each (row, column) of the figure.
    labels : list of str
        The name of each column.

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes, of shape (n_features, n_features)
        Those above the diagonal are None, as are unused entries below.
    lines_ : ndarray of matplotlib Line2D, of shape (n_features,)
        The curves.
    contours_ : ndarray of matplotlib ContourSet, of shape (n_features, n_features)
        The contour lines, the outermost first.
    classes_ : list of str or None
        The classes of a classifier. Each curve, and each set of contours, is then a
        list with an entry for each.
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_dens import GaussianDensity
    >>> from sklearn_dens.plot import CornerDisplay
    >>> model = GaussianDensity().fit(load_iris().data)
    >>> CornerDisplay.from_estimator(model, features=[0, 2, 3]).axes_.shape
    (3, 3)
    """

    def __init__(
        self,
        *,
        panels: dict[tuple[int, int], tuple[Panel, Rows | None]],
        labels: Sequence[str],
    ) -> None:
        self.panels = panels
        self.labels = labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        features: Features = None,
        scale: str | Sequence[str] = "linear",
        sample_weight: ArrayLike | None = None,
        probabilities: ArrayLike = PROBABILITIES,
        figure: Figure | SubFigure | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the marginals of a fitted density.

        Parameters
        ----------
        estimator : estimator
            A density that has marginals, or a `DensityClassifier` of such densities,
            alone or in a pipeline or a search, as for `DensityDisplay`.
        X : array-like of shape (n_samples, n_features), default=None
            Rows to draw, as bars and markers.
        y : array-like of shape (n_samples,), default=None
            Their classes, which colour them for a classifier.
        features : sequence of int or str, default=None
            At most 12 columns to draw, by position or name. None is every column of
            numbers or times.
        scale : {"linear", "log"} or one for each of the features, default="linear"
            On a log scale, the density is that of the logarithm.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.
        probabilities : array-like, default=(0.68, 0.95)
            What the regions hold.
        figure : matplotlib Figure or SubFigure, default=None
            An empty figure to draw on. None makes a new one.
        **kwargs
            Passed to matplotlib's ``contour``. The curves take the contours' colour.

        Returns
        -------
        display : CornerDisplay
        """
        # A pair's region reaches farther along a column than that column's own.
        mass = max(CURVE_MASS, 0.9 + _style.check_probabilities(probabilities)[-1] / 10)
        view = View(estimator, X, y, sample_weight)
        columns = view.columns(features)
        if len(columns) > MAX_FEATURES:
            raise ValueError(
                f"CornerDisplay draws at most {MAX_FEATURES} columns, got "
                f"{len(columns)}. Choose them with features=."
            )
        panels = {
            (i, i): Panel.framed(view, [columns[i]], [name], mass)
            for i, name in enumerate(check_scales(scale, len(columns)))
        }
        axes = [panel.axes[0] for panel in panels.values()]
        for x, y in combinations(range(len(axes)), 2):
            pair = axes[x], axes[y]
            panels[y, x] = Panel(pair, view.marginals(pair))
        display = cls(
            panels={at: (each, view.rows_on(each.axes)) for at, each in panels.items()},
            labels=[axis.label for axis in axes],
        )
        return display.plot(figure, probabilities=probabilities, **kwargs)

    def plot(
        self,
        figure: Figure | SubFigure | None = None,
        *,
        probabilities: ArrayLike = PROBABILITIES,
        **kwargs: Any,
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        figure : matplotlib Figure or SubFigure, default=None
            An empty figure to draw on. None makes a new one.
        probabilities : array-like, default=(0.68, 0.95)
            What the regions hold.
        **kwargs
            Passed to matplotlib's ``contour``.

        Returns
        -------
        display : CornerDisplay
        """
        enclosed, d = _style.check_probabilities(probabilities), len(self.labels)
        if figure is None:
            import matplotlib.pyplot as plt

            side = min(2 + 1.3 * d, 14)
            figure = plt.figure(figsize=(side, side), layout="constrained")
        self.figure_, self.classes_ = figure, self.panels[0, 0][0].classes
        self.axes_, self.contours_ = np.full((2, d, d), None)
        self.lines_ = np.full(d, None)
        cells = figure.add_gridspec(d, d)
        colors = _style.colors(len(self.panels[0, 0][0].marginals))
        for (i, j), (panel, rows) in sorted(self.panels.items()):
            ax = self._add_axes(cells, i, j)
            panel.set_up(ax)
            if rows is not None:
                draw_rows(ax, panel, rows, size=5)
            if i != j:
                sets = draw_contours(ax, panel, enclosed, {"linewidths": 1} | kwargs)
                self.contours_[i, j] = panel.per_class([each.lines for each in sets])
                colors = [np.asarray(each.lines.get_edgecolor())[-1] for each in sets]
            self._label(ax, i, j)
        for i in range(d):
            self._draw_curves(i, enclosed, colors)
        self._explain(enclosed, colors)
        figure.align_labels()
        return self

    def _draw_curves(
        self, i: int, probabilities: FloatArray, colors: list[Any]
    ) -> None:
        ax, (panel, rows) = self.axes_[i, i], self.panels[i, i]
        (axis,), grid = panel.axes, panel.grid(_CURVE_NODES)
        styles = [{"color": color, "linewidth": 1.5} for color in colors]
        x, curves = axis.values(grid[0]), panel.densities(grid)
        lines = draw_curves(ax, axis, x, curves, styles)
        self.lines_[i] = panel.per_class(lines)
        if rows is None:  # bars would blur the shading
            for line, marginal in zip(lines, panel.marginals, strict=True):
                shade_regions(ax, line, marginal, probabilities)

    def _add_axes(self, cells: Any, i: int, j: int) -> Axes:
        """Add a panel that pans and zooms with those of its row and its column."""
        beside = self.axes_[i, 0] if j < i else None
        self.axes_[i, j] = self.figure_.add_subplot(
            cells[i, j], sharex=self.axes_[j, j], sharey=beside
        )
        return self.axes_[i, j]

    def _label(self, ax: Axes, i: int, j: int) -> None:
        """Name the outer axes only. A density's height is of no interest here."""
        is_lowest, is_first = i == len(self.labels) - 1, j == 0 and i > 0
        names = self.labels[j] if is_lowest else "", self.labels[i] if is_first else ""
        _style.label_axes(ax, names)
        ax.tick_params(labelsize="small", labelbottom=is_lowest, labelleft=is_first)
        ax.xaxis.offsetText.set(visible=is_lowest, fontsize="small")
        ax.yaxis.offsetText.set(visible=is_first, fontsize="small")
        ax.spines[["top", "right"]].set_visible(False)
        if i == j:
            ax.set_yticks([])
            ax.spines["left"].set_visible(False)

    def _explain(self, probabilities: FloatArray, colors: list[Any]) -> None:
        """Put a legend in the empty corner."""
        from matplotlib.lines import Line2D
        from matplotlib.patches import Patch

        color = colors[0] if self.classes_ is None else "0.3"
        overlaps = self.classes_ is not None
        faces = _style.shades(color, len(probabilities), overlaps)[::-1]
        handles: list[Any] = [Patch(facecolor=face, edgecolor=color) for face in faces]
        names = [f"{_style.percent(each)} region" for each in probabilities]
        if self.classes_ is not None:
            handles += [Line2D([], [], color=each, linewidth=2) for each in colors]
            names += self.classes_
        _style.legend(self.figure_, handles, names, loc="upper right", frameon=False)
