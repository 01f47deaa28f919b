"""One visit's images and brain, and where they lie."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.gauss_newton import CENTRE
from napari_brainseg.core.anatomy.rigid import Matrix, Placed
from napari_brainseg.core.anatomy.template import rescaling
from napari_brainseg.core.arrays import Box, Image, Mask, Spacing
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.ndimage.smoothing import resample

_MARGIN_MM = 4.0


@dataclass(frozen=True, eq=False)
class Visit:
    """One volume of a head, with the core's axes.

    Attributes
    ----------
    images : mapping of str to (M, N, P) ndarray of float32
    affine : (4, 4) ndarray
        Voxel index to this visit's own world, in mm.
    brain : (M, N, P) ndarray of bool
    to_template : (4, 4) ndarray, optional
        Voxel index to template mm.
    """

    images: Mapping[str, Image]
    affine: Matrix
    brain: Mask
    to_template: Image | None = None

    @property
    def spacing(self) -> Spacing:
        return tuple(voxel_sizes(self.affine).tolist())

    @property
    def axial(self) -> int:
        """The axis that runs most nearly from foot to head."""
        if self.to_template is None:
            return 2
        return int(np.abs(self.to_template[2, :3] / voxel_sizes(self.to_template)).argmax())

    @cached_property
    def box(self) -> Box:
        return bounding_box(self.brain, _MARGIN_MM, self.spacing)

    def shrunk(self, image: NDArray[Any], size: ArrayLike) -> Placed:
        """The brain's box of an image, in voxels of at least `size` mm."""
        cut = image[self.box]
        shape = np.ceil(np.minimum(np.divide(self.spacing, size), 1) * cut.shape - 1e-3)
        small = np.ascontiguousarray(resample(cut, shape.astype(int).tolist()))
        corner = from_matvec(np.eye(3), [side.start for side in self.box])
        return Placed(small, self.affine @ corner @ rescaling(cut.shape, small.shape))

    def poses(self) -> list[Matrix]:
        """Guesses at the rigid motion from a space about the brain's centre to this world.

        The first goes by the header's directions, and any second by the template's.
        """
        centre = np.multiply(ndi.center_of_mass(self.brain[::3, ::3, ::3]), 3)
        guesses = [from_matvec(np.eye(3), apply_affine(self.affine, centre))]
        if self.to_template is not None:
            to_world = self.affine @ np.linalg.inv(self.to_template)
            left, _, right = np.linalg.svd(to_world[:3, :3])
            guesses.append(from_matvec(left @ right, apply_affine(to_world, CENTRE)))
        return guesses
