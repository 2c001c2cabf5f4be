"""Writes birthwt.dta: the births of Hosmer and Lemeshow (1989), from R's MASS, as a Stata file with value labels."""

from pathlib import Path

import polars as pl
import pyreadstat

HERE = Path(__file__).parent
RACES, ANSWERS = {1: "White", 2: "Black", 3: "Other"}, {0: "No", 1: "Yes"}

births = pl.read_csv(HERE.parents[1] / "tests/data/reference/data/birthwt.csv")
race = pl.col("race").replace_strict({label.lower(): code for code, label in RACES.items()})
births = births.select("low", "age", "lwt", race, "smoke", "ht", "ui")
value_labels = {"race": RACES} | dict.fromkeys(["low", "smoke", "ht", "ui"], ANSWERS)
pyreadstat.write_dta(births, str(HERE / "birthwt.dta"), variable_value_labels=value_labels)
