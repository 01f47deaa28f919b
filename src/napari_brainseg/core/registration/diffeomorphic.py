"""Deformable registration of a brain, in any contrast, to the ICBM152 template.

The template is drawn in the brain's own intensities, and both are normalised in a small window,
so that their squared difference is a local correlation. Smoothed Gauss-Newton steps are composed
from coarse to fine, as in diffeomorphic demons (Vercauteren et al. 2009). A lesion has no weight
(cost-function masking, Brett et al. 2001), so it moves only with the tissue around it.
"""

from functools import cache

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, opening
from napari_brainseg.core.ndimage.smoothing import gaussian, mean_within, resample
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.deformation import (
    BOX,
    BOX_SHAPE,
    Deformation,
    box_affine,
    jacobians,
)
from napari_brainseg.core.registration.pyramid import SpatialImage
from napari_brainseg.core.registration.sampling import in_bounds, sample_linear
from napari_brainseg.core.registration.template import read_map, template
from napari_brainseg.core.registration.transforms import Matrix, transform_points, voxel_size

# For each level, in mm: the voxel size, and the distance between control points. Then its steps.
_LEVELS = ((8, 8, 8), (4, 8, 14), (2, 4, 15))
# These were chosen on four labelled heads, and on the agreement of three gliomas' contrasts.
_WINDOW, _STEP_SIGMA, _FIELD_SIGMA = 1.5, 1.7, 0.6  # in a level's voxels
_MOMENTUM = 0.6
_DAMPING = 0.5  # of the mean squared gradient
_NOISE = 0.3  # of the mean local variance, which keeps flat regions from being amplified
# The rest were set by hand.
_LEAST_JACOBIAN = 0.2
_MOST_UNFOLDINGS = 50
_LESION_MARGIN_MM = 2.0  # for an outline that is a little too tight
_BRIGHTEST = 99.5  # the percentile above which vessels and fat are clipped
_MISSING_MM = 6.0  # the least radius and depth of a part of the brain that counts as missing
_FEWEST_VOXELS = 100  # of a level that must show healthy brain
_NEAR_BRAIN = 0.1  # the blurred share of brain above which a voxel is fitted


def register_brain(
    image: Image, brain: Mask, to_template: Matrix, *, lesion: Mask | None = None, fine: bool = True
) -> Deformation:
    """Refine an affine registration to the template.

    Parameters
    ----------
    image : (M, N, P) ndarray
        Any contrast.
    brain : (M, N, P) ndarray of bool
    to_template : (4, 4) ndarray
        Voxel index to template mm.
    lesion : (M, N, P) ndarray of bool, optional
        Voxels that are left out of the fit.
    fine : bool
        Go on from 4 mm to 2 mm, which takes five times as long, if the scan has that detail.
    """
    spacing = voxel_size(to_template)
    levels = (
        _LEVELS if fine and min(spacing) < (_LEVELS[-2][0] + _LEVELS[-1][0]) / 2 else _LEVELS[:-1]
    )
    inputs = _in_box(image, brain, lesion, to_template, levels[-1][0])
    shifts = np.zeros((3, 1, 1, 1), np.float32)
    for size, control, steps in levels:
        shifts = np.array([resample(each, _shape_at(control)) for each in shifts])
        values, known = (resample(each, _shape_at(size)) for each in inputs)
        # Interpolation carries NaN along, which marks the unknown voxels wherever they move.
        moving = np.where(known > 0.5, values / known.clip(0.5), np.nan)
        shifts = _unfolded(_descend(shifts, moving, steps))
    return Deformation(shifts, to_template)


def _shape_at(size: int) -> tuple[int, ...]:
    return tuple(side // size for side in BOX_SHAPE)


def _spacing_of(image: Image | Mask) -> Spacing:
    return (BOX_SHAPE[-1] / image.shape[-1],) * 3


@cache
def _template_maps(shape: tuple[int, ...]) -> Image:
    """The template's T1, grey matter, white matter and brain, as (4, *shape) from 0 to 1."""
    if shape != (finest := _shape_at(_LEVELS[-1][0])):
        return np.array([resample(each, shape) for each in _template_maps(finest)])
    maps = [read_map(name)[0][BOX] for name in ("t1", "gm", "wm")]
    return np.array([*(resample(each, shape) / 255 for each in maps), resample(maps[0] > 0, shape)])


def _in_box(
    image: Image, brain: Mask, lesion: Mask | None, to_template: Matrix, size: int
) -> tuple[Image, Image]:
    """In voxels of `size` mm: the known part of the image, and each voxel's share that is known."""
    shape, spacing, affine = _shape_at(size), voxel_size(to_template), box_affine(_shape_at(size))
    index = np.indices(shape, np.float32).reshape(3, -1)

    def moved(volume: Image | Mask) -> Image:
        small = SpatialImage(volume, to_template).downsampled(0.75 * size)
        points = transform_points(np.linalg.solve(small.affine, affine), index)
        return sample_linear(small.image, points).reshape(shape)

    healthy = brain.copy("K")
    if lesion is not None and lesion.any():
        box = bounding_box(lesion, _LESION_MARGIN_MM, spacing)
        excluded = np.zeros_like(brain)
        excluded[box] = dilate(lesion[box], _LESION_MARGIN_MM, spacing)
        healthy &= ~excluded
        known = 1 - moved(excluded)
    else:
        known = np.ones(shape, np.float32)
    sample = image[::2, ::2, ::2][healthy[::2, ::2, ::2]]
    brightest = np.percentile(sample, _BRIGHTEST) if sample.size else image.max()
    values = np.minimum(image, np.float32(brightest)) - image.min()
    values, inside = moved(values * healthy), moved(healthy)

    # A brain that is cut short, by the field of view or by blank slices, must not be stretched.
    seen = in_bounds(transform_points(np.linalg.solve(to_template, affine), index), image.shape)
    steps, empty = (float(size),) * 3, inside + 1 - known < 0.5
    missing = empty & (template().warped("depth", affine, shape) > _MISSING_MM)
    missing = dilate(opening(missing, _MISSING_MM, steps), 3 * _MISSING_MM, steps) & empty
    usable = seen.reshape(shape) & ~dilate(missing, size, steps)
    return values * usable / np.float32(np.ptp(values) or 1), known * usable


def _descend(shifts: Image, moving: Image, steps: int) -> Image:
    """Improve the (3, ...) `shifts` in mm. `moving` is NaN where it is unknown."""
    maps, spacing, control = _template_maps(moving.shape), _spacing_of(moving), _spacing_of(shifts)
    size, controls = spacing[0], np.indices(shifts.shape[1:], np.float32)
    near = gaussian(maps[3], max(size, 3), spacing) > _NEAR_BRAIN
    index, voxels = np.flatnonzero(near), np.array(np.nonzero(near), np.float32)

    def warped(image: Image) -> Image:
        moves = np.array([resample(each, image.shape).take(index) for each in shifts])
        out = np.full(image.shape, np.nan, np.float32)
        out.put(index, sample_linear(image, voxels + moves / size))
        return out

    def pooled(values: Image) -> Image:
        return gaussian(resample(values, controls.shape[1:]), _STEP_SIGMA * size, control)

    first = warped(moving)
    if np.sum(np.isfinite(first) & (maps[3] > 0.5) & (first > 0)) < _FEWEST_VOXELS:
        return shifts
    drawn = _drawn_like(first, maps)

    step = np.zeros_like(shifts)
    for _ in range(steps):
        announce("Deforming to the template")
        known = np.isfinite(now := warped(moving))
        fixed, now = _normalised(known, drawn, np.where(known, now, 0))
        residual = (fixed - now) * known
        # Where the brain is unknown, the template stands in for it, so that no edge appears.
        gradient = np.array(np.gradient(fixed - residual / 2, size))
        curvature = pooled(np.square(gradient).sum(axis=0) * known)
        curvature += _DAMPING * curvature[curvature > 1e-6].mean()
        step = _MOMENTUM * step + np.array([pooled(residual * g) for g in gradient]) / curvature
        composed = step + sample_linear(shifts, controls + step / control[0])
        shifts = np.array([gaussian(each, _FIELD_SIGMA * size, control) for each in composed])
    return shifts


def _drawn_like(image: Image, maps: Image) -> Image:
    """The sum of the template's `maps` that has the contrast of a roughly aligned image."""
    known, spacing = np.isfinite(image), _spacing_of(image)
    # Only the detail is fitted, so that the scanner's drift in brightness has no say.
    *details, wanted = (
        (each - mean_within(each, known, 2 * spacing[0], spacing))[known & (maps[3] > 0.5)]
        for each in (*maps, np.nan_to_num(image))
    )
    weights = np.linalg.lstsq(np.array(details, float).T, wanted)[0]
    return np.tensordot(weights.astype(np.float32), maps, 1)


def _normalised(known: Mask, *images: Image) -> list[Image]:
    """Each image less the local mean of its known voxels, over their local standard deviation."""
    spacing, out = _spacing_of(known), []
    weight = known.astype(np.float32)

    def local_sum(values: Image) -> Image:
        return gaussian(values, _WINDOW * spacing[0], spacing)

    total = local_sum(weight) + 1e-4
    for image in images:
        centred = image - local_sum(image * weight) / total
        variance = local_sum(np.square(centred) * weight) / total
        out.append(centred / np.sqrt(variance + _NOISE * variance[known].mean() + 1e-12))
    return out


def _unfolded(shifts: Image) -> Image:
    """Smooth the shifts wherever they nearly fold, so that they can be inverted."""
    for _ in range(_MOST_UNFOLDINGS):
        if not (tight := jacobians(shifts) < _LEAST_JACOBIAN).any():
            break
        around = ndi.maximum_filter(np.pad(tight, (0, 1)), 4)
        smooth = np.array([gaussian(each, 0.7, (1.0, 1.0, 1.0), "nearest") for each in shifts])
        shifts = np.where(around, smooth, shifts)
    return shifts
