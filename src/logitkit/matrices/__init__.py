"""Storage for a design matrix."""
