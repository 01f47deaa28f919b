"""Lesions that show in the difference of two visits, as tissue that is brighter in one."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.longitudinal.intensities import above_surroundings, local_significance
from napari_brainseg.core.ndimage.morphology import (
    bounding_box,
    dilate,
    erode,
    touching,
    voxel_radii,
)
from napari_brainseg.core.ndimage.smoothing import gaussian


class _SpotCriteria(NamedTuple):
    """The least that a spot must have where nothing was outlined.

    Attributes
    ----------
    brightness : float
        That of its brightest voxel, on the scale of `matched`.
    depth_mm : float
        How far inside the brain it lies.
    width_mm : float
        That of a ball of its volume.
    contrast : float, optional
        A rise above the healthy tissue nearby that will do in place of `brightness`.
    tissue_share : float
        How much of its surroundings is tissue and not CSF.
    """

    brightness: float
    depth_mm: float
    width_mm: float
    contrast: float | None = None
    tissue_share: float = 0


PLAQUE_WIDTH_MM = 3.0  # the least that the McDonald criteria count
# The brainstem and deep white matter are dark on FLAIR, so a plaque there is bright only beside
# them. The septum and the choroid plexus lie in CSF. Set by hand on benchmarks/new_lesions.py.
_PLAQUE = _SpotCriteria(1.5, 3.0, PLAQUE_WIDTH_MM, contrast=1.2, tissue_share=0.9)
_THIN_SLICE_MM = 3.0  # The thresholds were set on slices of about this thickness.
# The meninges enhance too.
_NODULE = _SpotCriteria(3.0, 4.0, 4.5)

# Hysteresis thresholds in standard deviations, inside an outline and outside any.
_START_INSIDE, _END_INSIDE, _START, _END = 4.5, 2.5, 7.0, 4.0
# A strong spot ends at this share of its peak, or blur would widen it.
_OF_PEAK, _PEAK_MM = 0.35, 3.6
_FLUID = -2.0  # Darker voxels are CSF.
_FEWEST_VOXELS = 500  # of lasting lesions, to match their brightness
_CLEAR_MM, _APART_MM = 2.0, 4.0  # from an outline: to healthy tissue, and to a new nodule
_ROUND = 0.45  # a nodule's least width over its length
_FAINTER = 0.4  # the most of its brightness that the other visit may show
# On the scale of `matched`, most tissue lies within ±1. An edge is drawn at half a lesion's height.
_ABNORMAL, _HALF_HEIGHT = 1.0, 0.5


def _spots(
    images: Image,
    lesions: Mask,
    brain: Mask,
    spacing: Spacing,
    criteria: _SpotCriteria,
    coarseness: float = 1,
) -> Mask:
    tissue = erode(brain, criteria.depth_mm, spacing) & (images.min(axis=0) > _FLUID)
    healthy = tissue & ~dilate(lesions[0] | lesions[1], _CLEAR_MM, spacing)
    spots = np.zeros_like(lesions)
    if not healthy.any():
        return spots
    alike = _match_lesion_contrast(images, lesions)
    rise = local_significance(alike, tissue, healthy, spacing, coarseness)
    reach = 2 * np.array(voxel_radii(_PEAK_MM, spacing)) + 1
    enclosed = gaussian(tissue, _CLEAR_MM, spacing) >= criteria.tissue_share
    for spot, image, outlined, z in zip(spots, images, lesions, (-rise, rise), strict=True):
        bright, raised = image > criteria.brightness, image > 0
        if criteria.contrast:
            contrast = above_surroundings(image, healthy, spacing) / criteria.contrast
            bright, raised = bright | (contrast > 1), raised | (contrast > _OF_PEAK)
        starts = (outlined & (z > _START_INSIDE)) | ((z > _START) & bright & enclosed)
        if starts.any():
            possible = (outlined & (z > _END_INSIDE)) | ((z > _END) & raised)
            found = touching(possible & (z > _OF_PEAK * ndi.maximum_filter(z, reach)), starts)
            pieces, _ = pieces_of(found)
            sizes = np.bincount(pieces.ravel()) * np.prod(spacing)
            spot[:] = found & (sizes >= np.pi / 6 * criteria.width_mm**3)[pieces]
    return spots


def plaques_in(
    images: Image, lesions: Mask, brain: Mask, spacing: Spacing, thickness: float
) -> Mask:
    """For each of two matched images, the lesion tissue that is brighter than in the other.

    `images`, the outlined `lesions` and the answer are (2, M, N, P). `thickness` is that of the
    thickest slices, in mm.
    """
    return _spots(images, lesions, brain, spacing, _PLAQUE, max(thickness / _THIN_SLICE_MM, 1))


def _match_lesion_contrast(images: Image, lesions: Mask) -> Image:
    """Healthy tissue does not tell how bright a scanner makes lesions, but lasting ones do."""
    bright = np.maximum(images.mean(axis=0), 0)
    lasting = lesions[0] & lesions[1] & (bright > 0)
    if np.count_nonzero(lasting) < _FEWEST_VOXELS:
        return images
    half = np.median((images[1] - images[0])[lasting] / bright[lasting]) / 2 * bright
    return np.array([images[0] + half, images[1] - half])


def only_in_one(images: Image) -> Mask:
    """For each visit, the bright or dark tissue of which the other shows less than half nearby.

    `images` are matched, (2, C, M, N, P), and the answer is (2, M, N, P). A vein that takes up
    more contrast agent at one visit differs between the two, but both show it.
    """
    found = np.zeros((2, *images.shape[2:]), bool)
    for signed in (images, -images):
        others = ndi.maximum_filter(signed[::-1], (1, 1, 3, 3, 3))
        found |= ((signed > _ABNORMAL) & (others < _HALF_HEIGHT * signed)).any(axis=1)
    return found


def nodules_in(
    images: Image, lesions: Mask, brain: Mask, spacing: Spacing, thickness: float
) -> Mask:
    """As `plaques_in`, but only the round ones, away from any outline, that the other image lacks.

    A vessel enhances differently at each visit too, but it is long, and both show it.
    A nodule must be twice the slices' `thickness`, since one visit's slices can miss a vessel.
    """
    criteria = _NODULE._replace(width_mm=max(_NODULE.width_mm, 2 * thickness))
    spots = _spots(images, lesions, brain, spacing, criteria)
    near = dilate(lesions[0] | lesions[1], _APART_MM, spacing)
    for spot, own, other in zip(spots, images, images[::-1], strict=True):
        pieces, count = pieces_of(spot)
        for number in range(1, count + 1):
            box = bounding_box(pieces == number, _APART_MM, spacing)
            piece = pieces[box] == number
            widths = np.linalg.eigvalsh(np.cov(np.argwhere(piece).T, ddof=0)) + 1 / 12
            faint = (
                other[box][dilate(piece, _CLEAR_MM, spacing)].max()
                < _FAINTER * own[box][piece].max()
            )
            if near[box][piece].any() or widths[0] < _ROUND**2 * widths[-1] or not faint:
                spot[box] &= ~piece
    return spots
