"""The rule that decides which bright objects are tumour, if any is."""

from typing import Annotated

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.morphology import closing, fill_holes, opening
from napari_brainseg.core.options import Option
from napari_brainseg.core.progress import announce
from napari_brainseg.core.segment.regions.asymmetry import mirror_axis, mirrored
from napari_brainseg.core.segment.regions.objects import away_from_skull, ball_radius, depth_of
from napari_brainseg.core.smoothing import gaussian

Evidence = Annotated[
    float,
    Option("The least radius in mm times z. Lower finds fainter tumours.", 0, most=200),
]
Diameter = Annotated[float, Option("The smallest tumour to report, in mm across.", 0, most=100)]

LEAST_EVIDENCE = 13.0
LEAST_DIAMETER_MM = 12.0
OPENING_MM = 2.0
CLOSING_MM = 5.0
# A candidate voxel has this share of the z of the brightest patch, within the limits.
LEVEL_SHARE, LEVEL_LIMITS, PATCH_SIGMA_MM = 0.35, (1.0, 3.0), 5.0
HIGHEST_Z = 6.0  # or a speck of fat would outweigh a tumour
# Normal bright tissue is symmetric. At 1, no tumour on the midline could be found.
MIRROR_WEIGHT, MIRROR_SIGMA_MM = 0.7, 2.0
MOST_OF_BRAIN = 0.6
SECOND_SHARE = 0.6  # of the strongest object's brightness in all


def tumour_rule(
    candidates: Mask,
    z: Image,
    *,
    mask: Mask,
    spacing: Spacing,
    least_evidence: float = LEAST_EVIDENCE,
    least_diameter: float = LEAST_DIAMETER_MM,
    skull_test: bool = False,
) -> Mask:
    """Choose the tumour among bright voxels, or answer that there is none.

    Faint voxels and thin parts are removed. Each object that is left is weighed by its z, less
    most of the z of its mirror image. The strongest is returned, with any nearly as strong.

    Parameters
    ----------
    candidates : (M, N[, P]) ndarray of bool
    z : (M, N[, P]) ndarray
        Brightness above the commonest tissue, in widths of that tissue's peak. See `z_scores`.
    mask : (M, N[, P]) ndarray of bool
        The brain.
    spacing : tuple of float
        Voxel size in mm.
    least_evidence : float
        The least product of an object's inner radius in mm and its mean weight.
    least_diameter : float
        The least diameter in mm of a disc or ball of an object's size.
    skull_test : bool
        Also drop the objects that fail `away_from_skull`.

    Returns
    -------
    tumour : (M, N[, P]) ndarray of bool
        With its gaps and holes filled. Empty means no tumour.
    """
    announce("Choosing the tumour")
    z = np.where(mask, z, np.float32(0))
    level = np.clip(LEVEL_SHARE * gaussian(z, PATCH_SIGMA_MM, spacing).max(), *LEVEL_LIMITS)
    solid = opening(candidates & (z > level), OPENING_MM, spacing)
    if skull_test:
        solid = away_from_skull(solid, mask, spacing=spacing)
    objects, _ = ndi.label(solid)
    totals = np.bincount(objects[solid], _weights(z, mask, spacing)[solid])[1:]
    boxes, brain_size = ndi.find_objects(objects), np.count_nonzero(mask)

    tumour, enough = np.zeros_like(solid), 0.0
    for index in np.argsort(-totals):
        if totals[index] <= enough:
            break
        part = objects[boxes[index]] == index + 1
        filled = fill_holes(part)
        size = np.count_nonzero(filled)
        if (
            size <= MOST_OF_BRAIN * brain_size  # cortex encloses the brain
            and 2 * ball_radius(size, spacing) >= least_diameter
            and depth_of(filled, spacing).max() * totals[index] >= least_evidence * part.sum()
        ):
            tumour[boxes[index]] |= filled
            enough = enough or SECOND_SHARE * totals[index]
    return fill_holes(closing(tumour, CLOSING_MM, spacing)) & mask


def _weights(z: Image, mask: Mask, spacing: Spacing) -> Image:
    capped = z.clip(-HIGHEST_Z, HIGHEST_Z)
    smooth = gaussian(capped, MIRROR_SIGMA_MM, spacing)
    return capped - MIRROR_WEIGHT * mirrored(smooth, mask, mirror_axis(mask)).clip(0)
