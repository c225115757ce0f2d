"""The base classes, which keep the promises that all estimators make."""
