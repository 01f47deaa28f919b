"""The pipeline of Kumar, Suwalka, Anandaram and Joshi (2025)."""

from typing import Annotated, Literal

import numpy as np

from napari_brainseg.core.arrays import Image, Mask, Seed
from napari_brainseg.core.evaluate.quantisation import PEAK, mse, psnr
from napari_brainseg.core.evaluate.texture import (
    robust_unit_range,
    texture_features,
    tile_features,
    unit_range,
)
from napari_brainseg.core.filters.windows import nearest_inside
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.resampling import in_plane_axes, resample_to
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.brain import Brain, ClusterCount
from napari_brainseg.core.papers.regions.rule import (
    LEAST_DIAMETER_MM,
    LEAST_EVIDENCE,
    LeastDiameter,
    LeastEvidence,
)
from napari_brainseg.core.papers.result import paper_result
from napari_brainseg.core.progress import announce

TILE_MM, COMPONENTS = 8.0, 3  # a texture tile's side, and the principal components kept; by hand


def amsom_texture(
    head: Head,
    *,
    mask: Mask | None = None,
    rng: Seed = 0,
    method: Annotated[
        Literal["amsom-fkm", "amsom", "som-fkm", "fkm", "fcm"], Option("The clustering method.")
    ] = "amsom-fkm",
    n_clusters: ClusterCount = 3,
    texture_weight: Annotated[
        float, Option("The variance of texture, as a share of that of intensity.", 0, most=10)
    ] = 0.1,
    least_evidence: LeastEvidence = LEAST_EVIDENCE,
    least_diameter: LeastDiameter = LEAST_DIAMETER_MM,
) -> Segmentation:
    """Kumar 2025: an adaptive moving self-organising map clusters intensity and texture."""
    brain = Brain.of(head, mask)
    denoised = brain.filtered("nl-means")
    points, levels = brain.points(denoised), unit_range(denoised[0], brain.mask)
    stages: dict[str, np.ndarray] = {"denoised": denoised[0]}
    if texture_weight and (components := _texture_components(levels, brain)):
        texture = np.column_stack([component[brain.mask] for component in components])
        texture *= np.sqrt(texture_weight * points[:, 0].var() / texture.var(axis=0).sum())
        points, stages["texture"] = np.hstack([points, texture]), components[0]
    clusters, model = brain.clustered(points, method, n_clusters, rng)
    candidates = brain.bright(clusters, model)
    tumour = brain.select_tumour(candidates, brain.z(denoised[0]), least_evidence, least_diameter)
    stages |= {"clusters": clusters, "candidates": candidates}
    regions = {"brain": brain.mask, "tumour": tumour} if tumour.any() else {"brain": brain.mask}
    robust = robust_unit_range(denoised[0], brain.mask)
    features = {name: texture_features(robust, region) for name, region in regions.items()}
    error = mse(PEAK * levels[brain.mask], clusters[brain.mask])
    details = {"texture": features, "mse": error, "psnr_db": psnr(error)}
    return paper_result(head, brain, tumour, stages, details)


def _texture_components(levels: Image, brain: Brain) -> list[Image]:
    """The principal components of the in-plane tiles' 22 features, interpolated to voxels."""
    announce("Measuring texture")
    shape, counts = brain.mask.shape, list(brain.mask.shape)
    for axis in in_plane_axes(brain.spacing):
        side = max(TILE_MM / brain.spacing[axis], 2)
        counts[axis] = max(round(shape[axis] / side), 1)
    numbers = np.arange(1, np.prod(counts) + 1, dtype=np.int32).reshape(counts)
    features = tile_features(levels, brain.mask, resample_to(numbers, shape, labels=True))
    valid = np.isfinite(features).all(axis=1)
    if valid.sum() < 2 or not (varying := features[valid].std(axis=0) > 1e-9).any():
        return []
    features = features[:, varying]
    standard = (features - features[valid].mean(axis=0)) / features[valid].std(axis=0)
    directions = np.linalg.svd(standard[valid], full_matrices=False).Vh[:COMPONENTS]
    steps = tuple(np.multiply(brain.spacing, shape) / counts)
    nearest = nearest_inside(valid.reshape(counts), steps)
    return [resample_to((standard @ each).reshape(counts)[nearest], shape) for each in directions]
