"""Compiled loops. Importing any module here imports Numba, so small fits never do."""

from logitkit.importing import import_quickly

import_quickly("numba")
