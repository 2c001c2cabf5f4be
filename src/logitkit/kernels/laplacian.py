"""An approximate Cholesky factor of a graph's Laplacian, and solves with it.

Eliminating a node whose edges have weights w_1 <= ... <= w_d, of total W, joins each pair of its neighbours by an edge
of weight w_i w_j / W. In place of those d (d - 1) / 2 edges, each neighbour i < d is joined to one j > i, drawn in
proportion to w_j, by an edge of weight w_i (w_{i+1} + ... + w_d) / W. That is right on average, exact for d <= 2, and
never adds to the number of edges.

Gao, Kyng and Spielman (2023), Robust and Practical Solution of Laplacian Equations by Approximate Elimination.
"""

from typing import Any

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import kernel, step


@step
def _sort_by_weight(nodes: Ints, weights: Floats, start: int, stop: int) -> None:
    """Shell's sort, since NumPy's would allocate."""
    gap = stop - start
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(start + gap, stop):
            node, weight, j = nodes[i], weights[i], i
            while j - gap >= start and weights[j - gap] > weight:
                nodes[j], weights[j] = nodes[j - gap], weights[j - gap]
                j -= gap
            nodes[j], weights[j] = node, weight


@step
def _add_edge(lists: Any, edge: int, a: int, b: int, weight: float) -> None:
    """An edge is listed under whichever of its ends is eliminated first."""
    first_edge, next_edge, far_end, weights = lists
    near = min(a, b)
    next_edge[edge], far_end[edge], weights[edge] = first_edge[near], max(a, b), weight
    first_edge[near] = edge


@kernel
def eliminate(near_end: Ints, lists: Any, factor: Any, pivots: Floats, place: Ints, tails: Floats) -> bool:
    """Eliminate the nodes in order, using up `lists`. Returns whether `factor` had room.

    `lists` holds each node's first edge (all -1 on entry), and each edge's successor, far end and positive weight.
    `factor` receives, in CSR form, each node's neighbours and their shares w / W; `pivots` receives W.
    `place` (all -1 on entry) and `tails` are scratch space, with an entry for each node.
    """
    first_edge, next_edge, far_end, weights = lists
    starts, neighbours, shares = factor
    for edge in range(len(near_end)):
        _add_edge(lists, edge, near_end[edge], far_end[edge], weights[edge])
    stop, draw = 0, 1
    for node in range(len(pivots)):
        start, edge = stop, first_edge[node]
        while edge >= 0:
            other = far_end[edge]
            if place[other] < start:  # not yet met from this node
                if stop == len(shares):
                    return False
                place[other], neighbours[stop], shares[stop] = stop, other, 0.0
                stop += 1
            shares[place[other]] += weights[edge]
            edge = next_edge[edge]
        _sort_by_weight(neighbours, shares, start, stop)
        degree, total = stop - start, 0.0
        for i in range(degree - 1, -1, -1):
            tails[i] = total  # the weight of the neighbours after i
            total += shares[start + i]
        starts[node + 1], pivots[node], edge = stop, total, first_edge[node]
        for i in range(degree):
            shares[start + i] = shares[start + i] / total if total > 0 else 0.0
        for i in range(degree - 1):
            draw = draw * 48271 % 2147483647  # Park and Miller's generator, so that fits repeat
            target, low, high = tails[i] * (draw / 2147483647), i + 1, degree - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (low, middle) if tails[middle] <= target else (middle + 1, high)
            spare, edge = edge, next_edge[edge]  # new edges take the places of the node's old ones
            _add_edge(lists, spare, neighbours[start + i], neighbours[start + low], shares[start + i] * tails[i])
    return True


@kernel
def solve(factor: Any, inverse_pivots: Floats, values: Floats) -> None:
    """Overwrite each column of `values` with its solution, by forward and then backward substitution."""
    starts, neighbours, shares = factor
    for node in range(len(values)):
        for entry in range(starts[node], starts[node + 1]):
            other, share = neighbours[entry], shares[entry]
            for k in range(values.shape[1]):
                values[other, k] += share * values[node, k]
    for node in range(len(values) - 1, -1, -1):
        for k in range(values.shape[1]):
            values[node, k] *= inverse_pivots[node]
        for entry in range(starts[node], starts[node + 1]):
            other, share = neighbours[entry], shares[entry]
            for k in range(values.shape[1]):
                values[node, k] += share * values[other, k]
