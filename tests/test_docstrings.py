"""The examples in the docstrings and in the README run, and say what they print."""

import doctest
import inspect
from pathlib import Path

import pytest

import sklearn_dens
import sklearn_dens.dask
import sklearn_dens.distributions
import sklearn_dens.plot

MODULES = [
    sklearn_dens,
    sklearn_dens.dask,
    sklearn_dens.distributions,
    sklearn_dens.plot,
]
PUBLIC = [getattr(module, name) for module in MODULES for name in module.__all__]


@pytest.mark.parametrize("item", PUBLIC, ids=lambda item: item.__name__)
def test_docstring_examples(item):
    members = [member for _, member in inspect.getmembers(item, inspect.isfunction)]
    ours = [
        member for member in members if member.__module__.startswith("sklearn_dens")
    ]
    runner = doctest.DocTestRunner(
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    for documented in [item, *ours]:
        text, name = documented.__doc__ or "", documented.__qualname__
        runner.run(doctest.DocTestParser().get_doctest(text, {}, name, None, 0))
    assert runner.failures == 0
    assert ">>>" in item.__doc__, "it needs an example"


def test_the_readme_example():
    readme = Path(__file__).parents[1] / "README.md"
    failed, attempted = doctest.testfile(str(readme), module_relative=False)
    assert attempted > 0
    assert failed == 0
