"""The tools, and the voxels that they cover."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Mask, Spacing

Voxels: TypeAlias = tuple[NDArray[np.intp], ...]

# Half a voxel's diagonal, so that the brush always covers the voxel that it is on.
_LEAST_RADIUS = 0.71


class Tool(NamedTuple):
    """What a drag does. The image guides "add", "remove" and "border"."""

    action: Literal["look", "window", "ruler", "add", "remove", "border", "paint", "lasso"]
    value: int = 0

    @property
    def plain(self) -> bool:
        """Whether it just sets `value`, under the brush or within the loop."""
        return self.action in ("paint", "lasso")

    @property
    def draws(self) -> bool:
        """Whether it changes the labels."""
        return self.action not in ("look", "window", "ruler")

    @property
    def opposite(self) -> "Tool":
        """What the right button does."""
        return Tool(self.action) if self.plain else ADD if self == REMOVE else REMOVE

    @property
    def code(self) -> int:
        """Its stroke's value for `refine`."""
        from napari_brainseg.core.refine import strokes

        codes = {"add": strokes.ADD, "remove": strokes.REMOVE}
        return codes.get(self.action, strokes.NAMED + self.value)


LOOK, ADD, REMOVE, BORDER = Tool("look"), Tool("add"), Tool("remove"), Tool("border")
WINDOW, RULER, ERASE = Tool("window"), Tool("ruler"), Tool("paint")
# napari's own tools that change a Labels layer.
DRAWING = frozenset({"paint", "erase", "fill", "polygon"})


@dataclass(eq=False)
class BrushStroke:
    """A drag within one slice. `points` are in voxels, and `radius` is in the layer's world.

    `axis` runs through the slice, and is None for a picture. A `ball` reaches other slices too.
    """

    tool: Tool
    axis: int | None
    radius: float
    points: list[Image] = field(default_factory=list)
    ball: bool = False

    def lies_in(self, axis: int | None, voxel: tuple[int, ...]) -> bool:
        """Whether it was drawn in the slice across `axis` through a voxel."""
        return axis == self.axis and (axis is None or self.points[0][axis] == voxel[axis])

    def voxels(self, shape: tuple[int, ...], spacing: Spacing, *, first: int = 0) -> Voxels:
        """The voxels that the brush covered from its `first` point on. Some are listed twice."""
        if self.tool.action == "lasso":
            return self._enclosed(shape)
        points = self.points[first:]
        pieces = [self._swept(shape, spacing, *ends) for ends in pairwise([points[0], *points])]
        return tuple(np.concatenate(pieces).T)

    def _enclosed(self, shape: tuple[int, ...]) -> Voxels:
        from skimage.draw import polygon

        flat = [axis for axis in range(len(shape)) if axis != self.axis]
        rows, columns = np.transpose(self.points)[flat]
        inside = list(polygon(rows, columns, np.take(shape, flat)))
        if self.axis is not None:
            inside.insert(self.axis, np.full_like(inside[0], self.points[0][self.axis]))
        return tuple(inside)

    def _swept(
        self, shape: tuple[int, ...], spacing: Spacing, start: Image, end: Image
    ) -> NDArray[np.intp]:
        reach = np.maximum(self.radius / np.array(spacing), _LEAST_RADIUS)
        box = reach * ((np.arange(len(shape)) != self.axis) | self.ball)
        low = np.maximum(np.floor(np.minimum(start, end) - box), 0).astype(int)
        high = np.minimum(np.ceil(np.maximum(start, end) + box) + 1, shape).astype(int)
        near = np.indices(tuple(np.maximum(high - low, 0))).reshape(len(shape), -1).T + low
        offsets, step = (near - start) / reach, (end - start) / reach
        along = np.clip(offsets @ step / max(step @ step, 1e-12), 0, 1)
        return near[((offsets - along[:, None] * step) ** 2).sum(axis=1) <= 1]


class IntensityRange(NamedTuple):
    """The intensities of one image that a plain brush may paint on."""

    image: NDArray[Any]
    low: float
    high: float
    title: str

    def holds(self, where: Any) -> Mask:
        values = self.image[where]
        return (values >= self.low) & (values <= self.high)


def shapes_between(first: Mask, last: Mask, count: int, spacing: Spacing) -> list[Mask]:
    """`count` shapes that lead from one slice's to another's.

    This is shape-based interpolation, which blends their signed distance maps. They are first
    moved to a common centre, so that shapes that do not overlap are still joined.
    """
    from scipy import ndimage as ndi

    def signed(shape: Mask) -> Image:
        inside, outside = (ndi.distance_transform_edt(x, spacing) for x in (shape, ~shape))
        return inside - outside

    start, end = signed(first), signed(last)
    move = np.argwhere(last).mean(axis=0) - np.argwhere(first).mean(axis=0)
    return [
        (1 - share) * ndi.shift(start, share * move, order=1, mode="nearest")
        + share * ndi.shift(end, (share - 1) * move, order=1, mode="nearest")
        > 0
        for share in np.linspace(0, 1, count + 2)[1:-1]
    ]
