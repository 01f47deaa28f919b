"""Two visits on one grid that lies halfway between them, at one resolution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import from_matvec, voxel_sizes
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.longitudinal.visit import VisitScan, shared_contrasts
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.sampling import (
    in_bounds,
    sample_linear,
    sample_nearest,
    voxels_in,
)
from napari_brainseg.core.registration.symmetric import Poses
from napari_brainseg.core.registration.transforms import (
    Matrix,
    rescaling,
    transform_points,
)
from napari_brainseg.core.threads import in_parallel

WATER_BRIGHT = ("flair", "t2", "pd")
_MARGIN_MM = 6.0  # around both brains
_STRIDE = 3  # of the voxels that set the grid's extent


@dataclass(frozen=True, eq=False)
class CommonSpace:
    """Each attribute that has a first axis of 2 holds the first visit and then the second.

    Attributes
    ----------
    contrasts : list of str
        Those by which the visits are compared. If they share none, `images` holds each one's first.
    images : (2, C, M, N, P) ndarray of float32
    brains : (2, M, N, P) ndarray of bool
    seen : (M, N, P) ndarray of bool
        What lies in both fields of view.
    to_visits : (2, 4, 4) ndarray
        From this grid's indices to each visit's.
    step : float
        The voxels' width in mm.
    thickness : float
        That of the visits' thickest slices.
    """

    contrasts: list[str]
    images: Image
    brains: Mask
    seen: Mask
    to_visits: Matrix
    step: float
    thickness: float

    @property
    def spacing(self) -> Spacing:
        return (self.step,) * 3

    @property
    def brain(self) -> Mask:
        """What is brain in both visits."""
        return self.brains[0] & self.brains[1] & self.seen

    def coarser(self, step: float) -> "CommonSpace":
        """The same, in voxels of about `step` mm unless they are that wide already."""
        shape = np.ceil(np.multiply(self.seen.shape, min(self.step / step, 1))).astype(int).tolist()
        return CommonSpace(
            self.contrasts,
            resized(self.images, shape),
            resized(self.brains, shape) > 0.5,
            resized(self.seen, shape) > 0.5,
            self.to_visits @ rescaling(self.seen.shape, tuple(shape)),
            max(step, self.step),
            self.thickness,
        )

    def placed(self, masks: Sequence[Mask]) -> Mask:
        """A mask of each visit, on this grid."""
        points = np.indices(self.seen.shape, np.float32).reshape(3, -1)
        sides = zip(masks, self.to_visits, strict=True)
        found = [sample_nearest(mask, transform_points(matrix, points)) for mask, matrix in sides]
        return np.reshape(found, self.brains.shape)


def resized(volumes: NDArray[Any], shape: Sequence[int]) -> Image:
    """`resample` along the last three axes."""
    each = [resample(volume, shape) for volume in volumes.reshape(-1, *volumes.shape[-3:])]
    return np.reshape(each, (*volumes.shape[:-3], *shape))


def common_space(first: VisitScan, second: VisitScan, poses: Poses, step: float) -> CommonSpace:
    """Resample two registered visits to cubic voxels of `step` mm, or wider if a visit's are."""
    announce("Comparing the visits")
    visits, shared = (first, second), _contrasts_to_compare(shared_contrasts(first, second))
    step = max(step, min(first.spacing), min(second.spacing))
    to_common = [np.linalg.solve(pose, v.affine) for v, pose in zip(visits, poses, strict=True)]
    sparse = (slice(None, None, _STRIDE),) * 3
    places = zip(to_common, (voxels_in(v.brain[sparse]) * _STRIDE for v in visits), strict=True)
    extent = np.hstack([transform_points(matrix, points) for matrix, points in places])
    start, stop = extent.min(axis=1) - _MARGIN_MM, extent.max(axis=1) + _MARGIN_MM
    shape = tuple(np.ceil((stop - start) / step).astype(int).tolist())
    affine = from_matvec(np.eye(3) * step, start)
    points = np.indices(shape, np.float32).reshape(3, -1)
    to_visits = np.array([np.linalg.solve(matrix, affine) for matrix in to_common])

    def sampled(side: int) -> tuple[Image, Mask]:
        visit = visits[side]
        # The sharper visit is blurred along whichever of its axes the other has thick voxels.
        cosines = np.linalg.solve(_directions(to_common[side]), _directions(to_common[1 - side]))
        wanted = np.square(cosines) @ np.square(visits[1 - side].spacing)
        arrays = [visit.images[name] for name in shared or list(visit.images)[:1]]
        small = [visit.downsampled(each, step) for each in (*arrays, visit.brain)]
        sizes = voxel_sizes(small[0].affine)
        sigmas = np.sqrt(np.maximum(wanted - sizes**2, 1e-3) / 6)
        stack = np.array([gaussian(each.image, 1, tuple(sizes / sigmas)) for each in small])
        to_small = np.linalg.solve(small[0].affine, visit.affine @ to_visits[side])
        seen = in_bounds(transform_points(to_visits[side], points), visit.brain.shape)
        return sample_linear(stack, transform_points(to_small, points)).reshape(
            -1, *shape
        ), seen.reshape(shape)

    stacks, views = zip(*in_parallel(sampled, (0, 1)), strict=True)
    both, seen = np.array(stacks), views[0] & views[1]
    thickness = max(*first.spacing, *second.spacing)
    return CommonSpace(shared, both[:, :-1], both[:, -1] > 0.5, seen, to_visits, step, thickness)


def _contrasts_to_compare(contrasts: list[str]) -> list[str]:
    """The best for oedema, and the T1ce. If there is neither, all of them."""
    oedema = [name for name in WATER_BRIGHT if name in contrasts][:1]
    return oedema + ["t1ce"] * ("t1ce" in contrasts) or contrasts


def _directions(affine: Image) -> Image:
    return affine[:3, :3] / voxel_sizes(affine)
