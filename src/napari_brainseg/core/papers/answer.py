"""Where every paper ends: the outline on the head's grid, with the user's corrections."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.morphology import dilate, fill_holes, opening, touching
from napari_brainseg.core.papers.brain import Brain
from napari_brainseg.core.papers.regions.bays import fill_bays
from napari_brainseg.core.papers.regions.objects import boundary, lobes_under
from napari_brainseg.core.papers.regions.rule import OPENING_MM

LESION, NOT_LESION = 1, 2
STROKE_REACH_MM = 20.0

NEGATED = "A tumour is dark on T1, so the image was negated, with its CSF left out."
NOT_FLAIR = (
    "This pipeline outlines what is brightest, which suits FLAIR. On other contrasts it can "
    "take CSF, cortex, fat or vessels for tumour."
)


def answer(
    head: Head,
    brain: Brain,
    tumour: Mask,
    strokes: Labels | None,
    stages: Mapping[str, NDArray[Any]],
    details: Mapping[str, Any] | None = None,
) -> Segmentation:
    """The result of a pipeline whose `tumour` and `stages` lie on the grid of `brain`."""
    found = brain.restored(fill_bays(tumour, mask=brain.mask, spacing=brain.spacing))
    if strokes is not None:
        found, rejected = _with_painted(head, brain, found, strokes), strokes == NOT_LESION
        found &= ~lobes_under(found, rejected, strokes == LESION, spacing=head.spacing)
    size = int(np.count_nonzero(found))
    notes = [NEGATED] if brain.negated else []
    notes += [] if size else ["No tumour was found."]
    shown = {"skull removed": brain.images[0], **stages}
    return Segmentation(
        found.view(np.uint8),
        "tumour",
        {1: "tumour"},
        stages={name: partial(_stage, brain, image) for name, image in shown.items()}
        | {"boundary": lambda: boundary(found).view(np.uint8)},
        notes=(*brain.notes, *notes),
        doubts=(*brain.doubts, *([NOT_FLAIR] if size and head.contrast != "flair" else [])),
        details={
            "found": size > 0,
            "percent_of_image": 100 * size / found.size,
            "percent_of_brain": 100 * size / int(np.count_nonzero(brain.whole)),
            **(details or {}),
        },
    )


def _stage(brain: Brain, image: NDArray[Any]) -> NDArray[Any]:
    restored = brain.restored(image)
    return restored.view(np.uint8) if restored.dtype == bool else restored


def _with_painted(head: Head, brain: Brain, found: Mask, strokes: Labels) -> Mask:
    """Grow the lesion strokes that were missed through voxels more like them than like tissue."""
    painted = strokes == LESION
    missed = painted & ~found & brain.whole
    if not missed.any():
        return found | painted
    z = brain.restored(brain.z(brain.filtered("median", brain.images[:1])[0]))
    alike = brain.whole & (np.abs(z - np.median(z[missed])) < np.abs(z)) & (strokes != NOT_LESION)
    near = dilate(missed, STROKE_REACH_MM, head.spacing)
    grown = touching(missed | opening(alike & near, OPENING_MM, head.spacing), missed)
    return found | painted | (fill_holes(grown) & brain.whole)
