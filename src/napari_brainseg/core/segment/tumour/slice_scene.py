"""A slice as the search sees it: pixels of 1 mm, normal brain at 1, and a midline."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.head import Head
from napari_brainseg.core.morphology import erode, opening
from napari_brainseg.core.preprocess.levels import peak
from napari_brainseg.core.preprocess.slice_view import MM, View, lead_on_dark, view_of
from napari_brainseg.core.segment.tumour.local import enclosure
from napari_brainseg.core.segment.tumour.slice_mirror import Mirror, find_mirror
from napari_brainseg.core.smoothing import mean_within

ENHANCING = 1.2
RING_REACH_MM = 32
# The share of directions in which a tumour's centre sees its rim.
ENCLOSED = 0.7


@dataclass(frozen=True, eq=False)
class Scene:
    """`brightness` is the lead contrast as a share of normal brain's, and 1 outside `brain`."""

    view: View
    brain: Mask
    brightness: Image
    bright_fluid: bool
    mirror: Mirror


def scene_of(head: Head, brain: Mask) -> Scene:
    view = view_of(head, brain)
    cover = view.take(brain)
    inside = cover >= min(0.5, cover.max())
    lead = lead_on_dark(head)
    image = view.take(lead - lead.min())
    smooth = mean_within(image, inside, 1, MM)
    normal = peak(smooth[inside].astype(float))[0] or 1.0
    brightness = np.where(inside, smooth / normal, 1)
    if head.contrast == "t1ce":
        brightness = _rings_filled(brightness, inside)
    return Scene(
        view, inside, brightness, head.contrast == "t2", find_mirror(image / normal, inside)
    )


def _rings_filled(brightness: Image, brain: Mask) -> Image:
    """Raise the necrosis inside an enhancing ring to the ring's brightness, so that it is solid."""
    ring = erode(brain, 3, MM) & (brightness > ENHANCING)
    solid = opening(ring | (enclosure(ring, RING_REACH_MM) > ENCLOSED), 5, MM)
    level = mean_within(ndi.maximum_filter(brightness, 3), ring, 8, MM)
    return np.where(solid & brain & ~ring, np.maximum(level, brightness), brightness)
