"""A design as a pickle and as JSON, and what loading one imports."""

import contextlib
import json
import pickle
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from logitkit.dataset.from_table import prepare
from logitkit.design import design_from_data, design_to_data
from logitkit.errors import InputError
from tests.design.samples import matrix, sample

DATA = sample()
PREPARED = prepare("y ~ a * scale(x) + ns(z, 2) + C(k) + I(b == 'u') + C(flag)", DATA, reference={"a": "q"})
TEXT = json.dumps(design_to_data(PREPARED.design), allow_nan=False)


def test_a_design_survives_exactly():
    for design in (design_from_data(json.loads(TEXT)), pickle.loads(pickle.dumps(PREPARED.design))):
        assert design == PREPARED.design
        assert design.column_names == PREPARED.design.column_names
        assert_array_equal(design.encode(DATA).dense(), matrix(PREPARED))


def test_prepared_rows_can_be_sent_to_another_process():
    assert_array_equal(
        PREPARED.design.encode(pickle.loads(pickle.dumps(PREPARED)).rows.table).dense(), matrix(PREPARED)
    )


def places(node):
    for key in node.keys() if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


JUNK = [None, True, -1, 0, 99, 10**400, 1.5, float("nan"), "", "x", "a", "eval", [], [[]], {}, ["log", "x"], [0, True]]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.integers(0, len(list(places(json.loads(TEXT)))) - 1), st.sampled_from([*JUNK, "delete"]))
def test_damaged_data_give_a_clear_error_or_a_design_that_works(place, junk):
    data = json.loads(TEXT)
    node, key = list(places(data))[place]
    node[key] = junk
    if junk == "delete":
        del node[key]
    with contextlib.suppress(InputError):
        design = design_from_data(data)
        assert design.encode(DATA, "none").dense().shape == (90, len(design.column_names))


def test_an_operation_outside_the_closed_list_is_refused():
    with pytest.raises(InputError, match="unknown operation 'eval'"):
        design_from_data(json.loads(TEXT.replace('"/"', '"eval"')))


def test_loading_and_encoding_import_nothing_heavy():
    script = f"""
import json, sys
import polars as pl
from logitkit.design import design_from_data, prepare_columns
design = design_from_data(json.loads({TEXT!r}))
data = {{name: [cell] * 6000 for name, cell in dict(a="p", x=1.0, z=1.0, k=1, b="u", flag=True).items()}}
design.encode(data), design.encode(pl.DataFrame(data)), prepare_columns(pl.DataFrame(data))
print(sorted({{"sklearn", "numba", "pandas", "formulaic", "scipy"}} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
