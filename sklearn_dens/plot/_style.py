"""What the displays draw alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.robust import quantiles
from .._typing import FloatArray
from ..distributions._arrays import check_vector

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

# Column names are text, even with a "$" in them.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
BAR_STYLE: dict[str, Any] = {"color": "0.84", "edgecolor": "white", "linewidth": 0.6}

_MAX_MARKERS = 5000
_MAX_BARS = 80


def axes_or_new(ax: Axes | None, projection: str | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(layout="constrained").add_subplot(projection=projection)


def with_defaults(kwargs: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    """Return line styles, where the caller's "lw" replaces a default "linewidth"."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    return defaults | normalize_kwargs(kwargs, Line2D)


def label_axes(ax: Axes, labels: Sequence[str]) -> None:
    """Name the horizontal and the vertical axis."""
    ax.set_xlabel(labels[0], **PLAIN_TEXT)
    ax.set_ylabel(labels[1], **PLAIN_TEXT)


def percent(probability: float) -> str:
    """Return "95%" or "99.9%"."""
    return f"{100 * probability:.6g}%"


def check_probabilities(probabilities: ArrayLike) -> FloatArray:
    """Return distinct probabilities in increasing order."""
    values = np.unique(check_vector("probabilities", probabilities))
    if values[0] <= 0 or values[-1] >= 1:
        raise ValueError(
            f"probabilities must lie strictly between 0 and 1, got {probabilities!r}."
        )
    return values


def scatter_rows(ax: Axes, rows: FloatArray, colors: Any = "0.2") -> PathCollection:
    """Mark the rows, or a sample of many, more faintly the more there are."""
    if len(rows) > _MAX_MARKERS:
        kept = np.random.default_rng(0).choice(len(rows), _MAX_MARKERS, replace=False)
        rows, colors = rows[kept], colors if isinstance(colors, str) else colors[kept]
    weight = min(1.0, (200 / len(rows)) ** 0.35)
    x, y = rows.T
    return ax.scatter(x, y, 12 * weight, colors, alpha=0.6 * weight, linewidths=0)


def histogram(
    values: FloatArray, weights: FloatArray | None, period: float = 0.0
) -> tuple[FloatArray, FloatArray]:
    """Return heights and edges. Bars are whole rounding steps wide, or they alias."""
    distinct = np.unique(values)
    span = period or distinct[-1] - distinct[0] or max(1.0, 1e-9 * abs(distinct[0]))
    step = max(np.diff(distinct).min(initial=span), 1e-9 * span)
    lower, upper = quantiles(values[:, None], weights, (0.25, 0.75))[:, 0]
    # Half Freedman and Diaconis's width, so that the bars show what the curve hides.
    width = np.clip(
        (upper - lower) / len(values) ** (1 / 3), span / _MAX_BARS, span / 8
    )
    width = max(1, round(width / step)) * step
    first = distinct[0] - step / 2
    if period:
        n_steps = round(period / step)
        counts = np.arange(1, _MAX_BARS + 1)
        if n_steps < 10 * _MAX_BARS:
            counts = counts[n_steps % counts == 0]
        n_bars = counts[np.abs(counts - period / width).argmin()]
        edges = np.linspace(first, first + period, n_bars + 1)
        values = first + (values - first) % period
    else:
        edges = first + width * np.arange((distinct[-1] - first) // width + 2)
    return np.histogram(values, edges, weights=weights, density=True)
