"""The `lesions` pipeline."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from napari_brainseg.core.arrays import Labels, Mask, Seed, Spacing
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.detect import METHOD
from napari_brainseg.core.detect.detector import detect
from napari_brainseg.core.detect.rules import CURRENT, Rules
from napari_brainseg.core.detect.shipped import shipped_model
from napari_brainseg.core.detect.specks import drop_small_pieces
from napari_brainseg.core.evaluate.lesions import ball_radius, find_lesions
from napari_brainseg.core.head import Head, Segmentation, Summary
from napari_brainseg.core.options import Option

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
        threshold_offset=threshold - _USUAL_THRESHOLD,
    )
    drop_small_plaques(found.labels, head.spacing, min_diameter)
    return replace(found, names={1: "lesion"}, summary=partial(_counted, spacing=head.spacing))


def drop_small_plaques(
    labels: Labels, spacing: Spacing, diameter: float, rules: Rules = CURRENT
) -> None:
    """Erase, in place, the pieces that are smaller than a ball of this `diameter` in mm."""
    least = (diameter / 2 / ball_radius(1, spacing)) ** labels.ndim
    # A single voxel is a speck, however large it is.
    drop_small_pieces(labels, max(least, 2 if diameter and rules.drops_specks else 0))


def _counted(labels: Labels, spacing: Spacing) -> Summary:
    count = find_lesions(labels > 0, spacing).count
    return (f"{count} {'lesion was' if count == 1 else 'lesions were'} found.",), {"count": count}
