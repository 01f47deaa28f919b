"""The pointer and the marks on a view of one slice, alike on napari's canvas and in a pane."""

from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QLineF, QPointF, Qt
from qtpy.QtGui import QColor, QCursor, QKeySequence, QPainter, QPen, QPixmap, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_brainseg.layers.viewing import ends_of
from napari_brainseg.plugin.editing.brushes import LOOK, RULER, WINDOW
from napari_brainseg.plugin.editing.contrasts import dragged_window, reset_window
from napari_brainseg.plugin.editing.rulers import RulerDrag
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.marks import (
    SliceFrame,
    draw_lines,
    draw_words,
    frame_on_canvas,
    lay_over,
)
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.editor.tools import Tools
from napari_brainseg.render.colours import DIAMETER

_RULER = QColor("#7fe3ff")
_CROSSHAIR = QColor(86, 180, 233, 190)
_STROKE_COLOURS = {"add": QColor(255, 64, 255, 200), "remove": QColor(0, 229, 255, 200)}
_BORDER_COLOUR = QColor(255, 255, 255, 200)
_RANGE_TINT = (255, 64, 255, 50)
_GAP = 12
_NOTCH = 120
_ZOOM_PER_NOTCH = 1.15
_CLICK_PIXELS, _GRIP_PIXELS = 4, 8
_WINDOW_PIXELS = 300  # A drag this long doubles the window, or moves the level by its width.
_POINTERS = {"window": Qt.CursorShape.SizeAllCursor}
_POINTERS |= dict.fromkeys(("ruler", "lasso"), Qt.CursorShape.CrossCursor)
_CURSOR_PIXELS = 4, 250  # The least and greatest width of the brush's outline.
_LETTERS_AT = 0.47  # Of the canvas's shorter side, from its centre.
_END_ON = 0.4  # An axis that is foreshortened to less than this gets no letters.
_BUTTON, _KEY, _EVENT = Qt.MouseButton, Qt.KeyboardModifier, QEvent.Type


class SliceView(QWidget):
    """Draws the crosshair and strokes over a `frame`, and hands the mouse to the editor."""

    def __init__(
        self, state: EditorState, display: Display, tools: Tools, parent: QWidget | None = None
    ) -> None:
        super().__init__(parent)
        self.state, self.display, self.tools = state, display, tools
        self._held: SliceFrame | None = None
        self._windowing: tuple[Any, QPointF, tuple[float, float]] | None = None
        self._ruler: RulerDrag | None = None
        self._wheel = 0
        self._cursor: tuple[int, QPixmap] | None = None
        self._pointer: Qt.CursorShape | None = None
        state.changed.connect(self._redraw)
        display.moved.connect(self._redraw)

    def frame(self) -> SliceFrame | None:
        raise NotImplementedError

    @property
    def image(self) -> Any:
        """The layer of the contrast in this view, or None."""
        return self.display.image

    def _redraw(self) -> None:
        self.update()

    def _pixels_per_unit(self, frame: SliceFrame) -> float:
        assert self.state.edit is not None
        step = np.hypot(frame.screen.m11(), frame.screen.m12())
        return float(step / self.state.edit.spacing[frame.columns])

    def draw_marks(self, painter: QPainter, frame: SliceFrame, contrast: str) -> None:
        tools, edit = self.tools, self.state.edit
        assert edit is not None
        limited = edit.layer.visible and tools.current.plain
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
                loop = stroke.tool.action == "lasso"
                width = 2 if loop else 2 * stroke.radius * self._pixels_per_unit(frame)
                pen = QPen(_STROKE_COLOURS.get(stroke.tool.action, _BORDER_COLOUR), width)
                pen.setCapStyle(Qt.PenCapStyle.RoundCap)
                pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
                painter.setPen(pen)
                places = [frame.place_of(point) for point in stroke.points]
                painter.drawPolyline(
                    QPolygonF([*places, places[0 if loop else -1] + QPointF(0.1, 0)])
                )
        draw_lines(painter, frame, self.display.diameter_lines, QColor(DIAMETER))
        draw_lines(painter, frame, self._ruler.lines if self._ruler else edit.rulers, _RULER)
        if title := " ".join(filter(None, [self.display.plane_across(frame.axis), contrast])):
            draw_words(painter, QPointF(2, 3), title)

    def draw_reading(self, painter: QPainter, frame: SliceFrame) -> None:
        """The window and level, and the intensity under the crosshair."""
        if (image := self.image) is not None and not image.rgb:
            black, white = image.contrast_limits
            figures = white - black, (white + black) / 2, float(image.data[frame.voxel])
            words = "W {}  L {}  Value {}".format(*map(_figure, figures))
            draw_words(painter, QPointF(2, self.height()), words, QColor("silver"))

    def handle(self, event: Any, target: QWidget) -> bool:
        """Act on a mouse event over `target`, and return whether it was the editor's."""
        kind, tools = event.type(), self.tools
        if kind == _EVENT.MouseButtonRelease and self._held:
            if self._ruler and self._ruler.finish():
                self.state.changed.emit()
            self._held = self._windowing = self._ruler = None
            tools.release()
            return True
        frame = self._held or self.frame()
        tool = tools.current if frame is not None and tools.has_pointer else None
        if kind == _EVENT.MouseMove:
            self._show_cursor(target, frame if tool else None)
        if frame is None or (edit := self.state.edit) is None:
            return False
        point = frame.voxel_at(event.position())
        if kind in (_EVENT.MouseButtonPress, _EVENT.MouseButtonDblClick):
            left, right = (event.button() == b for b in (_BUTTON.LeftButton, _BUTTON.RightButton))
            self._windowing = self._ruler = None
            tool = tool if (left or right) and event.modifiers() == _KEY.NoModifier else None
            if (tool == WINDOW or (tool == LOOK and right)) and (image := self.image) is not None:
                if kind == _EVENT.MouseButtonDblClick:
                    reset_window(image, self.display.role_of(image))
                self._held = frame
                self._windowing = image, event.position(), tuple(image.contrast_limits)
            elif tool == RULER:
                self._held, reach = frame, _GRIP_PIXELS / self._pixels_per_unit(frame)
                self._ruler = RulerDrag(edit, point, frame.axis, reach, removing=right)
                self.update()
            elif tool and tool.draws:
                self._held = frame
                tools.press(point, frame.axis, opposite=right)
            elif left and self.drags_crosshair(event):
                self._held = frame
                self.display.point_at(point)
        elif kind == _EVENT.MouseMove and self._windowing:
            image, start, limits = self._windowing
            moved = (event.position() - start) / _WINDOW_PIXELS
            image.contrast_limits = dragged_window(limits, moved.x(), moved.y())
        elif kind == _EVENT.MouseMove and self._ruler:
            self._ruler.move_to(point)
            self.update()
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
        if frame is None or self.state.edit is None or self.tools.current == LOOK:
            if ours or self._pointer:
                target.unsetCursor()
            self._pointer = None
            return
        if pointer := _POINTERS.get(self.tools.current.action):
            target.setCursor(pointer)
            self._pointer = pointer
            return
        length = self.tools.size_mm * self.state.edit.millimetre
        width = int(np.clip(length * self._pixels_per_unit(frame), *_CURSOR_PIXELS))
        if not (ours and self._cursor and self._cursor[0] == width):
            self._cursor = width, _ring(width)
            target.setCursor(QCursor(self._cursor[1]))


def _figure(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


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
        lay_over(self)
        self.set_active(True)

    def set_active(self, active: bool) -> None:
        for widget in (self.canvas, self.canvas.window()):
            assert widget is not None
            (widget.installEventFilter if active else widget.removeEventFilter)(self)
        self.resize(self.canvas.size())
        self.setVisible(active)
        self._show_cursor(self.canvas, None)

    def frame(self) -> SliceFrame | None:
        edit = self.state.edit
        return frame_on_canvas(self.state.viewer, edit.layer) if edit else None

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        if frame := self.frame():
            self.draw_marks(painter, frame, self.display.canvas_title)
            self.draw_reading(painter, frame)
        elif self.state.viewer.dims.ndisplay == 3:
            self._draw_directions(painter)
        painter.end()

    def _draw_directions(self, painter: QPainter) -> None:
        """In 3D, each of the patient's directions as a letter towards the edge."""
        edit, viewer = self.state.edit, self.state.viewer
        if not (edit and edit.grid.oriented and edit.layer.ndim == viewer.dims.ndim == 3):
            return
        camera, centre = viewer.scene.camera, QPointF(self.rect().center())
        up = np.array(camera.up_direction)
        right = np.cross(camera.view_direction, up) * (1 if camera.handedness == "right" else -1)
        reach = min(self.width(), self.height()) * _LETTERS_AT
        for shown, axis in enumerate(viewer.dims.displayed):
            way = QPointF(right[shown], -up[shown])
            if np.hypot(way.x(), way.y()) > _END_ON:
                letters = ends_of(edit.grid, axis, rising=edit.layer.scale[axis] > 0)
                for letter, sign in zip(letters, (-1, 1), strict=True):
                    draw_words(painter, centre + way * sign * reach - QPointF(8, 8), letter)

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
