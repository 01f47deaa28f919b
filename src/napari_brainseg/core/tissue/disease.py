"""The tumours and lesions that are kept out of grey and white matter."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_brainseg.core.anatomy.volume import anatomy_of, mask_key
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.detect.lesions import lesions
from napari_brainseg.core.detect.tumour import tumour
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head, Kind, Segmentation
from napari_brainseg.core.ndimage.morphology import fill_holes, opening, touching

# A finding counts if it has this confidence or, in a volume, this many mL. In cross-validation,
# healthy T1s had up to 4 mL of false lesions, all at a confidence below 0.5.
_TUMOUR, _PLAQUES_ON_FLAIR, _PLAQUES = (0.5, 20.0), (0.3, 2.0), (math.inf, 8.0)
# A slice shows too little to judge by size, and gives more false alarms.
_IN_A_SLICE = 0.75
_THINNEST_MASS_MM = 3.0  # a radius; thinner gaps belong to the brain mask


class Disease(NamedTuple):
    """Where the brain is abnormal, and why a person should check that."""

    mask: Mask
    doubts: tuple[str, ...] = ()


def disease_of(head: Head, mask: Mask | None = None) -> Disease:
    """What the `tumour` and `lesions` pipelines find with confidence, once per head and mask."""

    def find(kind: Kind) -> Segmentation:
        return (tumour if kind == "tumour" else lesions)(head, mask=mask)

    return head.remember(("disease", mask_key(mask)), lambda: disease_among(head, find))


def left_out(head: Head, labelled: Mask) -> Mask:
    """The disease that a volume's (M, N, P) `labelled` tissue leaves out, as a mask.

    It is every hole in them. A gap that opens on to the surface may be a tighter brain mask's, and
    counts only where there is disease to be seen.
    """
    gaps = anatomy_of(head).brain & ~labelled
    holes = gaps & fill_holes(labelled) if gaps.any() else gaps
    if np.array_equal(gaps, holes):
        return holes
    found = gaps & disease_of(head).mask
    return holes | found | touching(opening(gaps, _THINNEST_MASS_MM, head.spacing), found)


def disease_among(head: Head, find: Callable[[Kind], Segmentation]) -> Disease:
    """The confident findings among the ``tumour`` and the ``lesions`` that `find` gives."""
    abnormal, doubts = np.zeros(head.lead.shape, bool), []
    plaques = _PLAQUES_ON_FLAIR if "flair" in head.images else _PLAQUES
    limits: dict[Kind, tuple[float, float]] = {"tumour": _TUMOUR, "lesions": plaques}
    for kind, (sure, large) in limits.items():
        try:
            found = find(kind)
        except InputError:
            doubts = ["Tumours and lesions could not be told from healthy tissue. Check for any."]
            break
        marked, confidence = found.labels > 0, found.confidence or 0
        if head.lead.ndim == 2:
            counts = confidence >= max(sure, _IN_A_SLICE)
        else:
            counts = confidence >= sure or marked.sum() * math.prod(head.spacing) >= 1000 * large
        if counts:
            abnormal |= marked
        if kind == "tumour" and marked.any() and not (counts and confidence >= sure):
            done = "roughly left out" if counts else "counted as tissue"
            doubts.append(f"There may be a tumour, which was {done}. Check it.")
    return Disease(abnormal, tuple(doubts))
