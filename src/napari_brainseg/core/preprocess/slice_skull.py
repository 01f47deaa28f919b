"""The brain in a single slice of any plane and contrast."""

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head
from napari_brainseg.core.morphology import fill_holes
from napari_brainseg.core.preprocess.slice_outline import head_outline
from napari_brainseg.core.preprocess.slice_polar import Rays, best_ring
from napari_brainseg.core.preprocess.slice_view import MM, view_of
from napari_brainseg.core.smoothing import gaussian

RAYS = 120
REACH_MM = 125
STIFFNESS = 0.006
JUMP_MM = 6
# Brightness as a share of the brain's own.
BONE, FAT = 0.45, 1.35
SCALP_MM = 6
SCALP_AND_SKULL_MM = 12
DEEP_MM = 20


def slice_brain(head: Head) -> Mask:
    """The brain in a slice, with any tumour in it. A slice without a skull is left whole.

    Raises `InputError` if the picture is plainly no head.
    """
    return head.remember("slice brain", lambda: _find_brain(head))


def _find_brain(head: Head) -> Mask:
    outline = head_outline(head.lead, head.spacing)
    if outline.fault:
        raise InputError(
            f"The image does not look like a slice of a head: {outline.fault}. Check that it is "
            "the right file, or give a brain mask."
        )
    view = view_of(head, outline.inside)
    image = view.take(head.lead) - outline.air
    depth = ndi.distance_transform_edt(np.pad(view.take(outline.inside) > 0.5, 1))[1:-1, 1:-1]
    even = _even_tissue(image, depth)
    image /= np.median(image[even])
    # A face or neck is as bright as brain but less even, so it hardly draws the centre.
    centre = ndi.center_of_mass(even * gaussian(even, 15, MM) ** 2)
    worth = _worth(image, depth, even)
    for _ in range(2):
        rays = Rays(np.array(centre), np.arange(float(REACH_MM)), RAYS)
        gain = _edge(rays.sample(image * (depth > 0))) + np.cumsum(
            rays.sample(worth, -0.02), axis=1
        )
        gain -= 0.3 * np.clip(1 - rays.sample(depth) / SCALP_MM, 0, 1)
        within = rays.depth(best_ring(gain, STIFFNESS, JUMP_MM), view.shape)
        centre = ndi.center_of_mass(within > -1)
    brain = (view.give(within, -1) > -0.5) & outline.inside
    signal = fill_holes(head.lead > head.lead.min())
    # Stripping leaves a constant background, and no layer of bone or fat under the surface.
    if signal.sum() < min(1.3 * outline.inside.sum(), 0.85 * signal.size):
        unlike_brain = ndi.mean(
            (image < BONE) | (image > FAT),
            depth.astype(int),
            np.arange(3, min(16, int(depth.max()))),
        )
        if brain.sum() > 0.9 * signal.sum() or unlike_brain.max(initial=0) < 0.3:
            return signal
    return brain


def _even_tissue(image: Image, depth: Image) -> Mask:
    """The smoother half of the deep tissue, which is mostly brain."""
    roughness = gaussian(np.hypot(*np.gradient(gaussian(image, 1, MM))), 3, MM)
    deep = depth > 0.2 * depth.max()
    tissue = deep & (image > 0.5 * max(image[deep].mean(), 0))
    return tissue & (roughness <= np.median(roughness[tissue]))


def _worth(image: Image, depth: Image, even: Mask) -> Image:
    """What an outline gains by each millimetre that it takes in."""
    bright = np.where(depth < SCALP_AND_SKULL_MM, -4, 0)
    # A face is ragged, but so is a tumour: it neither pays nor costs, and the edges decide.
    detail = gaussian(np.abs(image - gaussian(image, 3, MM)), 4, MM)
    ragged = (detail > 1.5 * np.median(detail[even]) + 0.02) & (depth > DEEP_MM)
    return 0.006 * np.select(
        [depth == 0, image < BONE, image > FAT, ragged], [-3, -1, bright, 0], 1
    )


def _edge(polar: Image) -> Image:
    """The fall from thick tissue into darkness. The scalp is too thin to count as tissue."""
    tissue = np.clip(polar, 0.3, 0.9)
    across_sulci = ndi.uniform_filter1d(tissue, 3, axis=0, mode="wrap")
    behind = ndi.minimum_filter1d(across_sulci, 13, axis=1, origin=6)
    ahead = np.roll(ndi.minimum_filter1d(tissue, 3, axis=1, origin=-1), -1, axis=1)
    return np.maximum(behind - ahead, -0.05)
