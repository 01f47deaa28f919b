"""The labels in 3D, as surfaces that show through each other inside the brain."""

from contextlib import suppress
from typing import Any

import numpy as np
from napari.layers import Surface
from qtpy.QtCore import QCoreApplication, QEvent, QObject, QPointF, Qt
from qtpy.QtGui import QMouseEvent

import napari_brainseg as bs
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.layers.adding import remove
from napari_brainseg.layers.placement import keywords_of
from napari_brainseg.plugin.default_layers import AID
from napari_brainseg.plugin.editing.edited_layer import EditedLayer
from napari_brainseg.plugin.editing.surfaces import Mesh, brain_mesh, joined, label_meshes
from napari_brainseg.plugin.widgets.controls import delay
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.editor.tools import Tools
from napari_brainseg.plugin.widgets.runner import Background

# From above, in front, and the side that the lesion is on.
_VIEW_DIRECTION, _UP = np.array((0.45, 0.6, 0.66)), (-1, 0, 0)
_FILLED = 1.05  # The box around the head, as a share of the canvas's shorter side.
_OUTSIDE = {"position": (-10, 0, 0), "normal": (1, 0, 0)}
_NOTHING = Mesh(np.eye(3), np.array([[0, 1, 2]]), np.zeros((3, 4)))


class View3D(QObject):
    """One Surface `layer`, which is there only while the view is on, and follows each edit.

    The panes still show the scan and the labels, so those layers stay visible. On the canvas
    each is cut down to a plane outside itself.
    """

    def __init__(self, state: EditorState, display: Display, tools: Tools) -> None:
        super().__init__(state)
        self._state, self._display, self._tools, self._viewer = state, display, tools, state.viewer
        self.layer: Any = None
        self._edit: EditedLayer | None = None
        self._drawn: Any = None
        self._brain: list[Mesh] | None = None
        self._cut: list[Any] = []
        self._builder = Background(self)
        self._builder.failed.connect(state.say)
        # The layer list may be in the middle of a change when the editor is.
        self._soon = delay(self, 0, self._follow)
        state.changed.connect(self._on_change)

    @property
    def on(self) -> bool:
        return self._edit is not None

    def toggle(self) -> None:
        edit = self._state.edit
        if self._viewer.dims.ndisplay == 3:
            self._leave(flat=True)
        elif edit and edit.layer.ndim == 3 and not edit.grid.slice_shape:
            self._enter(edit)
        self._state.changed.emit()

    def _enter(self, edit: EditedLayer) -> None:
        dims, camera, head = self._viewer.dims, self._viewer.scene.camera, self._display.head
        side = 1 if self._display.crosshair[2] < head[:, 2].mean() else -1
        if edit.layer.contour:
            self._display.toggle_contour()
        self._cut_away(edit)
        self._add_layer(edit)
        dims.ndisplay, self._edit = 3, edit
        axes = np.subtract(dims.displayed, dims.ndim)
        direction = np.take(_VIEW_DIRECTION * (1, 1, side), axes)
        camera.set_view_direction(tuple(direction), tuple(np.take(_UP, axes)))
        camera.center = tuple(np.take(edit.layer.data_to_world(head.mean(axis=0)), axes))
        longest = np.max((head[1] - head[0]) * edit.spacing)
        camera.zoom = _FILLED * min(self._viewer.canvas.size) / longest
        if canvas := self._display.canvas:
            # Until the mouse has moved in 3D, napari's status bar fails at a change of layer.
            place, none = QPointF(canvas.rect().center()), Qt.MouseButton.NoButton
            held = Qt.KeyboardModifier.NoModifier
            move = QMouseEvent(QEvent.Type.MouseMove, place, place, none, none, held)
            QCoreApplication.sendEvent(canvas, move)

    def _cut_away(self, edit: EditedLayer) -> None:
        for layer in (*self._display.images.values(), edit.layer):
            if layer.depiction == "volume":
                self._cut.append(layer)
                layer.depiction, layer.plane = "plane", _OUTSIDE

    def _leave(self, *, flat: bool) -> None:
        self._builder.cancel()
        layer, edit = self.layer, self._state.edit
        voxel = self._display.crosshair if edit else None
        self.layer = self._edit = self._drawn = self._brain = None
        if flat:
            self._viewer.dims.ndisplay = 2
        with self._state.not_following():
            remove(self._viewer, [layer] * (layer is not None))
        while self._cut:
            self._cut.pop().depiction = "volume"
        if edit:
            self._display.go_to(voxel, 1)

    def _on_change(self) -> None:
        if self.on:
            self._soon.start()

    def _follow(self) -> None:
        edit, gone = (
            self._state.edit,
            self.layer is not None and self.layer not in self._viewer.layers,
        )
        if not self.on:
            return
        if edit is None or gone or self._viewer.dims.ndisplay == 2 or edit.layer.ndim < 3:
            self._leave(flat=True)
            self._state.changed.emit()
            return
        if edit is not self._edit:  # Another visit is seen from the same side.
            self._leave(flat=False)
            self._add_layer(edit)
            self._edit = edit
        self._cut_away(edit)
        colours = self._tools.offer.colours if edit.layer.visible else {}
        if (wanted := (edit.state, colours)) != self._drawn:
            self._drawn, labels, brain = wanted, edit.snapshot(), self._brain

            def work() -> tuple[list[Mesh], list[Mesh]]:
                shown = label_meshes(labels, colours, edit.spacing)
                return shown, _brain_of(edit) if brain is None else brain

            self._builder.start(work, self._show)

    def _add_layer(self, edit: EditedLayer) -> None:
        layers, keywords = self._viewer.layers, keywords_of(edit.grid)
        self.layer = Surface(
            _NOTHING[:2],
            vertex_colors=_NOTHING.colours,
            name="3D view",
            shading="smooth",
            metadata={AID: "3D"},
            **keywords,
        )
        active = layers.selection.active
        layers.append(self.layer)
        layers.selection.active = active

    def _show(self, meshes: tuple[list[Mesh], list[Mesh]]) -> None:
        labels, self._brain = meshes
        mesh = joined([*labels, *self._brain] or [_NOTHING])
        # The colours must match the vertices whenever the layer is drawn.
        with self.layer.events.blocker_all():
            self.layer.vertex_colors = None
            self.layer.data = mesh.vertices, mesh.faces
        self.layer.vertex_colors = mesh.colours


def _brain_of(edit: EditedLayer) -> list[Mesh]:
    """Nothing if there is no scan or no brain in it, or if the labels fill the brain."""
    if edit.legend.kind not in ("tissue", "clusters", "mask"):
        with suppress(InputError):
            brain = labels_on(bs.brain_mask(edit.read_scan()), edit.grid)
            return [brain_mesh(brain != 0, edit.spacing)]
    return []
