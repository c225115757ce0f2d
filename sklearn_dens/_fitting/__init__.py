"""Fitting procedures on plain arrays, shared by the estimators."""
