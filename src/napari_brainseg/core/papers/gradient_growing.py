"""The survey's pipeline: k-means joined with gradient-magnitude region growing."""

from typing import Annotated, Literal

from napari_brainseg.core.arrays import Mask, Seed
from napari_brainseg.core.filters.edges import deriche_gradient
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.morphology import fill_holes
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.brain import BRIGHT_CLUSTERS, SEED_BY_RULE, Brain
from napari_brainseg.core.papers.picture import (
    BRIGHTEST_OBJECT,
    AsPublished,
    ClusterCount,
    Picture,
    brightest_object,
    published_result,
)
from napari_brainseg.core.papers.regions.growing import grow_by_gradient
from napari_brainseg.core.papers.regions.rule import (
    LEAST_DIAMETER_MM,
    LEAST_EVIDENCE,
    LeastDiameter,
    LeastEvidence,
)

BACKGROUND_Z = 1.0  # In the default form, a region grows only from this `Brain.z` up. Set by hand.

_SNN = (
    "Each pixel took the mean of the neighbours most like it, which removes noise and keeps edges."
)
_FLATTENED = {
    "toboggan": "Each pixel slid down the gradient and took the value at the foot.",
    "perona-malik": "Diffusion smoothed the gentle slopes and stopped at the steep ones.",
}
_GRADIENT = "The seed grew over this map of the gradient, and stopped on its ridges."


def gradient_growing(
    head: Head,
    *,
    mask: Mask | None = None,
    rng: Seed = 0,
    as_published: AsPublished = False,
    flatten: Annotated[
        Literal["toboggan", "perona-malik"], Option("The filter that flattens each region.")
    ] = "toboggan",
    method: Annotated[
        Literal["online-kmeans", "kmeans", "hierarchical-kmeans"], Option("The clustering method.")
    ] = "online-kmeans",
    n_clusters: ClusterCount = 5,
    baseline: Annotated[bool, Option("Use k-means alone, with no region growing.")] = False,
    least_evidence: LeastEvidence = LEAST_EVIDENCE,
    least_diameter: LeastDiameter = LEAST_DIAMETER_MM,
) -> Segmentation:
    """SNN, toboggan and online k-means give a seed, which grows to the steepest edge."""
    brain = Picture.as_published(head, mask) if as_published else Brain.of(head, mask)
    cleaned = brain.filtered("snn")
    flattened, lead = brain.filtered(flatten, cleaned), cleaned[0]
    clusters, model = brain.clustered(brain.points(flattened), method, n_clusters, rng)
    stages = brain.first_stage | {
        "snn": brain.stage(lead, _SNN),
        flatten: brain.stage(flattened[0], _FLATTENED[flatten]),
        "clusters": brain.cluster_stage(clusters, method),
    }
    if isinstance(brain, Brain):
        candidates, z = brain.bright(clusters, model), brain.z(lead)
        tumour = brain.select_tumour(candidates, z, least_evidence, least_diameter)
        stages["candidates"] = brain.stage(candidates, BRIGHT_CLUSTERS)
        stages["seed"] = brain.stage(tumour, SEED_BY_RULE)
        possible = brain.mask & (z >= BACKGROUND_Z)
    else:
        tumour, possible = brightest_object(clusters), brain.mask
        stages["seed"] = brain.stage(tumour, BRIGHTEST_OBJECT)
    if not baseline:
        tumour = grow_by_gradient(lead, tumour, spacing=brain.spacing, mask=possible)
        stages["gradient"] = brain.stage(deriche_gradient(lead, spacing=brain.spacing), _GRADIENT)
    if isinstance(brain, Brain):
        return brain.result(head, fill_holes(tumour), stages)
    return published_result(head, brain, tumour, stages)
