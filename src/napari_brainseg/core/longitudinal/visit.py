"""One visit's images and brain, and where they lie."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from numpy.typing import NDArray
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Box, Image, Mask, Spacing
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.gauss_newton import CENTRE
from napari_brainseg.core.registration.pyramid import SpatialImage
from napari_brainseg.core.registration.symmetric import (
    FINEST_MM,
    Poses,
    register_across_contrasts,
    register_symmetric,
)
from napari_brainseg.core.registration.transforms import (
    Matrix,
    cropping,
    voxel_size,
)

_MARGIN_MM = 4.0
# T1 has the most detail, and a contrast agent's uptake varies between visits.
_PREFERENCE = ("t1", "t2", "flair", "t1ce", "pd")


@dataclass(frozen=True, eq=False)
class VisitScan:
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
        return voxel_size(self.affine)

    @property
    def axial(self) -> int:
        """The axis that runs most nearly from foot to head."""
        if self.to_template is None:
            return 2
        return int(np.abs(self.to_template[2, :3] / voxel_sizes(self.to_template)).argmax())

    @cached_property
    def box(self) -> Box:
        return bounding_box(self.brain, _MARGIN_MM, self.spacing)

    def downsampled(self, image: NDArray[Any], size: float) -> SpatialImage:
        """The brain's box of an image, in voxels of about `size` mm."""
        return SpatialImage(image[self.box], self.affine @ cropping(self.box)).downsampled(size)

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


def shared_contrasts(first: VisitScan, second: VisitScan) -> list[str]:
    """The contrasts that both visits have, the best for registration first."""
    return [name for name in _PREFERENCE if name in first.images and name in second.images]


def register_visits(*visits: VisitScan) -> Poses:
    """The poses in which two visits' brains match."""
    announce("Registering the visits")
    starts = list(zip(visits[0].poses(), visits[1].poses(), strict=False))
    if not (shared := shared_contrasts(*visits)):
        bare = [x.downsampled(next(iter(x.images.values())) * x.brain, FINEST_MM) for x in visits]
        return register_across_contrasts(bare, starts[-1])
    images = [visit.downsampled(visit.images[shared[0]], FINEST_MM) for visit in visits]
    brains = [visit.downsampled(visit.brain, FINEST_MM).image for visit in visits]
    return register_symmetric(images, brains, starts)
