"""Planes through a lesion or the midline, with side letters, a scale and the measured lines."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels, Mask
from napari_brainseg.core.evaluate.label_names import CAVITY
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.render.colours import DIAMETER, MIDLINE, PART_COLOURS
from napari_brainseg.render.planes import Plane, grey_window, largest_slice

if TYPE_CHECKING:
    from napari_brainseg.measures.lesions import Description

_PLANE_NAMES = ("Sagittal", "Coronal", "Axial")  # By the core's axis that each lies across.
_PIXELS = 420
_OPACITY = 0.15
_BAR_MM, _ENLARGED_BAR_MM = 20, 10
_BACKGROUND = 0.1  # The share of the window below which a voxel is outside the head. Not tuned.
_WHITE_OVER_TISSUE = 2.8  # at most, or the scalp's fat leaves the brain dark. Set by eye.
_HALF_VIEW = 0.56  # Of the head's longest side, which leaves a margin for the letters.
# An enlarged view is this much wider than its lesion, and no less than this share of the head's
# view, so that the anatomy around it can be recognised. Both were set by eye.
_MARGIN, _LEAST_VIEW = 1.3, 0.3
_HALO: Any = [withStroke(linewidth=2.2, foreground="black")]

Window = tuple[float, float]


class FieldOfView(NamedTuple):
    """The part of a plane that a panel shows, in core indices times spacing."""

    x: float
    y: float
    half: float


def head_window(image: NDArray[Any]) -> Window:
    """The values of a volume to show as black and as white."""
    some = image[::2, ::2, ::2]
    black, white = grey_window(some)
    # Background would make the head's own brightest voxels white.
    head = some[some > black + _BACKGROUND * (white - black)]
    if not head.size:
        return black, white
    most = black + _WHITE_OVER_TISSUE * (float(np.median(head)) - black)
    return black, min(max(white, grey_window(head)[1]), most)


class LesionPictures:
    """Draws a described scan. All its whole planes are to one scale."""

    def __init__(self, description: "Description", image: NDArray[Any]) -> None:
        grid = description.grid
        self._described, self._image = description, np.atleast_3d(grid.to_core(image))
        self._labels = description.labels
        self._spacing = np.array([*grid.core_spacing, 1.0][:3])
        self._colours = {value: PART_COLOURS[part] for value, part in description.meanings.items()}
        if description.cavity is not None:
            value = max(self._colours, default=0) + 1
            self._labels = np.where(description.cavity, np.int32(value), self._labels)
            self._colours[value] = PART_COLOURS[CAVITY]
        self.window = head_window(self._image)
        self._box = self._head_box()

    def with_labels(self, labels: Labels, colours: Mapping[int, str]) -> "LesionPictures":
        """Other labels, with the core's axes, in the same frame."""
        other = copy(self)
        other._labels, other._colours = labels, dict(colours)
        return other

    def with_image(self, image: NDArray[Any], window: Window | None = None) -> "LesionPictures":
        """Another image, with the core's axes, in the same frame."""
        other = copy(self)
        other._image = np.atleast_3d(image)
        other.window = window or head_window(other._image)
        return other

    def without_labels(self) -> "LesionPictures":
        """The image alone."""
        return self.with_labels(np.broadcast_to(np.uint8(0), self._image.shape), {})

    @property
    def count(self) -> int:
        """How many planes there are to show."""
        return 1 if self._described.grid.slice_shape else 3

    def _head_box(self) -> Image:
        """The (3, 2) first and last indices of the head and its lesions."""
        black, white = self.window
        shown = (self._image > black + _BACKGROUND * (white - black)) | (
            self._described.lesions > 0
        )
        used = [np.flatnonzero(shown.any(axis=tuple({0, 1, 2} - {at}))) for at in range(3)]
        return np.array([each[[0, -1]] if each.size else (0, 0) for each in used], dtype=float)

    def _mask(self, lesion: int) -> Mask:
        """Lesion 0 is the cavity, which is empty if there is none."""
        described = self._described
        if lesion:
            return described.lesions == lesion
        return (
            np.zeros(described.lesions.shape, bool)
            if described.cavity is None
            else described.cavity
        )

    def _planes(self, lesion: int, mask: Mask, count: int) -> list[tuple[Plane, list[Image]]]:
        """The planes through a lesion's core, the measured one first, each with its diameters."""
        described = self._described
        core = [value for value, part in described.meanings.items() if part != "oedema"]
        axial, diameters = described.axial, described.diameters.get(lesion)
        core_mask, planes = mask & select(described.labels, core), []
        for axis in [axial, *(x for x in (2, 1, 0) if x != axial)][:count]:
            lines = list(diameters.ends) if diameters and axis == axial else []
            if lines:
                index = lines[0][0, axis]
            else:
                index = (
                    largest_slice(axis, core_mask, mask) if mask.any() else self._box[axis].mean()
                )
            planes.append((Plane(described.grid, axis, round(index), described.sided), lines))
        return planes

    def lesion(self, figure: FigureBase, font: float, lesion: int) -> None:
        """Fill a figure with the whole planes through a lesion."""
        mask = self._mask(lesion)
        for at, (plane, lines) in enumerate(self._planes(lesion, mask, self.count)):
            axes = self._panel(figure, at, self.count, plane, font)
            for line in lines:
                _draw_line(axes, plane, line, color=DIAMETER, path_effects=_HALO)
            if len(self._described.rows) > 1:
                _point_to(axes, plane, mask, str(lesion), font)

    def enlarged(self, figure: FigureBase, font: float, lesion: int, contrast: str) -> None:
        """Fill a figure with a lesion's whole slice, and it enlarged without and with labels."""
        mask = self._mask(lesion)
        ((plane, lines),) = self._planes(lesion, mask, 1)
        square = self.square_around(np.argwhere(mask), plane.index)
        whole = self._panel(figure, 0, 3, plane, font, contrast)
        _draw_square(whole, square)
        self.without_labels()._panel(figure, 1, 3, plane, font, f"{contrast}, enlarged", square)
        outlined = self._panel(figure, 2, 3, plane, font, f"{contrast}, outlined", square)
        for line in lines:
            _draw_line(outlined, plane, line, color=DIAMETER, path_effects=_HALO)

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

    def _whole(self, plane: Plane) -> FieldOfView:
        box = self._box * self._spacing[:, None]
        x, y = box[plane.axes].mean(axis=1)
        return FieldOfView(x, y, _HALF_VIEW * (np.ptp(box, axis=1) + self._spacing).max())

    def square_around(self, voxels: NDArray[Any], index: int) -> FieldOfView:
        """The view that enlarges the (n, 3) voxels in one axial slice, or else the whole head's."""
        plane = self._axial_plane(index)
        points = voxels[np.rint(voxels[:, plane.axis]) == index][:, plane.axes] * plane.pixel
        whole = self._whole(plane)
        if not points.size:
            return whole
        half = _MARGIN * (np.ptp(points, axis=0) + plane.pixel).max() / 2
        x, y = (points.min(axis=0) + points.max(axis=0)) / 2
        return (
            whole if half > whole.half else FieldOfView(x, y, max(half, _LEAST_VIEW * whole.half))
        )

    def _panel(
        self,
        figure: FigureBase,
        at: int,
        count: int,
        plane: Plane,
        font: float,
        title: str = "",
        square: FieldOfView | None = None,
    ) -> Axes:
        """Draw a plane as one of `count` panels. Its coordinates are core indices times spacing."""
        axes = figure.add_axes((at / count, 0, 1 / count, 1))
        x, y, half = square or self._whole(plane)
        # Only what is in view is drawn, so that outlines are equally fine at any enlargement.
        shape = np.take(self._image.shape, plane.axes)
        start = np.clip(np.floor((np.array([x, y]) - half) / plane.pixel), 0, shape - 1)
        stop = np.clip(np.ceil((np.array([x, y]) + half) / plane.pixel) + 1, start + 1, shape)
        crop = [slice(None)] * 3
        for axis, first, last in zip(plane.axes, start, stop, strict=True):
            crop[axis] = slice(int(first), int(last))
        rgb = plane.draw(
            self._image[tuple(crop)],
            self._labels[tuple(crop)],
            self._colours,
            size=_PIXELS,
            opacity=_OPACITY,
            window=self.window,
        )
        # In an upright plane, indices fall from left to right and from top to bottom.
        sign = -1 if plane.upright else 1
        (left, top), (right, bottom) = (plane.pixel * (np.array([start, stop]) - 0.5))[::sign]
        axes.imshow(rgb, extent=(left, right, bottom, top), interpolation="antialiased")
        axes.set(xlim=(x - sign * half, x + sign * half), ylim=(y + sign * half, y - sign * half))
        axes.set_axis_off()

        def write(x: float, y: float, text: str, **place: Any) -> None:
            style = {"color": "white", "size": font, "path_effects": _HALO}
            axes.text(x, y, text, transform=axes.transAxes, **style, **place)

        write(0.03, 0.98, title or _PLANE_NAMES[plane.axis] * plane.upright, va="top")
        for across, letter, side in zip((0.03, 0.97), plane.sides, ("left", "right"), strict=True):
            write(across, 0.5, letter, ha=side, va="center", weight="bold")
        if plane.grid.sized:
            mm = _ENLARGED_BAR_MM if square else _BAR_MM
            bar = (0.97 - mm / (2 * half), 0.97)
            axes.plot(bar, (0.03, 0.03), color="white", lw=1.5, transform=axes.transAxes)
            write(0.97, 0.045, f"{mm} mm", ha="right", va="bottom")
        if at:  # This line keeps a side letter from being read as the next panel's.
            axes.plot(
                (0, 0), (0, 1), color="white", lw=1.5, transform=axes.transAxes, clip_on=False
            )
        return axes


def side_by_side(
    panels: Sequence[tuple[str, LesionPictures]],
    index: int,
    figure: FigureBase,
    font: float,
    *,
    enlarge: FieldOfView | None = None,
    mark: FieldOfView | None = None,
    lines: Sequence[Image] = (),
) -> None:
    """Fill a figure with one axial slice of titled scans on one grid. `lines` go on the last."""
    for at, (title, pictures) in enumerate(panels):
        plane = pictures._axial_plane(index)
        axes = pictures._panel(figure, at, len(panels), plane, font, title, enlarge)
        if mark:
            _draw_square(axes, mark)
    for line in lines:
        _draw_line(axes, plane, line, color=DIAMETER, path_effects=_HALO)


def _draw_square(axes: Axes, square: FieldOfView) -> None:
    x, y, half = square
    style: dict[str, Any] = {"fill": False, "color": "white", "lw": 0.6, "linestyle": "--"}
    axes.add_artist(Rectangle((x - half, y - half), 2 * half, 2 * half, **style))


def _points_in(plane: Plane, mask: Mask) -> Image:
    """The (n, 2) places of a mask's voxels in a panel."""
    return np.argwhere(mask.take([plane.index], plane.axis))[:, plane.axes] * plane.pixel


def _draw_line(axes: Axes, plane: Plane, points: Image, **style: Any) -> None:
    axes.plot(*(points[:, plane.axes] * plane.pixel).T, lw=1, **style)


def _point_to(axes: Axes, plane: Plane, mask: Mask, text: str, font: float) -> None:
    """Write a lesion's number above it, since others are in view."""
    points = _points_in(plane, mask)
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
