"""The brain in a single slice of any plane and contrast."""

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.slice_outline import check_is_head, outline_of_head
from napari_brainseg.core.anatomy.slice_polar import Rays, best_ring
from napari_brainseg.core.anatomy.slice_view import MM, lead_on_dark, view_of
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.histogram import constant_background
from napari_brainseg.core.ndimage.morphology import depth_of, dilate, fill_holes
from napari_brainseg.core.ndimage.smoothing import gaussian

RAYS = 120
REACH_MM = 125
# Weights against the fall from brain to bone, which is worth up to 0.6 on each ray.
PER_MM = 0.006
STIFFNESS = 0.006
JUMP_MM = 6
# Brightness as a share of the brain's own.
BONE, FAT = 0.45, 1.35
# The rim of a cystic tumour is thinner.
FAT_MM = 7
SCALP_MM = 6
SCALP_AND_SKULL_MM = 12
DEEP_MM = 20
VENTRICLES_MM = 45
BESIDE_MM = 2


def slice_brain(head: Head) -> Mask:
    """The brain in a slice, with any tumour in it. A slice without a skull is left whole.

    Raises `InputError` if the picture is plainly no head.
    """
    return head.remember("slice brain", lambda: _find_brain(head))


def with_masses_beside(head: Head) -> Mask:
    """The brain and, on T1ce, its hollows, where a meningioma or the pituitary may lie."""
    brain, lead = slice_brain(head), lead_on_dark(head)
    if head.contrast != "t1ce":
        return brain
    from skimage.morphology import convex_hull_image

    return brain | (dilate(convex_hull_image(brain), BESIDE_MM, head.spacing) & (lead > lead.min()))


def _find_brain(head: Head) -> Mask:
    check_is_head(head)
    lead, outline = lead_on_dark(head), outline_of_head(head)
    view = view_of(head, outline.inside)
    image = view.take(lead) - outline.air
    depth = depth_of(view.take(outline.inside) > 0.5, MM)
    even = _even_tissue(image, depth)
    image /= np.median(image[even])
    # A face or neck is as bright as brain but less even, so it hardly draws the centre.
    worth = _worth(image, depth, even)
    within = _within_ring(image, depth, worth, even * gaussian(even, 15, MM) ** 2)
    if np.mean(within[even] > 0) < 0.6:
        # The ring has closed round one hemisphere or a mass, so fluid must not stop it.
        worth = np.where(depth > DEEP_MM, 2 * PER_MM, worth)
        within = _within_ring(image, depth, worth, depth)
    brain = (view.give(within, -1) > -0.5) & outline.inside

    background = constant_background(head.lead)
    signal = fill_holes(head.lead != (lead.min() if background is None else background))
    # Stripping leaves a constant background right up to the brain.
    has_no_air = signal.sum() < min(1.3 * outline.inside.sum(), 0.85 * signal.size)
    if has_no_air and (brain.sum() > 0.9 * signal.sum() or not _has_layers(image, depth)):
        return signal
    return brain if brain.any() else outline.inside


def _within_ring(image: Image, depth: Image, worth: Image, pull: Image | Mask) -> Image:
    """Each pixel's depth inside the best ring, sought from the centre of mass of `pull`."""
    for _ in range(2):
        rays = Rays(np.array(ndi.center_of_mass(pull)), np.arange(float(REACH_MM)), RAYS)
        polar, far = rays.sample(image * (depth > 0)), rays.radii > VENTRICLES_MM
        edge = _edge(polar)
        # Beyond the ventricles, a strong edge on the way out was probably the skull.
        crossed = 0.1 * np.maximum(edge - 0.2, 0) * far
        # Fat beyond bone is an orbit or marrow, though it is as bright as a tumour.
        fat = ndi.grey_opening(polar, (1, FAT_MM)) > FAT
        crossed += 3 * PER_MM * fat * np.logical_or.accumulate(far & (polar < BONE), axis=1)
        in_scalp = 0.3 * np.clip(1 - rays.sample(depth) / SCALP_MM, 0, 1)
        taken_in = np.cumsum(rays.sample(worth, -3 * PER_MM) - crossed, axis=1)
        within = rays.depth(best_ring(edge + taken_in - in_scalp, STIFFNESS, JUMP_MM), image.shape)
        pull = within > -1
    return within


def _has_layers(image: Image, depth: Image) -> bool:
    """Whether a layer of bone or fat lies under the surface."""
    layers = np.arange(3, min(16, int(depth.max())))
    shares = ndi.mean((image < BONE) | (image > FAT), depth.astype(int), layers)
    return bool(shares.max(initial=0) >= 0.3)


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
    return PER_MM * np.select(
        [depth == 0, image < BONE, image > FAT, ragged], [-3, -1, bright, 0], 1
    )


def _edge(polar: Image) -> Image:
    """The fall from thick tissue into darkness. The scalp is too thin to count as tissue."""
    tissue = np.clip(polar, 0.3, 0.9)
    across_sulci = ndi.uniform_filter1d(tissue, 3, axis=0, mode="wrap")
    behind = ndi.minimum_filter1d(across_sulci, 13, axis=1, origin=6)
    ahead = np.roll(ndi.minimum_filter1d(tissue, 3, axis=1, origin=-1), -1, axis=1)
    return np.maximum(behind - ahead, -0.05)
