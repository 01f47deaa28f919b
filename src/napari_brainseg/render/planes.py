"""Cutting a plane from a volume, turning it for display, and drawing labels on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import skimage
from numpy.typing import NDArray
from PIL import Image, ImageColor

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.grid import Grid

# A few very bright voxels would otherwise leave the brain dark. Not tuned.
_WHITE_PERCENTILE = 99.7


def largest_slice(axis: int, *labels: NDArray[Any]) -> int:
    """The slice with most labels in the first array that has any, or else the middle one."""
    for volume in map(np.atleast_3d, labels):
        if (areas := np.count_nonzero(np.moveaxis(volume, axis, 0), axis=(1, 2))).any():
            ties = np.flatnonzero(areas == areas.max())
            return int(ties[len(ties) // 2])
    return len(areas) // 2


def grey_window(image: NDArray[Any]) -> tuple[float, float]:
    """The values to show as black and as white."""
    finite = image[np.isfinite(image)].astype(float)
    black, white = np.percentile(finite, [0, _WHITE_PERCENTILE]) if finite.size else (0, 1)
    return float(black), float(white)


def tissue_levels(image: NDArray[Any]) -> tuple[float, float]:
    """A volume's darkest value, and that of its typical tissue."""
    some = image[::3, ::3, ::3].astype(np.float32)
    return float(np.nanmin(some)), float(np.nanmedian(some[some > np.nanmean(some)]))


@dataclass(frozen=True, eq=False)
class Plane:
    """The slice at `index` along one `axis` of arrays that have the core's axes.

    A 2D array is its own plane, across axis 2. If the patient's directions are `known`, a
    volume's plane is turned as radiologists view it: the right or the front is on the left.
    """

    grid: Grid
    axis: int
    index: int
    known: bool

    @property
    def upright(self) -> bool:
        return self.known and not self.grid.slice_shape

    @property
    def axes(self) -> list[int]:
        """The core's axes that run across and down the picture."""
        within = [each for each in range(3) if each != self.axis]
        return within if self.upright else within[::-1]

    @property
    def pixel(self) -> NDArray[np.float64]:
        """A voxel's width and height in the picture, in mm."""
        return np.take(self.grid.core_spacing, self.axes)

    @property
    def sides(self) -> tuple[str, ...]:
        """The letters for the left and right edges, which are empty if they are not known."""
        if not self.known:
            return "", ""
        letters = "RL" if self.axis else "AP"
        if not self.upright:
            step = self.grid.core_affine[:3, 1]
            along = int(np.abs(step).argmax())
            letters = ("LR", "PA", "IS")[along][:: 1 if step[along] > 0 else -1]
        return tuple(map(self.grid.marked, letters))

    def cut(self, array: NDArray[Any]) -> NDArray[Any]:
        """The plane's voxels as (rows, columns) of the picture."""
        stack = np.atleast_3d(array).transpose(self.axis, *self.axes[::-1])
        plane = stack[min(self.index, len(stack) - 1)]
        return plane[::-1, ::-1] if self.upright else plane

    def resized(self, plane: NDArray[Any], size: int) -> NDArray[Any]:
        """A cut plane in square pixels, `size` along its longer side. Integers are not blended."""
        extent = self.pixel * plane.shape[::-1]
        shape = np.maximum(np.rint(size * extent / extent.max()), 1).astype(int).tolist()
        if plane.dtype.kind == "f":
            return np.asarray(Image.fromarray(plane).resize(shape, Image.Resampling.BILINEAR))
        labels = Image.fromarray(plane.astype(np.int32))
        return np.asarray(labels.resize(shape, Image.Resampling.NEAREST))

    def draw(
        self,
        image: NDArray[Any],
        labels: Labels,
        colours: Mapping[int, str],
        *,
        size: int,
        opacity: float,
        outlined: bool = True,
        window: tuple[float, float] | None = None,
    ) -> NDArray[np.uint8]:
        """(rows, columns, 3) RGB pixels of labels over an image, by default in its own window."""
        black, white = window or grey_window(self.cut(image))
        grey = np.nan_to_num((self.cut(image).astype(float) - black) / (white - black or 1))
        grey = self.resized((255 * np.clip(grey, 0, 1)).astype(np.float32), size)
        rgb, drawn = np.stack([grey] * 3, axis=-1), self.resized(self.cut(labels), size)
        edge = skimage.segmentation.find_boundaries(drawn, mode="inner")
        alpha = np.where(edge & outlined, 1, opacity)
        for value in values_in(drawn):
            here = drawn == value
            rgb[here] += alpha[here, None] * (ImageColor.getrgb(colours[value]) - rgb[here])
        return rgb.round().astype(np.uint8)
