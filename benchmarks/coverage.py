"""How often 95% intervals cover the truth, in seeded simulations: `python -m benchmarks.coverage [repeats]`."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import logitkit as lk

FORMULA = "y ~ x + urban"
N_STRATA, PSUS_PER_STRATUM, PEOPLE_PER_PSU = 15, 200, 150
PSUS_DRAWN, MEAN_CHANCE = 4, 0.25

Draw = Callable[[np.random.Generator], Any]


def population(rng: np.random.Generator) -> dict[str, Any]:
    """People in PSUs in strata. Both levels shift the outcome, and `urban` belongs to the PSU."""
    n_psus = N_STRATA * PSUS_PER_STRATUM
    psu = np.arange(n_psus).repeat(PEOPLE_PER_PSU)
    stratum, urban = psu // PSUS_PER_STRATUM, rng.integers(0, 2, n_psus)[psu]
    x = rng.normal(size=len(psu)) + rng.normal(0, 0.5, n_psus)[psu]
    shift = rng.normal(0, 0.5, N_STRATA)[stratum] + rng.normal(0, 0.7, n_psus)[psu]
    y = 1 * (-0.5 + 0.6 * x + 0.4 * urban + shift > rng.logistic(size=len(psu)))
    return {"y": y, "x": x, "urban": urban, "stratum": stratum, "psu": psu}


def survey(rng: np.random.Generator) -> tuple[Draw, Any]:
    """A person's chance of being drawn depends on the outcome, so an unweighted fit is biased."""
    people = population(rng)
    chances = MEAN_CHANCE * np.where(people["y"], 1.4, 0.6) * rng.uniform(0.5, 1.5, len(people["y"]))

    def draw(rng: np.random.Generator) -> Any:
        psus = [h * PSUS_PER_STRATUM + rng.choice(PSUS_PER_STRATUM, PSUS_DRAWN, replace=False) for h in range(N_STRATA)]
        rows = (np.ravel(psus)[:, None] * PEOPLE_PER_PSU + np.arange(PEOPLE_PER_PSU)).ravel()
        rows = rows[rng.random(len(rows)) < chances[rows]]
        sample = {name: values[rows] for name, values in people.items()}
        sample["w"] = PSUS_PER_STRATUM / PSUS_DRAWN / chances[rows]
        return lk.logit(FORMULA, sample, weights="w", strata="stratum", cluster="psu")

    return draw, lk.logit(FORMULA, people).coef


def twelve_clusters(rng: np.random.Generator) -> tuple[Draw, Any]:
    """Six urban and six rural PSUs, of 30 to 150 people each."""
    people = population(rng)
    is_urban = people["urban"][::PEOPLE_PER_PSU]

    def draw(rng: np.random.Generator) -> Any:
        psus = np.ravel([rng.choice(np.flatnonzero(is_urban == arm), 6, replace=False) for arm in (0, 1)])
        rows = np.concatenate([psu * PEOPLE_PER_PSU + np.arange(rng.integers(30, PEOPLE_PER_PSU + 1)) for psu in psus])
        return lk.logit(FORMULA, {name: values[rows] for name, values in people.items()}, cluster="psu")

    return draw, lk.logit(FORMULA, people).coef


def main(repeats: int) -> None:
    for scenario in (survey, twelve_clusters):
        rng = np.random.default_rng(0)
        draw, truth = scenario(rng)
        fits = (draw(rng) for _ in range(repeats))
        lower, upper = np.array([fit.conf_int() for fit in fits]).T
        covered = ((lower <= truth[:, None]) & (truth[:, None] <= upper)).mean(axis=1)
        shares = (f"{term} {share:.1%}" for term, share in zip(("Intercept", "x", "urban"), covered, strict=True))
        print(f"{scenario.__name__}, {repeats:,} samples: {', '.join(shares)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4000)
