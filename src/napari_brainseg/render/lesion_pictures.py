"""Planes through a lesion or the midline, with side letters, a scale and the measured lines."""

from collections.abc import Mapping
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels, Mask
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.render.colours import DIAMETER, MIDLINE, PART_COLOURS
from napari_brainseg.render.planes import Plane, grey_window, largest_slice

if TYPE_CHECKING:
    from napari_brainseg.measures.lesions import Description

_PLANE_NAMES = ("Sagittal", "Coronal", "Axial")  # By the core's axis that each lies across.
_PIXELS = 560
_OPACITY = 0.2
_BAR_MM = 20
_BACKGROUND = 0.1  # The share of the window below which a voxel is outside the head. Not tuned.
_HALF_VIEW = 0.56  # Of the head's longest side, which leaves a margin for the letters.
_HALO: Any = [withStroke(linewidth=2.2, foreground="black")]


class LesionPictures:
    """Draws a described scan. All its planes are to one scale."""

    def __init__(self, description: "Description", image: NDArray[Any]) -> None:
        grid = description.grid
        self._described, self._image = description, np.atleast_3d(grid.to_core(image))
        self._labels = description.labels
        self._spacing = np.array([*grid.core_spacing, 1.0][:3])
        self._colours = {value: PART_COLOURS[part] for value, part in description.meanings.items()}
        some = self._image[::2, ::2, ::2]
        black, white = grey_window(some)
        # Background would make the head's own brightest voxels white.
        self._window = (
            black,
            max(white, grey_window(some[some > black + _BACKGROUND * (white - black)])[1]),
        )
        self._box = self._head_box()

    def with_labels(
        self, labels: Labels, colours: Mapping[int, str], image: NDArray[Any] | None = None
    ) -> "LesionPictures":
        """Other labels, and perhaps another image, in the same frame and window.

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

    def _head_box(self) -> Image:
        """The (3, 2) first and last indices of the head and its lesions."""
        black, white = self._window
        shown = (self._image > black + _BACKGROUND * (white - black)) | (
            self._described.lesions > 0
        )
        used = [np.flatnonzero(shown.any(axis=tuple({0, 1, 2} - {at}))) for at in range(3)]
        return np.array([each[[0, -1]] if each.size else (0, 0) for each in used], dtype=float)

    def lesion(self, figure: FigureBase, lesion: int, font: float) -> None:
        """Fill a figure with the planes through a lesion's core, the measured one first."""
        described = self._described
        mask = described.lesions == lesion
        core = [value for value, part in described.meanings.items() if part != "oedema"]
        axial, diameters = described.axial, described.diameters.get(lesion)
        core_mask = mask & select(described.labels, core)
        for at, axis in enumerate([axial, *(x for x in (2, 1, 0) if x != axial)][: self.count]):
            lines = list(diameters.ends) if diameters and axis == axial else []
            index = lines[0][0, axis] if lines else largest_slice(axis, core_mask, mask)
            plane = Plane(described.grid, axis, round(index), described.sided)
            axes = self._panel(figure, at, self.count, plane, font)
            for line in lines:
                _draw_line(axes, plane, line, color=DIAMETER, path_effects=_HALO)
            if len(described.rows) > 1:
                _point_to(axes, plane, mask, str(lesion), font)

    def midline(self, figure: FigureBase, font: float) -> None:
        """Fill a figure with the slice in which the midline's shift was measured."""
        shift, axis = self._described.shift, self._described.axial
        assert shift is not None
        plane = self._axial_plane(round(shift.line[0, axis]))
        axes = self._panel(figure, 0, 1, plane, font)
        _draw_line(axes, plane, shift.ideal, color=DIAMETER, linestyle=":")
        _draw_line(axes, plane, shift.actual, color=MIDLINE)
        _draw_line(axes, plane, shift.line, color=DIAMETER, path_effects=_HALO)

    def _axial_plane(self, index: int) -> Plane:
        return Plane(self._described.grid, self._described.axial, index, self._described.sided)

    def _panel(
        self, figure: FigureBase, at: int, count: int, plane: Plane, font: float, title: str = ""
    ) -> Axes:
        """Draw a plane as one of `count` panels. Its coordinates are core indices times spacing."""
        axes = figure.add_axes((at / count, 0, 1 / count, 1))
        rgb = plane.draw(
            self._image,
            self._labels,
            self._colours,
            size=_PIXELS,
            opacity=_OPACITY,
            window=self._window,
        )
        # In an upright plane, indices fall from left to right and from top to bottom.
        sign = -1 if plane.upright else 1
        ends = -plane.pixel / 2, plane.pixel * (np.take(self._image.shape, plane.axes) - 0.5)
        (left, top), (right, bottom) = ends[::sign]
        axes.imshow(rgb, extent=(left, right, bottom, top), interpolation="antialiased")

        box = self._box * self._spacing[:, None]
        half = _HALF_VIEW * (np.ptp(box, axis=1) + self._spacing).max()
        x, y = box[plane.axes].mean(axis=1)
        axes.set(xlim=(x - sign * half, x + sign * half), ylim=(y + sign * half, y - sign * half))
        axes.set_axis_off()

        def write(x: float, y: float, text: str, **place: Any) -> None:
            style = {"color": "white", "size": font, "path_effects": _HALO}
            axes.text(x, y, text, transform=axes.transAxes, **style, **place)

        write(0.03, 0.98, title or _PLANE_NAMES[plane.axis] * plane.upright, va="top")
        for across, letter, side in zip((0.03, 0.97), plane.sides, ("left", "right"), strict=True):
            write(across, 0.5, letter, ha=side, va="center", weight="bold")
        if plane.grid.sized:
            bar = (0.97 - _BAR_MM / (2 * half), 0.97)
            axes.plot(bar, (0.03, 0.03), color="white", lw=1.5, transform=axes.transAxes)
            write(0.97, 0.045, f"{_BAR_MM} mm", ha="right", va="bottom")
        if at:  # This line keeps a side letter from being read as the next panel's.
            axes.plot((0, 0), (0, 1), color="grey", lw=0.8, transform=axes.transAxes, clip_on=False)
        return axes


def side_by_side(
    panels: Mapping[str, LesionPictures], index: int, figure: FigureBase, font: float
) -> None:
    """Fill a figure with one axial slice of scans on one grid."""
    for at, (title, pictures) in enumerate(panels.items()):
        pictures._panel(figure, at, len(panels), pictures._axial_plane(index), font, title)


def _draw_line(axes: Axes, plane: Plane, points: Image, **style: Any) -> None:
    axes.plot(*(points[:, plane.axes] * plane.pixel).T, lw=1, **style)


def _point_to(axes: Axes, plane: Plane, mask: Mask, text: str, font: float) -> None:
    """Write a lesion's number above it, since others are in view."""
    points = np.argwhere(mask.take([plane.index], plane.axis))[:, plane.axes] * plane.pixel
    if points.size:
        axes.annotate(
            text,
            tuple(points[(points[:, 1] * (1 if plane.upright else -1)).argmax()]),
            (0, font),
            textcoords="offset points",
            arrowprops={"arrowstyle": "-", "color": "white", "lw": 0.6, "shrinkA": 0},
            ha="center",
            color="white",
            size=font,
            path_effects=_HALO,
        )
