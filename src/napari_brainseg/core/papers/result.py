"""A paper pipeline's outline and stages, as a result on the head's grid."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.head import Head, Segmentation, Summary
from napari_brainseg.core.papers.picture import Picture, Stage
from napari_brainseg.core.papers.regions.objects import boundary

NOT_FLAIR = (
    "This pipeline outlines what is brightest, which suits FLAIR. On other contrasts it can "
    "take CSF, cortex, fat or vessels for tumour."
)
FOR_STUDY = (
    "The published form is for studying the paper. It outlines something in nearly every "
    "picture, even a healthy one."
)


def paper_result(
    head: Head,
    picture: Picture,
    found: Mask,
    stages: Mapping[str, Stage],
    last: str,
    details: Mapping[str, Any] | None = None,
) -> Segmentation:
    """The result for a tumour `found` on the head's grid. `last` is its boundary's caption."""

    def summary(labels: Labels) -> Summary:
        size = int(np.count_nonzero(labels))
        return () if size else ("No tumour was found.",), {
            "found": size > 0,
            "percent_of_image": 100 * size / labels.size,
            "percent_of_brain": 100 * size / int(np.count_nonzero(picture.whole)),
        }

    last = last if found.any() else "Nothing was left to outline."
    stages = {**stages, "boundary": Stage(lambda: boundary(found).view(np.uint8), last)}
    return Segmentation(
        found.view(np.uint8),
        "tumour",
        {1: "tumour"},
        stages={name: stage.build for name, stage in stages.items()},
        captions={name: stage.caption for name, stage in stages.items()},
        notes=picture.notes,
        doubts=(*picture.doubts, *[NOT_FLAIR] * (bool(found.any()) and head.contrast != "flair")),
        details=details or {},
        summary=summary,
    )


def published_result(
    head: Head,
    picture: Picture,
    tumour: Mask,
    stages: Mapping[str, Stage],
    details: Mapping[str, Any] | None = None,
) -> Segmentation:
    """The result of a published form, whose `tumour` has the picture's shape and stays as it is."""
    found = picture.restored(tumour)
    last = f"The tumour's edge was traced. It encloses {100 * found.mean():.2g}% of the image."
    result = paper_result(head, picture, found, stages, last, details)
    return replace(result, doubts=(*result.doubts, FOR_STUDY)) if found.any() else result
