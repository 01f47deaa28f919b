"""Reading images at points, which are (ndim, n) voxel indices unless they are said to be in mm."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.threads import in_parallel


def voxels_in(mask: Mask) -> Image:
    """The (3, n) points of an (M, N, P) mask, in the order of ``array[mask]``."""
    box = bounding_box(mask)
    cut, corner = mask[box], np.array([[side.start] for side in box], np.float32)
    return np.array(np.unravel_index(np.flatnonzero(cut), cut.shape), np.float32) + corner


def in_bounds(points: Image, shape: tuple[int, ...]) -> Mask:
    """Which of the points lie within the voxels of an image of `shape`, as (n,)."""
    half = np.array(shape, np.float32)[:, None] / 2
    return np.logical_and.reduce(np.abs(points + 0.5 - half) <= half)


def nearest_index(points: Image, shape: tuple[int, ...]) -> tuple[NDArray[np.intp], ...]:
    """The index, into an image of `shape`, of the voxel that is nearest to each point."""
    axes = zip(points, shape, strict=True)
    return tuple(np.rint(along).clip(0, size - 1).astype(np.intp) for along, size in axes)


def sample_nearest(image: NDArray[Any], points: Image) -> NDArray[Any]:
    """The (..., n) values of a (..., M, N, P) image in the voxels nearest to the points."""
    index: Any = nearest_index(points, image.shape[-3:])
    return image[..., *index]


def sample_linear(image: NDArray[Any], points: NDArray[Any]) -> Image:
    """Interpolate a (..., M, N[, P]) image, as (..., n). Beyond its edge, the edge is repeated."""
    if image.ndim > len(points):
        return np.array([sample_linear(channel, points) for channel in image])
    return ndi.map_coordinates(image, points, order=1, mode="nearest")


def sample_world(image: NDArray[Any], affine: Image, points: Image) -> Image:
    """Interpolate an (M, N, P) image at (..., 3) points in the mm of its affine, as (...)."""
    return sample_linear(image, np.moveaxis(apply_affine(np.linalg.inv(affine), points), -1, 0))


def resample_affine(image: NDArray[Any], matrix: Image, shape: tuple[int, ...]) -> Image:
    """An image on a grid of `shape`, whose indices `matrix` takes to the image's.

    It is interpolated linearly, and is 0 beyond the image's edge.
    """
    image = np.asarray(image, np.float32)

    def slab(indices: NDArray[np.intp]) -> Image:
        own, moved = (len(indices), *shape[1:]), matrix.copy()
        moved[:, -1] += matrix[:, 0] * indices[0]
        part = ndi.affine_transform(image, moved, output_shape=own, order=1, mode="nearest")
        # The image reaches half a voxel beyond its outer voxels' centres.
        grid = np.ix_(indices, *map(np.arange, shape[1:]))
        for row, size in zip(matrix[:-1], image.shape, strict=True):
            place = sum((slope * at for slope, at in zip(row, grid, strict=False)), row[-1])
            part[(place < -0.5) | (place >= size - 0.5)] = 0
        return part

    return np.concatenate(in_parallel(slab, np.array_split(range(shape[0]), -(-shape[0] // 16))))
