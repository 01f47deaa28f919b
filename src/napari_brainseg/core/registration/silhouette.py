"""The foreground of an (M, N[, P]) image, from which registration starts. Spacing is in mm."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.histogram import constant_background
from napari_brainseg.core.ndimage.morphology import bounding_box

_FAINTEST_TISSUE = 0.25  # of the way from air to typical tissue
_DARKER_THAN_BACKGROUND = 0.1  # the share of the head that must be darker
_LAYER_MM = 3.0
_SKULL_LAYERS = range(1, 6)  # the layers below the surface in which bone is sought
_DIP = 0.78  # of a shallower layer's brightness
_DARK = 0.4  # of the way from air to tissue
_LEAST_PIECE = 0.05  # of the largest


@dataclass(frozen=True, eq=False)
class Silhouette:
    """A head or brain as one solid shape, with the intensities of air and of typical tissue."""

    solid: Mask
    air: float
    tissue: float


def on_dark_background(image: Image) -> Image:
    """The image, with a constant background that is not its darkest part moved down to that."""
    background = constant_background(image)
    if background is None:
        return image
    sparse = image[(slice(None, None, 2),) * image.ndim]
    content = sparse[sparse != background]
    if not content.size or np.mean(content < background) < _DARKER_THAN_BACKGROUND:
        return image
    return np.where(image == background, np.percentile(content, 0.2).astype(image.dtype), image)


def silhouette_of(image: Image) -> Silhouette:
    """The largest bright object in a small (M, N[, P]) image with a dark background."""
    low, high = np.percentile(image, [2, 99.5])
    bright = image > image.clip(low, high).mean()
    if not bright.any() or bright.all():
        return Silhouette(np.ones(image.shape, bool), float(low), float(low) + 1)
    air, tissue = float(np.percentile(image[~bright], 40)), float(np.median(image[bright]))
    parts, _ = ndi.label(image > air + _FAINTEST_TISSUE * (tissue - air))
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    # A dark skull can part the scalp from the brain, so every large piece counts.
    return Silhouette(_enclosed((sizes > _LEAST_PIECE * sizes.max())[parts]), air, tissue)


def shows_skull(image: Image, outline: Silhouette, spacing: Spacing) -> bool:
    """Whether an (M, N[, P]) image has a dark layer a few mm deep, as a whole head does."""
    if outline.solid.all():
        return True
    box = bounding_box(outline.solid, max(spacing), spacing)
    depth, image = ndi.distance_transform_edt(outline.solid[box], spacing), image[box]
    layers = np.ceil(depth / _LAYER_MM - 0.01) - 1
    shades = [image[layers == layer] - outline.air for layer in _SKULL_LAYERS]
    profile = np.array([np.percentile(shade, 25) for shade in shades if shade.size])
    dips = profile < _DIP * np.maximum.accumulate(profile)
    return bool(dips.any() or (profile[1:] < _DARK * (outline.tissue - outline.air)).any())


def _enclosed(mask: Mask) -> Mask:
    """What lies between parts of the mask along two axes. This fills a head that is cut open."""
    votes = np.zeros(mask.shape, np.uint8)
    for axis in range(mask.ndim):
        before = np.logical_or.accumulate(mask, axis)
        after = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
        votes += before & after
    return votes >= 2
