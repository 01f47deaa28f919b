"""Where an array lies in the world. All geometry is worked out here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Spacing


@dataclass(frozen=True, eq=False)
class Grid:
    """The voxels of one slice or volume.

    Attributes
    ----------
    shape : tuple of int
        Two or three sizes, in the order of the file, array or layer.
    affine : (4, 4) ndarray
        Voxel index to world position. A slice uses the first two columns.
    sized : bool
        Whether world units are mm. If not, they are pixels.
    oriented : bool
        Whether world axes run to the patient's right, front and top (RAS).
    source : object
        What a writer needs to keep the source file's geometry.
    placement : mapping
        The transform of the layer that the voxels came from, as napari's keywords.
    """

    shape: tuple[int, ...]
    affine: NDArray[np.float64] = field(default_factory=lambda: np.eye(4))
    sized: bool = False
    oriented: bool = False
    source: Any = field(default=None, repr=False)
    placement: Mapping[str, Any] | None = None

    @property
    def spacing(self) -> Spacing:
        """The voxel's size along each axis, in world units."""
        return tuple(np.linalg.norm(self.affine[:3, : len(self.shape)], axis=0).tolist())

    @cached_property
    def _turn(self) -> NDArray[Any] | None:
        known = self.oriented and len(self.shape) == 3
        return orientations.io_orientation(self.affine) if known else None

    @property
    def core_spacing(self) -> Spacing:
        """`spacing` in the axis order of `to_core`."""
        if self._turn is None:
            return self.spacing
        return tuple(self.spacing[axis] for axis in np.argsort(self._turn[:, 0]))

    def to_core(self, array: NDArray[Any]) -> NDArray[Any]:
        """View an array on this grid with its axes as `Head` wants them."""
        return array if self._turn is None else orientations.apply_orientation(array, self._turn)

    def from_core(self, array: NDArray[Any]) -> NDArray[Any]:
        """Undo `to_core`."""
        if self._turn is None:
            return array
        back = orientations.ornt_transform(orientations.axcodes2ornt("RAS"), self._turn)
        return orientations.apply_orientation(array, back)
