"""Where in the template a structure lies, as a mixture of Gaussians for each of its labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean

import numpy as np
from scipy.special import ndtri

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.learning.features import Features
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.quiet import ignoring

# A label's voxels in one case: (3, n) template mm, and the mm³ that they stand for in all.
Cloud = tuple[Image, float]

# These values were set by hand.
_BLOBS, _POINTS_PER_BLOB, _MOST_POINTS = 64, 12, 6000
_CELL_MM, _MARGIN_MM, _SIGMAS = 1.5, 12.0, (2, 4)
_MIRROR = np.array([[-1], [1], [1]], np.float32)
_BILATERAL_SHARE = 0.2  # the least share in each hemisphere of a label that is made symmetric
_OVERLAP_MM = 5.0


@dataclass(frozen=True, eq=False)
class SpatialPrior:
    """For each label, rows of a blob's mm³, its centre, and its flattened 3 × 3 Cholesky factor."""

    blobs: Mapping[int, Image]

    @classmethod
    def of(cls, cases: Sequence[Mapping[int, Cloud]], rng: np.random.Generator) -> "SpatialPrior":
        """The mean of some cases. A label that lies in both hemispheres is made symmetric."""
        blobs = {}
        for value in sorted({value for case in cases for value in case}):
            clouds = [case[value] for case in cases if value in case]
            points = rng.permutation(np.hstack([points for points, _ in clouds]), axis=1)
            blobs[value] = _mixture(points[:, :_MOST_POINTS], fmean(mm3 for _, mm3 in clouds))
        return cls(blobs)

    @cached_property
    def _maps(self) -> dict[int, tuple[Image, list[Image]]]:
        """For each label, a lattice's corner and the label's smoothed share of each cell."""
        normal = np.array(list(product(ndtri(np.arange(0.5, 7) / 7), repeat=3))).T
        maps = {}
        for value, blobs in self.blobs.items():
            points = np.hstack(blobs[:, 4:].reshape(-1, 3, 3) @ normal + blobs[:, 1:4, None])
            corner = points.min(axis=1, keepdims=True) - _MARGIN_MM
            cells = np.rint((points - corner) / _CELL_MM).astype(int)
            share = np.zeros(cells.max(axis=1) + round(_MARGIN_MM / _CELL_MM), np.float32)
            np.add.at(share, tuple(cells), np.repeat(blobs[:, 0], normal.shape[1]))
            share /= normal.shape[1] * _CELL_MM**3
            smooth = [gaussian(share, sigma, (_CELL_MM,) * 3) for sigma in _SIGMAS]
            maps[value] = corner.astype(np.float32), [np.sqrt(each).copy() for each in smooth]
        return maps

    def added_to(self, features: Features) -> Features:
        """Some voxels' features, with how near each label is to their ``place``."""
        if not self.blobs:
            return features
        places, added = np.array([features[f"place {axis}"] for axis in range(3)], "f4"), {}
        for value, (corner, maps) in self._maps.items():
            cells = np.rint((places - corner) / _CELL_MM).astype(int)
            index = np.ravel_multi_index(tuple(cells), maps[0].shape, "clip")
            for sigma, each in zip(_SIGMAS, maps, strict=True):
                added[f"prior {value} {sigma}"] = each.take(index)
        return features | added


def _mixture(points: Image, volume: float) -> Image:
    from scipy.cluster.vq import kmeans2

    symmetric = _BILATERAL_SHARE <= np.mean(points[0] > 0) <= 1 - _BILATERAL_SHARE
    rows = (_folded(points) if symmetric else points).T.astype(float)
    count = max(1, min(_BLOBS, len(rows) // _POINTS_PER_BLOB))
    with ignoring(UserWarning, "One of the clusters"):  # An empty cluster is simply left out.
        clusters = kmeans2(rows, rows[:count], minit="matrix")[1]
    blobs = []
    for members in (rows[clusters == each] for each in np.unique(clusters)):
        factor = np.linalg.cholesky(np.cov(members.T, ddof=0) + 0.1 * np.eye(3))
        for side in (1, _MIRROR)[: 1 + symmetric]:
            centre = members.mean(axis=0)[:, None] * side
            share = len(members) / len(rows) / (1 + symmetric)
            blobs.append([volume * share, *centre.ravel(), *(factor * side).ravel()])
    return np.array(blobs, np.float32)


def _folded(points: Image) -> Image:
    return np.where(points[0] < 0, points * _MIRROR, points)


def spatial_overlap(patients: Sequence[Image]) -> float:
    """From 0 to 1, how much of each patient's (3, n) points lies near the next one's.

    One patient is compared with their own mirror image.
    """
    from scipy.spatial import KDTree

    others = [*patients[1:], patients[0]] if len(patients) > 1 else [patients[0] * _MIRROR]
    shares = [
        [np.mean(KDTree(a.T).query(b.T)[0] < _OVERLAP_MM) for a, b in ((one, other), (other, one))]
        for one, other in zip(patients, others, strict=True)
    ]
    return float(np.min(shares, axis=1).mean())
