"""Densities and features of angles."""
