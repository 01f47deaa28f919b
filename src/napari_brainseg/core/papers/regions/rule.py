"""The rule that decides which bright objects are tumour, if any is."""

from typing import Annotated

import numpy as np
import scipy

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.lesions import ball_radius
from napari_brainseg.core.ndimage.histogram import peak
from napari_brainseg.core.ndimage.morphology import closing, depth_of, fill_holes, opening
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.regions.asymmetry import mirror_axis, mirrored
from napari_brainseg.core.papers.regions.objects import away_from_skull
from napari_brainseg.core.progress import announce

LeastEvidence = Annotated[
    float,
    Option(
        "The minimum radius in mm times z-score. Lower finds fainter tumours.",
        0,
        most=200,
        ours=True,
    ),
]
LeastDiameter = Annotated[
    float, Option("The smallest tumour to report, in mm across.", 0, most=100, ours=True)
]

# These values were set by hand, on the two sets that docs/paper-pipelines.md scores.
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
SECOND_SHARE = 0.6  # of the strongest object's evidence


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
    """Choose the tumour among bright voxels, or find that there is none.

    Faint voxels and thin parts are removed. An object's evidence is its inner radius in mm times
    its mean z, less most of the z of its mirror image. The object with most evidence is
    returned, and any with nearly as much.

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
        Lower finds fainter and thinner tumours, and more false ones.
    least_diameter : float
        The least diameter in mm of a disc or ball of an object's size.
    skull_test : bool
        Also drop the objects that fail `away_from_skull`.

    Returns
    -------
    tumour : (M, N[, P]) ndarray of bool
        With its gaps and holes filled. Empty means no tumour.

    Examples
    --------
    >>> import numpy as np
    >>> brain = np.pad(np.ones((100, 100), bool), 5)
    >>> image = np.random.default_rng(0).normal(100, 5, brain.shape) * brain
    >>> image[30:50, 70:90] += 60
    >>> z = bs.regions.z_scores(image, mask=brain)
    >>> tumour = bs.regions.tumour_rule(z > 2, z, mask=brain, spacing=(1, 1))
    >>> bool(tumour[40, 80]), bool(tumour[60:].any())
    (True, False)
    """
    announce("Choosing the tumour")
    candidates, mask = np.asarray(candidates, dtype=bool), np.asarray(mask, dtype=bool)
    z = np.where(mask, z, np.float32(0))
    level = np.clip(LEVEL_SHARE * gaussian(z, PATCH_SIGMA_MM, spacing).max(), *LEVEL_LIMITS)
    solid = opening(candidates & (z > level), OPENING_MM, spacing)
    if skull_test:
        solid = away_from_skull(solid, mask, spacing=spacing)
    objects, count = scipy.ndimage.label(solid)
    weights, brain_size = _weights(z, mask, spacing), np.count_nonzero(mask)
    evidence = np.zeros(count)
    for index, box in enumerate(scipy.ndimage.find_objects(objects)):
        part = objects[box] == index + 1
        filled = fill_holes(part)
        size = int(np.count_nonzero(filled))
        # Cortex encloses the brain, and so is too large once it is filled.
        if 2 * ball_radius(size, spacing) >= least_diameter and size <= MOST_OF_BRAIN * brain_size:
            evidence[index] = depth_of(filled, spacing).max() * weights[box][part].mean()
    enough = max(least_evidence, SECOND_SHARE * evidence.max(initial=0))
    tumour = np.append(False, evidence > enough)[objects]
    return fill_holes(closing(tumour, CLOSING_MM, spacing)) & mask


def z_scores(image: Image, *, mask: Mask) -> Image:
    """Intensity above the mode inside `mask`, in widths of the mode's peak.

    Unlike a mean and standard deviation, these hardly move when a tumour is in the mask.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
        Finite inside `mask`.
    mask : (M, N[, P]) ndarray of bool
        The brain. Only its voxels set the scale.

    Returns
    -------
    z : (M, N[, P]) ndarray of float32

    Examples
    --------
    >>> import numpy as np
    >>> brain = np.pad(np.ones((100, 100), bool), 5)
    >>> image = np.random.default_rng(0).normal(100, 5, brain.shape) * brain
    >>> image[30:50, 70:90] += 60
    >>> z = bs.regions.z_scores(image, mask=brain)
    >>> bool(z[30:50, 70:90].min() > 5 > z[60:100, 10:100].max())
    True
    """
    values = image[np.asarray(mask, dtype=bool)]
    if not values.size:
        raise InputError("The mask is empty, so there is no mode. Give one that covers the brain.")
    mode, width = peak(values)
    return (image.astype(np.float32) - mode) / width


def _weights(z: Image, mask: Mask, spacing: Spacing) -> Image:
    capped = z.clip(-HIGHEST_Z, HIGHEST_Z)
    smooth = gaussian(capped, MIRROR_SIGMA_MM, spacing)
    return capped - MIRROR_WEIGHT * mirrored(smooth, mask, mirror_axis(mask)).clip(0)
