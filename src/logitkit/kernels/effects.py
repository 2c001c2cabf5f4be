"""Products with the design matrix A of random effects, and the sums over quadrature nodes.

Every row of A has the same number of entries: row i has `loadings[k, i]` in column `effects[k, i]`. For each pair
k >= l in turn, `places[pair, i]` is where the product of two entries belongs in a symmetric matrix's storage.
"""

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import kernel, step, summing_step
from logitkit.kernels.elementary import exp_of_minus, logit_terms

index = np.uintp
PIECE_DEGREE = 7


@summing_step
def _sum(values: Floats, start: int, stop: int) -> float:
    total = 0.0
    for i in range(start, stop):
        total += values[index(i)]
    return total


@summing_step
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@step
def _add_transposed_product(effects: Ints, loadings: Floats, values: Floats, total: Floats) -> None:
    for k in range(len(effects)):
        for i in range(len(values)):
            total[effects[k, i]] += loadings[k, i] * values[i]


@kernel
def write_logit_terms(eta: Floats, y: Floats, weights: Floats, terms: Floats) -> None:
    """The weighted loss, slope and curvature at each row of `eta`."""
    for k in range(len(eta)):
        at, losses, slopes, curvatures = eta[k], terms[0, k], terms[1, k], terms[2, k]
        for i in range(len(y)):
            loss, slope, curvature = logit_terms(at[i], y[i])
            losses[i], slopes[i], curvatures[i] = loss * weights[i], slope * weights[i], curvature * weights[i]


@step
def _interpolate(pieces: Floats, reach: float, eta: float) -> tuple[float, float, float]:
    inside, per_unit = min(max(-reach, eta), reach), len(pieces) / (2 * reach)
    place = (inside + reach) * per_unit
    piece = min(index(place), index(len(pieces) - 1))
    x, value, slope, half_curvature = place - piece - 0.5, 0.0, 0.0, 0.0
    for power in range(PIECE_DEGREE, -1, -1):
        half_curvature = half_curvature * x + slope
        slope = slope * x + value
        value = value * x + pieces[piece, power]
    slope *= per_unit
    return value + slope * (eta - inside), slope, 2 * half_curvature * per_unit * per_unit


@kernel
def write_interpolated_terms(
    pieces: Floats, reach: float, eta: Floats, y: Floats, weights: Floats, terms: Floats
) -> None:
    """Like `write_logit_terms`, from polynomials for the non-event's loss and for the event's.

    Each covers an equal piece of [-reach, reach], in a variable from -1/2 to 1/2. Past the ends, a loss is a line.
    """
    for k in range(len(eta)):
        for i in range(len(y)):
            side = 1 if y[i] == 1 else 0
            loss, slope, curvature = _interpolate(pieces[side], reach, eta[k, i])
            if y[i] != side:
                event = _interpolate(pieces[1], reach, eta[k, i])
                loss += y[i] * (event[0] - loss)
                slope += y[i] * (event[1] - slope)
                curvature += y[i] * (event[2] - curvature)
            weight = weights[i]
            terms[0, k, i], terms[1, k, i], terms[2, k, i] = loss * weight, slope * weight, curvature * weight


@kernel
def write_loadings(factor: Floats, columns: Floats, loadings: Floats) -> None:
    """factor' columns, for a lower-triangular factor."""
    for k in range(len(factor)):
        out = loadings[k]
        for i in range(len(out)):
            out[i] = factor[k, k] * columns[k, i]
        for j in range(k + 1, len(factor)):
            entry = factor[j, k]
            for i in range(len(out) if entry else 0):
                out[i] += entry * columns[j, i]


@kernel
def write_eta(effects: Ints, loadings: Floats, u: Floats, fixed: Floats, eta: Floats) -> None:
    """fixed + A u."""
    for i in range(len(eta)):
        eta[i] = fixed[i] + loadings[0, i] * u[effects[0, i]]
    for k in range(1, len(effects)):
        for i in range(len(eta)):
            eta[i] += loadings[k, i] * u[effects[k, i]]


@kernel
def write_score(effects: Ints, loadings: Floats, u: Floats, terms: Floats, score: Floats) -> float:
    """The gradient A' slopes + u of the penalised loss, which is returned."""
    for j in range(len(u)):
        score[j] = u[j]
    _add_transposed_product(effects, loadings, terms[1], score)
    return _sum(terms[0], 0, terms.shape[1]) + 0.5 * _dot(u, u)


@kernel
def add_precision(places: Ints, diagonal: Ints, loadings: Floats, curvatures: Floats, values: Floats) -> None:
    """Add I + A' diag(curvatures) A to `values`."""
    for j in range(len(diagonal)):
        values[diagonal[j]] += 1.0
    pair = 0
    for k in range(len(loadings)):
        for other in range(k + 1):
            for i in range(len(curvatures)):
                values[places[pair, i]] += curvatures[i] * loadings[k, i] * loadings[other, i]
            pair += 1


@kernel
def add_leverage_terms(
    effects: Ints,
    places: Ints,
    loadings: Floats,
    symmetric: Floats,
    curvature_slopes: Floats,
    products: Floats,
    score: Floats,
) -> None:
    """With C for `symmetric`: add C a to `products` for each row a of A, multiply `curvature_slopes` by a' C a / 2,
    and add A' times the result to `score`. The last row of `products` is working space.
    """
    n_rows, pair, leverages = len(curvature_slopes), 0, products[len(effects)]
    for k in range(len(effects)):
        for other in range(k):
            for i in range(n_rows):
                entry = symmetric[places[pair, i]]
                products[k, i] += entry * loadings[other, i]
                products[other, i] += entry * loadings[k, i]
            pair += 1
        for i in range(n_rows):
            products[k, i] += symmetric[places[pair, i]] * loadings[k, i]
        pair += 1
    for k in range(len(effects)):
        for i in range(n_rows):
            leverages[i] += products[k, i] * loadings[k, i]
    for i in range(n_rows):
        curvature_slopes[i] *= 0.5 * leverages[i]
    _add_transposed_product(effects, loadings, curvature_slopes, score)


@kernel
def add_gradient_terms(
    effects: Ints,
    loadings: Floats,
    columns: Floats,
    u: Floats,
    adjoint: Floats,
    terms: Floats,
    products: Floats,
    residuals: Floats,
    factor_gradient: Floats,
) -> None:
    """Subtract W A adjoint from `residuals`, and add to the gradient in the covariance factor. Spoils `products`."""
    slopes, curvatures = terms[1], terms[2]
    for k in range(len(effects)):
        for i in range(len(residuals)):
            residuals[i] -= curvatures[i] * loadings[k, i] * adjoint[effects[k, i]]
    for k in range(len(effects)):
        out = products[k]
        for i in range(len(residuals)):
            effect = effects[k, i]
            out[i] = curvatures[i] * out[i] + residuals[i] * u[effect] - slopes[i] * adjoint[effect]
        for j in range(k, len(effects)):
            factor_gradient[j, k] += _dot(columns[j], out)


@kernel
def write_node_etas(centre: Floats, spreads: Floats, nodes: Floats, eta: Floats) -> None:
    """centre + node' spreads, for each row of `nodes`."""
    for k in range(len(nodes)):
        out, z = eta[k], nodes[k, 0]
        for i in range(len(centre)):
            out[i] = centre[i] + z * spreads[0, i]
        for j in range(1, len(spreads)):
            z = nodes[k, j]
            for i in range(len(centre)):
                out[i] += z * spreads[j, i]


@kernel
def write_group_sums(bounds: Ints, values: Floats, sums: Floats) -> None:
    """Add up each row of `values` between consecutive `bounds`."""
    for k in range(len(values)):
        row = values[k]
        for g in range(len(bounds) - 1):
            sums[k, g] = _sum(row, bounds[g], bounds[g + 1])


@kernel
def write_node_masses(
    nodes: Floats, weights: Floats, modes: Floats, scales: Floats, at_mode: Floats, losses: Floats, scratch: Floats
) -> None:
    """Overwrite each group's loss at each node z by weight * exp(at_mode - loss - |mode + scale z|^2 / 2)."""
    n_effects, n_groups = modes.shape
    for k in range(len(nodes)):
        out, weight = losses[k], weights[k]
        for a in range(n_effects):
            for g in range(n_groups):
                scratch[g] = modes[a, g]
            for b in range(a, n_effects):
                z = nodes[k, b]
                for g in range(n_groups):
                    scratch[g] += scales[b, a, g] * z
            for g in range(n_groups):
                out[g] += 0.5 * scratch[g] * scratch[g]
        for g in range(n_groups):
            out[g] = weight * exp_of_minus(out[g] - at_mode[g])


@kernel
def add_node_moments(
    groups: Ints, nodes: Floats, masses: Floats, slopes: Floats, group_moments: Floats, row_moments: Floats
) -> None:
    """With z_0 = 1 before a node's coordinates, add mass z_a z_b to `group_moments[a, b]` for b <= a, and
    mass slope z_a to `row_moments[a]`. Spoils `slopes`.
    """
    for k in range(len(nodes)):
        mass, weighted = masses[k], slopes[k]
        for i in range(len(groups)):
            weighted[i] *= mass[groups[i]]
        for a in range(len(row_moments)):
            z = nodes[k, a - 1] if a else 1.0
            for i in range(len(groups)):
                row_moments[a, i] += z * weighted[i]
            for b in range(a + 1):
                product = z * (nodes[k, b - 1] if b else 1.0)
                for g in range(len(mass)):
                    group_moments[a, b, g] += product * mass[g]
