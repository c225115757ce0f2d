"""Estimators that search their training rows."""
