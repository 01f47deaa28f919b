"""Whether a scan shows the whole brain."""

import math

import numpy as np

from napari_brainseg.core.anatomy.volume import anatomy_of
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.histogram import constant_background
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.registration.sampling import sample_world
from napari_brainseg.core.registration.template import template
from napari_brainseg.core.registration.transforms import voxel_size

# Lengths are in the template's mm.
_WIDEST_END_MM2 = 3000  # A cap of the brain with this base holds about 10 mL.
_DEEP_MM = 6.0  # The template's surface may be this far from the brain's.
_MOST_UNSEEN = 0.01  # of the template's tissue
_FLUID = 0.1  # the template's share of CSF above which a voxel is not tissue


def is_whole(head: Head) -> bool:
    """Whether a volume's field of view, less any blank padding, holds all of its brain."""

    def find() -> bool:
        anatomy, seen = anatomy_of(head), np.zeros_like(head.lead, bool)
        for image in head.images.values():
            # Padding in one corner is too little to show as the background.
            seen |= image != (constant_background(image) or 0)
        flat = _end_area(anatomy.brain & seen, anatomy.to_template) > _WIDEST_END_MM2
        return not flat and _share_out_of_view(seen, anatomy.to_template) <= _MOST_UNSEEN

    return head.remember("whole", find)


def _end_area(brain: Mask, to_template: Image) -> float:
    """The largest area of a first or last slice. A brain that was not cut tapers to little."""
    steps = voxel_size(to_template)
    brain = brain[bounding_box(brain)]
    return max(
        np.count_nonzero(np.moveaxis(brain, axis, 0)[end]) * math.prod(steps) / step
        for axis, step in enumerate(steps)
        for end in (0, -1)
    )


def _share_out_of_view(seen: Mask, to_template: Image) -> float:
    """The share of the template's tissue that is out of view, which shows an oblique cut too."""
    model = template()
    # Fluid is left out, since it can be as dark as the padding.
    solid = (model.maps["depth"] > _DEEP_MM) & (model.maps["csf"] < _FLUID)
    points = np.argwhere(solid[::2, ::2, ::2]) * 2 * model.spacing + model.affine[:3, 3]
    padded = to_template.copy()
    padded[:3, 3] -= to_template[:3, :3].sum(axis=1)
    return float(np.mean(sample_world(np.pad(seen, 1).view(np.uint8), padded, points) == 0))
