"""Importing leaves the garbage collector as it found it."""

import gc

import pytest

from logitkit.importing import import_quickly


def test_the_collector_runs_again_after_an_import_that_fails():
    with pytest.raises(ModuleNotFoundError):
        import_quickly("logitkit.nothing")
    assert gc.isenabled()


def test_a_collector_that_was_off_stays_off():
    gc.disable()
    try:
        assert import_quickly("json").__name__ == "json"
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_frozen_objects_stay_frozen():
    gc.freeze()
    try:
        n_frozen = gc.get_freeze_count()
        import_quickly("json")
        assert gc.get_freeze_count() > n_frozen / 2
    finally:
        gc.unfreeze()
