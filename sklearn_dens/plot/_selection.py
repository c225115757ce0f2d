"""The curve by which a bandwidth, or a number of components, was chosen."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from typing_extensions import Self

from .._checks import check_option
from .._typing import FloatArray
from . import _style
from ._view import fitted_chain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BANDWIDTH_FACTORS = 2 ** (np.arange(-8, 9) / 4)  # from a quarter to four


class SelectionCurveDisplay:
    """A score against a parameter, with the chosen value marked.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    values : sequence
        The parameter's values: increasing numbers, or any objects.
    scores : ndarray of shape (n_values,)
        The score of each.
    chosen : int
        The position of the chosen value.
    param_name, score_name : str
        The names of the axes.
    errors : ndarray of shape (n_values,), default=None
        The standard error of each score.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    marker_ : matplotlib Line2D
        The chosen point.
    errors_ : matplotlib Collection or None
        One standard error on either side.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_dens import GradientGMM
    >>> from sklearn_dens.plot import SelectionCurveDisplay
    >>> mixture = GradientGMM("auto", random_state=0).fit(load_iris().data)
    >>> display = SelectionCurveDisplay.from_estimator(mixture)
    >>> display.values[display.chosen]
    2
    """

    def __init__(
        self,
        *,
        values: Sequence[Any],
        scores: FloatArray,
        chosen: int,
        param_name: str,
        score_name: str,
        errors: FloatArray | None = None,
    ) -> None:
        self.values = values
        self.scores = scores
        self.chosen = chosen
        self.param_name = param_name
        self.score_name = score_name
        self.errors = errors

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        param_name: str | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw how a fitted estimator's main parameter was chosen.

        Parameters
        ----------
        estimator : estimator
            One of these, which may end a pipeline:

            - A search such as ``GridSearchCV``: the mean test score of each value,
              at the best setting of the other parameters.
            - A mixture fitted with ``n_components="auto"``: its ``bic_path_``.
            - A `ParzenKDE`: the mean leave-one-out log density, with its kernels from
              a quarter to four times as wide. Tied rows favour the narrow end; "auto"
              and "loo" allow for them, and so may choose wider than the peak.
        param_name : str, default=None
            Which parameter of a search to draw. None is that with the most values.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : SelectionCurveDisplay
        """
        chain = fitted_chain(estimator)
        model = [*chain.searches, chain.model][0]
        if hasattr(model, "cv_results_"):
            curve = _search_curve(model, param_name)
        elif param_name is not None:
            raise ValueError(
                f"param_name must be None except for a search, got {param_name!r}."
            )
        elif hasattr(model, "bic_path_"):
            curve = {
                "values": range(1, len(model.bic_path_) + 1),
                "scores": model.bic_path_.copy(),
                "chosen": model.n_components_ - 1,
                "param_name": "Number of components",
                "score_name": "BIC (lower is better)",
            }
        elif hasattr(model, "leave_one_out_curve"):
            curve = _bandwidth_curve(model)
        else:
            raise TypeError(
                "estimator must be a search, a ParzenKDE or a mixture fitted with "
                f"n_components='auto', got {model!r}."
            )
        return cls(**curve).plot(ax, **kwargs)

    def plot(self, ax: Axes | None = None, **kwargs: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : SelectionCurveDisplay
        """
        self.ax_ = ax = _style.axes_or_new(ax)
        self.figure_ = ax.figure
        numeric = _are_numbers(self.values)
        x = np.array(self.values if numeric else range(len(self.values)))
        y = np.where(np.isfinite(self.scores), self.scores, np.nan)
        style = {"marker": "o", "markersize": 4, "linestyle": "-" if numeric else ""}
        (self.line_,) = ax.plot(x, y, **_style.with_defaults(kwargs, **style))
        color = self.line_.get_color()
        self.errors_: Any = None
        if self.errors is not None:
            band = x, y - self.errors, y + self.errors
            if numeric:
                self.errors_ = ax.fill_between(
                    *band, color=color, alpha=0.15, linewidth=0
                )
            else:
                self.errors_ = ax.vlines(*band, color=color)
        (self.marker_,) = ax.plot(
            x[self.chosen],
            y[self.chosen],
            "o",
            color="0.1",
            markersize=11,
            fillstyle="none",
        )
        # A frame keeps the ring in the legend from passing for a point of the curve.
        look = {"frameon": True, "edgecolor": "0.6", "markerscale": 0.7}
        label = f"Chosen: {_describe(self.values[self.chosen])}"
        _style.legend(ax, [self.marker_], [label], **look)
        self._scale_values(ax, x, numeric)
        self._show_the_peak(ax, y)
        ax.grid(color="0.92")
        ax.set_axisbelow(True)
        _style.label_axes(ax, [self.param_name, self.score_name])
        return self

    def _scale_values(self, ax: Axes, x: FloatArray, numeric: bool) -> None:
        from matplotlib import ticker

        if not numeric:
            ax.set_xticks(x, list(map(_describe, self.values)), **_style.PLAIN_TEXT)
            ax.set_xlim(-0.5, len(x) - 0.5)
        elif x[0] > 0 and x[-1] >= 10 * x[0] and np.median(x) < 0.4 * (x[0] + x[-1]):
            # The values span a decade, and most of them crowd its lower end.
            ax.set_xscale("log")
            _style.plain_log_ticks(ax.xaxis, np.log10(x[-1] / x[0]))
        elif x.dtype.kind == "i":
            ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))

    def _show_the_peak(self, ax: Axes, y: FloatArray) -> None:
        """Let very low scores leave the picture, or they would flatten the rest."""
        finite = y[np.isfinite(y)]
        if len(finite) < 5:
            return
        top = np.nanmax(y if self.errors is None else y + self.errors)
        depth = 4 * (top - np.quantile(finite, 0.3))
        bottom = np.nanmin([top - depth, y[self.chosen] - 0.1 * depth])
        if depth > 0 and finite.min() < bottom:
            ax.set_ylim(bottom, top + 0.05 * depth)


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(v, Real) and not isinstance(v, bool) for v in values)


def _describe(value: Any) -> str:
    is_float = isinstance(value, Real) and not isinstance(value, Integral)
    return f"{value:.3g}" if is_float else " ".join(str(value).split())


def _search_curve(search: Any, param_name: str | None) -> dict[str, Any]:
    results = search.cv_results_
    metric = "score" if "mean_test_score" in results else search.refit
    if f"mean_test_{metric}" not in results:
        raise ValueError(
            f"A search with several metrics must name one in refit, got {metric!r}."
        )
    scores = np.nan_to_num(results[f"mean_test_{metric}"], nan=-np.inf, neginf=-np.inf)
    # For each parameter, the best candidate with each of its values.
    best: dict[str, dict[str, int]] = {}
    for index, candidate in enumerate(results["params"]):
        for name, value in candidate.items():
            rival = best.setdefault(name, {}).setdefault(repr(value), index)
            if scores[index] > scores[rival]:
                best[name][repr(value)] = index
    if param_name is None:
        param_name = max(best, key=lambda name: len(best[name]), default=None)
    name = check_option("param_name", param_name, best)
    indices = list(best[name].values())
    if _are_numbers([results["params"][i][name] for i in indices]):
        indices.sort(key=lambda i: results["params"][i][name])
    values = [results["params"][i][name] for i in indices]
    chosen = int(scores[indices].argmax())
    if name in getattr(search, "best_params_", {}):  # a refit function may differ
        chosen = list(map(repr, values)).index(repr(search.best_params_[name]))
    return {
        "values": values,
        "scores": scores[indices],
        "chosen": chosen,
        "param_name": name,
        "score_name": f"Mean test {metric}",
        "errors": results[f"std_test_{metric}"][indices]
        / np.sqrt(max(search.n_splits_ - 1, 1)),
    }


def _bandwidth_curve(kde: Any) -> dict[str, Any]:
    single = kde.bandwidth_.shape == (1,)
    return {
        "values": _BANDWIDTH_FACTORS * (kde.bandwidth_[0] if single else 1),
        "scores": kde.leave_one_out_curve(_BANDWIDTH_FACTORS),
        "chosen": len(_BANDWIDTH_FACTORS) // 2,
        "param_name": "Bandwidth" if single else "Multiple of the fitted bandwidth",
        "score_name": "Mean leave-one-out log density",
    }
