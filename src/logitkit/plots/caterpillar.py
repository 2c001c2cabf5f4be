"""Each group's random effect with its interval, in order of size."""

from typing import Any

import numpy as np

from logitkit.design.values import suggestion
from logitkit.errors import InputError
from logitkit.inference.significance import critical_value
from logitkit.plots.axes import GUIDE, axis, estimates_of, label, literal, shortened

MAX_NAMED = 40
MAX_DRAWN = 400  # more are thinned to these, evenly by rank


def plot_random_effects(
    fit: Any, group: str | None = None, term: str | None = None, ax: Any = None, level: float = 0.95, names: bool = True
) -> Any:
    """The caterpillar plot of one effect (`term`) of one grouping factor: by default, the first.

    Up to 40 groups are labelled, unless `names` is False. Of over 400, those at 400 evenly spaced ranks are drawn.
    """
    estimates = estimates_of(fit, "plot_random_effects")
    variances = estimates.require_variances("plot_random_effects")
    choices = {
        (each.term.grouping.name, name): (each, each.effects[:, j], errors.effects[:, j])
        for each, errors in zip(estimates.model.groups, variances.errors, strict=True)
        for j, name in enumerate(each.term.design.column_names)
    }
    group = _chosen(group, [name for name, _ in choices], "grouping factor")
    term = _chosen(term, [name for owner, name in choices if owner == group], "random effect")
    found, effects, errors = choices[group, term]
    ranks = np.unique(np.linspace(0, len(effects) - 1, MAX_DRAWN).round().astype(int))
    drawn = np.argsort(effects, kind="stable")[ranks]
    margins, is_few = critical_value(level) * errors[drawn], len(effects) <= MAX_NAMED

    ax = axis(ax, (6.4, max(4.8, 1 + 0.18 * len(effects)) if is_few else 4.8))
    ax.axvline(0, **GUIDE)
    ax.hlines(ranks + 1, effects[drawn] - margins, effects[drawn] + margins, linewidth=1.3 if is_few else 0.4)
    ax.plot(effects[drawn], ranks + 1, "o", color="0.15", markersize=4 if is_few else 1.2)
    if names and is_few:
        labels = found.term.grouping.group_names()
        ax.set_yticks(ranks + 1, [shortened(labels[k], 32) for k in drawn], **literal())
    else:
        ax.locator_params("y", integer=True)
    label(ax, f"random effect: {term}", group if names and is_few else f"{group}, by rank")
    return ax


def _chosen(given: str | None, known: list[str], noun: str) -> str:
    if given is not None and given not in known:
        raise InputError(f"There is no {noun} {given!r}. {suggestion(str(given), dict.fromkeys(known), noun + 's')}")
    return known[0] if given is None else given
