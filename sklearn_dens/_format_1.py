"""Turn the state of an object in format 1, which named private attributes, into 2."""

import inspect
from collections.abc import Callable

import numpy as np

from ._data.domain import Domain
from ._data.resolution import CELL_DEVIATION
from ._persistence import MIGRATIONS, State, is_ours
from .distributions import Distribution, Histogram, KernelMixture, NearestNeighbor


def migrate(cls: type, old: State) -> State:
    """Return the state in format 2. A user's subclass keeps its own attributes."""
    ours = next(base for base in cls.__mro__ if is_ours(base))
    state = dict(old)
    if ours.__name__ in _CONVERTERS:
        _CONVERTERS[ours.__name__](state)
    parameters = inspect.signature(ours).parameters
    if issubclass(cls, Distribution):
        arguments = {name: state[name] for name in parameters if name in state}
        if ours is cls or ours.__name__ not in _CONVERTERS:
            return arguments if ours is cls else old
        return {**old, **vars(ours(**arguments))}
    state = {name: entry.default for name, entry in parameters.items()} | state
    if np.array_equal(state.get("constant_scale", 0), 1):  # it stood for "auto"
        state["constant_scale"] = "auto"
    if "n_features_in_" in state:
        state["feature_kinds_in_"] = None
        if "resolution" in state:
            state.setdefault("resolution_", None)
    if "distribution_" in state:
        names = state.get("feature_names_in_")
        state["distribution_"] = state["distribution_"].with_names(names)
    return state


def _gaussian(state: State) -> None:
    state.update(covariance=state["_values"], cholesky=state["_root"])


def _von_mises(state: State) -> None:
    state["mean_direction"] = state["_centre"]


def _trials(state: State) -> None:
    failure, success = state["_log_chances"].T
    state.update(
        n=state["_trials"], p=state["_chances"][:, 1], logits=success - failure
    )


def _choices(state: State) -> None:
    is_nested = isinstance(state.get("n_categories"), tuple)
    has_logits = not np.array_equal(state["_logits"], state["_log_p"])
    for name in ("p", "logits") if has_logits else ("p",):
        values = state[f"_{name}"]
        state[name] = np.split(values, state["_edges"][1:-1]) if is_nested else values


def _poisson(state: State) -> None:
    if state["rate"].min() > 1e-300 or state["log_rate"].min() == -np.inf:
        del state["log_rate"]


def _if_fitted(convert: Callable[[State], None]) -> Callable[[State], None]:
    return lambda state: convert(state) if "n_features_in_" in state else None


def _kde(state: State) -> None:
    state["constant_scale_"] = state.pop("_constant_scale")
    state["distribution_"] = KernelMixture(
        state.pop("_rows"),
        state["bandwidth_"],
        state.pop("_weights"),
        kernel=state.pop("_kernel"),
        rtol=state.pop("_rtol"),
        **Domain(*state.pop("_ends")).arguments(),
    )


def _knn_density(state: State) -> None:
    state.update(effective_metric_="minkowski", effective_metric_params_={"p": 2.0})
    state["distribution_"] = NearestNeighbor(
        state.pop("_rows"),
        state["n_neighbors_"],
        state.pop("_weights"),
        lone_radius=state.pop("_lone_radius"),
    )


def _knn_classifier(state: State) -> None:
    state.update(effective_metric_="minkowski", effective_metric_params_={"p": 2.0})
    state["rows_"], state["row_weights_"] = state.pop("_rows"), state.pop("_weights")
    state["row_classes_"] = state.pop("_class_indices")
    state["weights_"] = "distance" if state.pop("_by_distance") else "uniform"


def _summary(state: State) -> None:
    state["stream_"] = dict(state.pop("_summary"))


def _histogram(state: State) -> None:
    _summary(state)
    state["stream_"]["fixed_ends"] = state.pop("_fixed_ends")
    del state["_reported_outside"]
    cells, counts = state["stream_"]["cells"], state["stream_"]["counts"]
    state["distribution_"] = Histogram(state["bin_edges_"], cells, counts)


def _discrete(state: State) -> None:
    _summary(state)
    state["stream_"]["alpha"] = state.pop("_alpha", float(state["alpha"]))
    state["stream_"]["n_categories"] = state.pop("_n_categories", None)
    state.pop("_counts", None)
    del state["_n_observations"]


def _mixture(state: State) -> None:
    early_rows = state.pop("_early_rows")
    family = dict(state.pop("_family_arguments", {}))
    state["stream_"] = {"family": family}
    if "_summary" in state:
        family["resultant"] = state.pop("_summary")
    if "noise" in family:
        family["resolution"] = family.pop("noise") / CELL_DEVIATION
        del state["_noise"], state["_covariance_type"]
    if "_parameters" in state:
        state["stream_"].update(
            parameters=state.pop("_parameters"),
            n_rows=state.pop("_n_rows_seen"),
            weight=state.pop("_weight_seen"),
            early_rows=early_rows,
            pool=None,
        )


def _wrapper(state: State) -> None:
    state["includes_jacobian_"] = False
    if "offset_" in state:
        state.update(held_out_=None, contamination_=state["contamination"])
    else:
        state.update(exponents_=None, pooled_densities_=None)


_CONVERTERS = {
    "Gaussian": _gaussian,
    "VonMises": _von_mises,
    "Bernoulli": _trials,
    "Binomial": _trials,
    "Categorical": _choices,
    "Multinomial": _choices,
    "Poisson": _poisson,
    "ParzenKDE": _if_fitted(_kde),
    "KNNDensity": _if_fitted(_knn_density),
    "KNNClassifier": _if_fitted(_knn_classifier),
    "GaussianDensity": _if_fitted(_summary),
    "HistogramDensity": _if_fitted(_histogram),
    "DiscreteDensity": _if_fitted(_discrete),
    "GradientGMM": _if_fitted(_mixture),
    "VonMisesFit": _if_fitted(_mixture),
    "DensityClassifier": _if_fitted(_wrapper),
    "DensityOutlierDetector": _if_fitted(_wrapper),
}
MIGRATIONS[1] = migrate
