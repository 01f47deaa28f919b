"""The brain in a single slice of any plane and contrast."""

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.slice_outline import check_is_head, outline_of_head
from napari_brainseg.core.anatomy.slice_polar import Rays, best_ring
from napari_brainseg.core.anatomy.slice_view import MM, crop_of, lead_on_dark
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.histogram import constant_background
from napari_brainseg.core.ndimage.morphology import depth_of, dilate, fill_holes
from napari_brainseg.core.ndimage.smoothing import gaussian

RAYS = 120
REACH_MM = 125
# Weights, against the edge from brain to bone, which scores up to 0.6 on each ray.
PER_MM = STIFFNESS = 0.006
JUMP_MM = 6
# Brightness as a share of the brain's own.
BONE, FAT = 0.45, 1.35
# The rim of a cystic tumour is thinner.
FAT_MM = 7
SCALP_MM = 6
SCALP_AND_SKULL_MM = 12
DEEP_MM = 20
VENTRICLES_MM = 45
BESIDE_MM = 2  # how far beyond the brain's convex hull a meningioma is sought
_LEAST_ENCLOSED = 0.6  # of the uniform tissue, by a ring that holds the whole brain
# A stripped slice's signal is less than these shares of the head's outline and of the picture.
_STRIPPED_OF_HEAD, _STRIPPED_OF_PICTURE = 1.3, 0.85
_ALL_BRAIN = 0.9  # of the signal
_SKULL_EDGE = 0.2  # A stronger edge has a cost if the ring lies beyond it.
_LAYER_SHARE = 0.3  # of the pixels at one depth are bone or fat, in a whole head
_DEEP_SHARE = 0.2  # of the greatest depth, which leaves out the scalp and skull
# Detail is rough above this multiple of the uniform tissue's, plus this share of the brain's level.
_ROUGH_FACTOR, _ROUGH_FLOOR = 1.5, 0.02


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
    view = crop_of(head, outline.inside)
    image = view.take(lead) - outline.air
    depth = depth_of(view.take(outline.inside) > 0.5, MM)
    uniform = _uniform_tissue(image, depth)
    image /= np.median(image[uniform])
    # A face or neck is as bright as brain but less uniform, so it has little weight in the centre.
    region_score = _region_score(image, depth, uniform)
    within = _within_ring(image, depth, region_score, uniform * gaussian(uniform, 15, MM) ** 2)
    if np.mean(within[uniform] > 0) < _LEAST_ENCLOSED:
        # The ring has closed round one hemisphere or a mass, so fluid must not stop it.
        region_score = np.where(depth > DEEP_MM, 2 * PER_MM, region_score)
        within = _within_ring(image, depth, region_score, depth)
    brain = (view.give(within, -1) > -0.5) & outline.inside

    background = constant_background(head.lead)
    signal = fill_holes(head.lead != (lead.min() if background is None else background))
    # Stripping leaves a constant background right up to the brain.
    most = min(_STRIPPED_OF_HEAD * outline.inside.sum(), _STRIPPED_OF_PICTURE * signal.size)
    has_no_air = signal.sum() < most
    if has_no_air and (brain.sum() > _ALL_BRAIN * signal.sum() or not _has_layers(image, depth)):
        return signal
    return brain if brain.any() else outline.inside


def _within_ring(image: Image, depth: Image, region_score: Image, weights: Image | Mask) -> Image:
    """Each pixel's depth inside the best ring, sought from the centre of mass of `weights`."""
    for _ in range(2):
        rays = Rays(np.array(ndi.center_of_mass(weights)), np.arange(float(REACH_MM)), RAYS)
        polar, far = rays.sample(image * (depth > 0)), rays.radii > VENTRICLES_MM
        edge = _edge(polar)
        # Beyond the ventricles, a strong edge on the way out was probably the skull.
        crossed = 0.1 * np.maximum(edge - _SKULL_EDGE, 0) * far
        # Fat beyond bone is an orbit or marrow, though it is as bright as a tumour.
        fat = ndi.grey_opening(polar, (1, FAT_MM)) > FAT
        crossed += 3 * PER_MM * fat * np.logical_or.accumulate(far & (polar < BONE), axis=1)
        in_scalp = 0.3 * np.clip(1 - rays.sample(depth) / SCALP_MM, 0, 1)
        enclosed = np.cumsum(rays.sample(region_score, -3 * PER_MM) - crossed, axis=1)
        within = rays.depth(best_ring(edge + enclosed - in_scalp, STIFFNESS, JUMP_MM), image.shape)
        weights = within > -1
    return within


def _has_layers(image: Image, depth: Image) -> bool:
    """Whether a layer of bone or fat lies under the surface."""
    layers = np.arange(3, min(16, int(depth.max())))
    shares = ndi.mean((image < BONE) | (image > FAT), depth.astype(int), layers)
    return bool(shares.max(initial=0) >= _LAYER_SHARE)


def _uniform_tissue(image: Image, depth: Image) -> Mask:
    """The smoother half of the deep tissue, which is mostly brain."""
    roughness = gaussian(np.hypot(*np.gradient(gaussian(image, 1, MM))), 3, MM)
    deep = depth > _DEEP_SHARE * depth.max()
    tissue = deep & (image > 0.5 * max(image[deep].mean(), 0))
    return tissue & (roughness <= np.median(roughness[tissue]))


def _region_score(image: Image, depth: Image, uniform: Mask) -> Image:
    """Each pixel's score per mm for lying inside the outline."""
    bright = np.where(depth < SCALP_AND_SKULL_MM, -4, 0)
    # Rough areas have no weight, since both a face and a tumour are rough.
    detail = gaussian(np.abs(image - gaussian(image, 3, MM)), 4, MM)
    limit = _ROUGH_FACTOR * np.median(detail[uniform]) + _ROUGH_FLOOR
    rough = (detail > limit) & (depth > DEEP_MM)
    return PER_MM * np.select(
        [depth == 0, image < BONE, image > FAT, rough], [-3, -1, bright, 0], 1
    )


def _edge(polar: Image) -> Image:
    """The fall from thick tissue into darkness. The scalp is too thin to count as tissue."""
    tissue = np.clip(polar, 0.3, 0.9)
    across_sulci = ndi.uniform_filter1d(tissue, 3, axis=0, mode="wrap")
    behind = ndi.minimum_filter1d(across_sulci, 13, axis=1, origin=6)
    ahead = np.roll(ndi.minimum_filter1d(tissue, 3, axis=1, origin=-1), -1, axis=1)
    return np.maximum(behind - ahead, -0.05)
