"""A taught model's features: the detector's, the built-in result, location and fine detail.

Users' files name these features, so neither their meaning nor any constant here may change: see
`known_features`. The constants were set by hand.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy.special import expit

from napari_brainseg.core.anatomy import atlas
from napari_brainseg.core.anatomy.working_grid import STEP_MM, Window
from napari_brainseg.core.arrays import Image, Index, Spacing
from napari_brainseg.core.detect.candidates import Candidates
from napari_brainseg.core.learning.features import Features, context, relative, rows_of
from napari_brainseg.core.ndimage.morphology import dilate, erode, touching
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.teach.model_input import ModelInput
from napari_brainseg.core.threads import in_parallel

PARTS = (1, 2, 3)  # The built-in pipelines have no other labels.
_CANDIDATE_PROBABILITY = 0.04
# Ventricles: the least signal as a share of their 90th percentile, and depth below the surface.
_FLUID_SHARE, _VENTRICLE_DEPTH_MM = 0.7, 12
_VENTRICLE = atlas.STRUCTURES.index("lateral ventricle") + 1


def coarse_features(inputs: ModelInput) -> Candidates:
    """The features of every voxel of the brain, on the working grid."""
    grid, shape = inputs.grid, inputs.grid.share.shape
    coarse = Candidates.everywhere(grid, inputs.contrasts)
    features = coarse.features
    if inputs.built_in is not None:
        proba = resample(inputs.built_in.proba, shape) / 255
        features["built-in"] = proba.take(coarse.index)
        features["built-in 3"] = np.sqrt(gaussian(proba, 3, grid.spacing).take(coarse.index))
    if inputs.to_template is not None:
        places = inputs.places(np.unravel_index(coarse.index, shape), shape)
        features |= {f"place {axis}": each for axis, each in enumerate(places)}
        if inputs.shifts is None:  # A structure has its prior instead.
            features |= _ventricles(inputs, coarse.index, places)
    return coarse


def _ventricles(inputs: ModelInput, index: Index, places: Image) -> Features:
    """How near this head's own lateral ventricles are, and in which direction."""
    grid, name = inputs.grid, inputs.anatomical
    usual = np.zeros(grid.share.shape, bool)
    usual.put(index, atlas.structures_at(*places) == _VENTRICLE)
    if name == "pd" or not usual.any():
        return {}
    usual = dilate(usual, STEP_MM, grid.spacing)
    signal = inputs.contrasts[name].image * (1 if name == "t2" else -1)
    fluid = signal > _FLUID_SHARE * np.percentile(signal[usual], 90)
    fluid &= grid.place["depth"] > _VENTRICLE_DEPTH_MM
    # Thin fluid counts only in the usual place, so that sulci and cisterns do not join on.
    core = touching(fluid & (usual | erode(fluid, STEP_MM, grid.spacing)), usual)
    own = fluid & dilate(core, STEP_MM, grid.spacing)
    features: Features = {"ventricle": own.take(index).astype(np.float32)}
    offsets = _offsets(np.unravel_index(index, own.shape), own.shape)
    for sigma in (2, 5):
        near = np.sqrt(gaussian(own, sigma, grid.spacing)).copy()
        features[f"ventricle {sigma}"] = near.take(index)
        slope = np.array([near.take(index + on) - near.take(index + back) for back, on in offsets])
        features |= _directions(f"ventricle {sigma}", inputs, slope, places[0])
    return features


def _directions(name: str, inputs: ModelInput, slope: Image, right: Image) -> Features:
    """A (3, n) gradient in anatomical directions, which are alike in both hemispheres."""
    sideways, forwards, upwards = inputs.to_template_axes(slope)
    outwards = sideways * np.sign(right)
    return {f"{name} out": outwards, f"{name} forward": forwards, f"{name} up": upwards}


@dataclass(frozen=True, eq=False)
class FineCandidates:
    """The voxels of a window on the fine grid that may hold a label, by flat `index`.

    `proba` is the gate's probability of a label, throughout the window.
    """

    inputs: ModelInput
    coarse: Candidates
    window: Window
    proba: Image
    index: Index

    @classmethod
    def of(
        cls, inputs: ModelInput, coarse: Candidates, proba: Image, extra: Any = False
    ) -> "FineCandidates":
        """The voxels that the gate's `proba` or the built-in result selects, and the `extra`."""
        grid = inputs.grid
        extra = extra | (inputs.built_in is not None and inputs.built_in.labels > 0)
        extra = np.broadcast_to(extra, grid.fine_brain.shape)
        likely = (proba > _CANDIDATE_PROBABILITY) | (resample(extra, proba.shape) > 0)
        window = grid.window(likely, 2 * STEP_MM)
        fine = np.ascontiguousarray(window.upsample(proba))
        chosen = ((fine > _CANDIDATE_PROBABILITY) | extra[window.box]) & grid.fine_brain[window.box]
        return cls(inputs, coarse, window, fine, np.flatnonzero(chosen))

    def at(self, image: Any) -> Any:
        """The values of an image of the fine grid."""
        return image[self.window.box].take(self.index)

    @cached_property
    def passes_gate(self) -> Any:
        """Which voxels would be candidates without `extra`."""
        likely = self.proba.take(self.index) > _CANDIDATE_PROBABILITY
        built_in = self.inputs.built_in
        return likely if built_in is None else likely | (self.at(built_in.labels) > 0)

    def features(self, parts: list[Index]) -> Iterator[Features]:
        """The features of some rows of `index`, a part at a time to save memory."""
        inputs, coarse, spacing = self.inputs, self.coarse, self.window.spacing
        # A voxel at the brain's edge takes the coarse features of the next one.
        under = np.searchsorted(coarse.index, self.window.nearest().take(self.index))
        used, under = np.unique(under.clip(max=len(coarse.index) - 1), return_inverse=True)
        shared = rows_of(coarse.features, used) | self._context(coarse.index[used])

        def smoothed(name: str) -> list[Image]:
            image = inputs.image(name, self.window.box)
            return [image, *(np.ascontiguousarray(gaussian(image, mm, spacing)) for mm in (1, 2))]

        images = dict(zip(inputs.images, in_parallel(smoothed, inputs.images), strict=True))
        maps: Features = {name: each.take(self.index) for name, each in self._maps(images)}
        for rows in parts:
            index = self.index[rows]
            voxels = np.unravel_index(index, self.proba.shape)
            offsets = _offsets(voxels, self.proba.shape)
            own: dict[str, Any] = rows_of(shared, under[rows]) | rows_of(maps, rows)
            if inputs.shifts is not None:
                whole = [at + side.start for at, side in zip(voxels, self.window.box, strict=True)]
                places = inputs.places(whole, inputs.grid.fine_brain.shape)
                own |= {f"place {axis}": each for axis, each in enumerate(places)}
            for name, (plain, *smooth) in images.items():
                own[f"fine {name}"] = value = plain.take(index)
                if f"{name} lesion" in own:
                    levels = own[f"{name} healthy"], own[f"{name} lesion"]
                    own[f"fine {name} relative"] = relative(value, *levels)
                for sigma, image in enumerate(smooth, 1):
                    key = f"fine {name} {sigma}"
                    own[key] = image.take(index)
                    if name == inputs.anatomical or (sigma == 1 and name in ("flair", "t1ce")):
                        slope, shape = _derivatives(image, index, offsets, spacing)
                        own |= {f"{key} {what}": each for what, each in shape.items()}
                        if name == inputs.anatomical and inputs.to_template is not None:
                            own |= _directions(key, inputs, slope, own["place 0"])
            yield own

    def _context(self, index: Index) -> Features:
        """The detector's features of a lesion's surroundings, around the built-in result."""
        inputs, shape = self.inputs, self.inputs.grid.share.shape
        if inputs.built_in is None or inputs.built_in.kind != "tumour":
            return {}
        labels = inputs.built_in.labels
        regions = [labels > 0, labels % 2, labels == 3]  # A tumour, its core and what enhances.
        shares = np.array([resample(region, shape) for region in regions])
        return context(inputs.grid, inputs.contrasts, shares, index)

    def _maps(self, images: dict[str, list[Image]]) -> Iterator[tuple[str, Image]]:
        """How much white matter and fluid is near, and what the built-in pipeline says."""
        inputs, box, spacing = self.inputs, self.window.box, self.window.spacing
        image = images[inputs.anatomical][0] * (-1 if inputs.anatomical in ("t2", "pd") else 1)
        white = expit(4 * (image + 0.7)) * inputs.grid.fine_brain[box]
        for name, share in (("white", white), ("fluid", expit(-3 * (image + 3)))):
            for sigma in (1.2, 3):
                yield f"fine {name} {sigma}", gaussian(share, sigma, spacing)
        level = gaussian(white * image, 5, spacing) / (gaussian(white, 5, spacing) + 0.02)
        yield "fine below white", level - image
        if inputs.built_in is not None:
            labels = inputs.built_in.labels[box]
            yield "built-in chance", inputs.built_in.proba[box] / np.float32(255)
            for part in PARTS[: labels.max()]:
                # This is above a half exactly where the pipeline gives the label.
                inside = labels == part
                yield f"built-in label {part}", 0.5 * inside + 0.49 * gaussian(inside, 1.5, spacing)


def _offsets(voxels: tuple[Index, ...], shape: tuple[int, ...]) -> list[tuple[Index, Index]]:
    """Along each axis, the flat offsets to the previous and next voxel, or 0 at an edge."""
    strides = np.cumprod((1, *shape[:0:-1]))[::-1]
    sides = zip(voxels, shape, strides, strict=True)
    return [(-step * (at > 0), step * (at < size - 1)) for at, size, step in sides]


def _derivatives(
    image: Image, index: Index, offsets: list[tuple[Index, Index]], spacing: Spacing
) -> tuple[Image, Features]:
    """A smooth image's gradient, and rotation invariants of that and of its Hessian."""
    twice, axes = 2 * image.take(index), range(len(offsets))
    slope, second, hessian = [], [], {}
    for axis, (pair, mm) in enumerate(zip(offsets, spacing, strict=True)):
        back, on = (image.take(index + each) for each in pair)
        slope.append((on - back) / (2 * mm))
        second.append(on + back - twice)
        hessian[axis, axis] = second[axis] / mm**2
    for a, b in combinations(axes, 2):
        back, on = (image.take(index + x + y) for x, y in zip(offsets[a], offsets[b], strict=True))
        mixed = (back + on - twice - second[a] - second[b]) / (2 * spacing[a] * spacing[b])
        hessian[a, b] = hessian[b, a] = mixed
    gradient_squared = sum(each * each for each in slope)
    mean = sum(hessian[axis, axis] for axis in axes) / len(axes)
    across = sum(each * slope[a] * slope[b] for (a, b), each in hessian.items())
    rest = hessian | {(axis, axis): hessian[axis, axis] - mean for axis in axes}
    spread = sum(each * each for each in rest.values())
    # Its sign tells a sheet from a tube.
    skew = sum(rest[a, b] * rest[b, c] * rest[c, a] for a, b, c in product(axes, repeat=3))
    return np.array(slope), {
        "slope": np.sqrt(gradient_squared),
        "curvature": mean,
        "across": across / (gradient_squared + 1e-3),
        "anisotropy": np.sqrt(spread),
        "skew": skew / (spread + 1e-4),
    }
