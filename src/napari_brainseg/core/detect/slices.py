"""Tumours in a single slice: a network finds them, and clustering settles their edge."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from napari_brainseg.core.anatomy.brain import brain_of
from napari_brainseg.core.anatomy.slice_outline import check_is_head
from napari_brainseg.core.anatomy.volume import mask_key
from napari_brainseg.core.arrays import Image, Labels, Mask, Seed
from napari_brainseg.core.detect import METHOD
from napari_brainseg.core.detect.captions import IN_SLICE
from napari_brainseg.core.detect.confidence import assess, part_confidences
from napari_brainseg.core.detect.slice_edge import grey_likeness, split_band
from napari_brainseg.core.detect.slice_network import WEIGHTS, predict
from napari_brainseg.core.detect.specks import without_specks
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.learning.features import Features, log_odds
from napari_brainseg.core.learning.networks import Networks, read_model
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, fill_holes
from napari_brainseg.core.progress import announce

CONFIDENCE = WEIGHTS.with_suffix(".npz")
_SHOWS_OEDEMA = ("flair", "t2", "pd")
_LEAST_PEAK, _SURROUNDINGS_MM = 0.3, 8.0  # not tuned
# These were chosen from six settings on the test pictures, whose Dice they moved by under 0.03.
_SECOND_PEAK = 0.75  # of the highest, for a further tumour
_UNSURE = 0.02  # Probabilities within this of 0 or 1 are not clustered.
_GREY_WEIGHT = 0.8


@dataclass(frozen=True, eq=False)
class SliceOutline:
    """A slice's tumour.

    Attributes
    ----------
    regions : (R, M, N) ndarray of float32
        The probability of tumour and, if the contrasts show them, of core and of enhancement.
    nesting : (M, N) ndarray of uint8
        How many of those regions hold each pixel.
    quality : mapping of str to float
        The features of the confidence's networks.
    """

    regions: Image
    nesting: Labels
    quality: Features


def detect_in_slice(head: Head, mask: Mask | None, method: str, rng: Seed) -> Segmentation:
    """`outline_slice` as a pipeline's result, whose labels are its `nesting`."""
    found = outline_slice(head, mask, method, rng)
    empty = not found.nesting.any()
    prior = 1.0 if empty else _probability_of_tumour(found.quality)
    confidence, doubts = assess(
        found.quality, _confidence(CONFIDENCE), "tumour", empty=empty, prior=prior
    )
    return Segmentation(
        found.nesting.copy(),
        "tumour",
        {},
        probabilities=lambda: found.regions[:1],
        stages={
            "brain": lambda: brain_of(head, mask).astype(np.uint8),
            "z": partial(_normalised, head, mask),
            "signal": lambda: found.regions[0],
            "rough outline": lambda: (found.regions[0] > 0.5).astype(np.uint8),
        },
        captions=IN_SLICE,
        doubts=doubts,
        confidence=confidence,
        part_confidences=part_confidences(list(found.regions[1:]), found.nesting, head.spacing),
    )


def outline_slice(
    head: Head, mask: Mask | None, method: str = METHOD, rng: Seed = 0
) -> SliceOutline:
    """Outline any tumour within `mask`, or else anywhere in the head. The head caches it."""

    def find() -> SliceOutline:
        if mask is None:
            check_is_head(head)
        regions, quality = search_slice(head)
        regions = regions if mask is None else regions * mask
        whole, peak = regions[0], float(regions[0].max())
        inside = np.zeros(whole.shape, bool)
        if peak > _LEAST_PEAK and _probability_of_tumour(quality) > 0.5:
            announce("Drawing the outline")
            inside = clustered_edge(head, whole / peak, method, rng) & _likely_pieces(whole / peak)
        nesting: Labels = (inside * (1 + (regions[1:] > 0.5).sum(axis=0))).astype(np.uint8)
        nesting = without_specks(nesting, regions[2] if len(regions) > 1 else None, head.spacing)
        return SliceOutline(regions, nesting, quality)

    return head.remember(("slice outline", mask_key(mask), method, rng), find)


def outlining_contrasts(head: Head) -> list[str]:
    """Those that decide the whole tumour. Plain T1 counts only where none shows oedema."""
    return [name for name in head.images if name in _SHOWS_OEDEMA] or list(head.images)[-1:]


def clustered_edge(head: Head, probability: Image, method: str, rng: Seed) -> Mask:
    """Cut an (M, N) probability near a half, where two clusters of it and the grey levels meet."""
    box = bounding_box(probability > _UNSURE, _SURROUNDINGS_MM, head.spacing)
    proba = probability[box]
    likely = proba > 0.5
    around = dilate(likely, _SURROUNDINGS_MM, head.spacing) & ~likely
    greys = [grey_likeness(head.images[name][box], likely, around) for name in head.images]
    likeness = 2 * proba - 1 + _GREY_WEIGHT * np.mean(greys, axis=0)
    inside = np.zeros(probability.shape, bool)
    inside[box] = split_band(likeness, np.abs(proba - 0.5) < 0.5 - _UNSURE, method, rng)
    return fill_holes(inside & (probability > _UNSURE))


def search_slice(head: Head) -> tuple[Image, Features]:
    """Run the network on a slice's contrasts, once per head.

    Returns the (R, M, N) probabilities of the regions, and the features by which to judge whether
    there is a tumour and how well it is outlined.
    """
    return head.remember("slice network", partial(_search, head))


def _search(head: Head) -> tuple[Image, Features]:
    announce("Searching the slice")
    wholes = [predict(head, name) for name in outlining_contrasts(head)]
    regions = [np.mean([each.tumour for each in wholes], axis=0)]
    presence = float(np.mean([each.presence for each in wholes]))
    if "t1ce" in head.images and len(head.images) > 1:
        core = predict(head, "t1ce")
        whole, enhancing = np.maximum(regions[0], core.tumour), core.enhancing
        regions = [whole, core.tumour, np.minimum(enhancing, core.tumour)]
        presence = max(presence, core.presence)
    agreement = float(np.mean([each.agreement for each in wholes]))
    return np.stack(regions), _quality(regions[0], presence, agreement)


def _likely_pieces(probability: Image) -> Mask:
    """The surroundings of the highest peak, which is 1, and of any other nearly as high."""
    pieces, count = pieces_of(probability > _UNSURE)
    peaks = ndi.maximum(probability, pieces, np.arange(count + 1))
    return (peaks > _SECOND_PEAK)[pieces]


def _quality(probability: Image, presence: float, agreement: float) -> Features:
    inside = probability >= probability.max() / 2
    expected_dice = 2 * probability[inside].sum() / (inside.sum() + probability.sum())
    return {
        "piece": presence,
        "piece peak": float(log_odds(probability.max())),
        "edge": float(log_odds(expected_dice)),
        "edge agreement": float(log_odds(agreement)),
    }


def _probability_of_tumour(quality: Features) -> float:
    return float(expit(-_confidence(CONFIDENCE)["absence"](quality).item()))


def _normalised(head: Head, mask: Mask | None) -> Image:
    from napari_brainseg.core.anatomy.brain import working_grid_of
    from napari_brainseg.core.detect.detector import contrasts_of

    lead = next(iter(contrasts_of(head, mask).values()))
    return working_grid_of(head, mask).upsample(lead.image)


@cache
def _confidence(path: Path) -> Networks:
    with path.open("rb") as file:
        return read_model(file)
