"""Images at lower resolutions, with their affines."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Spacing
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.core.registration.transforms import Matrix, rescaling, voxel_size


class SpatialImage(NamedTuple):
    """An (M, N[, P]) image, and the matrix from its indices to the world in mm."""

    image: NDArray[Any]
    affine: Matrix

    def downsampled(self, size: float) -> "SpatialImage":
        """The image averaged in voxels of up to `size` mm. Larger voxels stay as they are."""
        zoom = np.minimum(np.divide(voxel_size(self.affine), size), 1)
        # The tolerance keeps a header's rounding from adding a voxel.
        shape = np.ceil(zoom * self.image.shape - 1e-3).clip(1).astype(int).tolist()
        small: Image = np.ascontiguousarray(resample(self.image, shape))
        return SpatialImage(small, self.affine @ rescaling(self.image.shape, shape))


def coarse_shape(shape: tuple[int, ...], spacing: Spacing, size: float) -> tuple[int, ...]:
    """The shape whose voxels are nearest to `size` mm, except where they are already larger."""
    sizes = np.clip(np.round(np.multiply(shape, spacing) / size), 1, shape)
    return tuple(sizes.astype(int).tolist())
