"""The pictures that a notebook shows for a scan or a result."""

from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.grid import Grid
from napari_brainseg.render.colours import label_colours
from napari_brainseg.render.overlays import fullest_slice, grey_range, painted

_PANEL_INCHES, _PIXELS, _OPACITY = 2.4, 480, 0.5
_MOST_ROWS, _MOST_NAMED, _LETTERS = 5, 12, 90


def preview_png(
    title: str,
    grid: Grid,
    images: Mapping[str, NDArray[Any] | None],
    labels: Labels | None = None,
    *,
    kind: str | None = None,
    names: Mapping[int, str] | None = None,
    doubts: Sequence[str] = (),
) -> bytes:
    """A row for each image: the three planes with the most labels, or else the middle ones."""
    drawn = grid.to_core(np.zeros(grid.shape, np.uint8) if labels is None else labels)
    colours = label_colours(kind, values_in(drawn)) | label_colours(kind, names or {})
    rows, cuts = list(images.items())[:_MOST_ROWS], list(_cuts(drawn))
    size = 3 * _PANEL_INCHES, (len(rows) + 0.3 + 0.1 * len(doubts)) * _PANEL_INCHES
    figure = Figure(size, layout="constrained", facecolor="black")
    words: dict[str, Any] = {"color": "white", "fontsize": 9, "parse_math": False}
    for panels, (name, image) in zip(
        figure.subplots(len(rows), len(cuts), squeeze=False), rows, strict=True
    ):
        for panel, cut in zip(panels, cuts, strict=True):
            plane, extent = _plane(drawn, cut, grid)
            if image is None:
                under, opacity = np.zeros(plane.shape), 1.0
            else:
                under, opacity = _plane(grid.to_core(image), cut, grid)[0], _OPACITY
            style = colours, opacity, grey_range(under)
            panel.imshow(painted(under, plane, extent, _PIXELS, *style, outlined=False))
            panel.set_axis_off()
            if cut and grid.oriented:
                letter = grid.marked("R" if cut[0] else "A")
                panel.text(0, 1, letter, transform=panel.transAxes, **words)
        panels[0].set_title(name, **words)
    said = [title, *(f"Check: {doubt}" for doubt in doubts)]
    figure.suptitle("\n".join(fill(line, _LETTERS) for line in said), **words)
    if 0 < len(colours) <= _MOST_NAMED:
        keys = [Patch(color=c, label=(names or {}).get(v, str(v))) for v, c in colours.items()]
        figure.legend(
            handles=keys, loc="outside lower center", ncols=4, frameon=False, labelcolor="white"
        )
    file = BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()


def _cuts(labels: Labels) -> Iterator[tuple[int, int] | None]:
    """Each plane's axis and index, axial first. A slice needs no cut."""
    if labels.ndim == 2:
        yield None
        return
    for axis in (2, 1, 0):
        yield axis, fullest_slice(np.moveaxis(labels, axis, 0))


def _plane(
    array: NDArray[Any], cut: tuple[int, int] | None, grid: Grid
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A plane as radiologists view it, and its height and width."""
    sizes = list(grid.core_spacing)
    if cut is not None:
        axis, index = cut
        array = np.moveaxis(array, axis, 0)[index]
        del sizes[axis]
        if grid.oriented:
            array, sizes = array.T[::-1, ::-1], sizes[::-1]
    return array, np.multiply(array.shape, sizes)
