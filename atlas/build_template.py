"""Rebuild the 2 mm template from the 1 mm maps that nilearn ships.

    python atlas/build_template.py

Its terms are in ``template-licence.txt``, beside the output.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.registration.template import FILE, STEPS, read_map
from napari_brainseg.core.registration.transforms import rescaling

# Odd sizes keep a plane of voxels on the midline.
_SHAPE = (99, 117, 95)
_PADDING = 8


def exact_maps() -> tuple[dict[str, Image], Image]:
    """The maps before they are halved and rounded, and their affine."""
    t1, affine = read_map("t1")
    affine = affine @ rescaling(t1.shape, _SHAPE)
    affine[:3, 3] -= _PADDING * np.diag(affine)[:3]
    grey, white = (_shrunk(read_map(name)[0]) / 255 for name in ("gm", "wm"))
    brain = _shrunk(t1 > 0)
    depth = _depth(brain, tuple(np.diag(affine)[:3].tolist()))
    return {"grey": grey, "white": white, "brain": brain, "depth": depth}, affine


def _shrunk(fine: Image | Mask) -> Image:
    return np.pad(np.ascontiguousarray(resample(fine, _SHAPE)), _PADDING)


def _depth(brain: Image, spacing: Spacing) -> Image:
    # Exact distances matter only near the surface, where the smoothed mask gives them.
    shape = tuple(size // 2 | 1 for size in brain.shape)
    steps = np.multiply(spacing, brain.shape) / shape
    inside = resample(brain, shape) > 0.5
    within, beyond = (ndi.distance_transform_edt(side, steps) for side in (inside, ~inside))
    far = resample(within - beyond - np.where(inside, 1, -1) * steps.mean() / 3, brain.shape)
    sigma = 2.0
    soft = np.clip(gaussian(brain, sigma, spacing), 1e-4, 1 - 1e-4)
    near = np.log(soft / (1 - soft)) * sigma / 1.7
    trust = 4 * soft * (1 - soft)
    return trust * near + (1 - trust) * gaussian(far, sigma, spacing)


def _stored(name: str, exact: Image) -> NDArray[np.int16]:
    # Coarser steps would change which points the registration uses.
    return np.rint(exact[len(exact) // 2 :] * STEPS[name]).astype(np.int16)


if __name__ == "__main__":
    maps, affine = exact_maps()
    np.savez_compressed(FILE, affine=affine, **{name: _stored(name, maps[name]) for name in maps})
