"""What a taught model sees: the detector's features, the built-in answer, place and fine detail.

Users' files name these features, so what one means must never change: see `known_features`.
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
from napari_brainseg.core.teach.view import View
from napari_brainseg.core.threads import in_parallel

PARTS = (1, 2, 3)  # The built-in pipelines have no other labels.
_LIKELY = 0.04
_VENTRICLE = atlas.STRUCTURES.index("lateral ventricle") + 1


def coarse_features(view: View) -> Candidates:
    """Every voxel of the brain on the working grid."""
    grid, shape = view.grid, view.grid.share.shape
    found = Candidates.everywhere(grid, view.contrasts)
    features = found.features
    if view.built_in is not None:
        chance = resample(view.built_in.chance, shape) / 255
        features["built-in"] = chance.take(found.index)
        features["built-in 3"] = np.sqrt(gaussian(chance, 3, grid.spacing).take(found.index))
    if view.to_template is not None:
        places = view.places(np.unravel_index(found.index, shape), shape)
        features |= {f"place {axis}": each for axis, each in enumerate(places)}
        if view.shifts is None:  # A structure has its prior instead.
            features |= _ventricles(view, found.index, places)
    return found


def _ventricles(view: View, index: Index, places: Image) -> Features:
    """How near this head's own lateral ventricles are, and in which direction."""
    grid, name = view.grid, view.anatomical
    usual = np.zeros(grid.share.shape, bool)
    usual.put(index, atlas.structures_at(*places) == _VENTRICLE)
    if name == "pd" or not usual.any():
        return {}
    usual = dilate(usual, STEP_MM, grid.spacing)
    signal = view.contrasts[name].image * (1 if name == "t2" else -1)
    fluid = (signal > 0.7 * np.percentile(signal[usual], 90)) & (grid.place["depth"] > 12)
    # Thin fluid counts only in the usual place, so that sulci and cisterns do not join on.
    core = touching(fluid & (usual | erode(fluid, STEP_MM, grid.spacing)), usual)
    own = fluid & dilate(core, STEP_MM, grid.spacing)
    features: Features = {"ventricle": own.take(index).astype(np.float32)}
    steps = _steps(np.unravel_index(index, own.shape), own.shape)
    for sigma in (2, 5):
        near = np.sqrt(gaussian(own, sigma, grid.spacing)).copy()
        features[f"ventricle {sigma}"] = near.take(index)
        slope = np.array([near.take(index + on) - near.take(index + back) for back, on in steps])
        features |= _directions(f"ventricle {sigma}", view, slope, places[0])
    return features


def _directions(name: str, view: View, slope: Image, right: Image) -> Features:
    """A (3, n) gradient in anatomical directions, which are alike in both hemispheres."""
    sideways, forwards, upwards = view.turned(slope)
    outwards = sideways * np.sign(right)
    return {f"{name} out": outwards, f"{name} forward": forwards, f"{name} up": upwards}


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The voxels of a window on the fine grid that may hold a label, by flat `index`.

    `chance` is the working grid's probability of that, in the window.
    """

    view: View
    coarse: Candidates
    window: Window
    chance: Image
    index: Index

    @classmethod
    def of(cls, view: View, coarse: Candidates, chance: Image, also: Any = False) -> "Shortlist":
        """What the working grid's `chance` or the built-in pipeline finds likely, and `also`."""
        grid = view.grid
        also = also | (view.built_in is not None and view.built_in.labels > 0)
        also = np.broadcast_to(also, grid.fine_brain.shape)
        likely = (chance > _LIKELY) | (resample(also, chance.shape) > 0)
        window = grid.window(likely, 2 * STEP_MM)
        fine = np.ascontiguousarray(window.enlarged(chance))
        chosen = ((fine > _LIKELY) | also[window.box]) & grid.fine_brain[window.box]
        return cls(view, coarse, window, fine, np.flatnonzero(chosen))

    def at(self, image: Any) -> Any:
        """The values of an image of the fine grid."""
        return image[self.window.box].take(self.index)

    @cached_property
    def is_likely(self) -> Any:
        """Which voxels would be on the list without `also`."""
        likely, built_in = self.chance.take(self.index) > _LIKELY, self.view.built_in
        return likely if built_in is None else likely | (self.at(built_in.labels) > 0)

    def features(self, parts: list[Index]) -> Iterator[Features]:
        """The features of some rows of `index`, a part at a time to save memory."""
        view, found, spacing = self.view, self.coarse, self.window.spacing
        # A voxel at the brain's edge takes the coarse features of the next one.
        under = np.searchsorted(found.index, self.window.nearest().take(self.index))
        used, under = np.unique(under.clip(max=len(found.index) - 1), return_inverse=True)
        coarse = rows_of(found.features, used) | self._context(found.index[used])

        def smoothed(name: str) -> list[Image]:
            image = view.image(name, self.window.box)
            return [image, *(np.ascontiguousarray(gaussian(image, mm, spacing)) for mm in (1, 2))]

        images = dict(zip(view.images, in_parallel(smoothed, view.images), strict=True))
        maps: Features = {name: each.take(self.index) for name, each in self._maps(images)}
        for rows in parts:
            index = self.index[rows]
            voxels = np.unravel_index(index, self.chance.shape)
            steps = _steps(voxels, self.chance.shape)
            own: dict[str, Any] = rows_of(coarse, under[rows]) | rows_of(maps, rows)
            if view.shifts is not None:
                whole = [at + side.start for at, side in zip(voxels, self.window.box, strict=True)]
                places = view.places(whole, view.grid.fine_brain.shape)
                own |= {f"place {axis}": each for axis, each in enumerate(places)}
            for name, (plain, *smooth) in images.items():
                own[f"fine {name}"] = value = plain.take(index)
                if f"{name} lesion" in own:
                    levels = own[f"{name} healthy"], own[f"{name} lesion"]
                    own[f"fine {name} relative"] = relative(value, *levels)
                for sigma, image in enumerate(smooth, 1):
                    key = f"fine {name} {sigma}"
                    own[key] = image.take(index)
                    if name == view.anatomical or (sigma == 1 and name in ("flair", "t1ce")):
                        slope, shape = _shape(image, index, steps, spacing)
                        own |= {f"{key} {what}": each for what, each in shape.items()}
                        if name == view.anatomical and view.to_template is not None:
                            own |= _directions(key, view, slope, own["place 0"])
            yield own

    def _context(self, index: Index) -> Features:
        """The detector's features of a lesion's surroundings, around the built-in answer."""
        view, shape = self.view, self.view.grid.share.shape
        if view.built_in is None or view.built_in.kind != "tumour":
            return {}
        labels = view.built_in.labels
        regions = [labels > 0, labels % 2, labels == 3]  # A tumour, its core and what enhances.
        shares = np.array([resample(region, shape) for region in regions])
        return context(view.grid, view.contrasts, shares, index)

    def _maps(self, images: dict[str, list[Image]]) -> Iterator[tuple[str, Image]]:
        """How much white matter and fluid is near, and what the built-in pipeline says."""
        view, box, spacing = self.view, self.window.box, self.window.spacing
        image = images[view.anatomical][0] * (-1 if view.anatomical in ("t2", "pd") else 1)
        white = expit(4 * (image + 0.7)) * view.grid.fine_brain[box]
        for name, share in (("white", white), ("fluid", expit(-3 * (image + 3)))):
            for sigma in (1.2, 3):
                yield f"fine {name} {sigma}", gaussian(share, sigma, spacing)
        level = gaussian(white * image, 5, spacing) / (gaussian(white, 5, spacing) + 0.02)
        yield "fine below white", level - image
        if view.built_in is not None:
            labels = view.built_in.labels[box]
            yield "built-in chance", view.built_in.chance[box] / np.float32(255)
            for part in PARTS[: labels.max()]:
                # This is above a half exactly where the pipeline gives the label.
                inside = labels == part
                yield f"built-in label {part}", 0.5 * inside + 0.49 * gaussian(inside, 1.5, spacing)


def _steps(voxels: tuple[Index, ...], shape: tuple[int, ...]) -> list[tuple[Index, Index]]:
    """Along each axis, the flat offsets back and on to a neighbour, which are 0 at an edge."""
    strides = np.cumprod((1, *shape[:0:-1]))[::-1]
    sides = zip(voxels, shape, strides, strict=True)
    return [(-step * (at > 0), step * (at < size - 1)) for at, size, step in sides]


def _shape(
    image: Image, index: Index, steps: list[tuple[Index, Index]], spacing: Spacing
) -> tuple[Image, Features]:
    """A smooth image's gradient, and measures of it and its Hessian that have no direction."""
    twice, axes = 2 * image.take(index), range(len(steps))
    slope, bends, hessian = [], [], {}
    for axis, (offsets, mm) in enumerate(zip(steps, spacing, strict=True)):
        back, on = (image.take(index + each) for each in offsets)
        slope.append((on - back) / (2 * mm))
        bends.append(on + back - twice)
        hessian[axis, axis] = bends[axis] / mm**2
    for a, b in combinations(axes, 2):
        back, on = (image.take(index + x + y) for x, y in zip(steps[a], steps[b], strict=True))
        mixed = (back + on - twice - bends[a] - bends[b]) / (2 * spacing[a] * spacing[b])
        hessian[a, b] = hessian[b, a] = mixed
    steepness = sum(each * each for each in slope)
    mean = sum(hessian[axis, axis] for axis in axes) / len(axes)
    across = sum(each * slope[a] * slope[b] for (a, b), each in hessian.items())
    rest = hessian | {(axis, axis): hessian[axis, axis] - mean for axis in axes}
    spread = sum(each * each for each in rest.values())
    # Its sign tells a sheet from a tube.
    skew = sum(rest[a, b] * rest[b, c] * rest[c, a] for a, b, c in product(axes, repeat=3))
    return np.array(slope), {
        "slope": np.sqrt(steepness),
        "curvature": mean,
        "across": across / (steepness + 1e-3),
        "anisotropy": np.sqrt(spread),
        "skew": skew / (spread + 1e-4),
    }
