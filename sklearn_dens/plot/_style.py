"""What the displays draw alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._typing import FloatArray
from ..distributions._arrays import check_vector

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
    values = np.unique(check_vector("probabilities", probabilities))
    if values[0] <= 0 or values[-1] >= 1:
        raise ValueError(
            f"probabilities must lie strictly between 0 and 1, got {probabilities!r}."
        )
    return values


def colors(n_classes: int) -> list[Any]:
    """Return the style's colours, or others if it has too few to tell classes apart."""
    from matplotlib import colormaps, rcParams

    if n_classes <= len(rcParams["axes.prop_cycle"]):
        return [f"C{k}" for k in range(n_classes)]
    return list(colormaps["turbo"](np.linspace(0.05, 0.95, n_classes)))


def legend(
    owner: Any, handles: Sequence[Any], names: Sequence[str], **style: Any
) -> Any:
    """Give axes or a figure a legend of plain text, whatever the names begin with."""
    result = owner.legend(handles, [" "] * len(names), fontsize="small", **style)
    for text, name in zip(result.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN_TEXT)
    return result
