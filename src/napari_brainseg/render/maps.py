"""Maps of a cohort, drawn over slices of the template."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.grid import Grid
from napari_brainseg.render.planes import Plane

_SLICES, _WIDTH_INCHES, _ROW_INCHES = 6, 10.0, 2.0
_LEAST_SPAN = 30  # slices, so that a small map is not shown six times over
_STYLE: dict[str, Any] = {"color": "white", "fontsize": 9, "parse_math": False}


class MapRow(NamedTuple):
    """An image whose zeros are not drawn, with its colours from `limits[0]` to `limits[1]`."""

    title: str
    image: Image
    colours: str
    limits: tuple[float, float]
    unit: str


def map_png(template: Image, grid: Grid, rows: Sequence[MapRow]) -> bytes:
    """Axial slices that span the first row's map, and pass through the last row's peak."""
    planes = [Plane(grid, 2, index, True) for index in _levels(rows[0].image, rows[-1].image)]
    size = _WIDTH_INCHES, _ROW_INCHES * len(rows)
    figure = Figure(size, dpi=110, layout="constrained", facecolor="black")
    for panels, row in zip(figure.subplots(len(rows), _SLICES, squeeze=False), rows, strict=True):
        for panel, plane in zip(panels, planes, strict=True):
            panel.imshow(plane.cut(template), "gray", vmin=0, vmax=1.3 * template.max())
            cut = np.ma.masked_equal(plane.cut(row.image), 0)
            drawn = panel.imshow(cut, row.colours, clim=row.limits, interpolation="nearest")
            panel.set_axis_off()
            height = grid.affine[2, 2] * plane.index + grid.affine[2, 3]
            panel.text(0, 0, f"{height:+.0f} mm", transform=panel.transAxes, **_STYLE)
        for x, side in zip((0, 0.93), planes[0].sides, strict=True):
            panels[0].text(x, 0.9, side, transform=panels[0].transAxes, **_STYLE)
        panels[0].set_title(row.title, loc="left", **_STYLE).set_in_layout(False)
        panels[-1].set_title(" ", **_STYLE)  # This keeps room for a title wider than its panel.
        bar = figure.colorbar(drawn, ax=panels, shrink=0.85, pad=0.01, aspect=12)
        bar.set_label(row.unit, **_STYLE)
        bar.ax.tick_params(colors="white", labelsize=8)
    file = BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()


def _levels(spanned: Image, peaked: Image) -> list[int]:
    shown = np.flatnonzero(spanned.any(axis=(0, 1)))
    low, high = shown[[0, -1]] if shown.size else (0, spanned.shape[2] - 1)
    margin = max(_LEAST_SPAN - (high - low), 0) / 2
    levels = np.linspace(low - margin, high + margin, 2 * _SLICES + 1)[1::2]
    if (areas := np.abs(peaked).sum(axis=(0, 1))).any():
        levels[np.abs(levels - areas.argmax()).argmin()] = areas.argmax()
    return np.rint(levels).clip(0, spanned.shape[2] - 1).astype(int).tolist()
