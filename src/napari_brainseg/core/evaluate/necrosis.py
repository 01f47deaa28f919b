"""The part of an undivided outline that does not enhance."""

import numpy as np

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, opening

# All were set by hand, and checked with benchmarks/response.py.
_AROUND_MM = 8.0  # The tissue this near to the outline stands for what does not enhance.
_BRIGHT_PERCENTILE, _LEAST_RATIO = 90, 1.15  # of the outline to that tissue, if it enhances at all
_THRESHOLD = 0.25  # of the way from that tissue's brightness to the enhancement's
_LEAST_RADIUS_MM = 2.0  # Thinner dark parts are noise, or the outline's blurred edge.


def necrosis_in(mask: Mask, t1ce: Image, spacing: Spacing) -> Mask:
    """The necrosis, cysts and cavities within the outline of an enhancing tumour.

    Parameters
    ----------
    mask : (M, N, P) ndarray of bool
    t1ce : (M, N, P) ndarray
        The image with contrast agent.
    spacing : tuple of float
        In mm.

    Returns
    -------
    (M, N, P) ndarray of bool
        Empty if the outline is no brighter than the tissue around it.
    """
    found, box = np.zeros(mask.shape, bool), bounding_box(mask, _AROUND_MM, spacing)
    inside, image = mask[box], t1ce[box]
    around = dilate(inside, _AROUND_MM, spacing) & ~inside & (image > 0)
    if around.any():
        tissue = np.median(image[around])
        bright = np.percentile(image[inside], _BRIGHT_PERCENTILE)
        if bright > _LEAST_RATIO * tissue:
            dark = inside & (image < tissue + _THRESHOLD * (bright - tissue))
            found[box] = opening(dark, _LEAST_RADIUS_MM, spacing)
    return found
