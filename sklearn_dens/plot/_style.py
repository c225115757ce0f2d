"""What the displays draw alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_number
from .._typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Column names are text, even with a "$" in them.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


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


def plain_log_ticks(ticks: Any, n_decades: float) -> None:
    """Have a log axis write its numbers out, with 2 and 5 too if it is short."""
    from matplotlib import ticker

    if n_decades < 2:
        ticks.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ticks.set_major_formatter("{x:,g}")
    ticks.set_minor_formatter(ticker.NullFormatter())


def halo() -> dict[str, Any]:
    """Return the style of a text that stays legible among lines and markers."""
    from matplotlib.patheffects import withStroke

    effects = [withStroke(linewidth=3.5, foreground="white")]
    return {"path_effects": effects, "in_layout": False, **PLAIN_TEXT}


def percent(probability: float) -> str:
    """Return "95%" or "99.9%"."""
    return f"{100 * probability:.6g}%"


def check_probabilities(probabilities: ArrayLike) -> FloatArray:
    """Return distinct probabilities in increasing order."""
    given = np.ravel(probabilities).tolist() or [probabilities]  # none is an error too
    return np.unique(
        [check_number("probabilities", p, 0, 1, above=True, below=True) for p in given]
    )


def colors(n_colors: int) -> list[Any]:
    """Return the style's colours, or others if it has too few to tell things apart."""
    from matplotlib import colormaps, rcParams

    if n_colors <= len(rcParams["axes.prop_cycle"]):
        return [f"C{k}" for k in range(n_colors)]
    return list(colormaps["turbo"](np.linspace(0.05, 0.95, n_colors)))


def shades(color: Any, n_levels: int, overlaps: bool) -> list[Any]:
    """Return the fill of each band from the outermost in; lighter among others."""
    from matplotlib.colors import to_rgba

    alphas = np.linspace(0.1, 0.25 if overlaps else 0.45, n_levels)
    return [to_rgba(color, alpha) for alpha in alphas]


def legend(
    owner: Any, handles: Sequence[Any], names: Sequence[str], **style: Any
) -> None:
    """Give axes or a figure a legend of plain text, whatever the names begin with."""
    result = owner.legend(handles, [" "] * len(names), fontsize="small", **style)
    for text, name in zip(result.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN_TEXT)
