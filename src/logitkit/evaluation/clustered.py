"""The errors of figures of performance, where rows in one cluster are not independent (Obuchowski, 1997)."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints


class Dependence(NamedTuple):
    """How the judged rows differ from independent cases of equal weight."""

    sampling_weights: Floats | None = None  # each row's factor in its counts that is not a frequency
    clusters: tuple[Ints, ...] = ()  # each row's code from 0, for each way of clustering
    df_resid: int | None = None


INDEPENDENT = Dependence()


class ClusteredRows(NamedTuple):
    """The rows behind a ranking. With several ways of clustering, a variance is the largest of theirs."""

    places: Ints  # among the ranking's distinct predictions
    no: Floats
    yes: Floats
    clusters: tuple[Ints, ...]

    def variances(self, of_no: Floats, of_yes: Floats, parts: Ints | None = None) -> Floats:
        """Of a sum to which each case adds the value at its prediction, and whose total is 0.

        `parts` gives each prediction one of several such sums, from 0.
        """
        scores = self.no * of_no[self.places] + self.yes * of_yes[self.places]
        n_parts, own = (1, 0) if parts is None else (int(parts.max()) + 1, parts[self.places])
        found = []
        for codes in self.clusters:
            n_clusters = int(codes.max()) + 1
            sums = np.bincount(codes * n_parts + own, scores, n_clusters * n_parts).reshape(n_clusters, n_parts)
            found.append(np.square(sums).sum(axis=0) * (n_clusters / (n_clusters - 1)))
        return np.max(found, axis=0)
