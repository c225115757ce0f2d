"""The rows of quality.py. Each module's `rows` yields names and studies."""

from . import densities, frames, labels


def all_studies():
    rows = [row for module in (densities, labels, frames) for row in module.rows()]
    return dict(sorted(rows, key=lambda row: row[0]))
