"""The part of a slice that holds the head, brought to pixels of 1 mm."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Box, Image, Mask, Spacing
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.histogram import constant_background
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.core.registration.silhouette import on_dark_background

MM = (1.0, 1.0)
# A stated or estimated pixel size that makes the head shorter or longer than this is corrected.
SHORTEST_HEAD_MM, LONGEST_HEAD_MM = 130.0, 260.0
MARGIN = 0.04  # of the head's length


@dataclass(frozen=True, eq=False)
class HeadCrop:
    """A box around the head, resampled to pixels of about 1 mm."""

    source_shape: tuple[int, ...]
    box: tuple[slice, ...]
    shape: tuple[int, ...]

    def take(self, image: NDArray[Any]) -> Image:
        """Bring an image from the slice's grid into the crop."""
        return resample(image[self.box], self.shape)

    def give(self, image: NDArray[Any], outside: float = 0) -> Image:
        """Put an image of the crop back on the slice's grid."""
        whole = np.full(self.source_shape, outside, np.float32)
        whole[self.box] = resample(image, whole[self.box].shape)
        return whole


def box_with_margin(region: Mask, spacing: Spacing, share: float) -> tuple[Box, float]:
    """The box around an (M, N) region with a `share` of its length more, and that length in mm."""
    length = max(np.multiply(region[bounding_box(region)].shape, spacing))
    margins = np.ceil(share * length / np.array(spacing))
    return bounding_box(region, 1, tuple(1 / margins)), length


def crop_of(head: Head, region: Mask) -> HeadCrop:
    """The crop that holds `region`, which is the head or its brain, with a small margin."""
    spacing = np.array(head.spacing)
    box, length = box_with_margin(region, head.spacing, MARGIN)
    # The picture's size is tested, not the region's: a slice near the vertex shows a small head.
    too_small = SHORTEST_HEAD_MM / max(spacing * region.shape)
    spacing = spacing * min(max(too_small, 1), LONGEST_HEAD_MM / length)
    shape = np.maximum(np.rint(region[box].shape * spacing), 2).astype(int)
    return HeadCrop(region.shape, box, tuple(shape.tolist()))


def lead_on_dark(head: Head) -> Image:
    """The lead image, with the background of a z-scored brain moved down to black."""
    # A white background is paper, and shares its value with the brightest tissue.
    if constant_background(head.lead) == head.lead.max():
        return head.lead
    return on_dark_background(head.lead)
