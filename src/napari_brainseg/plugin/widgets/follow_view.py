"""A patient's visits and their change side by side, in a dock under the canvas.

Each pane is cut straight from its visit's layers, so it adds none and shows a stroke at once.
"""

from typing import Any

import numpy as np
import scipy
import skimage
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_brainseg.core.evaluate.regions import CHANGE
from napari_brainseg.layers.placement import shown
from napari_brainseg.layers.viewing import axes_shown, ends_of
from napari_brainseg.plugin.editing.contrasts import contrast_title, head_box
from napari_brainseg.plugin.widgets.editor.editor import Editor
from napari_brainseg.plugin.widgets.editor.marks import MARK, SliceFrame, fitted_frame, windowed
from napari_brainseg.plugin.widgets.editor.panes import PaneRow
from napari_brainseg.plugin.workspace.following import Followed
from napari_brainseg.plugin.workspace.places import to_world
from napari_brainseg.render.colours import label_colours

_IN_HAND, _CROSSHAIR, _BEHIND = QColor("#3f6fd1"), QColor(86, 180, 233, 190), QColor(0, 0, 0, 170)
_CHANGE_ALPHA = 170
_NOTCH = 120
_ALIGN = Qt.AlignmentFlag


class VisitPane(QWidget):
    """One visit on the last one's grid, through the crosshair. With no `at`, the change."""

    def __init__(self, strip: "VisitStrip", at: int | None) -> None:
        super().__init__()
        self.strip, self.at = strip, at
        self.setMinimumSize(60, 60)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def frame(self) -> SliceFrame | None:
        """It shows the head, and zooms about the crosshair as the canvas does."""
        strip = self.strip
        if strip.followed is None or (lead := strip.followed.visits[-1].lead) is None:
            return None
        axes, zoomed = axes_shown(strip.editor.viewer, lead) or (1, 2), strip.editor.display.zoomed
        return fitted_frame(self, lead, axes, strip.crosshair, strip.head, zoomed)

    @property
    def sides(self) -> tuple[str, str] | None:
        """The patient's directions at the left and right edges, if the scan says how it lies."""
        followed, frame = self.strip.followed, self.frame()
        if followed is None or frame is None or not (grid := shown(followed.change.grid)).oriented:
            return None
        return ends_of(grid, frame.columns, rising=frame.screen.m11() > 0)

    @property
    def title(self) -> str:
        if (followed := self.strip.followed) is None or self.at is None:
            return "Change"
        visit, days = followed.visits[self.at], followed.change.days
        verdict = "" if self.strip.outdated else followed.verdict(self.at)
        name = f"{self.at + 1}. {visit.name or visit.patient}"  # The text gives only the number.
        parts = name, f"day {days[self.at]}" if days else "", verdict
        return " · ".join(filter(None, parts))

    def cut(
        self, frame: SliceFrame, volume: Any, world: NDArray[Any], order: int = 0
    ) -> NDArray[Any]:
        """The frame's slice of one of this visit's volumes, whose indices `world` places."""
        assert self.strip.followed is not None
        followed, axis = self.strip.followed, frame.axis or 0
        last, at = followed.visits[-1].lead, -1 if self.at is None else self.at
        matrix = np.linalg.solve(followed.to_patient(at) @ world, to_world(last))
        matrix[:3, 3] += matrix[:3, axis] * frame.voxel[axis]
        shape = [1 if each == axis else size for each, size in enumerate(last.data.shape[:3])]
        kind = np.float32 if order else None
        slab = scipy.ndimage.affine_transform(
            np.asarray(volume), matrix, 0, shape, kind, order=order, mode="grid-constant"
        )
        return frame._replace(voxel=(0, 0, 0)).cut(slab)

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor("black"))
        if (frame := self.frame()) and (followed := self.strip.followed):
            visit = followed.visits[-1 if self.at is None else self.at]
            role = self.strip.role if self.strip.role in visit.images else visit.role
            if (image := visit.images.get(role or "")) is not None and not image.multiscale:
                frame.draw(
                    painter,
                    windowed(self.cut(frame, image.data, to_world(image), 1), image),
                    smooth=True,
                )
            if self.at is None:
                self._draw_change(painter, frame, followed)
            else:
                self._draw_outline(painter, frame, followed, self.at)
            differs = role and role != self.strip.role
            self._draw_marks(
                painter, frame, contrast_title(role, image) if role and differs else ""
            )
        painter.end()

    def _draw_change(self, painter: QPainter, frame: SliceFrame, followed: Followed) -> None:
        if self.strip.outdated:
            return
        change, colours = followed.change, label_colours(None, CHANGE)
        palette = np.zeros((max(CHANGE) + 1, 4), np.uint8)
        for value, colour in colours.items():
            palette[value] = *QColor(colour).getRgb()[:3], _CHANGE_ALPHA
        labels = self.cut(frame, change.grid.to_core(change.labels), followed.to_world(-1))
        frame.draw(painter, palette[labels])
        room = QRectF(self.rect().adjusted(6, 0, 0, -4))
        for value, name in reversed(CHANGE.items()):
            _write(painter, room, _ALIGN.AlignBottom, name, QColor(colours[value]).lighter(140))
            room.adjust(0, 0, 0, -painter.fontMetrics().height())

    def _draw_outline(
        self, painter: QPainter, frame: SliceFrame, followed: Followed, at: int
    ) -> None:
        if (layer := self.strip.outlines[at]) is not None and hasattr(layer, "get_color"):
            labels = self.cut(frame, layer.data, to_world(layer))
            picture = np.zeros((*labels.shape, 4), np.uint8)
            edge = skimage.segmentation.find_boundaries(labels, mode="inner")
            for value in np.unique(labels[edge & (labels != 0)]):
                picture[edge & (labels == value)] = 255 * layer.get_color(value)
            frame.draw(painter, picture)
        if (ids := followed.nodules[at]) is None or self.strip.outdated:
            return
        ids = self.cut(frame, ids, followed.to_world(at))
        for nodule, name in self.strip.targets[at].items():
            if len(pixels := np.argwhere(ids == nodule)):
                corners = (QPointF(*(x[::-1])) for x in (pixels.min(0) - 2.0, pixels.max(0) + 2.0))
                box = frame.screen.mapRect(QRectF(*corners))
                painter.setPen(QPen(QColor("white"), 1, Qt.PenStyle.DashLine))
                painter.drawRect(box)
                under = QRectF(box.center().x() - 100, box.bottom() + 1, 200, 40)
                _write(painter, under, _ALIGN.AlignHCenter, name, QColor("white"))

    def _draw_marks(self, painter: QPainter, frame: SliceFrame, contrast: str) -> None:
        centre, room = frame.place_of(frame.voxel), QRectF(self.rect().adjusted(6, 4, -6, -4))
        painter.setPen(_CROSSHAIR)
        for way in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
            painter.drawLine(centre + way * 4, centre + way * 10)
        fits = painter.fontMetrics().horizontalAdvance(self.title) <= room.width()
        title = self.title if fits else self.title.replace(" · ", "\n", 1)
        _write(painter, room, _ALIGN.AlignTop, title, MARK)
        _write(painter, room, _ALIGN.AlignBottom | _ALIGN.AlignRight, contrast, MARK)
        for letter, side in zip(
            self.sides or "", (_ALIGN.AlignLeft, _ALIGN.AlignRight), strict=False
        ):
            _write(painter, room, side | _ALIGN.AlignVCenter, letter, MARK)
        if self.at is not None and self.at == self.strip.in_hand:
            painter.setPen(QPen(_IN_HAND, 4))
            painter.drawRect(self.rect())

    def mousePressEvent(self, event: Any) -> None:
        if (frame := self.frame()) and event.button() == Qt.MouseButton.LeftButton:
            self.strip.clicked.emit(self.at, self.strip.world_of(frame.voxel_at(event.position())))

    def wheelEvent(self, event: Any) -> None:
        display = self.strip.editor.display
        display.page(display.axis, -round(event.angleDelta().y() / _NOTCH))


def _write(painter: QPainter, room: QRectF, flags: Any, text: str, colour: QColor) -> None:
    if text:
        place = painter.boundingRect(room, int(flags), text)
        painter.fillRect(place, _BEHIND)
        painter.setPen(colour)
        painter.drawText(place, 0, text)


class VisitStrip(PaneRow):
    """The panes, which take the place of the editor's other planes while they are shown.

    `clicked` gives a pane's place among the visits, or None, and the point in the last visit.
    """

    clicked = Signal(object, object)

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor.display, "Visits")
        self.editor = editor
        self.followed: Followed | None = None
        self.outlines: list[Any] = []
        self.targets: list[dict[int, str]] = []
        self.panes: list[VisitPane] = []
        self.outdated = False
        self.head = np.zeros((2, 3), int)
        self._planes: bool | None = None
        editor.display.moved.connect(self._redraw)
        editor.state.changed.connect(self._redraw)

    def _redraw(self) -> None:
        for pane in self.panes:
            pane.update()

    @property
    def in_hand(self) -> int | None:
        visits, visit = self.followed.visits if self.followed else [], self.editor.workspace.in_hand
        return visits.index(visit) if visit in visits else None

    @property
    def role(self) -> str | None:
        return visit.role if (visit := self.editor.workspace.in_hand) else None

    @property
    def crosshair(self) -> tuple[int, ...]:
        """The last visit's voxel that lies where the sliders meet."""
        assert self.followed is not None
        last, at = self.followed.visits[-1].lead, self.in_hand
        matrix = np.linalg.solve(to_world(last), self.followed.to_patient(-1 if at is None else at))
        voxel = apply_affine(matrix, self.editor.viewer.dims.point[-3:]).round()
        return tuple(np.clip(voxel, 0, np.subtract(last.data.shape[:3], 1)).astype(int).tolist())

    def world_of(self, voxel: Any) -> NDArray[np.float64]:
        assert self.followed is not None
        return apply_affine(to_world(self.followed.visits[-1].lead), voxel)

    def offer(self, followed: Followed | None, outlines: list[Any]) -> None:
        self.followed, self.outlines, self.outdated = followed, outlines, False
        places = [*range(len(followed.visits)), None] if followed else []
        if followed:
            self.head = head_box(followed.visits[-1].lead)
            self.targets = [followed.target_names(at) for at in range(len(followed.visits))]
        if len(places) != len(self.panes):
            old, self.panes = self.panes, [VisitPane(self, at) for at in places]
            self.replace(old, self.panes)
        self._redraw()

    def set_docked(self, docked: bool) -> None:
        display = self.editor.display
        if display.canvas is None or docked == (self._planes is not None):
            return
        if docked:
            self._planes, display.planes = display.planes, False
            self.editor.state.changed.emit()
            self.dock(shown=True)
        else:
            display.planes, self._planes = display.planes or bool(self._planes), None
            self.dock(shown=False)
            self.editor.state.changed.emit()
