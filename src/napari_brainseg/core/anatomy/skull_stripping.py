"""The brain of a whole head: a fitted surface, corrected voxel by voxel in a thin shell."""

import numpy as np

from napari_brainseg.core.anatomy.skull_surface import fitted_depth
from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.histogram import peak
from napari_brainseg.core.ndimage.morphology import (
    bounding_box,
    dilate,
    fill_holes,
    largest_component,
    opening,
)
from napari_brainseg.core.ndimage.smoothing import gaussian, mean_within, resample
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.pyramid import coarse_shape
from napari_brainseg.core.registration.template import template
from napari_brainseg.core.registration.transforms import rescaling, voxel_size

# Lengths are in the template's mm, and intensities are shares of the brain's level.
_WORKING_MM, _COARSE_MM = 1.1, 3.0
_CORE_MM, _SHELL_MM, _TUMOUR_SHELL_MM = 6.0, 3.5, 5.0  # depths: sure brain, and the reach outside
_BONE, _BRIGHT, _FAT = 0.5, 1.25, 1.4
_BIAS_MM, _LEAST_GAIN = 12.0, 0.6  # the bias field's sigma, and its floor
_BRIDGE_MM = 3.0  # the radius of the opening that cuts bridges to the scalp
_TUMOUR_REACH_MM = 12.0  # from a tumour's bulk to its edge
_SMOOTHING_MM = 2.5
_OUTLINE_LEVEL = 0.35  # Below a half, the smoothed outline lies a millimetre outside the cortex.
_FLUID_SHELL_MM = 0.5  # the reach outside the surface where CSF is bright
_CORTEX_MM = (2, 12.0)  # the depths between which the shading is measured


def strip_skull(image: Image, to_template: Image, *, bright_fluid: bool) -> Mask:
    """The brain of a whole head, with any tumour in it.

    Parameters
    ----------
    image : (M, N, P) ndarray
        On a dark background.
    to_template : (4, 4) ndarray
        Voxel index to template mm.
    bright_fluid : bool
        Whether CSF is bright, as on T2.
    """
    announce("Finding the brain's edge")
    shape = coarse_shape(image.shape, voxel_size(to_template), _WORKING_MM)
    work = np.ascontiguousarray(resample(image, shape))
    spacing = voxel_size(to_template @ rescaling(image.shape, shape))
    coarse = resample(work, coarse_shape(shape, spacing, _COARSE_MM))
    to_template = to_template @ rescaling(image.shape, coarse.shape)
    depth = template().warped("depth", to_template, coarse.shape)
    air = np.float32(np.percentile(coarse, 5))
    level = peak(coarse[depth >= min(_CORE_MM, depth.max())])[0]
    work, coarse = (
        (each - air) / max(level - air, np.ptp(coarse) / 1000) for each in (work, coarse)
    )

    depth = fitted_depth(work, coarse, to_template, bright_fluid=bright_fluid)
    announce("Finding the brain's edge")
    cortex = (depth > _CORTEX_MM[0]) & (depth < _CORTEX_MM[1]) & (coarse > _BONE)
    shading = mean_within(coarse.clip(0, _FAT), cortex, _BIAS_MM, voxel_size(to_template))
    depth, shading = resample(depth, shape), resample(np.maximum(shading, _LEAST_GAIN), shape)
    box = bounding_box(depth > -_TUMOUR_SHELL_MM, 2 * _SMOOTHING_MM, spacing)
    tissue = _tissue(work[box], shading[box], depth[box], spacing, bright_fluid)
    tissue = largest_component(opening(tissue, _BRIDGE_MM, spacing) | (depth[box] > _CORE_MM))
    rounded = np.zeros(shape, np.float32)
    rounded[box] = gaussian(fill_holes(tissue), _SMOOTHING_MM, spacing)
    return resample(rounded, image.shape) > _OUTLINE_LEVEL


def _tissue(
    image: Image, shading: Image, depth: Image, spacing: Spacing, bright_fluid: bool
) -> Mask:
    """The voxels near the surface that are neither bone nor fat."""
    soft = image > _BONE * shading
    if bright_fluid:
        return soft & (depth > -_FLUID_SHELL_MM)
    # Fat is as bright as a tumour, but has no bulk below the surface.
    bulk = opening((image > _BRIGHT) & (depth > _CORE_MM), _BRIDGE_MM, spacing)
    tumour = dilate(bulk, _TUMOUR_REACH_MM, spacing) & (depth > -_TUMOUR_SHELL_MM) & (image > 1)
    return tumour | (soft & (image < _FAT * shading) & (depth > -_SHELL_MM))
