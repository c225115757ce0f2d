"""The kernel estimate, and the choice of its bandwidth."""
