"""Compiled loops. Importing any module here imports Numba, so small fits never do."""
