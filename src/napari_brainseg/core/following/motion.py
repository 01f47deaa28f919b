"""Rigid registration of two visits that favours neither.

Each visit has a pose: the rigid motion from a common space to its world. Every step moves both
poses by half, so swapping the visits swaps the answer.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from nibabel.affines import from_matvec, voxel_sizes
from scipy.linalg import expm, logm
from scipy.spatial.transform import Rotation

from napari_brainseg.core.anatomy import rigid
from napari_brainseg.core.anatomy.rigid import Matrix, Placed
from napari_brainseg.core.anatomy.template import rescaling
from napari_brainseg.core.arrays import Image
from napari_brainseg.core.following.sampling import linear, moved, voxels_in
from napari_brainseg.core.following.visit import Visit
from napari_brainseg.core.ndimage.smoothing import mean_within, resample
from napari_brainseg.core.progress import announce

Poses: TypeAlias = tuple[Matrix, Matrix]


class _Level(NamedTuple):
    voxel_mm: float
    shading_mm: float
    points: int
    rounds: int


_LEVELS = (_Level(6, 24, 1500, 4), _Level(4, 12, 3000, 2), _Level(2, 6, 12000, 1))
_STEPS = 6  # to each round, which measures the images' slopes anew
_SETTLED = 0.002  # of a voxel
_RADIUS_MM = 60.0
_FEWEST_POINTS = 50
# T1 has the most detail, and a contrast agent's uptake varies between visits.
_PREFERENCE = ("t1", "t2", "flair", "t1ce", "pd")


def shared_contrasts(first: Visit, second: Visit) -> list[str]:
    """The contrasts that both visits have, the best for registration first."""
    return [name for name in _PREFERENCE if name in first.images and name in second.images]


def register_visits(first: Visit, second: Visit) -> Poses:
    """The poses in which two visits' brains match."""
    announce("Registering the visits")
    starts = list(zip(first.poses(), second.poses(), strict=False))
    if not (shared := shared_contrasts(first, second)):
        return _across_contrasts(first, second, starts[-1])
    finest = [
        [
            visit.shrunk(each, _LEVELS[-1].voxel_mm)
            for each in (visit.images[shared[0]], visit.brain)
        ]
        for visit in (first, second)
    ]
    for level in _LEVELS:
        details = [_Detail(image, brain, level) for image, brain in finest]
        fits = [_refined(details, poses, level) for poses in starts]
        starts = [max(fits, key=lambda fit: fit[0])[1]]
    return starts[0]


class _Detail:
    """A brain without its shading, with unit variance, and NaN outside. `points` are in mm."""

    def __init__(self, image: Placed, brain: Placed, level: _Level) -> None:
        zoom = np.minimum(voxel_sizes(image.affine) / level.voxel_mm, 1)
        shape = np.ceil(image.image.shape * zoom - 1e-3).astype(int).tolist()
        affine = image.affine @ rescaling(image.image.shape, shape)
        spacing = tuple(voxel_sizes(affine).tolist())
        share = resample(brain.image, shape)
        small, inside = resample(image.image * brain.image, shape), share > 0.5
        # The coarsest level also sees the brain's outline, which corrects large offsets.
        shown = np.ones_like(inside) if level is _LEVELS[0] else share > 0.9
        small = mean_within(small, shown, level.voxel_mm / 2, spacing)
        detail = small - mean_within(small, shown, level.shading_mm, spacing)
        detail /= np.std(detail[inside]) + 1e-12 if inside.any() else 1
        self._volume = np.where(shown, detail, np.float32("nan"))[None]
        self._to_index = np.linalg.inv(affine)
        rng, voxels = np.random.default_rng(0), voxels_in(inside | ~inside.any())
        # Points between voxels keep interpolation from favouring the unmoved position.
        chosen = voxels[:, np.sort(rng.integers(voxels.shape[1], size=level.points))]
        self.points = moved(affine, chosen + rng.uniform(-0.5, 0.5, chosen.shape))

    def at(self, pose: Matrix, points: Image) -> Image:
        return linear(self._volume, moved(self._to_index @ pose, points))[0]

    def slopes(self, pose: Matrix, points: Image, reach: float) -> Image:
        steps = np.eye(3, dtype=np.float32)[..., None] * np.float32(reach)
        rises = [self.at(pose, points + step) - self.at(pose, points - step) for step in steps]
        return np.array(rises) / np.float32(2 * reach)


def _refined(details: list[_Detail], poses: Poses, level: _Level) -> tuple[float, Poses]:
    """Gauss-Newton steps on the difference of two images, and how alike they then are."""
    likeness = -np.inf
    for _ in range(level.rounds):
        sides = list(zip(details, poses, strict=True))
        points = np.hstack([moved(np.linalg.inv(pose), each.points) for each, pose in sides])
        slopes = np.mean([x.slopes(pose, points, level.voxel_mm / 2) for x, pose in sides], axis=0)
        known = np.isfinite(slopes).all(axis=0)
        points, slopes = points[:, known], slopes[:, known]
        design = np.vstack([slopes, np.cross(points, slopes, axis=0) / _RADIUS_MM]).astype(float)
        for _ in range(_STEPS):
            residuals = details[1].at(poses[1], points) - details[0].at(poses[0], points)
            seen = np.isfinite(residuals)
            if np.count_nonzero(seen) < _FEWEST_POINTS:
                return -np.inf, poses
            residuals[~seen] = 0
            # Cauchy's weights keep a lesion that has changed from moving the fit.
            spread = np.median(np.abs(residuals[seen])) + 1e-6
            weighted = design * (seen / (1 + (residuals / (4 * spread)) ** 2))
            step = np.linalg.lstsq(weighted @ design.T, -weighted @ residuals)[0]
            half = from_matvec(
                Rotation.from_rotvec(step[3:] / _RADIUS_MM / 2).as_matrix(), step[:3] / 2
            )
            poses, likeness = (poses[0] @ np.linalg.inv(half), poses[1] @ half), -spread
            if np.abs(step).max() < _SETTLED * level.voxel_mm:
                break
    return likeness, poses


def _across_contrasts(first: Visit, second: Visit, poses: Poses) -> Poses:
    """The mean of the registrations of each visit to the other, by mutual information."""
    placed = []
    for visit, pose in zip((first, second), poses, strict=True):
        bare = visit.shrunk(next(iter(visit.images.values())) * visit.brain, _LEVELS[-1].voxel_mm)
        placed.append(Placed(bare.image, np.linalg.solve(pose, bare.affine).astype(float)))
    there, back = (logm(rigid.register(*order).motion).real for order in (placed, placed[::-1]))
    half = (there - back) / 4
    return poses[0] @ expm(-half), poses[1] @ expm(half)
