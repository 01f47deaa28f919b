"""Moves the registered template's surface onto the edge of the brain in a whole head.

Each node of the surface looks along its normal for the place where tissue gives way to dark bone.
Neighbours pool their evidence, so the surface cannot leak through a gap into an eye or the neck.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage as ndi
from scipy import sparse
from scipy.spatial import KDTree

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.preprocess.levels import peak
from napari_brainseg.core.preprocess.template import rescaling, template
from napari_brainseg.core.progress import announce
from napari_brainseg.core.smoothing import gaussian, resample

_OFFSETS_MM = np.arange(-18, 15, dtype=np.float32)
_SAMPLING_MM = 1.3
_FIELD_MM = 3.0
P = dict(rounds=((12, 9.0), (4, 5.0), (1, 3.0)), gap=0.5, top=0.8, out=1.0, fat=0.5, sig=3.0, w=3)


@dataclass(frozen=True, eq=False)
class _Surface:
    points: Image
    normals: Image
    averaging: sparse.csr_array


@cache
def _surface() -> _Surface:
    model = template()
    depth = model.maps["depth"]
    index = np.argwhere(np.abs(depth[1::2, ::2, ::2]) < 1.8) * 2 + (1, 0, 0)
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
    return _Surface(points, normals, averaging)


def _shape_at(shape: tuple[int, ...], spacing: Spacing, step: float) -> tuple[int, ...]:
    sizes = np.clip(np.round(np.multiply(shape, spacing) / step), 1, shape)
    return tuple(sizes.astype(int).tolist())


def _edge_scores(profiles: Image) -> Image:
    """How much each offset along each profile looks like the last of the brain."""
    tissue = np.clip(profiles / P["top"], 0, 1)
    w = P["w"]
    padded = np.pad(tissue, ((0, 0), (w, w)), mode="edge")
    count = tissue.shape[1]
    before = sum(padded[:, k : k + count] for k in range(w)) / w
    after = sum(padded[:, w + k : w + k + count] for k in range(1, w + 1)) / w
    darkest = ndi.minimum_filter1d(tissue, 11, axis=1, origin=5, mode="nearest")
    crossed = np.maximum.accumulate(np.clip(before - darkest, 0, 1), axis=1) * 0 + np.clip(
        before - darkest, 0, 1
    )
    return before - after - P["gap"] * crossed


def strip_skull(image: Image, spacing: Spacing, to_template: Image) -> Mask:
    """The brain of a whole head, given the map from its voxel indices to template mm."""
    announce("Finding the brain's edge")
    surface, model = _surface(), template()
    coarse = _shape_at(image.shape, spacing, _FIELD_MM)
    coarse_to_template = to_template @ rescaling(image.shape, coarse)
    depth = model.warped("depth", coarse_to_template, coarse)
    small = resample(image, _shape_at(image.shape, spacing, _SAMPLING_MM))
    rough = resample(small, coarse)
    air, level = np.percentile(rough, 5), peak(rough[depth > min(5, depth.max() / 2)])[0]

    to_small = np.linalg.inv(to_template @ rescaling(image.shape, small.shape))
    rays = surface.points[:, None] + surface.normals[:, None] * _OFFSETS_MM[:, None]
    index = np.moveaxis(rays @ to_small[:3, :3].T + to_small[:3, 3], -1, 0)
    profiles = (ndi.map_coordinates(small, index, order=1, mode="nearest") - air) / (level - air)
    scores = _edge_scores(profiles)

    shifts = np.zeros(len(scores), np.float32)
    for passes, reach in P["rounds"]:
        pooled = scores
        for _ in range(passes):
            pooled = surface.averaging @ pooled
        odds = pooled - 0.25 * ((_OFFSETS_MM - shifts[:, None]) / reach) ** 2
        odds = np.exp(30 * (odds - odds.max(axis=1, keepdims=True)))
        shifts = (
            surface.averaging @ (odds @ _OFFSETS_MM / odds.sum(axis=1))
            if passes > 1
            else odds @ _OFFSETS_MM / odds.sum(axis=1)
        )

    to_coarse = np.linalg.inv(coarse_to_template)
    nodes = surface.points + surface.normals * shifts[:, None]
    cells = np.round(nodes @ to_coarse[:3, :3].T + to_coarse[:3, 3]).astype(int)
    cells = np.ravel_multi_index(cells.T, coarse, mode="clip")
    steps = tuple(np.multiply(spacing, image.shape) / coarse)
    total, count = (
        gaussian(np.bincount(cells, weights, depth.size).reshape(coarse), P["sig"], steps)
        for weights in (shifts, None)
    )
    wide_total, wide_count = (gaussian(each, 8.0, steps) for each in (total, count))
    field = (total + 0.05 * wide_total) / (count + 0.05 * wide_count + 1e-7)
    return resample(depth + field, image.shape) > -P["out"]
