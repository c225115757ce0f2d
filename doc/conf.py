"""Sphinx settings.

The build runs all code on the pages, through matplotlib's plot directive. doctest
checks what the ``>>>`` lines print, so they must not depend on the blocks that draw.
"""

from importlib.metadata import version as installed_version

project = "sklearn_dens"
release = installed_version("sklearn-dens")

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "py:obj"
# Docstrings inherited from scikit-learn refer to labels in its own manual.
suppress_warnings = ["ref.ref"]

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False

autodoc_typehints = "none"
numpydoc_show_class_members = False

plot_include_source = True
plot_formats = [("png", 100)]
plot_html_show_formats = False
plot_html_show_source_link = False
plot_apply_rcparams = True
plot_rcparams = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "figure.figsize": (7, 3.8),
    "legend.frameon": False,
}


def skip_plumbing(app, what, name, obj, skip, options):
    """Leave out the methods that every scikit-learn estimator has."""
    inherited = {"get_metadata_routing", "get_params", "set_output", "set_params"}
    return skip or name in inherited or name.endswith("_request")


def setup(app):
    app.connect("autodoc-skip-member", skip_plumbing)
