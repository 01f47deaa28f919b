"""Which label each voxel gets when a stroke adds it without naming one."""

from collections.abc import Callable, Mapping

import numpy as np

from napari_brainseg.core.arrays import Image, Labels, Spacing
from napari_brainseg.core.learning.features import Features
from napari_brainseg.core.learning.networks import Network
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.refine.guide import Guide
from napari_brainseg.core.refine.strokes import indices_of

# These values were set by hand.
_NEIGHBOURS_MM = 5.0
_LEAST_VARIANCE = 0.3
_MOST_VALUES = 16  # the commonest labels nearby, of which one is chosen


def part_features(guide: Guide, points: Labels) -> Features:
    """The intensities of the (n, ndim) voxels, and the detector's probabilities there."""
    index = guide.grid.index_of(points)
    features: Features = {}
    for name, contrast in guide.contrasts.items():
        features[f"{name} 0"] = contrast.at(index, guide.images[name][*points.T])
        features[f"{name} 2"] = contrast.image.take(index)
        features[f"{name} given"] = 1.0
    regions = () if guide.regions is None else guide.regions
    return features | {f"region {n}": np.sqrt(each.take(index)) for n, each in enumerate(regions)}


def tumour_parts(
    guide: Guide, points: Labels, values: Mapping[int, int], network: Network
) -> Labels:
    """The automatic part where there is one. `values` are the labels of each `nesting`."""
    core, enhancing = network(part_features(guide, points)) > 0
    nesting = np.where(enhancing, 3, 1 + core)
    if guide.nesting is not None:
        automatic = guide.nesting[*points.T]
        nesting = np.where(automatic > 0, automatic, nesting)
    return np.array([values[each] for each in (1, 2, 3)])[nesting - 1]


def most_similar_labels(
    guide: Callable[[], Guide], labels: Labels, points: Labels, spacing: Spacing, default: int
) -> Labels:
    """For each voxel, the likeliest existing label by its distance and its intensities."""
    margin = np.ceil(3 * _NEIGHBOURS_MM / np.array(spacing)).astype(int)
    start = np.maximum(points.min(axis=0) - margin, 0)
    near = known = tuple(map(slice, start, points.max(axis=0) + margin + 1))
    if not labels[near].any():
        known = bounding_box(labels != 0)
    own = labels[known]
    values, counts = np.unique(own[own != 0], return_counts=True)
    values = values[np.argsort(-counts, kind="stable")[:_MOST_VALUES]]
    if len(values) < 2:
        return np.full(len(points), values[0] if len(values) else default)

    def intensities(voxels: Labels) -> Image:
        features = part_features(guide(), voxels)
        return np.array([features[f"{name} 0"] for name in guide().contrasts]).T

    target, scores = intensities(points), []
    for value in values:
        members = intensities(indices_of(own == value, known))
        variance = members.var(axis=0) + _LEAST_VARIANCE
        cost = (np.square(target - members.mean(axis=0)) / variance + np.log(variance)).sum(axis=1)
        support = gaussian(labels[near] == value, _NEIGHBOURS_MM, spacing)
        scores.append(np.log(support[*(points - start).T] + 1e-4) - cost / 2)
    return values[np.argmax(scores, axis=0)]
