"""A model's absorbed effects, as a table."""

from typing import Any

import numpy as np

from logitkit.errors import InputError
from logitkit.model.model import Model


def fixed_effects(model: Model) -> dict[str, Any]:
    if not model.has_absorbed_effects:
        raise InputError(
            "fixed_effects needs absorbed effects, as in y ~ x | firm + year. For the coefficients, use coefficients()."
        )
    return {
        "group": [group.term.name for group in model.groups for _ in range(len(group.effects))],
        "level": [name for group in model.groups for name in group.term.grouping.group_names()],
        "effect": np.concatenate([group.effects[:, 0] for group in model.groups]),
    }
