"""A deformable fit of the template, which puts a structure in the same place in every head."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.template import template
from napari_brainseg.core.arrays import Image
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.progress import announce
from napari_brainseg.core.teach.model_input import ModelInput

# How many working voxels make one, the rounds, and the mm over which each step is averaged.
_LEVELS = ((3, 20, 8.0), (2, 10, 5.0), (1, 2, 3.5))
_STIFFNESS, _STEP = 0.55, 1.5
# Each tissue's intensity is taken where the template's share of it is above this percentile.
_PUREST = {"grey": 85, "white": 85, "csf": 98.5}


def warped(inputs: ModelInput) -> ModelInput:
    """A volume's view with its `shifts`, found by local least squares from coarse to fine."""
    announce("Deforming the template")
    shifts = np.zeros((3, 1, 1, 1), np.float32)
    for step, rounds, sigma in _LEVELS:
        shape = tuple(max(2, size // step) for size in inputs.grid.share.shape)
        shifts = np.array([resample(each, shape) for each in shifts])
        _improve(shifts, inputs, rounds, sigma)
    return replace(inputs, shifts=inputs.to_template_axes(shifts))


def _improve(shifts: Image, inputs: ModelInput, rounds: int, sigma: float) -> None:
    """Move the (3, ...) `shifts`, in mm along the view's axes, towards a better match."""
    grid, model, shape = inputs.grid, template(), shifts.shape[1:]
    spacing = tuple((np.multiply(grid.spacing, grid.share.shape) / shape).tolist())
    share = resample(grid.share, shape)
    inside = share >= min(0.5, share.max())
    image = resample(inputs.contrasts[inputs.anatomical].image * grid.share, shape)
    image = image / share.clip(0.1)
    index, voxels = np.flatnonzero(inside), np.array(np.nonzero(inside), np.float32)
    matrix = np.linalg.solve(model.affine, inputs.affine(shape)).astype(np.float32)

    def in_template() -> Image:
        moved = voxels + shifts.reshape(3, -1).take(index, 1) / np.array(spacing, "f4")[:, None]
        return matrix[:3, :3] @ moved + matrix[:3, 3:]

    # The template is drawn in this head's own intensities, so that any contrast serves.
    nearest = tuple(np.rint(in_template()).astype(int))
    cells = np.ravel_multi_index(nearest, model.maps["csf"].shape, "clip")
    levels = {}
    for name, percentile in _PUREST.items():
        tissue = model.maps[name].take(cells)
        levels[name] = np.median(image.take(index[tissue >= np.percentile(tissue, percentile)]))
    drawn = sum(level * model.maps[name] for name, level in levels.items())
    drawn += levels["csf"] * (1 - model.maps["brain"])
    image = np.where(inside, image.clip(min(levels.values()), max(levels.values())), levels["csf"])

    gradient = np.array(np.gradient(image, *spacing), np.float32) * inside
    strength = np.square(gradient).sum(axis=0)
    strength = gaussian(strength, sigma, spacing) + 0.1 * strength[inside].mean() + 1e-6
    values, residual = image.take(index), np.zeros(shape, np.float32)
    for _ in range(rounds):
        residual.put(index, values - ndi.map_coordinates(drawn, in_template(), order=1))
        for shift, slope in zip(shifts, gradient, strict=True):
            shift += _STEP * gaussian(residual * slope, sigma, spacing) / strength
            shift[...] = gaussian(shift, _STIFFNESS * sigma, spacing)
