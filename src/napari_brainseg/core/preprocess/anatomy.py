"""What the template says about a volume: its brain, its midline and where its tissues should be."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head
from napari_brainseg.core.preprocess.levels import constant_background
from napari_brainseg.core.preprocess.registration import register
from napari_brainseg.core.preprocess.silhouette import on_dark_background
from napari_brainseg.core.preprocess.template import rescaling, template

_NO_HEAD = 0.5
_POOR = 0.75


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The template, registered to one head.

    Attributes
    ----------
    brain : (M, N, P) ndarray of bool
    stripped : bool
        Whether the skull was already gone.
    to_template : (4, 4) ndarray
        Voxel index to template mm, where x = 0 is the midline. Left and right may be swapped
        if the head's orientation is unknown.
    fit : float
        The correlation between the image and the template's tissues inside the brain: about 0.8
        for a healthy T1, and as low as 0.2 for a FLAIR with a large tumour.
    notes, doubts : tuple of str
        As in `Segmentation`.
    """

    brain: Mask
    stripped: bool
    to_template: Image
    fit: float
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    def prior(self, name: str, shape: tuple[int, ...] | None = None) -> Image:
        """One of `Template.maps` over the head's field of view, by default on its grid."""
        shape = self.brain.shape if shape is None else tuple(shape)
        return template().warped(name, self.to_template @ rescaling(self.brain.shape, shape), shape)


def mask_key(mask: Mask | None) -> bytes | None:
    """What stands for a mask in a head's memory."""
    return None if mask is None else np.packbits(mask).tobytes()


def anatomy_of(head: Head, mask: Mask | None = None) -> Anatomy:
    """Register the template to a volume and find its brain, once per head and mask."""
    return head.remember(("anatomy", mask_key(mask)), lambda: _find(head, mask))


def _find(head: Head, mask: Mask | None) -> Anatomy:
    from napari_brainseg.core.preprocess.skull_surface import strip_skull

    image = on_dark_background(head.lead)
    found = register(image, head.spacing, oriented=head.oriented)
    if mask is not None:
        return Anatomy(mask, False, found.to_template, found.fit)
    if found.rank < _NO_HEAD:
        raise InputError("This volume does not look like a head. Give a brain mask.")
    background = constant_background(head.lead)
    if background is not None:
        sparse = head.lead[::3, ::3, ::3] != background
        depth = template().warped("depth", found.to_template @ np.diag([3, 3, 3, 1]), sparse.shape)
        if np.mean(depth[sparse] < -8) < 0.08:
            return Anatomy(head.lead != background, True, found.to_template, found.fit)
    brain = strip_skull(image, head.spacing, found.to_template)
    return Anatomy(brain, False, found.to_template, found.fit)
