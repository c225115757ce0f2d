"""The optimiser of mixtures, and the Gaussian mixture."""
