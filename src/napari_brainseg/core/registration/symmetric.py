"""Rigid registration of two volumes of one brain that favours neither.

Each volume has a pose: the (4, 4) rigid motion from a common space to its world, in mm. Every step
moves both poses by half, so swapping the volumes swaps the answer.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import expm, logm

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.ndimage.histogram import cauchy_weights
from napari_brainseg.core.ndimage.smoothing import mean_within
from napari_brainseg.core.registration.mutual_information import Pyramid, register_rigid
from napari_brainseg.core.registration.pyramid import SpatialImage
from napari_brainseg.core.registration.sampling import sample_linear, voxels_in
from napari_brainseg.core.registration.transforms import (
    ROTATION_RADIUS_MM,
    Matrix,
    rigid_transform,
    transform_points,
    voxel_size,
)

Poses: TypeAlias = tuple[Matrix, Matrix]


class _Level(NamedTuple):
    voxel_mm: float
    high_pass_mm: float
    points: int
    rounds: int


FINEST_MM = 2.0
_LEVELS = (_Level(6, 24, 1500, 4), _Level(4, 12, 3000, 2), _Level(FINEST_MM, 6, 12000, 1))
_STEPS = 6  # to each round, which computes the images' gradients anew
_TOLERANCE = 0.002  # of a voxel
_FEWEST_POINTS = 50
_PURE_BRAIN = 0.9  # the share of brain in a voxel that the brain's edge does not affect


def register_symmetric(
    images: Sequence[SpatialImage], brains: Sequence[Image], starts: Sequence[Poses]
) -> Poses:
    """The poses in which two volumes of one contrast match, from the best of the `starts`.

    The `images` need be no finer than `FINEST_MM`. `brains` hold each voxel's share of brain.
    """
    for level in _LEVELS:
        details = [_HighPass(*each, level) for each in zip(images, brains, strict=True)]
        fits = [_fit_poses(details, poses, level) for poses in starts]
        starts = [min(fits, key=lambda fit: fit[0])[1]]
    return starts[0]


def register_across_contrasts(images: Sequence[SpatialImage], poses: Poses) -> Poses:
    """Improve two bare brains' poses by the mean of each one's `register_rigid` to the other."""
    posed = [
        Pyramid(image, np.linalg.solve(pose, affine).astype(float))
        for (image, affine), pose in zip(images, poses, strict=True)
    ]
    there, back = (logm(register_rigid(*order).motion).real for order in (posed, posed[::-1]))
    half = (there - back) / 4
    return poses[0] @ expm(-half), poses[1] @ expm(half)


class _HighPass:
    """A brain without its bias field, with unit variance, and NaN outside. `points` are in mm."""

    def __init__(self, head: SpatialImage, brain: Image, level: _Level) -> None:
        share = head._replace(image=brain).downsampled(level.voxel_mm).image
        small, affine = head._replace(image=head.image * brain).downsampled(level.voxel_mm)
        inside, spacing = share > 0.5, voxel_size(affine)
        # The coarsest level also sees the brain's outline, which corrects large offsets.
        shown = np.ones_like(inside) if level is _LEVELS[0] else share > _PURE_BRAIN
        small = mean_within(small, shown, level.voxel_mm / 2, spacing)
        detail = small - mean_within(small, shown, level.high_pass_mm, spacing)
        detail /= np.std(detail[inside]) + 1e-12 if inside.any() else 1
        self._volume = np.where(shown, detail, np.float32("nan"))
        self._to_index = np.linalg.inv(affine)
        rng, voxels = np.random.default_rng(0), voxels_in(inside | ~inside.any())
        # Points between voxels keep interpolation from favouring the unmoved position.
        chosen = voxels[:, np.sort(rng.integers(voxels.shape[1], size=level.points))]
        self.points = transform_points(affine, chosen + rng.uniform(-0.5, 0.5, chosen.shape))

    def at(self, pose: Matrix, points: Image) -> Image:
        return sample_linear(self._volume, transform_points(self._to_index @ pose, points))

    def gradient(self, pose: Matrix, points: Image, step_mm: float) -> Image:
        steps = np.eye(3, dtype=np.float32)[..., None] * np.float32(step_mm)
        rises = [self.at(pose, points + step) - self.at(pose, points - step) for step in steps]
        return np.array(rises) / np.float32(2 * step_mm)


def _fit_poses(images: list[_HighPass], poses: Poses, level: _Level) -> tuple[float, Poses]:
    """Gauss-Newton steps on the difference of two images: its median size, and the poses."""
    error = np.inf
    for _ in range(level.rounds):
        sides = list(zip(images, poses, strict=True))
        points = np.hstack([transform_points(np.linalg.inv(pose), x.points) for x, pose in sides])
        gradient = np.mean([x.gradient(pose, points, level.voxel_mm / 2) for x, pose in sides], 0)
        known = np.isfinite(gradient).all(axis=0)
        points, gradient = points[:, known], gradient[:, known]
        torque = np.cross(points, gradient, axis=0) / ROTATION_RADIUS_MM
        jacobian = np.vstack([gradient, torque]).astype(float)
        for _ in range(_STEPS):
            residuals = images[1].at(poses[1], points) - images[0].at(poses[0], points)
            seen = np.isfinite(residuals)
            if np.count_nonzero(seen) < _FEWEST_POINTS:
                return np.inf, poses
            residuals[~seen] = 0
            # Robust weights keep a lesion that has changed from moving the fit.
            error = np.median(np.abs(residuals[seen])) + 1e-6
            weighted = jacobian * (seen * cauchy_weights(residuals, 4 * error))
            step = np.linalg.lstsq(weighted @ jacobian.T, -weighted @ residuals)[0]
            half = rigid_transform(step / 2)
            poses = poses[0] @ np.linalg.inv(half), poses[1] @ half
            if np.abs(step).max() < _TOLERANCE * level.voxel_mm:
                break
    return error, poses
