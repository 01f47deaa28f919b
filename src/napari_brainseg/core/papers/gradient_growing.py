"""The survey's pipeline: k-means joined with gradient-magnitude region growing."""

from typing import Annotated, Literal

from napari_brainseg.core.arrays import Mask, Seed
from napari_brainseg.core.filters.gradient import deriche_gradient
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.morphology import fill_holes
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.brain import Brain, ClusterCount
from napari_brainseg.core.papers.regions.growing import grow_by_gradient
from napari_brainseg.core.papers.regions.rule import (
    LEAST_DIAMETER_MM,
    LEAST_EVIDENCE,
    LeastDiameter,
    LeastEvidence,
)
from napari_brainseg.core.papers.result import paper_result

BACKGROUND_Z = 1.0  # A region grows only from this `Brain.z` up. Set by hand.


def gradient_growing(
    head: Head,
    *,
    mask: Mask | None = None,
    rng: Seed = 0,
    flatten: Annotated[
        Literal["toboggan", "perona-malik"], Option("The filter that flattens each region.")
    ] = "toboggan",
    n_clusters: ClusterCount = 5,
    least_evidence: LeastEvidence = LEAST_EVIDENCE,
    least_diameter: LeastDiameter = LEAST_DIAMETER_MM,
) -> Segmentation:
    """SNN, toboggan and online k-means give a seed, which grows to the steepest edge."""
    brain = Brain.of(head, mask)
    cleaned = brain.filtered("snn")
    flattened = brain.filtered(flatten, cleaned)
    clusters, model = brain.clustered(brain.points(flattened), "online-kmeans", n_clusters, rng)
    candidates, z = brain.bright(clusters, model), brain.z(cleaned[0])
    seed = brain.select_tumour(candidates, z, least_evidence, least_diameter)
    possible = brain.mask & (z >= BACKGROUND_Z)
    tumour = fill_holes(grow_by_gradient(cleaned[0], seed, spacing=brain.spacing, mask=possible))
    stages = {
        "snn": cleaned[0],
        flatten: flattened[0],
        "clusters": clusters,
        "candidates": candidates,
        "seed": seed,
        "gradient": deriche_gradient(cleaned[0], spacing=brain.spacing),
    }
    return paper_result(head, brain, tumour, stages)
