"""The `tumour` pipeline."""

from collections.abc import Collection
from dataclasses import replace
from typing import Annotated

import numpy as np

from napari_brainseg.core.arrays import Mask, Seed
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.detect import METHOD, shows_parts
from napari_brainseg.core.doubts import doubts_of_parts
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.options import Option

# The model's regions are the whole tumour, its core, and the enhancing part of that.
_PARTS = np.array([0, 2, 1, 3], np.uint8)
_CAVEATS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("t1",): ("T1 alone shows tumours poorly. Add FLAIR or T2 if you have one.",),
    ("t1ce",): ("In T1ce alone, the outline of a tumour leaves its oedema out.",),
}


def with_tumour_labels(found: Segmentation, contrasts: Collection[str]) -> Segmentation:
    """Turn nesting levels into BraTS's labels or, if the contrasts show no parts, into a mask."""
    if not shows_parts(contrasts):
        return replace(found, labels=np.minimum(found.labels, 1), names={1: "tumour"})
    inside = found.labels > 0
    found.labels[inside] = _PARTS[found.labels[inside]]
    return replace(found, names=TUMOUR_PARTS)


def tumour(
    head: Head,
    *,
    mask: Mask | None = None,
    method: Annotated[
        str, Option("The clustering that draws the outline and splits it.", choices=METHODS)
    ] = METHOD,
    rng: Seed = 0,
) -> Segmentation:
    """Outline tumours in any contrasts, or find that there is none.

    The brain `mask` and the labels have the shape of the head, (M, N[, P]).
    """
    if head.lead.ndim == 2:
        from napari_brainseg.core.detect.slices import detect_in_slice

        found = with_tumour_labels(detect_in_slice(head, mask, method, rng), head.images)
    else:
        found = _in_volume(head, mask, method, rng)
    return replace(
        found,
        notes=(*found.notes, *_CAVEATS.get(tuple(head.images), ())),
        doubts=(*found.doubts, *doubts_of_parts(found.part_confidences)),
    )


def _in_volume(head: Head, mask: Mask | None, method: str, rng: Seed) -> Segmentation:
    from napari_brainseg.core.detect.cavity import find_cavities, with_cavities
    from napari_brainseg.core.detect.detector import detect, run_detector
    from napari_brainseg.core.detect.shipped import shipped_model
    from napari_brainseg.core.learning.normalising import by_role

    networks = shipped_model("tumour", 3)
    found = detect(head, "tumour", networks, mask=mask, method=method, rng=rng)
    found = with_tumour_labels(found, head.images)
    pieces, kept, _ = run_detector(head, networks, mask, method, rng)
    grid, contrasts = pieces.candidates.grid, pieces.candidates.contrasts
    cavities = find_cavities(by_role(head.images), grid, contrasts, kept[0] > 0.5)
    return found if cavities is None else with_cavities(found, cavities, head.spacing)
