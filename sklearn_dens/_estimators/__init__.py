"""The estimators, one a file: they validate, call down and store."""
