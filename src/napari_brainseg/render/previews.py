"""The pictures that a notebook shows for a scan or a result."""

from collections.abc import Mapping, Sequence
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
from napari_brainseg.render.planes import Plane, largest_slice

_PANEL_INCHES, _PIXELS, _OPACITY = 2.4, 480, 0.5
_MOST_ROWS, _MOST_NAMED, _LINE_LENGTH = 5, 12, 90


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
    axes, rows = (2,) if grid.slice_shape else (2, 1, 0), list(images.items())[:_MOST_ROWS]
    planes = [Plane(grid, axis, largest_slice(axis, drawn), grid.oriented) for axis in axes]
    size = 3 * _PANEL_INCHES, (len(rows) + 0.3 + 0.1 * len(doubts)) * _PANEL_INCHES
    figure = Figure(size, layout="constrained", facecolor="black")
    style: dict[str, Any] = {"color": "white", "fontsize": 9, "parse_math": False}
    table = figure.subplots(len(rows), len(planes), squeeze=False)
    for panels, (name, image) in zip(table, rows, strict=True):
        under = np.broadcast_to(0, drawn.shape) if image is None else grid.to_core(image)
        opacity = 1 if image is None else _OPACITY
        for panel, plane in zip(panels, planes, strict=True):
            rgb = plane.draw(under, drawn, colours, size=_PIXELS, opacity=opacity, outlined=False)
            panel.imshow(rgb)
            panel.set_axis_off()
            if plane.upright:
                panel.text(0, 1, plane.sides[0], transform=panel.transAxes, **style)
        panels[0].set_title(name, **style)
    lines = [title, *(f"Check: {doubt}" for doubt in doubts)]
    figure.suptitle("\n".join(fill(line, _LINE_LENGTH) for line in lines), **style)
    if 0 < len(colours) <= _MOST_NAMED:
        keys = [Patch(color=c, label=(names or {}).get(v, str(v))) for v, c in colours.items()]
        figure.legend(
            handles=keys, loc="outside lower center", ncols=4, frameon=False, labelcolor="white"
        )
    file = BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()
