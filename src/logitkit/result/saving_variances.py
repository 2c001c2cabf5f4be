"""The "random" part of a file's fit section: what a mixed fit knows of its variances, beyond their estimates."""

from typing import Any

from logitkit.checked_json import Node, written
from logitkit.inference.significance import DEFAULT_LEVEL
from logitkit.inference.variances import TermErrors, Variances, n_variance_params
from logitkit.model.group_effects import GroupEffects
from logitkit.model.model import Model


def variances_data(variances: Variances, has_root: bool) -> dict[str, Any]:
    limits = variances.profiles.get(DEFAULT_LEVEL)
    return {
        "quadrature": int(variances.quadrature),
        "plain_loglik": written(variances.plain_loglik),
        "root": written(variances.root) if has_root and variances.root is not None else None,
        "sd_limits": limits and list(map(written, limits)),
        "errors": [
            {"rank": rank, "sds": written(sds), "correlations": written(correlations), "effects": written(effects.T)}
            for rank, sds, correlations, effects in variances.errors
        ],
    }


def variances_from(node: Node, model: Model, root: Any) -> Variances | None:
    """`root` is that of the model's parameters, if the file has it."""
    node.require((node.value is not None) == model.has_random_effects, "does not match the model's random terms")
    if node.value is None:
        return None
    groups, profiles = model.groups, {}
    if limits := node["sd_limits"].optional(Node.items, len(groups)):
        sizes = (group.term.design.n_columns for group in groups)
        profiles[DEFAULT_LEVEL] = [each.matrix(size, 2) for each, size in zip(limits, sizes, strict=True)]
    node["quadrature"].require(node["quadrature"].count(), "should be 1 or more")
    return Variances(
        tuple(map(_term_errors, node["errors"].items(len(groups)), groups)),
        None if root is None else node["root"].matrix(n_variance_params(model), root.shape[1]),
        node["quadrature"].count(),
        node["plain_loglik"].number(),
        profiles,
    )


def _term_errors(node: Node, group: GroupEffects) -> TermErrors:
    n_groups, size = group.effects.shape
    return TermErrors(
        node["rank"].count(),
        node["sds"].numbers(size),
        node["correlations"].matrix(size, size),
        node["effects"].matrix(size, n_groups).T,
    )
