"""One Gaussian, and the moments that it is fitted to."""
