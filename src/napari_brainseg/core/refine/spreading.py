"""Which voxels one stroke changes: first on the working grid, then at the scan's resolution.

Two networks in turn give the probability that a voxel is wrong, from its distance and likeness to
the stroke and from the detector's answer. A third draws the edge.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from napari_brainseg.core.anatomy.working_grid import STEP_MM, Window
from napari_brainseg.core.arrays import Box, Image, Index, Labels, Mask
from napari_brainseg.core.learning.features import Features, log_odds
from napari_brainseg.core.learning.networks import Network, Networks
from napari_brainseg.core.ndimage.morphology import dilate, opening, touching
from napari_brainseg.core.ndimage.neighbourhoods import enclosed_by
from napari_brainseg.core.ndimage.smoothing import gaussian, mean_within
from napari_brainseg.core.refine.guide import Guide
from napari_brainseg.core.refine.strokes import length_of
from napari_brainseg.core.refine.surroundings import (
    LEAST_EDITABLE,
    StrokeRequest,
    Surroundings,
    has_values,
)

# These values were set by hand. Those that `edge_of` uses are part of the networks' features.
# Further than this from the stroke, a change must be joined to it by voxels above this probability.
_NEAR_MM, _JOINING = 12.0, 0.3
_SMOOTH_MM = 1.0
# A removing stroke shorter than this cuts a hole, whose radius is this share of its length.
_DAB_MM, _HOLE_SHARE = 10.0, 0.8
# In units of healthy tissue's spread: how far intensities may lie outside a long stroke's range,
# and how far apart two means must be to tell tissues apart.
_TOLERANCE, _DISTINCT = 0.7, 2.0
_SWEEP_SMOOTH_MM, _SWEEP_NECK_MM = 1.5, 3
_ENCLOSED = 0.7  # of the rays from a voxel
_ADD_THRESHOLD, _REMOVE_THRESHOLD = 0.5, 0.58
# The threshold rises by up to this much over this distance, where a change may go unnoticed.
_FAR_PENALTY, _FAR_MM = 0.15, 25.0
_POSSIBLE, _SURE = 0.1, 0.97  # The edge network scores the voxels between these.
# A voxel is kept if its distance to a protected one is below this share of that to the stroke,
# and below this many mm.
_PROTECTED_RATIO, _PROTECTED_MM = 0.7, 12.0


@dataclass(frozen=True, eq=False)
class Edge:
    """The probability of change in a window, and the features of the voxels where it is unsure."""

    window: Window
    wrong: Image
    index: Index
    features: Features


def error_probability(around: Surroundings, features: Features, network: Network) -> Image:
    """For each voxel, the probability that its editable part is wrongly labelled."""
    return network.probabilities(features, around.index, around.seed.shape)[0]


def two_pass_error(around: Surroundings, networks: Networks) -> Image:
    """As `error_probability`, by both passes."""
    action, features = "add" if around.stroke.adds else "remove", around.features()
    first = error_probability(around, features, networks[action])
    return error_probability(
        around, features | around.context(first), networks[f"{action} context"]
    )


def _swept(around: Surroundings) -> Mask:
    """What lies near a long stroke within its range of intensities, and what that encloses."""
    spacing, alike = around.guide.grid.spacing, around.distance < around.stroke.sweep
    for image in around.images:
        smooth = mean_within(image, around.brain, _SWEEP_SMOOTH_MM, spacing)
        low, high = np.percentile(smooth[around.seed], [10, 90])
        alike &= (smooth > low - _TOLERANCE) & (smooth < high + _TOLERANCE)
    alike = opening(alike & around.brain, _SWEEP_NECK_MM, spacing)
    alike = touching(alike | around.seed, around.seed)
    whole = touching(alike | (around.inner > 0.5), around.seed)
    return (alike | (enclosed_by(whole) > _ENCLOSED)) & around.brain


def _closer_in_intensity(around: Surroundings) -> Mask | bool:
    """What is more like the stroke than like the label that it is on, if those two differ.

    The networks know only a tumour's parts, which have vaguer borders than tissues.
    """
    usual, own = around.mean_intensity(np.square(around.editable)), around.means["stroke"]
    return bool(np.linalg.norm(own - usual) < _DISTINCT) or (
        around.project(around.images, usual, own) > 0.5
    )


def edge_of(around: Surroundings, wrong: Image) -> Edge:
    """Bring what is `wrong` and joined to the stroke to the scan's resolution."""
    guide, stroke = around.guide, around.stroke
    near = (around.distance < _NEAR_MM) & (wrong > _POSSIBLE)
    body = touching((wrong * around.editable > _JOINING) | near | around.seed, around.seed)
    body = dilate(body, 1.5 * STEP_MM, guide.grid.spacing)
    # A voxel that cannot change has no weight in its neighbours' probability.
    weights = np.zeros_like(wrong)
    weights.put(around.index, 1)
    weights[around.editable > LEAST_EDITABLE] = 1
    window = guide.grid.window(around.padded(body & (wrong > _POSSIBLE) | around.seed), STEP_MM)
    fine = window.upsample(around.padded(wrong * body))
    fine /= window.upsample(around.padded(weights)) + 1e-2
    labels = around.labels[window.box]
    editable = has_values(labels, stroke.editable) & guide.grid.fine_brain[window.box]
    fine *= window.fitted(editable) > 0
    index = np.flatnonzero((fine > _POSSIBLE) & (fine < _SURE))

    def smooth(image: Image) -> Image:
        return gaussian(image, 1, window.spacing)

    images = np.stack([guide.contrasts[n].within(window, x) for n, x in guide.images.items()])
    rest = around.means["outside" if stroke.adds else "inside"]
    ends = (rest, around.mean_intensity(np.square(wrong * around.editable) + 1e-2 * around.seed))
    like, outline = around.project(images, *ends), window.fitted(guide.outline(window.box))
    lead = images[0] * (1 if next(iter(guide.images)) in ("flair", "t2") else 0)
    maps = {
        "wrong 1": smooth(fine),
        "like": like,
        "like 1": smooth(like),
        "like coarse": window.upsample(around.padded(around.project(around.images, *ends))),
        "bright": lead,
        "bright 1": smooth(lead),
        "outline": outline,
        "outline 1": smooth(outline),
        "inner 1": smooth(window.fitted(has_values(labels, stroke.inner))),
    }
    features: Features = {name: each.take(index) for name, each in maps.items()}
    features |= {"odds": log_odds(fine.take(index)), "guided": float(guide.proba is not None)}
    features["part"] = float(stroke.inner is not None)
    return Edge(window, fine, index, features)


def propagate(
    guide: Guide, labels: Labels, stroke: StrokeRequest, protected: Mask | None, networks: Networks
) -> tuple[Box, Mask] | None:
    """A box of the head's grid, and the voxels in it that a stroke changes, if there are any."""
    if (around := Surroundings.of(guide, labels, stroke)) is None:
        return None
    wrong = two_pass_error(around, networks)
    if stroke.sweep:
        wrong[_swept(around)] = 1
    length = length_of(stroke.points, guide.grid.fine_spacing)
    if not stroke.adds and length < min(around.gap, _DAB_MM):
        wrong *= around.distance < _HOLE_SHARE * length
    if stroke.inner is not None and guide.proba is None:
        wrong *= _closer_in_intensity(around)
    if protected is not None:
        box = around.fine_box
        fixed = around.share_of(protected[box] & has_values(labels[box], stroke.editable)) > 0
        if fixed.any():
            margin = np.minimum(_PROTECTED_RATIO * around.distance, _PROTECTED_MM)
            wrong *= around.distance_from(fixed) >= margin
    edge = edge_of(around, wrong)
    network = networks["add edge" if stroke.adds else "remove edge"]
    if len(edge.index):
        edge.wrong.put(edge.index, expit(network(edge.features)[0]))
    window, free = edge.window, has_values(labels[edge.window.box], stroke.editable)
    smooth = mean_within(edge.wrong, window.fitted(free), _SMOOTH_MM, window.spacing, eps=1e-3)
    smooth -= _FAR_PENALTY * window.upsample(
        around.padded(np.minimum(around.distance / _FAR_MM, 1))
    )
    threshold = (_ADD_THRESHOLD if stroke.adds else _REMOVE_THRESHOLD) - stroke.threshold_offset
    return window.box, (window.restored(smooth) > threshold) & free
