"""A paper pipeline's outline and stages, as a result on the head's grid."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.head import Head, Segmentation, Summary
from napari_brainseg.core.papers.brain import Brain
from napari_brainseg.core.papers.regions.bays import fill_bays
from napari_brainseg.core.papers.regions.objects import boundary

NEGATED = "A tumour is dark on T1, so the image was negated, with its CSF left out."
NOT_FLAIR = (
    "This pipeline outlines what is brightest, which suits FLAIR. On other contrasts it can "
    "take CSF, cortex, fat or vessels for tumour."
)


def paper_result(
    head: Head,
    brain: Brain,
    tumour: Mask,
    stages: Mapping[str, NDArray[Any]],
    details: Mapping[str, Any] | None = None,
) -> Segmentation:
    """The result of a pipeline whose `tumour` and `stages` lie on the grid of `brain`."""
    found = brain.restored(fill_bays(tumour, mask=brain.mask, spacing=brain.spacing))

    def summary(labels: Labels) -> Summary:
        size = int(np.count_nonzero(labels))
        return () if size else ("No tumour was found.",), {
            "found": size > 0,
            "percent_of_image": 100 * size / labels.size,
            "percent_of_brain": 100 * size / int(np.count_nonzero(brain.whole)),
        }

    shown = {"skull removed": brain.images[0], **stages}
    return Segmentation(
        found.view(np.uint8),
        "tumour",
        {1: "tumour"},
        stages={name: partial(_stage, brain, image) for name, image in shown.items()}
        | {"boundary": lambda: boundary(found).view(np.uint8)},
        notes=(*brain.notes, *[NEGATED] * brain.negated),
        doubts=(*brain.doubts, *([NOT_FLAIR] if found.any() and head.contrast != "flair" else [])),
        details=details or {},
        summary=summary,
    )


def _stage(brain: Brain, image: NDArray[Any]) -> NDArray[Any]:
    restored = brain.restored(image)
    return restored.view(np.uint8) if restored.dtype == bool else restored
