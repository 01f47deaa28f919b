"""One stroke's surroundings on the working grid, and the networks' features of them.

The constants here were set by hand. Changing one means refitting the networks.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Box, Image, Index, Labels, Mask
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.learning.features import Features, log_odds
from napari_brainseg.core.ndimage.morphology import bounding_box, voxel_radii
from napari_brainseg.core.ndimage.neighbourhoods import enclosed_by, maximum_filter
from napari_brainseg.core.ndimage.smoothing import along_axes, gaussian, resampling_matrix
from napari_brainseg.core.refine.guide import Guide

# Lengths are in mm. A stroke far from the outline marks a large error, so it acts further.
_LEAST_REACH, _MOST_REACH = 30.0, 66.0
_REACH_PER_GAP = 4.5
_UNLIKELY, _UNLIKELY_REACH = 0.05, 45.0  # the limit where the guide's probability is below this
_LEAST_VARIANCE = 0.3
LEAST_EDITABLE, _LEAST_BRAIN = 0.03, 0.1  # the shares of a voxel from which it is scored
_FLUID_LEVEL = -2.5  # in the first contrast, normalised
# The surroundings count half at the first distance from the stroke, and not within the second.
_HALF_WEIGHT_MM, _BESIDE_STROKE_MM = 20, 6


@dataclass(frozen=True, eq=False)
class StrokeRequest:
    """A request to move the border of the labels whose values are `inner`.

    Attributes
    ----------
    points : (n, ndim) ndarray of int
        The voxels that it says are wrong.
    adds : bool
        Whether they join those labels or leave them.
    inner, editable : tuple of int or None
        The values within the border, and those that may change. None is all but 0.
    sweep : float
        For a stroke far longer than those that the networks were fitted to, its range in mm.
    threshold_offset : float
        What is taken from the probability threshold for a change.
    """

    points: Labels
    adds: bool
    inner: tuple[int, ...] | None = None
    editable: tuple[int, ...] | None = None
    sweep: float = 0
    threshold_offset: float = 0


def has_values(labels: Labels, values: tuple[int, ...] | None) -> Mask:
    """Where the labels have one of a `StrokeRequest`'s values."""
    return labels != 0 if values is None else select(labels, values)


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The `box` of the working grid that a stroke may change. `seed` is the stroke within it."""

    guide: Guide
    labels: Labels
    stroke: StrokeRequest
    box: Box
    seed: Mask
    reach: float

    @classmethod
    def of(cls, guide: Guide, labels: Labels, stroke: StrokeRequest) -> "Surroundings | None":
        """None if the stroke lies outside the brain."""
        grid, seed = guide.grid, np.zeros_like(guide.grid.brain)
        points = stroke.points[grid.fine_brain[*stroke.points.T]]
        if not len(points):
            return None
        seed.put(grid.index_of(points), True)
        box = bounding_box(seed, _LEAST_REACH, grid.spacing)
        near = cls(guide, labels, stroke, box, seed[box], _LEAST_REACH)
        reach = float(
            np.clip(max(_REACH_PER_GAP * near.gap, stroke.sweep), _LEAST_REACH, _MOST_REACH)
        )
        if reach == _LEAST_REACH:
            return near
        box = bounding_box(seed, reach, grid.spacing)
        return cls(guide, labels, stroke, box, seed[box], reach)

    @cached_property
    def fine_box(self) -> Box:
        grid = self.guide.grid
        return tuple(
            slice(
                whole.start + part.start * (whole.stop - whole.start) // size,
                whole.start - (-part.stop * (whole.stop - whole.start) // size),
            )
            for whole, part, size in zip(grid.box, self.box, grid.brain.shape, strict=True)
        )

    def share_of(self, mask: Mask) -> Image:
        """How much of each voxel is filled by a mask of `fine_box`."""
        if not mask.any():
            return np.zeros(self.seed.shape, np.float32)
        grid, matrices = self.guide.grid, []
        for whole, fine, part, size in zip(
            grid.box, self.fine_box, self.box, grid.brain.shape, strict=True
        ):
            matrix = resampling_matrix(whole.stop - whole.start, size)
            matrices.append(matrix[part, fine.start - whole.start : fine.stop - whole.start])
        return np.ascontiguousarray(along_axes(mask, matrices))

    def padded(self, image: NDArray[Any]) -> NDArray[Any]:
        """An image of the box on the whole working grid."""
        whole = np.zeros(self.guide.grid.brain.shape, image.dtype)
        whole[self.box] = image
        return whole

    def smooth(self, image: Image | Mask, sigma: float) -> Image:
        return gaussian(image, sigma, self.guide.grid.spacing)

    def distance_from(self, mask: Mask) -> Image:
        return ndi.distance_transform_edt(~mask, self.guide.grid.spacing).astype(np.float32)

    @cached_property
    def distance(self) -> Image:
        return self.distance_from(self.seed)

    @cached_property
    def gap(self) -> float:
        """How far the middle of the stroke is from the border."""
        points = np.argwhere(self.seed)
        middle = points[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]
        beyond = np.argwhere(self.editable < 0.5) - middle
        lengths = np.linalg.norm(beyond * self.guide.grid.spacing, axis=1)
        return float(lengths.min(initial=_LEAST_REACH))

    @cached_property
    def inner(self) -> Image:
        return self.share_of(has_values(self.labels[self.fine_box], self.stroke.inner))

    @cached_property
    def editable(self) -> Image:
        """The share of each voxel that may change."""
        if self.stroke.inner is None:
            return 1 - self.inner if self.stroke.adds else self.inner
        return self.share_of(has_values(self.labels[self.fine_box], self.stroke.editable))

    @cached_property
    def brain(self) -> Mask:
        return self.guide.grid.share[self.box] > _LEAST_BRAIN

    @cached_property
    def proba(self) -> Image:
        proba = self.guide.proba
        return np.zeros_like(self.inner) if proba is None else proba[self.box].copy()

    @cached_property
    def index(self) -> Index:
        """The voxels that are scored."""
        likely = (self.proba > _UNLIKELY) | (self.distance < _UNLIKELY_REACH)
        wanted = (self.editable > LEAST_EDITABLE) & self.brain & (self.distance < self.reach)
        return np.flatnonzero(wanted & (likely | (not self.stroke.adds)) | self.seed)

    @cached_property
    def images(self) -> Image:
        return np.stack([each.image[self.box] for each in self.guide.contrasts.values()])

    def mean_intensity(self, weights: Image | Mask) -> Image:
        """The weighted mean of each contrast."""
        flat = weights.astype(np.float32).ravel()
        return self.images.reshape(len(self.images), -1) @ flat / (flat.sum() + 1e-3)

    def project(self, images: Image, start: Image, end: Image) -> Image:
        """Each voxel's place on a line through the contrasts, from 0 at `start` to 1 at `end`."""
        axis = (end - start) / (np.square(end - start).sum() + 0.2)
        return np.clip(np.tensordot(axis, images, 1) - axis @ start, -1, 2)

    @cached_property
    def means(self) -> dict[str, Image]:
        """The means of the `stroke`, and of what is near it `inside` and `outside` the border."""
        near = self.brain / (1 + np.square(self.distance / _HALF_WEIGHT_MM))
        away = near * (self.distance > _BESIDE_STROKE_MM)
        healthy = np.square(1 - self.inner) * (1 - self.proba) * (self.images[0] > _FLUID_LEVEL)
        return {
            "stroke": self.mean_intensity(self.seed),
            "inside": self.mean_intensity(away * np.square(self.inner) + 1e-2 * self.seed),
            "outside": self.mean_intensity(away * healthy),
        }

    def path_strength(self, strength: Image) -> Image:
        """The max-min connectedness of each voxel to the stroke, from 0 to 1."""
        strength = np.where(self.seed, 1, strength.clip(0, 1))
        # Bytes are four times as quick, and each step costs one level.
        levels = (strength * 100).astype(np.uint8) + 1
        reached = levels * self.seed
        for _ in range(max(voxel_radii(0.8 * self.reach, self.guide.grid.spacing))):
            np.maximum(reached, np.minimum(maximum_filter(reached | 1) - 1, levels), out=reached)
        return reached / np.float32(100)

    def features(self) -> Features:
        """Each voxel's place, intensities and connection to the stroke, and the stroke's own."""
        guide, means, images, adds = self.guide, self.means, self.images, self.stroke.adds
        grid, outline = guide.grid, self.share_of(guide.outline(self.fine_box))
        soft = np.stack([(image + self.smooth(image, 2)) / 2 for image in images])
        variance = images[:, self.seed].var(axis=1) + _LEAST_VARIANCE
        offsets = soft.T - means["stroke"]
        unlike = np.sqrt(np.square(offsets) @ (1 / variance / len(images))).T
        rest = means["outside" if adds else "inside"]
        opposite = grid.opposite[self.box]
        lead = next(iter(guide.contrasts.values())).image
        both: dict[str, Image] = {
            "inner": self.inner,
            "open": self.editable,
            "outline": outline,
            "odds": log_odds(self.proba),
            "lesion": self.project(soft, means["outside"], means["inside"]),
            "one-sided": self.smooth(images[0] - lead.take(opposite), 3),
            "csf": grid.place["csf"][self.box],
            "white": grid.place["white"][self.box],
            "depth": np.minimum(grid.place["depth"][self.box], 20),
            **{f"inner {mm}": self.smooth(self.inner, mm) for mm in (2, 4, 8)},
            **{f"chance {mm}": np.sqrt(self.smooth(self.proba, mm)) for mm in (2, 6)},
            "outline 4": self.smooth(outline, 4),
            "edited": self.smooth(np.abs(outline - self.inner), 3) * (guide.nesting is not None),
            **dict(zip(guide.contrasts, soft, strict=True)),
        }
        like = self.project(soft, rest, means["stroke"])
        free = np.minimum(2 * self.editable, 1) * self.brain
        paths = {
            "alike": free / (1 + np.square(unlike) / 2),
            "like": self.smooth(like.clip(0, 1) * free, 1.5),
            "likely": free * (np.sqrt(self.proba) if adds else 1 - np.square(self.proba)),
        }
        paths = {f"path {name}": self.path_strength(each) for name, each in paths.items()}
        grown = paths["path like"] > 0.5
        extent = np.ptp(self.stroke.points, axis=0) * grid.fine_spacing
        length = min(float(np.linalg.norm(extent)), 30)
        own = paths | {
            "distance": np.log(self.distance + 3),
            "within gap": 1 / (1 + (self.distance / (self.gap + 2)) ** 4),
            "within length": 1 / (1 + (self.distance / (length / 2 + 2)) ** 4),
            "unlike": np.minimum(unlike, 5),
            "like": like,
            "like 4": self.smooth(like * self.brain, 4),
            "grown 3": self.smooth(grown, 3),
            "grown 7": self.smooth(grown, 7),
            "brain": grid.share[self.box],
            "aside": np.minimum(grid.place["aside"][self.box], 15),
        }
        if adds:
            own["enclosed"] = enclosed_by((self.inner > 0.5) | grown | (self.proba > 0.5), 16)
        features: Features = {name: each.take(self.index) for name, each in (both | own).items()}
        features |= {f"stroke {name}": float(each[self.seed].mean()) for name, each in both.items()}
        return features | {
            **{f"{name} given": 1.0 for name in guide.contrasts},
            "guided": float(guide.proba is not None),
            "part": float(self.stroke.inner is not None),
            "length": float(np.log(length + 3)),
            "gap": float(np.log(self.gap + 2)),
            "agreement": float(np.minimum(outline, self.inner).sum() / (self.inner.sum() + 1)),
            "contrast": float(np.log(np.linalg.norm(means["stroke"] - rest) + 0.3)),
            "spread": float(np.log(variance.mean())),
            "grown": float(np.log1p(grown.sum())),
        }

    def context(self, wrong: Image) -> Features:
        """What a first pass's probability of being `wrong` says around each voxel."""
        share = wrong * self.editable
        after = self.inner + (share if self.stroke.adds else -share)
        rest = self.means["outside" if self.stroke.adds else "inside"]
        like = self.project(self.images, rest, self.mean_intensity(np.square(share)))
        maps = {
            "first": log_odds(wrong),
            "first path": self.path_strength(self.smooth(share, 1.5)),
            "first like": like,
            **{f"first {mm}": self.smooth(share, mm) for mm in (2, 4, 8)},
            **{f"after {mm}": self.smooth(after, mm) for mm in (2, 5)},
        }
        return {name: each.take(self.index) for name, each in maps.items()}
