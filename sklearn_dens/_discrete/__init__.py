"""Densities of labels and counts."""
