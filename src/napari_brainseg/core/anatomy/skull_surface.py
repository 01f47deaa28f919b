"""Moves the registered template's surface onto the edge of the brain in a whole head.

The intensity profile along each node's normal is searched for the edge from tissue to dark bone.
Scores are averaged over neighbours, so the surface cannot leak into an eye or the neck.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage as ndi
from scipy import sparse
from scipy.spatial import KDTree

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.registration.sampling import sample_world
from napari_brainseg.core.registration.silhouette import silhouette_of
from napari_brainseg.core.registration.template import template
from napari_brainseg.core.registration.transforms import rescaling, voxel_size

# Lengths are in the template's mm, and intensities are shares of the brain's level.
_OFFSETS = np.arange(-18, 15, dtype=np.float32)  # along the normals
_EDGE_MM = 3  # half the edge filter's width
_SOLID_TISSUE, _BRIGHTEST = 0.9, 1.3  # where profiles are clipped: for edges, and for valleys
_SURELY_INSIDE_MM = -10
_CROSSING_COST = 2.0  # per unit of depth of a valley that is crossed
_THINNEST_COVER, _COVER_COST = 0.7, 0.3  # of the usual distance to the skin; per mm less
# Each round: how often scores are averaged over neighbours, and the sigma of a node's move.
_ROUNDS = ((12, 7.0), (4, 4.5), (1, 3.0))
_INVERSE_TEMPERATURE = 30  # of the softmax over offsets
_FLUID = (1.4, 2.0)  # the intensities of no CSF and of pure CSF, on T2
_FLUID_MM = 6  # the thickness of the layer in which it is measured
_NODE_DEPTH_MM = 1.8  # Voxels this near the surface give nodes: about half the nodes' spacing.


@dataclass(frozen=True, eq=False)
class Surface:
    """Nodes about 4 mm apart, their outward normals, and a matrix that averages neighbours."""

    points: Image
    normals: Image
    averaging: sparse.csr_array

    def rays(self, offsets: Image) -> Image:
        """The points at (n,) or (nodes, n) distances along the normals."""
        return self.points[:, None] + self.normals[:, None] * offsets[..., None]


@cache
def template_surface() -> Surface:
    model = template()
    depth = model.maps["depth"]
    index = np.argwhere(np.abs(depth[1::2, ::2, ::2]) < _NODE_DEPTH_MM) * 2 + (1, 0, 0)
    smooth = gaussian(depth, 3.0, model.spacing)
    normals = np.stack(
        [smooth[*(index - step).T] - smooth[*(index + step).T] for step in np.eye(3, dtype=int)], 1
    )
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-6
    points = index * model.spacing + model.affine[:3, 3] + normals * depth[*index.T][:, None]
    # The two banks of a fissure are close, but face each other.
    tree = KDTree(np.hstack([points, 5 * normals]))
    near = tree.sparse_distance_matrix(tree, 8.0, output_type="ndarray")
    weights = np.exp(-0.5 * (near["v"] / 4.0) ** 2)
    weights /= np.bincount(near["i"], weights)[near["i"]]
    averaging = sparse.csr_array((weights.astype(np.float32), (near["i"], near["j"])))
    return Surface(points, normals, averaging)


def fitted_depth(image: Image, coarse: Image, to_template: Image, *, bright_fluid: bool) -> Image:
    """The depth in mm below the brain's edge, negative outside it, on the grid of `coarse`.

    Parameters
    ----------
    image : (M, N, P) ndarray
        A whole head, with air at 0 and the brain at about 1.
    coarse : ndarray
        The same at about 3 mm.
    to_template : (4, 4) ndarray
        From the voxel indices of `coarse` to template mm.
    bright_fluid : bool
        Whether CSF is bright, as on T2.
    """
    surface, steps = template_surface(), voxel_size(to_template)
    rays = surface.rays(_OFFSETS)
    profiles = sample_world(image, to_template @ rescaling(coarse.shape, image.shape), rays)
    cover = sample_world(
        ndi.distance_transform_edt(silhouette_of(coarse).solid, steps), to_template, rays
    )
    # Where thick slices blur the skull away, its place is still known from the skin.
    least_cover = _THINNEST_COVER * np.percentile(cover[:, _OFFSETS == 0], 30)
    scores = (
        _edge_strength(profiles)
        - _CROSSING_COST
        * _valleys_crossed(surface.averaging @ (surface.averaging @ profiles.clip(0, _BRIGHTEST)))
        - _COVER_COST * np.maximum(least_cover - cover, 0)
    )
    shifts = _best_shifts(scores.astype(np.float32), surface.averaging)
    if bright_fluid:
        shifts -= np.clip(surface.averaging @ _fluid_thickness(profiles, shifts), 0, 4)
    return depth_below(shifts, to_template, coarse.shape)


def depth_below(shifts: Image, to_template: Image, shape: tuple[int, ...]) -> Image:
    """The depth in mm below the template's surface, once each node has moved out by its shift."""
    surface, steps = template_surface(), voxel_size(to_template)
    points = surface.points + surface.normals * shifts[:, None]
    nodes = apply_affine(np.linalg.inv(to_template), points).T
    cells = np.ravel_multi_index(tuple(np.round(nodes).astype(int)), shape, mode="clip")
    total, count = (
        gaussian(sums, 3.0, steps) + 0.05 * gaussian(sums, 8.0, steps)
        for sums in (
            np.bincount(cells, each, math.prod(shape)).reshape(shape) for each in (shifts, None)
        )
    )
    return template().warped("depth", to_template, shape) + total / (count + 1e-7)


def _edge_strength(profiles: Image) -> Image:
    """The fall in intensity at each offset, compressed so that skin does not outweigh skull."""
    kernel = np.array([1] * _EDGE_MM + [0] + [-1] * _EDGE_MM) / _EDGE_MM
    fall = ndi.correlate1d(np.clip(profiles / _SOLID_TISSUE, 0, 1), kernel, mode="nearest")
    return np.sign(fall) * np.abs(fall) ** 0.7


def _valleys_crossed(profiles: Image) -> Image:
    """The deepest valley on the way out to each offset: bone, once sulci are averaged out."""
    start = profiles[:, _OFFSETS == _SURELY_INSIDE_MM]
    # A rise above the starting level is a tumour, so it must not count as the end of a valley.
    capped = np.where(_OFFSETS < _SURELY_INSIDE_MM, start, np.minimum(profiles, start))
    return np.maximum.accumulate(capped - np.minimum.accumulate(capped, axis=1), axis=1)


def _best_shifts(scores: Image, averaging: sparse.csr_array) -> Image:
    """Each node's offset: the soft maximum of its scores, from coarse to fine."""
    shifts = np.zeros(len(scores), np.float32)
    for passes, reach in _ROUNDS:
        pooled = scores
        for _ in range(passes):
            pooled = averaging @ pooled
        posterior = pooled - 0.25 * ((_OFFSETS - (averaging @ shifts)[:, None]) / reach) ** 2
        odds = np.exp(
            np.maximum(
                _INVERSE_TEMPERATURE * (posterior - posterior.max(axis=1, keepdims=True)), -30
            )
        )
        shifts = odds @ _OFFSETS / odds.sum(axis=1)
    return shifts


def _fluid_thickness(profiles: Image, shifts: Image) -> Image:
    """The mm of CSF under the skull. A tumour is as bright but goes deeper, and so cancels."""
    fluid = np.interp(profiles, _FLUID, (0, 1))
    layer = np.ceil((shifts[:, None] - _OFFSETS) / _FLUID_MM)
    return (fluid * (layer == 1)).sum(axis=1) - (fluid * (layer == 2)).sum(axis=1)
