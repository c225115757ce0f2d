"""The picture of a density in one or two dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._checks import check_integer
from .._typing import FloatArray, IndexArray
from . import _style
from ._axis import Axis
from ._contours import draw_contours, label_contours
from ._curves import draw_curves
from ._foreign import Tabulated
from ._marginal import Marginal
from ._panel import CURVE_MASS, Panel, check_scales
from ._rows import draw_rows, note_hidden_rows
from ._view import Features, Rows, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PROBABILITIES = (0.25, 0.5, 0.75, 0.95)
CLASS_PROBABILITIES = (0.5, 0.95)


class DensityDisplay:
    """A density with its data: a curve in one dimension, and contours in two.

    Each contour bounds the smallest region that holds a probability, and is
    labelled with it. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    grid : list of one or two ndarrays
        The increasing nodes of each axis, from one end of the frame to the other.
    density : ndarray of shape (len(grid[0]),) or (len(grid[0]), len(grid[1]))
        The density at the nodes. For a classifier, that of all classes together.
    labels : list of str
        The name of each axis.
    X : ndarray of shape (n_samples, len(grid)), default=None
        Rows to draw.
    sample_weight : ndarray of shape (n_samples,), default=None
        Their weights.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve, in one dimension.
    contours_, surface_ : matplotlib ContourSet
        The contour lines and the shading between them, in two dimensions.
    probabilities_ : ndarray
        The probability inside each of ``contours_.levels``.
    classes_ : list of str or None
        The classes of a classifier. Each attribute above is then a list, with an
        entry for each.
    data_ : matplotlib Artist or None
        The histogram, or the markers of at most 5,000 rows.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_dens import GaussianDensity
    >>> from sklearn_dens.plot import DensityDisplay
    >>> X = load_iris().data
    >>> model = GaussianDensity().fit(X)
    >>> display = DensityDisplay.from_estimator(model, X, features=[0, 2])
    >>> display.probabilities_
    array([0.95, 0.75, 0.5 , 0.25])
    """

    # `from_estimator` sets these, so that contours follow the model and not the grid.
    _panel: Panel | None = None
    _codes: IndexArray | None = None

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
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        features: Features = None,
        scale: str | Sequence[str] = "linear",
        sample_weight: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        grid_resolution: int | None = None,
        show_data: bool = True,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted density over its data, in a frame around its mass.

        Parameters
        ----------
        estimator : estimator
            Any continuous density with ``score_samples``, or a `DensityClassifier`,
            alone or in a pipeline or a search. Given `X`, steps that only shift and
            scale columns are undone; after other steps, the axes are the columns
            that the density sees. A `KNNDensity` is drawn in the version that
            integrates to 1, which its ``score`` uses.
        X : array-like of shape (n_samples, n_features), default=None
            Rows to draw. A frame's column names label the axes.
        y : array-like of shape (n_samples,), default=None
            Their classes, which colour them for a classifier.
        features : int, str or a pair of these, default=None
            The columns to draw, by position or name. The rest are integrated out.
            None is every column of numbers or times.
        scale : {"linear", "log"} or a pair of these, default="linear"
            That of the columns. On a log scale the density is per decade, so that
            area on the page is still probability.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.
        probabilities : array-like, default=None
            What the contours enclose. None is 0.25, 0.5, 0.75 and 0.95, or for the
            classes of a classifier 0.5 and 0.95.
        grid_resolution : int, default=None
            The even nodes along each axis of `grid`: 1,000 in one dimension, and 200
            in two. Curves and contours are finer wherever they need to be.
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
        outermost = _check_probabilities(probabilities, False)[-1]
        view = View(estimator, X, y, sample_weight)
        columns = view.columns(features)
        if len(columns) > 2:
            raise ValueError(
                f"DensityDisplay draws one or two columns, got {len(columns)}. Choose "
                "them with features=, or draw them all with CornerDisplay."
            )
        is_curve = len(columns) == 1
        if grid_resolution is None:
            grid_resolution = 1000 if is_curve else 200
        most = 10**6 if is_curve else 2000
        n_nodes = check_integer("grid_resolution", grid_resolution, 10, most)
        scales = check_scales(scale, len(columns))
        panel = Panel.framed(
            view, columns, scales, CURVE_MASS if is_curve else outermost
        )
        grid, density = panel.tabulate(n_nodes)
        rows = view.rows_on(panel.axes) if show_data else None
        display = cls(grid=grid, density=density, labels=[a.label for a in panel.axes])
        display._panel = panel
        if rows is not None:
            display.X, display.sample_weight, display._codes = rows
        return display.plot(ax, probabilities=probabilities, **kwargs)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        probabilities: ArrayLike | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        probabilities : array-like, default=None
            What the contours enclose, as in :meth:`from_estimator`.
        **kwargs
            Passed to matplotlib's ``plot`` or ``contour``.

        Returns
        -------
        display : DensityDisplay
        """
        panel = self._panel or self._panel_of_the_grid()
        self.classes_ = panel.classes
        enclosed = _check_probabilities(probabilities, self.classes_ is not None)
        self.ax_ = ax = _style.axes_or_new(ax)
        self.figure_ = ax.figure
        panel.set_up(ax)
        self.data_: Any = None
        if self.X is not None:
            rows = Rows(np.asarray(self.X), self.sample_weight, self._codes)
            self.data_ = draw_rows(ax, panel, rows)
            note_hidden_rows(ax, panel, rows)
        if len(self.grid) == 1:
            handles = self._draw_curves(ax, panel, kwargs)
        else:
            handles = self._draw_contours(ax, panel, enclosed, kwargs)
        if self.classes_ is not None:
            place = "best" if len(self.grid) == 1 else panel.corners()[0]
            _style.legend(ax, handles, self.classes_, loc=place)
        _style.label_axes(ax, [*self.labels, panel.density_label])
        return self

    def _panel_of_the_grid(self) -> Panel:
        ends = [(nodes[0], nodes[-1]) for nodes in self.grid]
        axes = [Axis(j, bounds=pair, limits=pair) for j, pair in enumerate(ends)]
        return Panel(axes, [Marginal(Tabulated(self.grid, self.density), axes)])

    def _draw_curves(self, ax: Axes, panel: Panel, kwargs: dict[str, Any]) -> list[Any]:
        x, (axis,) = np.asarray(self.grid[0]), panel.axes
        curves = np.array([self.density])
        looks: list[dict[str, Any]] = [{}]  # the next colour of `ax`
        if self.classes_ is not None:
            curves = panel.densities([axis.positions(x)])
            looks = [{"color": color} for color in _style.colors(len(curves))]
        styles = [_style.with_defaults(kwargs, linewidth=2, **look) for look in looks]
        lines = draw_curves(ax, axis, x, curves, styles)
        self.line_ = panel.per_class(lines)
        return lines

    def _draw_contours(
        self, ax: Axes, panel: Panel, probabilities: FloatArray, kwargs: dict[str, Any]
    ) -> list[Any]:
        sets = draw_contours(ax, panel, probabilities, kwargs)
        label_contours(ax, panel.axes, sets)
        self.contours_ = panel.per_class([each.lines for each in sets])
        self.surface_ = panel.per_class([each.surface for each in sets])
        self.probabilities_ = panel.per_class([each.probabilities for each in sets])
        return [each.lines.legend_elements()[0][-1] for each in sets]


def _check_probabilities(given: ArrayLike | None, has_classes: bool) -> FloatArray:
    default = CLASS_PROBABILITIES if has_classes else PROBABILITIES
    return _style.check_probabilities(default if given is None else given)
