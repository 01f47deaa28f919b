"""A healthy head in template mm: the ICBM152 brain, in a skull, scalp, face and neck."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.phantom.materials import Material
from napari_brainseg.core.registration.template import read_map, template

# Heights above the brain's surface, in mm, at which each layer ends.
FLUID_MM = 2.0
_INNER_TABLE_MM, _MARROW_MM, _SKULL_MM, _SCALP_MM = 4.2, 6.2, 8.5, 15.0
# Depths below the skin's surface.
_SKIN_MM, _FAT_MM = 1.5, 5.0
_FATTY = 1.2  # Muscle is fat where a random field of unit variance is above this.

# Ellipsoids as (centre, radii), mirrored in the midline.
_FACE = ((0, 28, -58), (66, 60, 68))
_NECK = ((0, -38, -95), (62, 66, 85))
_NOSE = ((0, 82, -62), (12, 20, 28))
_ORBIT = ((30, 50, -38), (18, 29, 16))
_EYE = ((32, 62, -38), (12, 12, 12))
_AIRWAYS = (((6, 48, -64), (5, 38, 20)), ((27, 48, -74), (13, 17, 15)))

# The template fades out in its lowest slices; repeating this one continues the spinal cord.
_LOWEST_MM = -66

_fine_map = cache(read_map)


class HeadSurfaces(NamedTuple):
    """Heights in mm above each surface, negative inside it."""

    brain: Image
    skin: Image
    orbit: Image
    eye: Image
    airway: Image


def _sample_template(image: NDArray[Any], affine: Image, points: Image) -> Image:
    coordinates = (points[0], points[1], np.maximum(points[2], _LOWEST_MM))
    index = [(mm - affine[axis, 3]) / affine[axis, axis] for axis, mm in enumerate(coordinates)]
    return ndi.map_coordinates(image, index, np.float32, order=1, mode="nearest")


def _ellipsoid(points: Image, centre: tuple[int, ...], radii: tuple[int, ...]) -> Image:
    mirrored = (np.abs(points[0]), points[1], points[2])
    squares = (((mm - c) / r) ** 2 for mm, c, r in zip(mirrored, centre, radii, strict=True))
    return (np.sqrt(sum(squares)) - 1) * min(radii)


def surfaces(points: Image, spacing: tuple[float, ...]) -> HeadSurfaces:
    """The head's surfaces at a (3, M, N, P) lattice of points."""
    brain = -_sample_template(template().maps["depth"], template().affine, points)
    # Bone and skin do not follow the brain's folds.
    bodies = [gaussian(brain, 4.0, spacing) - _SCALP_MM]
    bodies += [_ellipsoid(points, *body) for body in (_FACE, _NECK, _NOSE)]
    blend_mm = 3
    skin = -blend_mm * np.log(sum(np.exp(body / -blend_mm) for body in bodies))
    airway = np.minimum(*(_ellipsoid(points, *each) for each in _AIRWAYS))
    return HeadSurfaces(brain, skin, _ellipsoid(points, *_ORBIT), _ellipsoid(points, *_EYE), airway)


def coverings(heights: HeadSurfaces, texture: Image) -> NDArray[np.uint8]:
    """The material of each voxel, with fluid wherever the brain lies."""
    in_head = heights.skin < 0
    layers = (
        (Material.MUSCLE, in_head),
        (Material.FAT, in_head & ((heights.skin > -_FAT_MM) | (texture > _FATTY))),
        (Material.FAT, in_head & (heights.orbit < 0)),
        (Material.AIR, (heights.airway < 2 * texture) & (heights.skin < -_FAT_MM)),
        (Material.SKIN, in_head & (heights.skin > -_SKIN_MM)),
        (Material.BONE, heights.brain < _SKULL_MM),
        (Material.MARROW, heights.brain < _MARROW_MM + 0.6 * texture),
        (Material.BONE, heights.brain < _INNER_TABLE_MM),
        (Material.CSF, (heights.brain < FLUID_MM) | (heights.eye < 0)),
    )
    materials = np.zeros(in_head.shape, dtype=np.uint8)
    for material, where in layers:
        np.copyto(materials, np.uint8(material), where=where)
    return materials


def tissue_shares(points: Image) -> Image:
    """The (materials, n) shares of fluid, grey and white matter at (3, n) points in the skull."""
    grey, white = (_sample_template(*_fine_map(name), points) / 255 for name in ("gm", "wm"))
    # An average of many brains is blurred and its sulci are shallow; one brain's are neither.
    tissues = np.square([1.5 * np.maximum(1 - grey - white, 0), grey, white])
    shares = np.zeros((Material.LESION + 1, len(grey)), dtype=np.float32)
    shares[Material.CSF : Material.WHITE + 1] = tissues / tissues.sum(axis=0)
    return shares
