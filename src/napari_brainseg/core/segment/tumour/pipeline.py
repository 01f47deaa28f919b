"""The `tumour` pipeline."""

from typing import Annotated

import numpy as np

from napari_brainseg.core.arrays import Box, Image, Labels, Mask, Seed
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.options import Option
from napari_brainseg.core.segment.tumour.parts import split
from napari_brainseg.core.segment.tumour.scores import median_and_spread


def tumour(
    head: Head,
    *,
    mask: Mask | None = None,
    strokes: Labels | None = None,
    method: Annotated[
        str, Option("The clustering that draws the outline and splits it.", choices=METHODS)
    ] = "fcm",
    rng: Seed = 0,
) -> Segmentation:
    """Outline tumours in any contrasts, or answer that there is none."""
    if head.lead.ndim == 2:
        from napari_brainseg.core.segment.tumour.slice_search import find_in_slice as find
    else:
        from napari_brainseg.core.segment.tumour.volume_search import find_in_volume as find

    found = find(head, mask=mask, strokes=strokes, method=method, rng=rng)
    whole = found.tumour if strokes is None else np.where(strokes, strokes == 1, found.tumour)
    has_parts = "t1ce" in head.images and len(head.images) > 1
    labels = whole.astype(np.uint8)
    if has_parts and whole.any():

        def plain_scores(name: str, box: Box) -> Image:
            healthy = found.brain & ~whole
            median, spread = median_and_spread(
                head.images[name][healthy if healthy.any() else whole]
            )
            return (head.images[name][box] - median) / spread

        scores = found.scores or plain_scores
        labels = split(scores, head.images, whole, head.spacing, method=method, rng=rng)
    return Segmentation(
        labels,
        "tumour",
        TUMOUR_PARTS if has_parts else {1: "tumour"},
        probabilities=lambda: found.probability()[None],
        notes=found.notes,
        doubts=found.doubts,
    )
