"""Slices through a lesion or the midline, with side marks, a scale and the measured lines."""

from collections.abc import Mapping
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.layers.viewing import largest_slices
from napari_brainseg.render.colours import DIAMETER, MIDLINE, PART_COLOURS
from napari_brainseg.render.overlays import grey_range, painted

if TYPE_CHECKING:
    from napari_brainseg.measures.lesions import Description

# By the core's axis that a plane lies across: its name, and the marks at its left and right.
_PLANES = {0: ("Sagittal", "A", "P"), 1: ("Coronal", "R", "L"), 2: ("Axial", "R", "L")}
_PIXELS = 560
_OPACITY = 0.2
_BAR_MM = 20
_DARK = 0.1
_HALO: Any = [withStroke(linewidth=2.2, foreground="black")]


class Slices:
    """Draws a described scan. All its planes are to one scale."""

    def __init__(self, description: "Description", image: NDArray[Any]) -> None:
        grid = description.grid
        self._described, self._image = description, np.atleast_3d(grid.to_core(image))
        self._labels = description.labels
        self._spacing = np.array([*grid.core_spacing, 1.0][:3])
        self._colours = {value: PART_COLOURS[part] for value, part in description.meanings.items()}
        some = self._image[::2, ::2, ::2]
        black, white = grey_range(some)
        # Background would make the head's own brightest voxels white.
        self._grey = black, max(white, grey_range(some[some > black + _DARK * (white - black)])[1])
        self._named = description.sided and not grid.slice_shape
        self._box = self._head()

    def showing(
        self, labels: Labels, colours: Mapping[int, str], image: NDArray[Any] | None = None
    ) -> "Slices":
        """Other labels, and perhaps another image, in the same frame and greys.

        Both have the core's axes.
        """
        other = copy(self)
        other._image = self._image if image is None else image
        other._labels, other._colours = labels, dict(colours)
        return other

    @property
    def count(self) -> int:
        """How many planes there are to show."""
        return 1 if self._described.grid.slice_shape else 3

    def _head(self) -> Image:
        """The (3, 2) first and last indices of the head and its lesions."""
        black, white = self._grey
        shown = (self._image > black + _DARK * (white - black)) | (self._described.lesions > 0)
        used = [np.flatnonzero(shown.any(axis=tuple({0, 1, 2} - {at}))) for at in range(3)]
        return np.array([each[[0, -1]] if each.size else (0, 0) for each in used], dtype=float)

    def lesion(self, figure: FigureBase, lesion: int, font: float) -> None:
        """Fill a figure with the planes through a lesion's core, the measured one first."""
        described = self._described
        mask = described.lesions == lesion
        core = [value for value, part in described.meanings.items() if part != "oedema"]
        through = list(
            largest_slices(mask & select(described.labels, core)) or largest_slices(mask) or ()
        )
        if found := described.diameters.get(lesion):
            through[described.axial] = round(found.ends[0, 0, described.axial])
        others = [axis for axis in (2, 1, 0) if axis != described.axial]
        for at, axis in enumerate([described.axial, *others][: self.count]):
            axes = figure.add_axes((at / self.count, 0, 1 / self.count, 1))
            self._plane(axes, axis, through[axis], font)
            _divide(axes, at)
            if found and axis == described.axial:
                for line in found.ends:
                    self._line(axes, axis, line, color=DIAMETER, path_effects=_HALO)
            if (
                len(described.rows) > 1
                and (voxels := np.argwhere(mask.take([through[axis]], axis))).size
            ):
                self._number(axes, axis, voxels, lesion, font)

    def midline(self, figure: FigureBase, font: float) -> None:
        """Fill a figure with the slice in which the midline's shift was measured."""
        shift, axis = self._described.shift, self._described.axial
        assert shift is not None
        axes = figure.add_axes((0, 0, 1, 1))
        self._plane(axes, axis, round(shift.line[0, axis]), font)
        self._line(axes, axis, shift.ideal, color=DIAMETER, linestyle=":")
        self._line(axes, axis, shift.actual, color=MIDLINE)
        self._line(axes, axis, shift.line, color=DIAMETER, path_effects=_HALO)

    def _across_and_down(self, axis: int) -> list[int]:
        within = [each for each in range(3) if each != axis]
        return within if self._named else within[::-1]

    def _line(self, axes: Axes, axis: int, points: Image, **style: Any) -> None:
        axes.plot(*(points * self._spacing)[:, self._across_and_down(axis)].T, lw=1, **style)

    def _number(
        self, axes: Axes, axis: int, voxels: NDArray[Any], lesion: int, font: float
    ) -> None:
        """Point to the lesion that is meant, since others are in view."""
        points = (voxels * self._spacing)[:, self._across_and_down(axis)]
        top = points[(points[:, 1] * (1 if self._named else -1)).argmax()]
        axes.annotate(
            str(lesion),
            tuple(top),
            (0, font),
            textcoords="offset points",
            arrowprops={"arrowstyle": "-", "color": "white", "lw": 0.6, "shrinkA": 0},
            ha="center",
            color="white",
            size=font,
            path_effects=_HALO,
        )

    def _plane(self, axes: Axes, axis: int, index: int, font: float, title: str = "") -> None:
        grid, within = self._described.grid, self._across_and_down(axis)
        image, labels = (
            np.moveaxis(each, (axis, *within[::-1]), (0, 1, 2))[min(index, each.shape[axis] - 1)]
            for each in (self._image, self._labels)
        )
        pixel = self._spacing[within]
        extent = np.multiply(image.shape, pixel[::-1])
        rgb = painted(image, labels, extent, _PIXELS, self._colours, _OPACITY, self._grey)
        (left, top), (right, bottom) = -pixel / 2, extent[::-1] - pixel / 2
        axes.imshow(rgb, extent=(left, right, bottom, top), interpolation="antialiased")

        box = self._box * self._spacing[:, None]
        half, (x, y) = 0.56 * (np.ptp(box, axis=1) + self._spacing).max(), box[within].mean(axis=1)
        # As radiologists view it: the patient's right or front on the left, and the top up.
        sign = -1 if self._named else 1
        axes.set(xlim=(x - sign * half, x + sign * half), ylim=(y + sign * half, y - sign * half))
        axes.set_axis_off()

        def write(x: float, y: float, text: str, **place: Any) -> None:
            style = {"color": "white", "size": font, "path_effects": _HALO}
            axes.text(x, y, text, transform=axes.transAxes, **style, **place)

        name, *marks = _PLANES[axis] if self._named else ("", *self._marks_of_slice())
        write(0.03, 0.98, title or name, va="top")
        for at, mark, side in zip((0.03, 0.97), marks, ("left", "right"), strict=True):
            write(at, 0.5, grid.marked(mark), ha=side, va="center", weight="bold")
        if grid.sized:
            ends = (0.97 - _BAR_MM / (2 * half), 0.97)
            axes.plot(ends, (0.03, 0.03), color="white", lw=1.5, transform=axes.transAxes)
            write(0.97, 0.045, f"{_BAR_MM} mm", ha="right", va="bottom")

    def _marks_of_slice(self) -> tuple[str, str]:
        if not self._described.sided:
            return "", ""
        step = self._described.grid.core_affine[:3, 1]
        along = int(np.abs(step).argmax())
        low, high = "LPI"[along], "RAS"[along]
        return (low, high) if step[along] > 0 else (high, low)


def side_by_side(panels: Mapping[str, Slices], index: int, figure: FigureBase, font: float) -> None:
    """Fill a figure with one axial slice of scans on one grid."""
    for at, (title, slices) in enumerate(panels.items()):
        axes = figure.add_axes((at / len(panels), 0, 1 / len(panels), 1))
        slices._plane(axes, slices._described.axial, index, font, title)
        _divide(axes, at)


def _divide(axes: Axes, at: int) -> None:
    """A line that keeps one panel's side mark from being read as its neighbour's."""
    if at:
        axes.plot((0, 0), (0, 1), color="grey", lw=0.8, transform=axes.transAxes, clip_on=False)
