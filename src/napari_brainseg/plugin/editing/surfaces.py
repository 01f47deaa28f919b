"""Labels and the brain as one mesh of see-through surfaces."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy
import skimage
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.ndimage.morphology import bounding_box, fill_holes
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.files.legend import rgb_of

# These were set by eye.
_BRAIN = (0.92, 0.94, 1.0, 0.3)
_OPACITIES = (1.0, 0.33, 0.24)  # Of a label with no other, one other and more others inside it.
_CELLS_ALONG = 64  # A larger label is drawn from coarser voxels, to turn smoothly with no GPU.
_BLUR = 0.6  # In voxels. It hides their steps.
_LEVEL = 0.4  # Under a half, since blurring thins what is small.


class Mesh(NamedTuple):
    """(n, 3) vertices in voxels, (m, 3) triangles of them, and (n, 4) colours from 0 to 1."""

    vertices: Image
    faces: NDArray[np.intp]
    colours: Image


def brain_mesh(brain: Mask, spacing: Spacing) -> Mesh:
    return _surface(fill_holes(brain), spacing, _BRAIN)


def label_meshes(labels: Labels, colours: Mapping[int, str], spacing: Spacing) -> list[Mesh]:
    """One for each label that is present. Those that enclose others come last, and are fainter."""
    around = bounding_box(labels, 0, spacing)
    corner, labels = [side.start for side in around], labels[around]
    masks = {value: mask for value in colours if (mask := labels == value).any()}
    boxes = {
        value: np.array([(x.start, x.stop) for x in bounding_box(mask, 0, spacing)])
        for value, mask in masks.items()
    }
    # By depth, since a few stray voxels can make a core's box larger than its rim's.
    depth = scipy.ndimage.distance_transform_cdt(np.pad(labels != 0, 1))[1:-1, 1:-1, 1:-1]
    order = sorted(masks, key=lambda value: -depth[masks[value]].mean())
    cores = {
        value: np.array(scipy.ndimage.maximum_position(depth * masks[value])) + 0.5
        for value in order
    }
    meshes = []
    for place, value in enumerate(order):
        low, high = boxes[value].T
        enclosed = sum(bool(((low < cores[x]) & (cores[x] < high)).all()) for x in order[:place])
        opacity = _OPACITIES[min(enclosed, len(_OPACITIES) - 1)]
        mesh = _surface(masks[value], spacing, (*np.divide(rgb_of(colours[value]), 255), opacity))
        meshes.append(mesh._replace(vertices=mesh.vertices + corner))
    return sorted(meshes, key=lambda mesh: -mesh.colours[:, 3].max(initial=0))


def _surface(mask: Mask, spacing: Spacing, colour: Sequence[float]) -> Mesh:
    box = bounding_box(mask, 0, spacing)
    size = np.multiply(mask[box].shape, spacing)
    cells = np.minimum(mask[box].shape, np.ceil(size / size.max() * _CELLS_ALONG)).astype(int)
    density = gaussian(np.pad(resample(mask[box], cells.tolist()), 2), _BLUR, (1.0,) * 3)
    if not density.any():
        return Mesh(np.empty((0, 3)), np.empty((0, 3), int), np.empty((0, 4)))
    vertices, faces, *_ = skimage.measure.marching_cubes(density, _LEVEL * density.max())
    vertices = (vertices - 1.5) * (mask[box].shape / cells) - 0.5 + [x.start for x in box]
    return Mesh(vertices, faces, np.tile(colour, (len(vertices), 1)))


def joined(meshes: Sequence[Mesh]) -> Mesh:
    """One mesh that draws these in turn, each over those before it.

    A see-through one is first drawn invisibly. That fills the depth buffer, so that only its
    nearest side is then blended in, whatever the order of its triangles.
    """
    passes = []
    for mesh in meshes:
        if (mesh.colours[:, 3] < 1).any():
            passes.append(mesh._replace(colours=mesh.colours * (1, 1, 1, 0)))
        passes.append(mesh)
    starts = np.cumsum([0, *(len(each.vertices) for each in passes)])
    return Mesh(
        np.concatenate([each.vertices for each in passes]),
        np.concatenate([each.faces + start for each, start in zip(passes, starts, strict=False)]),
        np.concatenate([each.colours for each in passes]),
    )
