"""The histogram, and the choice of its bins."""
