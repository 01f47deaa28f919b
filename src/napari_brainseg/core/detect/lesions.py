"""The `lesions` pipeline."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np

from napari_brainseg.core.arrays import Labels, Mask, Seed, Spacing
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.detect import METHOD
from napari_brainseg.core.detect.route import detect
from napari_brainseg.core.detect.shipped import shipped_model
from napari_brainseg.core.evaluate.lesions import find_lesions
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.head import Head, Segmentation, Summary
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.regions.objects import ball_radius

_USUAL_THRESHOLD = 2.0


def lesions(
    head: Head,
    *,
    mask: Mask | None = None,
    method: Annotated[
        str, Option("The clustering that draws the outline.", choices=METHODS)
    ] = METHOD,
    rng: Seed = 0,
    threshold: Annotated[
        float, Option("How far a lesion must stand out. Lower finds fainter ones.", 1, most=10)
    ] = _USUAL_THRESHOLD,
    min_diameter: Annotated[
        float, Option("Leave out lesions smaller than a ball this wide, in mm.", 0, most=50)
    ] = 3.0,
) -> Segmentation:
    """White-matter lesions, such as those of multiple sclerosis or of age. FLAIR shows them best.

    Each step of `threshold` above 2 takes 1 from every voxel's log odds of being lesion.
    """
    found = detect(
        head,
        "lesions",
        shipped_model("lesions", head.lead.ndim),
        mask=mask,
        method=method,
        rng=rng,
        strictness=threshold - _USUAL_THRESHOLD,
    )
    box = bounding_box(found.labels > 0, 0, head.spacing)
    pieces, _ = pieces_of(found.labels[box] > 0)
    least = (min_diameter / 2 / ball_radius(1, head.spacing)) ** pieces.ndim
    # A single voxel is a speck, however large it is.
    kept = np.bincount(pieces.ravel()) >= max(least, 2 if min_diameter else 0)
    kept[0] = False
    found.labels[box] = kept[pieces]
    return replace(found, names={1: "lesion"}, summary=partial(_counted, spacing=head.spacing))


def _counted(labels: Labels, spacing: Spacing) -> Summary:
    count = find_lesions(labels > 0, spacing).count
    return (f"{count} {'lesion was' if count == 1 else 'lesions were'} found.",), {"count": count}
