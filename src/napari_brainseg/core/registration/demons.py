"""Deformable registration of the template to a brain, by demons-like local least squares."""

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.sampling import sample_nearest
from napari_brainseg.core.registration.template import template
from napari_brainseg.core.registration.transforms import rescaling, transform_points

# For each level: the downsampling factor, the iterations, and the window's sigma in mm.
_LEVELS = ((3, 20, 8.0), (2, 10, 5.0), (1, 2, 3.5))
_SMOOTHING = 0.55  # of the displacements after each step, as a share of the window's sigma
_STEP_SIZE = 1.5
_DAMPING = 0.1  # of the mean squared gradient
# Each tissue's intensity is taken where the template's share of it is above this percentile.
_PUREST = {"grey": 85, "white": 85, "csf": 98.5}


def deform_template(image: Image, brain: Image, spacing: Spacing, to_template: Image) -> Image:
    """The (3, M, N, P) displacements, in mm along the image's axes, that improve `to_template`.

    `image` is (M, N, P) in any contrast, and `brain` is each voxel's share of brain. `spacing` is
    in template mm, and `to_template` takes voxel indices to them.
    """
    announce("Deforming the template")
    shifts = np.zeros((3, 1, 1, 1), np.float32)
    for factor, iterations, sigma in _LEVELS:
        shape = tuple(max(2, size // factor) for size in brain.shape)
        shifts = np.array([resample(each, shape) for each in shifts])
        steps = tuple((np.multiply(spacing, brain.shape) / shape).tolist())
        share = resample(brain, shape)
        inside = share >= min(0.5, share.max())
        small = resample(image * brain, shape) / share.clip(0.1)
        affine = (to_template @ rescaling(brain.shape, shape)).astype(np.float32)
        _descend(shifts, small, inside, steps, affine, iterations, sigma)
    return shifts


def _descend(
    shifts: Image,
    image: Image,
    inside: Mask,
    spacing: Spacing,
    to_template: Image,
    iterations: int,
    sigma: float,
) -> None:
    """Improve one level's `shifts` in place."""
    maps, matrix = template().maps, np.linalg.solve(template().affine, to_template)
    index, voxels = np.flatnonzero(inside), np.array(np.nonzero(inside), np.float32)

    def in_template() -> Image:
        moves = shifts.reshape(3, -1).take(index, 1) / np.array(spacing, np.float32)[:, None]
        return transform_points(matrix, voxels + moves)

    # The template is drawn in this head's own intensities, so that any contrast serves.
    levels = {}
    for name, percentile in _PUREST.items():
        tissue = sample_nearest(maps[name], in_template())
        levels[name] = np.median(image.take(index[tissue >= np.percentile(tissue, percentile)]))
    drawn = sum(level * maps[name] for name, level in levels.items())
    drawn += levels["csf"] * (1 - maps["brain"])
    image = np.where(inside, image.clip(min(levels.values()), max(levels.values())), levels["csf"])

    gradient = np.array(np.gradient(image, *spacing), np.float32) * inside
    squares = np.square(gradient).sum(axis=0)
    squares = gaussian(squares, sigma, spacing) + _DAMPING * squares[inside].mean() + 1e-6
    values, residual = image.take(index), np.zeros(image.shape, np.float32)
    for _ in range(iterations):
        residual.put(index, values - ndi.map_coordinates(drawn, in_template(), order=1))
        for shift, slope in zip(shifts, gradient, strict=True):
            shift += _STEP_SIZE * gaussian(residual * slope, sigma, spacing) / squares
            shift[...] = gaussian(shift, _SMOOTHING * sigma, spacing)
