"""Strokes on a pipeline's own result."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_brainseg.core.anatomy.brain import remarks_on_brain
from napari_brainseg.core.arrays import Image, Labels, Mask
from napari_brainseg.core.head import Segmentation
from napari_brainseg.core.refine.refiner import Refiner
from napari_brainseg.core.refine.strokes import loops_of


def corrected_segmentation(
    found: Segmentation, strokes: Labels, refiner: Refiner, mask: Mask | None
) -> Segmentation:
    """The result after strokes. A model's confidence and doubts of the outline are dropped."""
    labels, rated = found.labels, found.confidence is not None
    # In a slice, a loop says where the lesion is, so a doubted outline elsewhere is dropped.
    if refiner.is_slice_tumour and found.doubts and loops_of(strokes):
        labels = np.zeros_like(labels)
    labels = refiner(labels, strokes)
    if found.probabilities is not None:
        found = replace(found, probabilities=_edited(found, found.probabilities, labels, strokes))
    doubts = remarks_on_brain(refiner.head, mask)[1] if rated else found.doubts
    return replace(found, labels=labels, doubts=doubts, confidence=None)


def _edited(
    found: Segmentation, before: Callable[[], Image], labels: Labels, strokes: Labels
) -> Callable[[], Image]:
    """Probabilities that are 0 or 1 wherever the strokes decided."""

    def probabilities() -> Image:
        maps = before()
        if len(maps) == 1:
            old, new = found.labels[None] > 0, labels[None] > 0
        else:
            old, new = (np.stack([x == n for n in found.names]) for x in (found.labels, labels))
        return np.where((old != new).any(axis=0) | (strokes > 0), new, maps)

    return probabilities
