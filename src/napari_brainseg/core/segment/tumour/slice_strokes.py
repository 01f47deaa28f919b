"""Correction of a slice's outline by strokes: 1 is lesion and 2 is not."""

import numpy as np
from scipy import ndimage as ndi
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from napari_brainseg.core.arrays import Labels, Mask, Seed, Spacing
from napari_brainseg.core.head import Head
from napari_brainseg.core.morphology import dilate, fill_holes
from napari_brainseg.core.progress import announce
from napari_brainseg.core.segment.tumour.slice_tracing import trace

# With no loop round a stroke, the lesion is sought this far from it.
REACH_MM = 45
DIAGONAL = np.ones((3, 3), bool)


def loops_of(strokes: Labels) -> list[Mask]:
    """Each area that a closed stroke of 2 fences in and that holds a stroke of 1."""
    fence = strokes == 2
    areas, _ = ndi.label(fill_holes(fence) & ~fence)
    return [fill_holes(areas == area) for area in np.unique(areas[strokes == 1]) if area]


def corrected(
    head: Head, tumour: Mask, strokes: Labels, loops: list[Mask], method: str, rng: Seed
) -> Mask:
    """The outline after strokes. What a loop holds is drawn afresh; the rest is only amended."""
    lesion, healthy = strokes == 1, strokes == 2
    fenced = np.logical_or.reduce([np.zeros_like(tumour), *loops])
    parts, _ = ndi.label(tumour)
    tumour = tumour & ~np.isin(parts, parts[fenced])
    tumour = without_struck(tumour, healthy, lesion, head.spacing)
    for loop in loops:
        announce("Tracing the marked lesion")
        tumour |= trace(head, lesion & loop, loop & ~healthy, method, rng)
    marks, count = ndi.label(dilate(lesion & ~fenced, 2, head.spacing), DIAGONAL)
    for number in range(1, count + 1):
        missed = (marks == number) & lesion & ~dilate(tumour, 2, head.spacing)
        if missed.any():
            announce("Tracing the marked lesion")
            tumour |= trace(
                head,
                missed,
                dilate(missed, REACH_MM, head.spacing) & ~healthy,
                method,
                rng,
                fenced=False,
            )
    return (tumour | lesion) & ~healthy


def without_struck(tumour: Mask, healthy: Mask, lesion: Mask, spacing: Spacing) -> Mask:
    """Take out what strokes of 2 point at: a nick for a graze, a whole lobe for a deep stroke."""
    struck = tumour & healthy
    if not struck.any():
        return tumour
    depth = ndi.distance_transform_edt(tumour, spacing)
    distance, nearest = ndi.distance_transform_edt(~struck, spacing, return_indices=True)
    bitten = distance <= depth[tuple(nearest)] + max(spacing)
    lobes = watershed(-depth, ndi.label(h_maxima(depth, 1), DIAGONAL)[0], mask=tumour)
    lost = np.bincount(lobes.ravel(), bitten.ravel()) > np.bincount(lobes.ravel()) / 3
    gone = bitten | lost[lobes]
    if (lesion & tumour).any():
        gone &= distance < ndi.distance_transform_edt(~(lesion & tumour), spacing)
    return tumour & ~gone
