import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

# `python -m pytest` puts the root first, where the package has no compiled code.
ROOT = Path(__file__).resolve().parents[1]
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]

# Idle OpenMP and BLAS threads spin, and so would take the core of another test process.
os.environ["OMP_WAIT_POLICY"] = "passive"

from sklearn.base import clone  # noqa: E402

from sklearn_dens._native import dispatch  # noqa: E402

threadpool_limits(1, "blas")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
# pytest --hypothesis-profile=thorough
settings.register_profile(
    "thorough", settings.get_profile("seeded"), derandomize=False, max_examples=1000
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would spend a second on modules and tests


@pytest.fixture(params=dispatch.USABLE_TARGETS)
def cpu_target(request, monkeypatch):
    """Run the test once for each build of the kernels that this CPU can run."""
    monkeypatch.setattr(dispatch, "target", request.param)
    return request.param


@pytest.fixture
def model(request):
    """An unfitted copy of an estimator; see `subjects.each`."""
    return clone(request.param)
