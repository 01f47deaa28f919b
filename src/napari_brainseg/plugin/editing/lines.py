"""Lines that are measured on a slice."""

from typing import Any, NamedTuple

import numpy as np

from napari_brainseg.core.arrays import Image

HALF_VOXEL = 0.51  # With room for rounding.


class Line(NamedTuple):
    """A line through (n, ndim) `points`, in a layer's voxels, with the words to put beside it."""

    points: Image
    text: str = ""

    def lies_in(self, axis: int | None, voxel: Any) -> bool:
        """Whether it is in the slice across `axis` through a voxel."""
        return axis is None or bool((np.abs(self.points[:, axis] - voxel[axis]) < HALF_VOXEL).all())
