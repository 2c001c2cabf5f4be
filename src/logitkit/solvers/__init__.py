"""Minimisers. Each sees only an objective."""
