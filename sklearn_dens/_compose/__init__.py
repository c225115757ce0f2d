"""Estimators that are built on any density."""
