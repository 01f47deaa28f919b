"""The pipeline of Rao, Parikh, Parikh and Nemade (2016)."""

from typing import Annotated, Literal

import numpy as np

from napari_brainseg.core.arrays import Mask, Seed
from napari_brainseg.core.cluster.fitting import Count
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.morphology import fill_holes, opening
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.brain import Brain
from napari_brainseg.core.papers.regions.asymmetry import fast_bounding_box, mirror_axis
from napari_brainseg.core.papers.regions.growing import grow_region
from napari_brainseg.core.papers.regions.level_set import level_set
from napari_brainseg.core.papers.regions.rule import (
    LEAST_DIAMETER_MM,
    LEAST_EVIDENCE,
    OPENING_MM,
    LeastDiameter,
    LeastEvidence,
)
from napari_brainseg.core.papers.regions.thresholds import upper_half
from napari_brainseg.core.papers.result import paper_result

FIXED_K = 5
NORMAL_Z = 1.0  # A region grows only above this `Brain.z`. Set by hand.


def cluster_contour(
    head: Head,
    *,
    mask: Mask | None = None,
    rng: Seed = 0,
    denoise: Annotated[Literal["median", "mean"], Option("The first filter.")] = "median",
    method: Annotated[
        Literal["adaptive-kmeans", "kmeans", "fcm"], Option("The clustering method.")
    ] = "adaptive-kmeans",
    n_clusters: Annotated[
        int | None,
        Option(
            "The number of clusters. Unset, it is 5 or the adaptive choice.",
            least=2,
            most=10,
        ),
    ] = None,
    box: Annotated[bool, Option("Seed only where the hemispheres differ.")] = False,
    least_evidence: LeastEvidence = LEAST_EVIDENCE,
    least_diameter: LeastDiameter = LEAST_DIAMETER_MM,
) -> Segmentation:
    """Rao 2016: the brighter clusters seed region growing, and a level set draws the outline."""
    brain = Brain.of(head, mask)
    filtered = brain.filtered(denoise)
    lead, spacing = filtered[0], brain.spacing
    count: Count = n_clusters or ("auto" if method == "adaptive-kmeans" else FIXED_K)
    clusters, model = brain.clustered(brain.points(filtered), method, count, rng)
    candidates, z = upper_half(clusters, model.centres), brain.z(lead)
    stages = {denoise: lead, "clusters": clusters, "upper half": candidates}
    if box:
        framed = np.zeros_like(candidates)
        axis = mirror_axis(brain.mask)
        framed[fast_bounding_box(lead, mask=brain.mask, axis=axis) or ...] = True
        stages["box"], candidates = framed, candidates & framed
    seed = brain.select_tumour(candidates, z, least_evidence, least_diameter)
    grown = grow_region(lead, seed, spacing=spacing, mask=brain.mask & (z > NORMAL_Z))
    tumour = fill_holes(level_set(lead, grown, spacing=spacing, mask=brain.mask))
    stages |= {"seed": seed, "grown": grown, "level set": tumour}
    # The outline leaks along bright cortex in thin strands.
    tumour = tumour & (seed | opening(tumour, OPENING_MM, spacing))
    return paper_result(head, brain, tumour, stages)
