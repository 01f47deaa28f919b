"""A description's diameters and midline as Shapes layers."""

from typing import Any

import numpy as np
from napari.layers import Shapes

from napari_brainseg.core.arrays import Image
from napari_brainseg.layers.placement import keywords_of, layer_indices
from napari_brainseg.measures.lesion_words import diameters_in_words
from napari_brainseg.measures.lesions import Description
from napari_brainseg.plugin.default_layers import AID
from napari_brainseg.render.colours import DIAMETER, MIDLINE

_WIDTH_MM = 0.7
# It can be read on a bright lesion, on the labels' colours and on black.
_TEXT = "#e600e6"


def centre_of(description: Description, lesion: int) -> Image:
    """The core's index of the middle of a lesion's long diameter, or else of its central voxel."""
    if found := description.diameters.get(lesion):
        return found.ends[0].mean(axis=0)
    voxels = np.argwhere(description.lesions == lesion)
    return voxels[((voxels - voxels.mean(axis=0)) ** 2).sum(axis=1).argmin()]


def line_layers(description: Description, name: str) -> list[Any]:
    """The layers that there is anything to draw in. Each line is seen in its own slice."""
    grid, layers = description.grid, []

    def add(title: str, lines: list[Image], texts: list[str], colours: list[str]) -> None:
        layer = Shapes(
            [layer_indices(grid, line) for line in lines],
            shape_type="path",
            name=f"{name} {title}",
            features={"measure": texts},
            text={"string": "{measure}", "color": _TEXT, "size": 11, "anchor": "upper_left"},
            edge_color=colours,
            edge_width=_WIDTH_MM / (min(grid.spacing) if grid.sized else 1),
            opacity=1,
            metadata={AID: title},
            **keywords_of(grid),
        )
        layer.editable = False  # Dragging a line would not change the table.
        layers.append(layer)

    lines, texts = [], []
    for lesion, found in description.diameters.items():
        lines += list(found.ends)
        texts += [f"{lesion}: {diameters_in_words(description.rows[lesion - 1])}", ""]
    if lines:
        add("diameters", lines, texts, [DIAMETER] * len(lines))
    if shift := description.shift:
        drawn = [shift.ideal, shift.actual, shift.line][: 3 if shift.mm else 2]
        texts = ["", "", f"{shift.mm:.0f} mm"][: len(drawn)]
        add("midline", drawn, texts, [DIAMETER, MIDLINE, DIAMETER][: len(drawn)])
    return layers


def take_lines(layer: Any, new: Any) -> bool:
    """Give a layer the lines of a `new` one, if the two have one name and place."""
    alike = layer.name == new.name and layer.ndim == new.ndim and layer.units == new.units
    corners = np.eye(new.ndim + 1)[:, 1:]
    if not (alike and all(layer.data_to_world(x) == new.data_to_world(x) for x in corners)):
        return False
    layer.data = [(line, "path") for line in new.data]
    layer.features, layer.edge_color = new.features, new.edge_color
    layer.edge_width, layer.visible, layer.editable = new.edge_width, True, False
    return True
