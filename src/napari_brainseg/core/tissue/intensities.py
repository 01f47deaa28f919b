"""A brain's voxels without their noise and bias, on a scale that its tissues set."""

from dataclasses import dataclass

import numpy as np

from napari_brainseg.core.anatomy.volume import mask_key
from napari_brainseg.core.arrays import Box, Image, Mask
from napari_brainseg.core.filters.bias import remove_shading
from napari_brainseg.core.filters.noise import suppress_noise
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.tissue.classes import TissueClasses, fit_classes


@dataclass(frozen=True, eq=False)
class Intensities:
    """The voxels that are `inside` a `box` of the head, as (n, D) `points`.

    The points and the (3, D) `centres` of CSF, grey and white matter are in the units of
    `TissueClasses.pure`, with a column for each of `contrasts`.
    """

    contrasts: list[str]
    box: Box
    inside: Mask
    points: Image
    centres: Image
    classes: TissueClasses

    def corrected(self, head: Head, channel: int) -> Image:
        """One whole contrast without its bias field, which is held level beyond the box."""
        image = head.images[self.contrasts[channel]]
        field = self.classes.shading.field(self.classes.coefficients[channel], self.inside.shape)
        sides = zip(self.box, image.shape, strict=True)
        field = np.pad(field, [(side.start, size - side.stop) for side, size in sides], "edge")
        return remove_shading(image, field, float(self.classes.zeros[channel]))


def intensities_of(head: Head, mask: Mask) -> Intensities:
    """Fit the tissues to healthy brain, once per head and mask."""
    return head.remember(("tissue intensities", mask_key(mask)), lambda: _fit(head, mask))


def _fit(head: Head, mask: Mask) -> Intensities:
    contrasts = [name for name in ("t1", "t2", "pd") if name in head.images]
    contrasts = contrasts or ["t1ce" if "t1ce" in head.images else "flair"]
    box = bounding_box(mask, 0, head.spacing)
    inside = np.ascontiguousarray(mask[box])
    images = {
        name: suppress_noise(np.ascontiguousarray(head.images[name][box]), inside, head.spacing)
        for name in contrasts
    }
    classes = fit_classes(images, inside, head.spacing)
    columns = [
        remove_shading(image, classes.shading.field(terms, image.shape), float(zero))[inside]
        for image, terms, zero in zip(
            images.values(), classes.coefficients, classes.zeros, strict=True
        )
    ]
    points = (np.stack(columns, axis=1) - classes.zeros) / classes.scales
    centres = np.stack([np.median(each, axis=0) for each in classes.pure])
    return Intensities(contrasts, box, inside, points, centres, classes)
