"""Making, reading and applying homogeneous matrices."""

from typing import Any, TypeAlias

import numpy as np
import scipy
from nibabel.affines import from_matvec, voxel_sizes
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Box, Image, Spacing

Matrix: TypeAlias = NDArray[np.float64]

# Most cortex lies about this far from the head's centre.
ROTATION_RADIUS_MM = 60.0


def rigid_transform(parameters: NDArray[Any]) -> Matrix:
    """The (3, 3) or (4, 4) matrix of 3 or 6 parameters: a shift, then a rotation vector.

    Both are in mm: the rotation is given as its arc at `ROTATION_RADIUS_MM` from the origin.
    """
    ndim = 2 if len(parameters) == 3 else 3
    vector = np.append(np.zeros(3), parameters[ndim:])[-3:] / ROTATION_RADIUS_MM
    rotation = scipy.spatial.transform.Rotation.from_rotvec(vector).as_matrix()
    return from_matvec(rotation[:ndim, :ndim], parameters[:ndim])


def transform_points(matrix: NDArray[Any], points: NDArray[Any]) -> Image:
    """Apply a (4, 4) matrix to (3, n) points, in float32."""
    matrix = matrix.astype(np.float32)
    return matrix[:3, :3] @ points.astype(np.float32, copy=False) + matrix[:3, 3:]


def rescaling(old: tuple[int, ...], new: tuple[int, ...]) -> Matrix:
    """The matrix from an index in shape `new` to one in `old`, over the same field of view."""
    ratio = np.divide(old, new)
    return from_matvec(np.diag(ratio), (ratio - 1) / 2)


def cropping(box: Box) -> Matrix:
    """The matrix from an index in ``image[box]`` to one in ``image``."""
    return from_matvec(np.eye(len(box)), [side.start for side in box])


def voxel_size(affine: Image) -> Spacing:
    """The length of a voxel's sides, in the world units of a (3, 3) or (4, 4) affine."""
    return tuple(voxel_sizes(affine).tolist())


def is_upright(affine: Image, spacing: Spacing) -> bool:
    """Whether each axis of a volume runs most nearly along the same axis of the world."""
    rotation = affine[:3, :3] / spacing
    return bool(((np.abs(rotation).argmax(axis=1) == range(3)) & (rotation.diagonal() > 0)).all())
