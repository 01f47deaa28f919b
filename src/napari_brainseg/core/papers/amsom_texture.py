"""The pipeline of Kumar, Suwalka, Anandaram and Joshi (2025)."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from napari_brainseg.core.arrays import Image, Labels, Mask, Seed
from napari_brainseg.core.cluster.model import ClusterModel
from napari_brainseg.core.cluster.summary import ONE_CHANNEL_SIZE
from napari_brainseg.core.evaluate.texture import (
    robust_unit_range,
    texture_features,
    tile_features,
    unit_range,
)
from napari_brainseg.core.evaluate.validity import PEAK, mse, psnr
from napari_brainseg.core.filters.windows import nearest_inside
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.resampling import in_plane_axes, resample_to
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.brain import BRIGHT_CLUSTERS, Brain
from napari_brainseg.core.papers.picture import (
    BRIGHTEST_OBJECT,
    AsPublished,
    ClusterCount,
    Picture,
    brightest_object,
    published_result,
)
from napari_brainseg.core.papers.regions.rule import (
    LEAST_DIAMETER_MM,
    LEAST_EVIDENCE,
    LeastDiameter,
    LeastEvidence,
)
from napari_brainseg.core.progress import announce

TILE = 8.0  # a texture tile's side, in mm or as published in pixels; not tuned
COMPONENTS = 3  # the principal components that the default form keeps; set by hand

_DENOISED = "Non-local means averaged the pixels whose surroundings look alike."
_COMPONENT = "The 22 texture features of each tile were reduced to three, and this is the first."
_FEATURES = "Each pixel was given the 22 texture features of its tile. This map is their mean."
_BOTH = "intensity and texture"
_LATTICE = ("positions", "edges", "hits", "unit_clusters", "grown", "pruned")


def amsom_texture(
    head: Head,
    *,
    mask: Mask | None = None,
    rng: Seed = 0,
    as_published: AsPublished = False,
    method: Annotated[
        Literal["amsom-fkm", "amsom", "som-fkm", "fkm", "fcm"], Option("The clustering method.")
    ] = "amsom-fkm",
    n_clusters: ClusterCount = 3,
    texture_weight: Annotated[
        float,
        Option("The variance of texture, as a share of that of intensity.", 0, most=10, ours=True),
    ] = 0.1,
    least_evidence: LeastEvidence = LEAST_EVIDENCE,
    least_diameter: LeastDiameter = LEAST_DIAMETER_MM,
) -> Segmentation:
    """Kumar 2025: an adaptive moving self-organising map clusters intensity and texture."""
    if as_published:
        return _as_published(head, mask, method, n_clusters, rng)
    brain = Brain.of(head, mask)
    denoised = brain.filtered("nl-means")
    lead, points = denoised[0], brain.points(denoised)
    stages = brain.first_stage | {"denoised": brain.stage(lead, _DENOISED)}
    if texture_weight and (tiles := _tiles(lead, brain)):
        directions = np.linalg.svd(tiles.features[tiles.valid], full_matrices=False).Vh[:COMPONENTS]
        components = [tiles.on_voxels(tiles.features @ each) for each in directions]
        points = _joined(points, [each[brain.mask] for each in components], texture_weight)
        stages["texture"] = brain.stage(components[0], _COMPONENT)
    clusters, model = brain.clustered(points, method, n_clusters, rng)
    candidates = brain.bright(clusters, model)
    tumour = brain.select_tumour(candidates, brain.z(lead), least_evidence, least_diameter)
    by = _BOTH if "texture" in stages else "intensity"
    stages["clusters"] = brain.cluster_stage(clusters, method, by)
    stages["candidates"] = brain.stage(candidates, BRIGHT_CLUSTERS)
    details = _details(lead, brain.mask, clusters, tumour) | _lattice(model)
    return brain.result(head, tumour, stages, details)


def _as_published(
    head: Head, mask: Mask | None, method: str, n_clusters: int, rng: Seed
) -> Segmentation:
    picture = Picture.as_published(head, mask, resize="to")
    (lead,) = picture.filtered("nl-means")
    points = picture.points([unit_range(lead, picture.mask)])
    said = f"The picture was resized to 256 × 256. {_DENOISED}"
    stages = picture.first_stage | {"denoised": picture.stage(lead, said)}
    if tiles := _tiles(lead, picture):
        features = [tiles.on_voxels(each)[picture.mask] for each in tiles.features.T]
        # The paper gives no weights, so the features together count as much as the intensity.
        points = _joined(points, features, weight=1)
        stages["texture"] = picture.stage(tiles.on_voxels(tiles.features.mean(axis=1)), _FEATURES)
    # With 23 features, the usual summary for several channels would take most of a second.
    clusters, model = picture.clustered(points, method, n_clusters, rng, sample=ONE_CHANNEL_SIZE)
    tumour = brightest_object(clusters)
    stages["clusters"] = picture.cluster_stage(clusters, method, _BOTH if tiles else "intensity")
    stages["brightest object"] = picture.stage(tumour, BRIGHTEST_OBJECT)
    details = _details(lead, picture.mask, clusters, tumour) | _lattice(model)
    return published_result(head, picture, tumour, stages, details)


class _Tiles(NamedTuple):
    """The (n, F) standardised texture features of n tiles. Only the `valid` ones have any."""

    features: Image
    valid: Mask
    nearest_valid: tuple[Labels, ...]
    voxels: tuple[int, ...]

    def on_voxels(self, values: Image) -> Image:
        """One value for each tile, interpolated."""
        counts = np.broadcast(*self.nearest_valid).shape
        return resample_to(values.reshape(counts)[self.nearest_valid], self.voxels)


def _tiles(image: Image, picture: Picture) -> _Tiles | None:
    """The in-plane tiles' features, but for those that do not vary. None if none does."""
    announce("Measuring texture")
    shape, counts = picture.mask.shape, list(picture.mask.shape)
    for axis in in_plane_axes(picture.spacing):
        side = max(TILE / picture.spacing[axis], 2)
        counts[axis] = max(round(shape[axis] / side), 1)
    numbers = np.arange(1, np.prod(counts) + 1, dtype=np.int32).reshape(counts)
    levels = unit_range(image, picture.mask)
    features = tile_features(levels, picture.mask, resample_to(numbers, shape, labels=True))
    valid = np.asarray(np.isfinite(features).all(axis=1))
    if valid.sum() < 2 or not (varying := features[valid].std(axis=0) > 1e-9).any():
        return None
    features = features[:, varying]
    standard = (features - features[valid].mean(axis=0)) / features[valid].std(axis=0)
    steps = tuple(np.multiply(picture.spacing, shape) / counts)
    return _Tiles(standard, valid, nearest_inside(valid.reshape(counts), steps), shape)


def _joined(points: Image, columns: list[Image], weight: float) -> Image:
    """The points with further columns, whose total variance is `weight` times the lead's."""
    texture = np.column_stack(columns)
    texture *= np.sqrt(weight * points[:, 0].var() / texture.var(axis=0).sum())
    return np.hstack([points, texture])


def _details(image: Image, brain: Mask, clusters: Labels, tumour: Mask) -> dict[str, Any]:
    """What the paper tabulates for each image."""
    regions = {"brain": brain, "tumour": tumour} if tumour.any() else {"brain": brain}
    robust = robust_unit_range(image, brain)
    features = {name: texture_features(robust, region) for name, region in regions.items()}
    error = mse(PEAK * unit_range(image, brain)[brain], clusters[brain])
    return {"texture": features, "mse": error, "psnr_db": psnr(error)}


def _lattice(model: ClusterModel) -> dict[str, Any]:
    """The units and edges of the self-organising map, if the method has one."""
    return {name: value for name, value in model.details.items() if name in _LATTICE}
