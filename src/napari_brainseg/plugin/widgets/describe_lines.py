"""A description's diameters and midline, drawn over the canvas."""

from typing import TYPE_CHECKING, Any

import numpy as np
from nibabel.affines import apply_affine
from qtpy.QtCore import QEvent
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_brainseg.core.arrays import Image
from napari_brainseg.layers.placement import layer_indices, matrix_of, placement_of
from napari_brainseg.plugin.editing.lesions import diameter_lines
from napari_brainseg.plugin.editing.lines import Line
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.marks import draw_lines, frame_on_canvas, lay_over
from napari_brainseg.render.colours import DIAMETER, MIDLINE

if TYPE_CHECKING:
    from napari_brainseg.measures.lesions import Description


def centre_of(description: "Description", lesion: int) -> Image:
    """The core's index of the middle of a lesion's long diameter, or else of its central voxel."""
    if found := description.diameters.get(lesion):
        return found.ends[0].mean(axis=0)
    voxels = np.argwhere(description.lesions == lesion)
    return voxels[((voxels - voxels.mean(axis=0)) ** 2).sum(axis=1).argmin()]


def lines_on(layer: Any, description: "Description") -> dict[str, list[Line]]:
    """By their colour, the lines in the voxels of a layer, which may lie on another grid."""
    grid, lines = description.grid, dict[str, list[Line]]({MIDLINE: [], DIAMETER: []})
    for lesion, (long, across) in diameter_lines(description).items():
        lines[DIAMETER] += [long._replace(text=f"{lesion}: {long.text}"), across]
    if shift := description.shift:
        ideal, actual, across = (
            Line(layer_indices(grid, each)) for each in (shift.ideal, shift.actual, shift.line)
        )
        lines[MIDLINE] += [
            actual,
            *[across._replace(text=f"shift {shift.mm:.0f} mm")] * bool(shift.mm),
        ]
        lines[DIAMETER].append(ideal)

    def placed(line: Line) -> Line:
        world = apply_affine(matrix_of(placement_of(grid)), line.points)
        return line._replace(points=np.array([layer.world_to_data(each) for each in world]))

    return {colour: [*map(placed, each)] for colour, each in lines.items()}


class LineOverlay(QWidget):
    """Lies over napari's canvas, and draws each line in the slice where it was measured."""

    def __init__(self, display: Display) -> None:
        super().__init__(display.canvas)
        self._viewer = display.viewer
        self._layer: Any = None
        self._lines: dict[str, list[Line]] = {}
        lay_over(self)
        self.resize(display.canvas.size())
        display.canvas.installEventFilter(self)
        display.moved.connect(self.update)

    def draw(self, layer: Any, lines: dict[str, list[Line]]) -> None:
        self._layer, self._lines = layer if lines else None, lines
        self.setVisible(bool(lines))
        self.update()

    def eventFilter(self, canvas: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.resize(event.size())
        return False

    def paintEvent(self, event: Any) -> None:
        if self._layer is not None and (frame := frame_on_canvas(self._viewer, self._layer)):
            painter = QPainter(self)
            for colour, lines in self._lines.items():
                draw_lines(painter, frame, lines, QColor(colour))
            painter.end()
