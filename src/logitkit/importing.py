"""Importing large libraries, which is most of what a short script does."""

import gc
from importlib import import_module
from types import ModuleType

MAX_FROZEN_BY_PYTHON = 1_000  # objects: more were frozen by the program, and have to stay so


def import_quickly(name: str) -> ModuleType:
    """Imports make many objects and no garbage, so the collector, which would take a sixth of their time, waits."""
    if not gc.isenabled() or gc.get_freeze_count() > MAX_FROZEN_BY_PYTHON:
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        # Together these two move the new objects to the oldest generation, without looking at any.
        gc.freeze()
        gc.unfreeze()
        gc.enable()
