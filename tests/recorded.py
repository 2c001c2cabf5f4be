"""The fits recorded from R and the fault cases, with their data."""

import json
from pathlib import Path

import pandas as pd
import pytest

DATA = Path(__file__).parent / "data"
SHARED = Path(__file__).parents[2] / "shared"

REFERENCE = {case["name"]: case for case in json.loads((DATA / "reference/cases.json").read_text())}
FAULTS = {case["name"]: case for case in json.loads((DATA / "faults/cases.json").read_text())}
GENERATED = {case["name"]: case for case in json.loads((DATA / "faults/generated.json").read_text())}


def shared_file(relative):
    """A file that may not be redistributed. Skips the test where it is absent."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}, which is not distributed with logitkit")
    return path


def data_path(name):
    if name == "admissions.csv":
        return shared_file("reference/data/admissions.csv")
    return next(DATA.glob(f"*/data/{name}"))


def read(name):
    """One of the recorded data sets as a pandas frame, with floats parsed exactly."""
    return pd.read_csv(data_path(name), engine="pyarrow")
