"""A model pickled in any released format opens, whole, in this one."""

import inspect
import io
import pickle
import warnings

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning
from stored_models import FOLDER, answers, examples
from stored_settings import TABLES, queries

import sklearn_dens
from sklearn_dens import ParzenKDE, _persistence, distributions
from sklearn_dens._native import dispatch

FORMATS = range(1, _persistence.FORMAT_VERSION + 1)


def load(version):
    return pickle.loads((FOLDER / f"format_{version}.pickle").read_bytes())


def assert_same_answers(model, X, expected, atol=1e-9):
    found = answers(model, X)
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            assert_allclose(found[name], values, 1e-7, atol, err_msg=f"{model} {name}")
        else:
            assert_array_equal(found[name], values, err_msg=f"{model} {name}")


@pytest.mark.parametrize("version", FORMATS)
def test_stored_models_give_their_answers(version, cpu_target):
    for record in load(version):
        assert_same_answers(*record)


def layout(value):
    """Return the names and types in a stored value, at every depth."""
    if isinstance(value, _persistence.Persistent):
        return type(value).__name__, layout(value.__getstate__())
    if isinstance(value, dict):
        return {name: layout(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return sorted({repr(layout(entry)) for entry in value})
    return value.ndim if isinstance(value, np.ndarray) else None


def keys_in(value):
    if isinstance(value, _persistence.Persistent):
        value = value.__getstate__()
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for entry in value if isinstance(value, list | tuple) else ():
        yield from keys_in(entry)


def test_the_current_format_covers_every_class_and_attribute():
    stored = [model for model, _, _ in load(FORMATS[-1])]
    names = [*sklearn_dens.__all__, *distributions.__all__]
    missing = {name for name in names if name[0].isupper()}
    missing -= {type(model).__name__ for model in stored}
    assert missing == {
        *("Distribution", "ExponentialFamily"),  # abstract
        *("Conditionals", "Region"),  # answers, not models
        "TransformerColumn",  # stored within a TransformedDensity
    }
    for old, (new, _) in zip(stored, examples(), strict=True):
        assert layout(old) == layout(new), "Raise the format."


def test_no_private_name_is_stored():
    migrated = [record[0] for record in [*load(1), *load_settings()]]
    keys = set(keys_in([migrated, [model for model, _ in examples()]]))
    assert {key for key in keys if str(key).startswith("_")} == {"_format_version"}
    assert {"stream_", "parameters", "points"} < keys


def test_classes_keep_their_source():
    assert inspect.getsource(ParzenKDE).startswith("class ParzenKDE")


def test_models_load_from_a_read_only_memory_map(tmp_path, cpu_target):
    joblib.dump(load(FORMATS[-1]), tmp_path / "models")
    for record in joblib.load(tmp_path / "models", mmap_mode="r"):
        assert_same_answers(*record)


def test_pickles_name_only_public_classes():
    modules = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    used = [(model, answers(model, X)) for model, X in examples()]
    Spy(io.BytesIO(pickle.dumps(used))).load()
    foreign = {module for module in modules if not module.startswith("numpy")}
    assert foreign == {
        "sklearn_dens",
        "problems",
    }  # the latter for a user's transformer


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_persistence, "FORMAT_VERSION", 99)
        stored = pickle.dumps(ParzenKDE(1).fit([[0]]))
    with pytest.raises(ValueError, match=r"stored in format 99.*Upgrade sklearn_dens"):
        pickle.loads(stored)


def load_settings():
    with warnings.catch_warnings():  # pipelines record scikit-learn's version
        warnings.simplefilter("ignore", InconsistentVersionWarning)
        return pickle.loads((FOLDER / "format_1_settings.pickle").read_bytes())


def test_the_first_format_opens_in_many_settings():
    records = load_settings()
    assert len(records) > 200
    # These mixtures learn on near the floor that rounding puts under a variance.
    floored = {106, 109, 111, 116, 120, 130, 134, 139, 144}
    # These search again, and the search now treats ties and outliers otherwise.
    searching = {101, 108, 113, 115, 127, 128, 129, 141, 142, 143, 181, 183, 185}
    for index, (model, table, how, expected) in enumerate(records):
        if index in floored:
            found = answers(model, queries(table))["partial_fit"]
            assert_allclose(found, expected.pop("partial_fit"), atol=0.05)
        if index in searching:
            del expected["partial_fit"]
            X = queries(table)
            updated = pickle.loads(pickle.dumps(model)).partial_fit(X)
            if how == "few":  # it still holds its 18 rows, and fits them afresh
                fresh = clone(model).partial_fit(np.vstack([TABLES[table][:18], X]))
                assert_allclose(updated.score_samples(X), fresh.score_samples(X))
            else:  # the three clusters, and one for a constant column that has moved
                assert updated.n_components_ == 3 + (table == "constant")
        # Nearly singular covariances magnify the rounding of a fused multiply-add, so
        # without one even the release that stored these differs by 2e-8.
        is_magnified = table == "collinear" and dispatch.target == "baseline"
        assert_same_answers(
            model, queries(table), expected, 1e-7 if is_magnified else 1e-9
        )
