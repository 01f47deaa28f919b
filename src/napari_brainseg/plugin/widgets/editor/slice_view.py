"""The pointer and the marks on a view of one slice, alike on napari's canvas and in a pane."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QEvent, QLineF, QPointF, Qt
from qtpy.QtGui import (
    QColor,
    QCursor,
    QImage,
    QKeySequence,
    QPainter,
    QPen,
    QPixmap,
    QPolygonF,
    QTransform,
)
from qtpy.QtWidgets import QWidget

from napari_brainseg.core.arrays import Image
from napari_brainseg.layers.viewing import axes_shown
from napari_brainseg.plugin.editing.brushes import LOOK
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.editor.tools import Tools

MARK = QColor("#ffb000")
_CROSSHAIR = QColor(86, 180, 233, 190)
_STROKE_COLOURS = {"add": QColor(255, 64, 255, 200), "remove": QColor(0, 229, 255, 200)}
_BORDER_COLOUR = QColor(255, 255, 255, 200)
_BEHIND_TITLE = QColor(0, 0, 0, 170)
_RANGE_TINT = (255, 64, 255, 50)
_GAP = 12
_NOTCH = 120
_ZOOM_PER_NOTCH = 1.15
_CLICK_PIXELS = 4
_CURSOR_PIXELS = 4, 250  # The least and greatest width of the brush's outline.
_HALF_VOXEL = 0.51  # With room for rounding.
_BUTTON, _KEY, _EVENT = Qt.MouseButton, Qt.KeyboardModifier, QEvent.Type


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


class SliceView(QWidget):
    """Draws the crosshair and strokes over a `frame`, and hands the mouse to the editor."""

    def __init__(
        self, state: EditorState, display: Display, tools: Tools, parent: QWidget | None = None
    ) -> None:
        super().__init__(parent)
        self.state, self.display, self.tools = state, display, tools
        self._held: SliceFrame | None = None
        self._wheel = 0
        self._cursor: tuple[int, QPixmap] | None = None
        state.changed.connect(self._redraw)
        display.moved.connect(self._redraw)

    def frame(self) -> SliceFrame | None:
        raise NotImplementedError

    def _redraw(self) -> None:
        self.update()

    def _pixels_per_unit(self, frame: SliceFrame) -> float:
        assert self.state.edit is not None
        step = np.hypot(frame.screen.m11(), frame.screen.m12())
        return float(step / self.state.edit.spacing[frame.columns])

    def draw_marks(self, painter: QPainter, frame: SliceFrame, contrast: str) -> None:
        tools, edit = self.tools, self.state.edit
        assert edit is not None
        limited = edit.layer.visible and tools.current.action == "paint"
        if tools.band and limited and contrast in ("", self.display.title):
            band = tools.band._replace(image=frame.cut(tools.band.image))
            frame.draw(painter, np.multiply.outer(band.holds(...), np.array(_RANGE_TINT, np.uint8)))
        if self.display.three_planes and edit.layer.visible:
            painter.setPen(_CROSSHAIR)
            centre, far = frame.place_of(frame.voxel), self.width() + self.height()
            for way in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
                painter.drawLine(QLineF(centre + way * _GAP, centre + way * far))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for stroke in filter(None, [tools.stroke, *(each.stroke for each in tools.queue)]):
            if stroke.tool.action != "paint" and stroke.lies_in(frame.axis, frame.voxel):
                width = 2 * stroke.radius * self._pixels_per_unit(frame)
                pen = QPen(_STROKE_COLOURS.get(stroke.tool.action, _BORDER_COLOUR), width)
                pen.setCapStyle(Qt.PenCapStyle.RoundCap)
                pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
                painter.setPen(pen)
                places = [frame.place_of(point) for point in stroke.points]
                painter.drawPolyline(QPolygonF([*places, places[-1] + QPointF(0.1, 0)]))
        painter.setPen(MARK)
        title = " ".join(filter(None, [self.display.plane_across(frame.axis), contrast]))
        place = painter.boundingRect(self.rect().adjusted(6, 4, 0, 0), 0, title)
        painter.fillRect(place, _BEHIND_TITLE)
        painter.drawText(place, 0, title)

    def handle(self, event: Any, target: QWidget) -> bool:
        """Act on a mouse event over `target`, and return whether it was the editor's."""
        kind, tools = event.type(), self.tools
        if kind == _EVENT.MouseButtonRelease and self._held:
            self._held = None
            tools.release()
            return True
        frame = self._held or self.frame()
        painting = frame is not None and tools.has_pointer and tools.current != LOOK
        if kind == _EVENT.MouseMove:
            self._show_cursor(target, frame if painting else None)
        if frame is None:
            return False
        point = frame.voxel_at(event.position())
        if kind in (_EVENT.MouseButtonPress, _EVENT.MouseButtonDblClick):
            left, right = (event.button() == b for b in (_BUTTON.LeftButton, _BUTTON.RightButton))
            if painting and (left or right) and event.modifiers() == _KEY.NoModifier:
                self._held = frame
                tools.press(point, frame.axis, opposite=right)
            elif left and self.drags_crosshair(event):
                self._held = frame
                self.display.point_at(point)
        elif kind == _EVENT.MouseMove and tools.stroke and self._held:
            tools.drag(point)
        elif kind == _EVENT.MouseMove and self._held:
            self.display.point_at(point)
        return self._held is not None

    def drags_crosshair(self, event: Any) -> bool:
        """Whether a press that starts no stroke is to drag the crosshair."""
        return True

    def turn_wheel(self, event: Any, axis: int | None) -> None:
        """Page by one slice for each notch, or zoom with Ctrl."""
        turn = event.angleDelta().y()
        if event.modifiers() & _KEY.ControlModifier:
            self.state.viewer.scene.camera.zoom *= _ZOOM_PER_NOTCH ** (turn / _NOTCH)
            return
        self._wheel += turn
        if notches := int(self._wheel / _NOTCH):
            self._wheel -= notches * _NOTCH
            self.display.page(axis, -notches)

    def _show_cursor(self, target: QWidget, frame: SliceFrame | None) -> None:
        """The brush's outline is the cursor, so that moving it redraws nothing."""
        ours = self._cursor and target.cursor().pixmap().cacheKey() == self._cursor[1].cacheKey()
        if frame is None or self.state.edit is None:
            if ours:
                target.unsetCursor()
            return
        length = self.tools.size_mm * self.state.edit.millimetre
        width = int(np.clip(length * self._pixels_per_unit(frame), *_CURSOR_PIXELS))
        if not (ours and self._cursor and self._cursor[0] == width):
            self._cursor = width, _ring(width)
            target.setCursor(QCursor(self._cursor[1]))


def _ring(width: int) -> QPixmap:
    pixmap = QPixmap(width + 4, width + 4)
    pixmap.fill(Qt.GlobalColor.transparent)
    painter = QPainter(pixmap)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for colour, thickness in ((QColor("black"), 3), (QColor("white"), 1)):
        painter.setPen(QPen(colour, thickness))
        painter.drawEllipse(2, 2, width, width)
    painter.end()
    return pixmap


class CanvasOverlay(SliceView):
    """Lies over napari's canvas. It takes the mouse events that are the editor's, and no others."""

    def __init__(self, state: EditorState, display: Display, tools: Tools) -> None:
        super().__init__(state, display, tools, display.canvas)
        self.canvas = display.canvas
        self._pressed: QPointF | None = None
        self._panned: QPointF | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setAttribute(Qt.WidgetAttribute.WA_NoSystemBackground)
        self.setStyleSheet("background: transparent")
        self.set_active(True)

    def set_active(self, active: bool) -> None:
        for widget in (self.canvas, self.canvas.window()):
            assert widget is not None
            (widget.installEventFilter if active else widget.removeEventFilter)(self)
        self.resize(self.canvas.size())
        self.setVisible(active)
        self._show_cursor(self.canvas, None)

    def frame(self) -> SliceFrame | None:
        viewer, edit = self.state.viewer, self.state.edit
        if (
            edit is None
            or viewer.canvas.grid.enabled
            or not (axes := axes_shown(viewer, edit.layer))
        ):
            return None
        origin, right, down = (
            edit.layer.world_to_data(viewer.canvas_to_world(pixel))
            for pixel in ((0, 0), (0, 1), (1, 0))
        )
        flat = [axes[1], axes[0]]
        steps = [*(right - origin)[flat], *(down - origin)[flat], *origin[flat]]
        frame = SliceFrame(*axes, self.display.crosshair, QTransform(*steps).inverted()[0])
        # Another layer may reach beyond this one's last slice.
        beyond = (
            frame.axis is not None
            and abs(origin[frame.axis] - frame.voxel[frame.axis]) > _HALF_VOXEL
        )
        return None if beyond else frame

    def paintEvent(self, event: Any) -> None:
        if frame := self.frame():
            painter = QPainter(self)
            self.draw_marks(painter, frame, self.display.canvas_title)
            painter.end()

    def drags_crosshair(self, event: Any) -> bool:
        return event.modifiers() == _KEY.ShiftModifier and self.tools.has_pointer

    def eventFilter(self, target: Any, event: Any) -> bool:
        kind = event.type()
        if kind == _EVENT.ShortcutOverride:
            # napari's File menu has the same key, for whichever layers are selected.
            if (
                self.state.edit
                and self.state.on_screen
                and event.matches(QKeySequence.StandardKey.Save)
            ):
                event.accept()
                return True
        elif target is not self.canvas:
            return False
        elif kind == _EVENT.Resize:
            self.resize(event.size())
        elif kind == _EVENT.Wheel:
            dims = self.state.viewer.dims
            ours = event.modifiers() in (_KEY.NoModifier, _KEY.ControlModifier)
            if ours and dims.ndisplay == 2 and dims.ndim > 2:
                self.turn_wheel(event, self.display.axis)
                return True
        elif kind in MOUSE_EVENTS:
            return self._pan(event) or self.handle(event, target) or self._click(event)
        return False

    def _pan(self, event: Any) -> bool:
        """The middle button pans, whatever the tool."""
        viewer, last = self.state.viewer, self._panned
        held = event.buttons() == _BUTTON.MiddleButton and viewer.dims.ndisplay == 2
        self._panned = now = event.position() if held else None
        if last is not None and now is not None:
            start, end = (viewer.canvas_to_world((at.y(), at.x())) for at in (last, now))
            shift = (start - end)[list(viewer.dims.displayed)]
            viewer.scene.camera.center = tuple(viewer.scene.camera.center[-2:] + shift)
        return last is not None or held

    def _click(self, event: Any) -> bool:
        """A click moves the crosshair. It is still napari's, as is a drag, which pans."""
        if event.type() == _EVENT.MouseButtonPress and event.button() == _BUTTON.LeftButton:
            self._pressed = event.position()
        elif event.type() == _EVENT.MouseButtonRelease and self._pressed is not None:
            still = (event.position() - self._pressed).manhattanLength() < _CLICK_PIXELS
            if still and self.tools.has_pointer and (frame := self.frame()):
                self.display.point_at(frame.voxel_at(event.position()))
            self._pressed = None
        return False


MOUSE_EVENTS = (
    _EVENT.MouseButtonPress,
    _EVENT.MouseButtonDblClick,
    _EVENT.MouseMove,
    _EVENT.MouseButtonRelease,
)
