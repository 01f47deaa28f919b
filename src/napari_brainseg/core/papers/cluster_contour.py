"""The pipeline of Rao, Parikh, Parikh and Nemade (2016)."""

from typing import Annotated, Literal

import numpy as np

from napari_brainseg.core.arrays import Image, Mask, Seed
from napari_brainseg.core.cluster.fitting import Count
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.morphology import fill_holes, largest_component, opening
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.brain import SEED_BY_RULE, Brain
from napari_brainseg.core.papers.picture import AsPublished, Picture, published_result
from napari_brainseg.core.papers.regions.asymmetry import fast_bounding_box, mirror_axis
from napari_brainseg.core.papers.regions.growing import grow_region, upper_half
from napari_brainseg.core.papers.regions.level_set import level_set
from napari_brainseg.core.papers.regions.rule import (
    LEAST_DIAMETER_MM,
    LEAST_EVIDENCE,
    OPENING_MM,
    LeastDiameter,
    LeastEvidence,
)

FIXED_K = 5  # the paper's best
OPENING_PIXELS = 1  # a radius; the paper's "default structuring element" is 3 × 3
NORMAL_Z = 1.0  # In the default form, a region grows only above this `Brain.z`. Set by hand.

_UPPER_HALF = "The clusters above the midpoint of the darkest and the brightest were merged."
_BOX = "Only what lies in the box where the two hemispheres differ was kept."
_MORPHOLOGY = "An opening removed stray pixels, and the largest object was kept as the seed."
_GROWN = "The seed grew through the neighbouring pixels of like intensity."
_LEVEL_SET = "A level set moved the outline to where the intensity varies least on either side."


def cluster_contour(
    head: Head,
    *,
    mask: Mask | None = None,
    rng: Seed = 0,
    as_published: AsPublished = False,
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
    brain = Picture.as_published(head, mask) if as_published else Brain.of(head, mask)
    filtered = brain.filtered(denoise)
    lead, spacing = filtered[0], brain.spacing
    count: Count = n_clusters or ("auto" if method == "adaptive-kmeans" else FIXED_K)
    clusters, model = brain.clustered(brain.points(filtered), method, count, rng)
    candidates = upper_half(clusters, model.centres)
    stages = brain.first_stage | {
        denoise: brain.stage(lead, f"Each pixel took the {denoise} of its neighbourhood."),
        "clusters": brain.cluster_stage(clusters, method),
        "upper half": brain.stage(candidates, _UPPER_HALF),
    }
    if box:
        framed = _bounding_box(lead, brain.mask)
        stages["box"], candidates = brain.stage(framed, _BOX), candidates & framed

    if isinstance(brain, Brain):
        z = brain.z(lead)
        seed = brain.select_tumour(candidates, z, least_evidence, least_diameter)
        stages["seed"], possible = brain.stage(seed, SEED_BY_RULE), brain.mask & (z > NORMAL_Z)
    else:
        seed = largest_component(opening(candidates, OPENING_PIXELS, spacing))
        stages["morphology"], possible = brain.stage(seed, _MORPHOLOGY), brain.mask
    grown = grow_region(lead, seed, spacing=spacing, mask=possible)
    tumour = level_set(lead, grown, spacing=spacing, mask=brain.mask)
    stages |= {"grown": brain.stage(grown, _GROWN), "level set": brain.stage(tumour, _LEVEL_SET)}
    if not isinstance(brain, Brain):
        return published_result(head, brain, tumour, stages)
    tumour = fill_holes(tumour)
    # The outline leaks along bright cortex in thin strands.
    return brain.result(head, tumour & (seed | opening(tumour, OPENING_MM, spacing)), stages)


def _bounding_box(image: Image, brain: Mask) -> Mask:
    """The fast bounding box as a mask, or everything if the hemispheres are alike."""
    framed = np.zeros_like(brain)
    framed[fast_bounding_box(image, mask=brain, axis=mirror_axis(brain)) or ...] = True
    return framed
