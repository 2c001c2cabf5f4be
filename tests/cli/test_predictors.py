from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from logitkit.cli.predictors import why_unusable
from logitkit.files import read_table
from tests.recorded import DATA

N = 200
RANDOM = np.random.default_rng(0)
DAYS = [date(2020, 1, 1) + timedelta(int(days)) for days in RANDOM.integers(0, 40, N)]


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", range(1, N + 1), "numbers the rows"),
        ("column_1", RANDOM.permutation(N), "numbers the rows"),
        ("PassengerId", RANDOM.choice(10**6, N, replace=False), "identifies rows"),
        ("customer_id", RANDOM.integers(0, 80, N), "an ID"),
        ("ref", [f"C{row}" for row in range(N)], "identifies rows"),
        ("comment", [f"called about bill number {row % 90}" for row in range(N)], "free text"),
        ("site", ["a"] * (N - 1) + [None], "constant"),
        ("spare", [None] * N, "empty"),
        ("joined", DAYS, "dates"),
        ("joined", [int(day.strftime("%Y%m%d")) for day in DAYS], "dates"),
        ("signup_date", RANDOM.integers(44_000, 45_000, N), "dates"),
        *[
            ("joined", [day.strftime(form) for day in DAYS], "dates")
            for form in ("%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%b-%y", "%Y-%m", "%Y年%m月%d日", "%c")
        ],
    ],
)
def test_columns_that_cannot_be_predictors(name, values, reason):
    assert reason in why_unusable(pl.Series(name, values))


def test_measurements_and_categories_are_kept():
    frame = pl.DataFrame(
        {
            "dose": np.sort(RANDOM.normal(size=N)),
            "income": RANDOM.choice(10**6, N, replace=False),
            "paid": RANDOM.choice(10**6, N, replace=False),
            "revenue": RANDOM.integers(19e6, 21e6, N),
            "lipid": RANDOM.permutation(N),
            "year": range(1800, 1800 + N),
            "days_to_date": RANDOM.integers(0, 900, N),
            "plan_id": RANDOM.integers(0, 4, N),
            "state": [f"S{row % 50}" for row in range(N)],
            "month": [day.strftime("%b") for day in DAYS],
            "answer": ["neither agree nor disagree", "agree to some extent"] * (N // 2),
        }
    )
    assert not any(map(why_unusable, frame))


def test_recorded_data_lose_only_their_constants_and_ids():
    paths = [*DATA.glob("faults/data/*.csv"), *DATA.glob("reference/data/*.csv")]
    found = {x.name for path in paths for x in read_table(path).frame if why_unusable(x)}
    assert found == {"rate", "unused", "fixed", "churned", "n", "id", "signup_ts"}
