"""Indices of how good a clustering is. Labels count from 0, and points are rows."""

from math import inf, log10
from typing import TypeAlias

import numpy as np
import scipy  # loads its submodules on first use, so listing the methods' options stays quick
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.evaluate.overlap import minkowski

Points: TypeAlias = NDArray[np.float64]

TINY = 1e-12  # the floor of every denominator
PEAK = 255


def squared_distances(first: Points, second: Points) -> Points:
    """The (n, m) squared distances between the rows of (n, D) `first` and (m, D) `second`."""
    return scipy.spatial.distance.cdist(first, second, "sqeuclidean")


def cluster_sums(
    points: Points, labels: Labels, k: int, weights: Points | None = None
) -> tuple[Points, Points]:
    """The (k, D) weighted sum and the (k,) weight of each cluster's points."""
    labels = labels.astype(np.intp, copy=False)
    sums = np.empty((k, points.shape[1]))
    for index, channel in enumerate(points.T):
        sums[:, index] = np.bincount(labels, channel if weights is None else channel * weights, k)
    return sums, np.bincount(labels, weights, k).astype(np.float64)


def cluster_means(points: Points, labels: Labels) -> Points:
    """The (k, D) mean of each cluster, none of which may be empty."""
    sums, sizes = cluster_sums(points, labels, int(labels.max()) + 1)
    return sums / sizes[:, None]


def within_squares(points: Points, labels: Labels, centres: Points) -> float:
    """TSW, the sum of squared distances from each point to its centre. Low is good."""
    return float(np.sum((points - centres[labels]) ** 2))


def i_index(points: Points, labels: Labels, centres: Points) -> float:
    """Maulik and Bandyopadhyay's I index of (n, D) points and (k, D) centres. High is good."""
    whole = np.linalg.norm(points - points.mean(axis=0), axis=1).sum()
    parts = np.linalg.norm(points - centres[labels], axis=1).sum()
    return float(whole * _separation_over(parts, centres)) ** 2


def xie_beni(points: Points, memberships: Points | Labels, centres: Points) -> float:
    """The Xie-Beni index of (k, n) memberships or of (n,) labels. Low is good."""
    if len(centres) < 2:
        return np.nan
    if memberships.ndim == 1:
        scatter = within_squares(points, memberships.astype(np.intp), centres)
    else:
        scatter = np.sum(memberships**2 * squared_distances(centres, points))
    return float(
        scatter / max(len(points) * scipy.spatial.distance.pdist(centres).min() ** 2, TINY)
    )


def minkowski_score(truth: Labels, labels: Labels) -> float:
    """How many pairs of points the two disagree on, against the pairs that `truth` joins.

    It is 0 for any renumbering of the truth. Both are flat arrays of non-negative integers.
    """
    shape = int(labels.max()) + 1, int(truth.max()) + 1
    cells = np.ravel_multi_index((labels, truth), shape)
    return minkowski(np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape))


class Symmetry:
    """Point-symmetry measures, which are comparable only on the same points.

    Parameters
    ----------
    points : (n, D) ndarray
        At least two of them must differ.
    """

    def __init__(self, points: Points) -> None:
        self.points = points
        # A duplicate would count as both neighbours of a mirror point. Repeats are measured once.
        self._distinct, repeats = np.unique(points, axis=0, return_inverse=True)
        self._repeats = repeats.ravel()  # NumPy 2.0.0 gives a column.
        self._tree = scipy.spatial.KDTree(self._distinct)

    def widest_gap(self) -> float:
        """The largest distance from a point to its nearest neighbour."""
        return float(self._tree.query(self._distinct, k=2)[0].max())

    def asymmetry(self, centres: Points) -> Points:
        """d_sym of every point about every centre, as (k, n)."""
        return self._to_neighbours(2 * centres[:, None] - self._distinct)[:, self._repeats]

    def distances(self, labels: Labels, centres: Points) -> Points:
        """d_ps from each point to its own centre, as (n,)."""
        pairs = labels.astype(np.intp) * len(self._distinct) + self._repeats
        pairs, repeats = np.unique(pairs, return_inverse=True)
        cluster, point = np.divmod(pairs, len(self._distinct))
        offsets = centres[cluster] - self._distinct[point]
        asymmetry = self._to_neighbours(centres[cluster] + offsets)
        return (asymmetry * np.linalg.norm(offsets, axis=1))[repeats]

    def sym(self, labels: Labels, centres: Points) -> float:
        """The Sym index. High is good."""
        return _separation_over(self.distances(labels, centres).sum(), centres)

    def _to_neighbours(self, mirrored: Points) -> Points:
        first_two = self._tree.query(mirrored, k=2)[0]
        return (first_two[..., 0] + first_two[..., 1]) / 2


def fuzzy_sym(distances: Points, memberships: Points, centres: Points) -> float:
    """The FSym index, from (k, n) point-symmetry distances and memberships. High is good."""
    return _separation_over(np.sum(memberships * distances), centres)


def _separation_over(scatter: float, centres: Points) -> float:
    if len(centres) < 2:
        return np.nan
    return float(scipy.spatial.distance.pdist(centres).max() / max(len(centres) * scatter, TINY))


def mse(values: Image, clusters: Labels) -> float:
    """The mean squared difference between (n,) values and the means of their clusters."""
    clusters = clusters.astype(np.intp)
    means = np.bincount(clusters, values) / np.maximum(np.bincount(clusters), 1)
    return float(np.mean((values - means[clusters]) ** 2))


def psnr(error: float) -> float:
    """The peak signal-to-noise ratio in dB, from the `mse` of values that span 0 to 255."""
    return 10 * log10(PEAK**2 / error) if error else inf
