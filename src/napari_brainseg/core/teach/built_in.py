"""The built-in answer that a taught model starts from, worked out with the networks it carries.

A model's labels must not follow later changes to the pipelines. So this file keeps its own copy of
the rules that choose and outline pieces, and must never change what they give.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from napari_brainseg.core.anatomy.brain import working_grid_of
from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.detect.candidates import Candidates, Pieces, search
from napari_brainseg.core.detect.confidence import confidence_of, signs_of
from napari_brainseg.core.detect.outline import border_of, clustered_outline, likeliest
from napari_brainseg.core.detect.route import contrasts_of
from napari_brainseg.core.detect.shipped import shipped_model
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.lesions import volume_in_voxels
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.head import Head, Kind, Segmentation
from napari_brainseg.core.learning.features import log_odds
from napari_brainseg.core.learning.networks import Model
from napari_brainseg.core.learning.normalising import by_role
from napari_brainseg.core.ndimage.morphology import touching
from napari_brainseg.core.papers.regions.objects import ball_radius
from napari_brainseg.core.teach.model_input import BuiltInResult, ModelInput
from napari_brainseg.core.tissue.disease import disease_among
from napari_brainseg.core.tissue.pipeline import tissue_around

# The detectors that each pipeline runs.
DETECTORS: dict[str | None, tuple[Kind, ...]] = {
    None: (),
    "tumour": ("tumour",),
    "lesions": ("lesions",),
    "tissue": ("tumour", "lesions"),
}
# `core/detect` explains these values, which were its own when this copy was made.
_METHOD, _TISSUE_METHOD, _SEED = "adaptive-kmeans", "fcm", 0
_LIKELY, _FAINT, _CERTAIN = 0.5, 0.2, 0.85
_BRIGHT_ON_T2, _DEEP_WHITE, _MOST_OF_BRAIN = 0.5, 0.7, 0.5
_PLAQUE_LOG_ODDS, _LEAST_PLAQUE_RADIUS_MM = 0.6, 1.5
_SPECK_MM3, _EVIDENT_MM3, _CERTAINLY_ENHANCES = 10.0, 250.0, 0.98
_SHARE_OF_LARGEST, _SHARE_OF_LESION = 0.1, 0.02
_TUMOUR_PARTS = np.array([0, 2, 1, 3], np.uint8)  # by the number of regions that hold a voxel


def shipped_detectors(pipeline: str | None, ndim: int) -> dict[str, Model]:
    """The networks that a model which is taught now takes with it."""
    return {kind: shipped_model(kind, ndim) for kind in DETECTORS[pipeline]}


def run_pipelines(
    inputs: ModelInput,
    head: Head,
    mask: Mask | None,
    pipelines: Sequence[str],
    detectors: Mapping[str, Model],
    *,
    specks: bool = False,
) -> dict[str, BuiltInResult]:
    """Each pipeline's answer with these `detectors`. It is empty for a head that is refused.

    A model of version 1 was taught on answers that kept their `specks`.
    """

    @cache
    def found(kind: Kind) -> Segmentation:
        if kind != "tissue":
            return _detected(head, mask, kind, detectors[kind], specks)
        return tissue_around(lambda: disease_among(head, found), head, mask, _TISSUE_METHOD, _SEED)

    return {name: run_pipeline(inputs, head, found, name) for name in pipelines}


def run_pipeline(
    inputs: ModelInput, head: Head, find: Callable[..., Segmentation], *given: object
) -> BuiltInResult:
    """What ``find(*given)`` labels, on the view's grid. Nothing, if it refuses the head."""
    found = Segmentation(np.zeros(head.lead.shape, np.uint8), "mask", {})
    with suppress(InputError):
        found = find(*given)
    return inputs.result_of(found)


class _Pieces(Pieces):
    @cached_property
    def accepted(self) -> Mask:
        accepted, contrasts = self.chances > _LIKELY, self.candidates.contrasts
        if len(self.regions) == 1 and (t2 := contrasts.get("t2")) and t2.covered is None:
            brightness = ndi.mean(t2.image, self.labels, np.arange(len(accepted)) + 1)
            accepted &= brightness > _BRIGHT_ON_T2
        if len(self.regions) > 1 and accepted.any():
            if contrasts.keys() == {"flair"}:
                accepted &= (self.features["white"] < _DEEP_WHITE) | (self.chances > _CERTAIN)
            enhances = self.features[f"highest odds {len(self.regions) - 1}"] > log_odds(_FAINT)
            accepted |= enhances & (self.chances > _FAINT)
        return accepted


def _detected(
    head: Head, mask: Mask | None, kind: Kind, networks: Model, specks: bool
) -> Segmentation:
    grid, images = working_grid_of(head, mask), by_role(head.images)
    searched = search(Candidates.everywhere(grid, contrasts_of(head, mask)), networks)
    pieces = _Pieces(searched.candidates, searched.regions, searched.judge)
    regions = kept = pieces.only(pieces.accepted)
    if np.count_nonzero(kept[0] > _LIKELY) > _MOST_OF_BRAIN * np.count_nonzero(grid.brain):
        raise InputError("Most of the brain looks abnormal.")
    drawn = None
    if kind == "tumour" and images.keys() == {"flair"} and kept.any():
        drawn = clustered_outline(images, pieces.candidates, kept[0], _METHOD, _SEED)
        regions = np.stack([(kept[0] + grid.shrunk(drawn)) / 2, *kept[1:]])
    border = border_of(images, pieces.candidates, regions, _METHOD, _SEED)
    window, fine = border.window, border.drawn(networks["outline"])
    whole, *parts = (np.ascontiguousarray(window.restored(each)) for each in fine)
    if drawn is None:
        chance = whole if kind == "tumour" else expit(log_odds(whole) + _PLAQUE_LOG_ODDS)
        lesions = pieces_of(touching(chance > _FAINT, chance > _LIKELY))[0]
        inside = likeliest(chance, lesions)
    else:
        inside = drawn[window.box]
        lesions = pieces_of(inside)[0]
    depth: Labels = inside.astype(np.uint8)
    for number, part in enumerate(parts, 2):
        depth[likeliest(part, lesions) & inside] = number
    if parts and not specks:
        depth = _without_doubtful_pieces(depth, parts[-1], head.spacing)
    signs = signs_of(pieces, kept[0], whole, depth > 0)
    confidence = confidence_of(signs, networks["dice" if depth.any() else "absence"])
    if kind == "lesions":
        least = (_LEAST_PLAQUE_RADIUS_MM / ball_radius(1, head.spacing)) ** depth.ndim
        depth = _without_pieces_under(least if specks else max(least, 2), depth)
    elif "t1ce" in head.images and len(head.images) > 1:
        depth = _TUMOUR_PARTS[depth]
    else:
        depth = np.minimum(depth, 1)
    labels = np.zeros(head.lead.shape, np.uint8)
    labels[window.box] = depth

    def probabilities() -> Image:
        doubted = np.pad(pieces.chances * ~pieces.accepted, (1, 0)).take(pieces.labels)
        everywhere = grid.enlarged(pieces.regions[0] * doubted)
        everywhere[window.box] = np.maximum(everywhere[window.box], whole)
        return everywhere[None]

    return Segmentation(labels, kind, {}, probabilities=probabilities, confidence=confidence)


def without_specks(labels: Labels, spacing: Spacing) -> Labels:
    """Drop the pieces that are too small to be lesions."""
    return _without_pieces_under(
        max(volume_in_voxels(_SPECK_MM3, labels.shape, spacing), 2), labels
    )


def _without_pieces_under(voxels: float, labels: Labels) -> Labels:
    pieces = pieces_of(labels > 0)[0]
    return labels * (np.bincount(pieces.ravel()) >= voxels)[pieces]


def _without_doubtful_pieces(depth: Labels, enhancing: Image, spacing: Spacing) -> Labels:
    """Drop each small piece of a tumour's nested regions, unless it certainly enhances."""
    depth, inside = depth.copy(), depth > 0
    levels, lesions = depth[inside], pieces_of(inside)[0][inside]
    lesion_sizes = np.bincount(lesions, minlength=1)[lesions]
    least, large = (volume_in_voxels(x, depth.shape, spacing) for x in (_SPECK_MM3, _EVIDENT_MM3))
    kept = (enhancing[inside] > _CERTAINLY_ENHANCES) & (levels == 3)
    for level in range(int(levels.max(initial=0)), 0, -1):
        pieces = pieces_of(depth >= level)[0][inside]
        sizes = np.bincount(pieces)[pieces]
        enough = _SHARE_OF_LESION * lesion_sizes if level > 1 else _SHARE_OF_LARGEST * sizes.max()
        kept = (np.bincount(pieces, kept) > 0)[pieces] | (sizes >= np.minimum(enough, large))
        kept &= (sizes >= max(least, 2)) & (pieces > 0)
        levels[(pieces > 0) & ~kept] = level - 1
    depth[inside] = levels
    return depth
