"""Which voxels one stroke changes: first on the working grid, then at the scan's resolution."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from napari_brainseg.core.anatomy.working_grid import STEP_MM, Window
from napari_brainseg.core.arrays import Box, Image, Index, Labels, Mask
from napari_brainseg.core.learning.features import Features, log_odds
from napari_brainseg.core.learning.networks import Model, Network
from napari_brainseg.core.ndimage.morphology import dilate, opening, touching
from napari_brainseg.core.ndimage.neighbourhoods import enclosed_by
from napari_brainseg.core.ndimage.smoothing import gaussian, mean_within
from napari_brainseg.core.refine.guide import Guide
from napari_brainseg.core.refine.strokes import length_of
from napari_brainseg.core.refine.surroundings import Stroke, Surroundings, holding

_NEAR_MM = 12.0  # Further off, a change must be joined to the stroke by more than a thin rim.
_THICK = 0.3
_SMOOTH_MM = 1.0
_DAB_MM = 10.0
_TOLERANCE = 0.7  # of healthy tissue's spread
_DISTINCT = 2.0  # likewise
_ENCLOSED = 0.7  # of the rays from a voxel
# A change must be likelier than not, and more so far from the stroke, where nobody is looking.
_CUT_TO_ADD, _CUT_TO_REMOVE = 0.5, 0.58
_FAR, _FAR_MM = 0.15, 25.0
_POSSIBLE, _SURE = 0.1, 0.97
# Earlier hand work holds what is this much nearer to it than to the stroke, up to so many mm.
_HELD, _HELD_MM = 0.7, 12.0


@dataclass(frozen=True, eq=False)
class Edge:
    """The probability of change in a window, and the features of the voxels where it is unsure."""

    window: Window
    wrong: Image
    index: Index
    features: Features


def scored(around: Surroundings, features: Features, network: Network) -> Image:
    """The probability that what may change in each voxel is wrong."""
    wrong = np.zeros(around.seed.shape, np.float32)
    wrong.put(around.index, expit(network(features)[0]))
    return wrong


def wrong_around(around: Surroundings, model: Model) -> Image:
    """As `scored`, by both passes."""
    action, features = "add" if around.stroke.adds else "remove", around.features()
    first = scored(around, features, model[action])
    return scored(around, features | around.context(first), model[f"{action} context"])


def _swept(around: Surroundings) -> Mask:
    """What lies near a long stroke within its range of intensities, and what that encloses."""
    spacing, alike = around.guide.grid.spacing, around.distance < around.stroke.sweep
    for image in around.images:
        smooth = mean_within(image, around.brain, 1.5, spacing)
        low, high = np.percentile(smooth[around.seed], [10, 90])
        alike &= (smooth > low - _TOLERANCE) & (smooth < high + _TOLERANCE)
    alike = touching(opening(alike & around.brain, 3, spacing) | around.seed, around.seed)
    whole = touching(alike | (around.inner > 0.5), around.seed)
    return (alike | (enclosed_by(whole) > _ENCLOSED)) & around.brain


def _nearer_in_look(around: Surroundings) -> Mask | bool:
    """What is more like the stroke than like the label that it is on, if those two differ.

    The networks know only a tumour's parts, which have vaguer borders than tissues.
    """
    usual, own = around.look_of(np.square(around.open)), around.looks["stroke"]
    return bool(np.linalg.norm(own - usual) < _DISTINCT) or (
        around.along(around.images, usual, own) > 0.5
    )


def edge_of(around: Surroundings, wrong: Image) -> Edge:
    """Bring what is `wrong` and joined to the stroke to the scan's resolution."""
    guide, stroke = around.guide, around.stroke
    near = (around.distance < _NEAR_MM) & (wrong > _POSSIBLE)
    body = touching((wrong * around.open > _THICK) | near | around.seed, around.seed)
    body = dilate(body, 1.5 * STEP_MM, guide.grid.spacing)
    # A voxel that cannot change has no say in its neighbours' probability.
    weights = np.zeros_like(wrong)
    weights.put(around.index, 1)
    weights[around.open > 0.03] = 1
    window = guide.grid.window(around.placed(body & (wrong > _POSSIBLE) | around.seed), STEP_MM)
    fine = window.enlarged(around.placed(wrong * body))
    fine /= window.enlarged(around.placed(weights)) + 1e-2
    labels = around.labels[window.box]
    fine *= window.fitted(holding(labels, stroke.open) & guide.grid.fine_brain[window.box]) > 0
    index = np.flatnonzero((fine > _POSSIBLE) & (fine < _SURE))

    def smooth(image: Image) -> Image:
        return gaussian(image, 1, window.spacing)

    images = np.stack([guide.contrasts[n].within(window, x) for n, x in guide.images.items()])
    rest = around.looks["outside" if stroke.adds else "inside"]
    ends = (rest, around.look_of(np.square(wrong * around.open) + 1e-2 * around.seed))
    like, outline = around.along(images, *ends), window.fitted(guide.outline(window.box))
    lead = images[0] * (1 if next(iter(guide.images)) in ("flair", "t2") else 0)
    maps = {
        "wrong 1": smooth(fine),
        "like": like,
        "like 1": smooth(like),
        "like coarse": window.enlarged(around.placed(around.along(around.images, *ends))),
        "bright": lead,
        "bright 1": smooth(lead),
        "outline": outline,
        "outline 1": smooth(outline),
        "inner 1": smooth(window.fitted(holding(labels, stroke.inner))),
    }
    features: Features = {name: each.take(index) for name, each in maps.items()}
    features |= {"odds": log_odds(fine.take(index)), "guided": float(guide.chance is not None)}
    features["part"] = float(stroke.inner is not None)
    return Edge(window, fine, index, features)


def spread(
    guide: Guide, labels: Labels, stroke: Stroke, held: Mask | None, model: Model
) -> tuple[Box, Mask] | None:
    """A box of the head's grid, and the voxels in it that a stroke changes, if there are any."""
    if (around := Surroundings.of(guide, labels, stroke)) is None:
        return None
    wrong = wrong_around(around, model)
    if stroke.sweep:
        wrong[_swept(around)] = 1
    length = length_of(stroke.points, guide.grid.fine_spacing)
    if not stroke.adds and length < min(around.gap, _DAB_MM):
        wrong *= around.distance < 0.8 * length  # A dab deep in a lesion means a hole.
    if stroke.inner is not None and guide.chance is None:
        wrong *= _nearer_in_look(around)
    if held is not None:
        box = around.fine_box
        if (fixed := around.share_of(held[box] & holding(labels[box], stroke.open)) > 0).any():
            wrong *= around.distance_from(fixed) >= np.minimum(_HELD * around.distance, _HELD_MM)
    edge = edge_of(around, wrong)
    network = model["add edge" if stroke.adds else "remove edge"]
    if len(edge.index):
        edge.wrong.put(edge.index, expit(network(edge.features)[0]))
    window, free = edge.window, holding(labels[edge.window.box], stroke.open)
    smooth = mean_within(edge.wrong, window.fitted(free), _SMOOTH_MM, window.spacing, doubt=1e-3)
    smooth -= _FAR * window.enlarged(around.placed(np.minimum(around.distance / _FAR_MM, 1)))
    cut = (_CUT_TO_ADD if stroke.adds else _CUT_TO_REMOVE) - stroke.boldness
    return window.box, (window.restored(smooth) > cut) & free
