"""Where a slice lies on the screen, and the lines and words that are drawn over it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPen, QPolygonF, QTransform
from qtpy.QtWidgets import QWidget

from napari_brainseg.core.arrays import Image
from napari_brainseg.layers.viewing import axes_shown, voxel_shown
from napari_brainseg.plugin.editing.lines import HALF_VOXEL, Line

MARK = QColor("#ffb000")
_PLATE = QColor(0, 0, 0, 190)
_GAP = 10  # In pixels, between a line and its words.


class SliceFrame(NamedTuple):
    """A slice of the edited layer through a `voxel`. `screen` maps its (column, row) to pixels."""

    rows: int
    columns: int
    voxel: tuple[int, ...]
    screen: QTransform

    @property
    def axis(self) -> int | None:
        return 3 - self.rows - self.columns if len(self.voxel) == 3 else None

    def cut(self, array: Any) -> NDArray[Any]:
        where = tuple(at if n == self.axis else slice(None) for n, at in enumerate(self.voxel))
        flat = np.asarray(array[where])
        return flat if self.rows < self.columns else flat.T

    def place_of(self, voxel: Any) -> QPointF:
        return self.screen.map(QPointF(voxel[self.columns], voxel[self.rows]))

    def voxel_at(self, place: QPointF) -> Image:
        point, flat = np.array(self.voxel, float), self.screen.inverted()[0].map(place)
        point[[self.rows, self.columns]] = flat.y(), flat.x()
        return point

    def draw(self, painter: QPainter, pixels: NDArray[np.uint8], *, smooth: bool = False) -> None:
        """Draw a grey or RGBA picture of the slice."""
        pixels, formats = np.ascontiguousarray(pixels), QImage.Format
        form = formats.Format_Grayscale8 if pixels.ndim == 2 else formats.Format_RGBA8888
        data = pixels.tobytes()
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, smooth)
        painter.setTransform(self.screen, True)
        picture = QImage(data, pixels.shape[1], pixels.shape[0], pixels.strides[0], form)
        painter.drawImage(QPointF(-0.5, -0.5), picture)
        painter.restore()


def frame_on_canvas(viewer: Any, layer: Any) -> SliceFrame | None:
    """A layer's slice on napari's canvas, if that shows just one."""
    if viewer.canvas.grid.enabled or not (axes := axes_shown(viewer, layer)):
        return None
    origin, right, down = (
        layer.world_to_data(viewer.canvas_to_world(pixel)) for pixel in ((0, 0), (0, 1), (1, 0))
    )
    flat = [axes[1], axes[0]]
    steps = [*(right - origin)[flat], *(down - origin)[flat], *origin[flat]]
    frame = SliceFrame(*axes, voxel_shown(viewer, layer), QTransform(*steps).inverted()[0])
    # Another layer may reach beyond this one's last slice.
    beyond = frame.axis is not None and abs(origin - frame.voxel)[frame.axis] > HALF_VOXEL
    return None if beyond else frame


def fitted_frame(
    view: QWidget, layer: Any, axes: tuple[int, int], voxel: Any, head: NDArray[Any], zoomed: float
) -> SliceFrame:
    """A layer's slice that fits the box of the `head` into a view, and zooms about the `voxel`."""
    low, high = head[:, (flat := list(axes[::-1]))]
    room, scale = np.array([view.width(), view.height()]), np.take(layer.scale, flat)
    step = scale * np.min(room / np.abs((high - low) * scale)) * max(zoomed, 1)
    margin = np.minimum(room / np.abs(step), high - low) / 2
    centre = np.clip(np.take(voxel, flat), low + margin - 0.5, high - margin - 0.5)
    screen = QTransform(step[0], 0, 0, step[1], *(room / 2 - centre * step))
    return SliceFrame(*axes, voxel, screen)


def windowed(pixels: NDArray[Any], image: Any) -> NDArray[np.uint8]:
    """A slice in grey, with an image layer's window."""
    if pixels.ndim == 3:
        pixels = pixels[..., :3].mean(axis=-1)
    black, white = image.contrast_limits
    scaled = np.clip((np.nan_to_num(pixels.astype(np.float32)) - black) / (white - black), 0, 1)
    return (255 * scaled**image.gamma).astype(np.uint8)


def lay_over(widget: QWidget) -> None:
    """Make a widget a clear sheet over its parent, which still gets the mouse."""
    widget.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
    widget.setAttribute(Qt.WidgetAttribute.WA_NoSystemBackground)
    widget.setStyleSheet("background: transparent")


def draw_words(painter: QPainter, corner: QPointF, text: str, colour: QColor = MARK) -> None:
    """Words on a dark plate, from their top left `corner` or as near to it as fits in the view."""
    metrics, view = painter.fontMetrics(), painter.window()
    width, height = metrics.horizontalAdvance(text) + 8, metrics.height() + 2
    x, y = min(corner.x(), view.width() - width), min(corner.y(), view.height() - height)
    plate = QRectF(max(x, 0), max(y, 0), width, height)
    painter.fillRect(plate, _PLATE)
    painter.setPen(colour)
    painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, text)


def draw_lines(painter: QPainter, frame: SliceFrame, lines: Iterable[Line], colour: QColor) -> None:
    """Those that lie in the slice, edged in black so that they show on any label or tissue."""
    shown = [
        (QPolygonF([frame.place_of(point) for point in line.points]), line.text)
        for line in lines
        if line.lies_in(frame.axis, frame.voxel)
    ]
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for ink, width in ((QColor("black"), 3.6), (colour, 1.6)):
        for path, _ in shown:
            painter.setPen(QPen(ink, width))
            painter.drawPolyline(path)
            painter.setPen(QPen(ink, width + 3, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap))
            painter.drawPoints(QPolygonF([path.first(), path.last()]))
    font = painter.font()
    font.setBold(True)
    painter.setFont(font)
    for path, text in shown:
        box = path.boundingRect()
        if text and QRectF(painter.window()).intersects(box.adjusted(-1, -1, 1, 1)):
            # Above the line, and above any other that crosses it.
            tops = (x.boundingRect().top() for x, _ in shown if x.boundingRect().intersects(box))
            top = min([box.top(), *tops]) - _GAP - painter.fontMetrics().height()
            left = box.center().x() - painter.fontMetrics().horizontalAdvance(text) / 2
            draw_words(painter, QPointF(left, top), text, colour)
    painter.restore()
