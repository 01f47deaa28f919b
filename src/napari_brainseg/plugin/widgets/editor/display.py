"""What is seen of the labels that are being edited: which contrast, which planes, and how."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, Signal

from napari_brainseg.layers.adding import LABEL_OPACITY, LayerData, refill
from napari_brainseg.layers.placement import AXIS_LABELS, coincide, placement_of
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.layers.viewing import (
    PLANES,
    axes_shown,
    magnification,
    show_plane,
    show_voxel,
    voxel_shown,
)
from napari_brainseg.plugin.editing.contrasts import contrast_title, head_box, show_only
from napari_brainseg.plugin.editing.edited_layer import EditedLayer
from napari_brainseg.plugin.editing.lines import Line
from napari_brainseg.plugin.side_letters import SideLetters
from napari_brainseg.plugin.widgets.editor.lesion_list import LesionList
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.links import Links

_ZOOMED_IN = 1.1  # Beyond this the view is centred on the crosshair. Not tuned.


class Display(QObject):
    """The crosshair is the point where the viewer's sliders meet, so napari's own move it too.

    Attributes
    ----------
    canvas : QWidget, optional
        napari's canvas, once a panel has found its window.
    planes, contrasts : bool
        Whether the other planes are shown under the canvas, or the other contrasts in their place.
    head : (2, N) ndarray
        The corners of the box of voxels that holds the head.
    diameters : bool
        Whether each lesion's are drawn.
    hiding : bool
        True while Hide is changing the outline's visibility.
    """

    moved = Signal()

    def __init__(self, state: EditorState, lesions: LesionList) -> None:
        super().__init__(state)
        self._state, self._lesions, self.viewer = state, lesions, state.viewer
        self.planes, self.contrasts, self.hiding = True, False, False
        self.diameters = False
        self.canvas: Any = None
        self.images: dict[str, Any] = {}
        self.head = np.zeros((2, 3), int)
        self._aligned: dict[Hashable, Hashable] = {}
        self._size = self.viewer.canvas.size
        self._sides = SideLetters(self.viewer)
        self._links, self._layer_links = Links(self), Links(self)
        lesions.measured.connect(self._seek_lesion)

    def attach(self) -> None:
        dims, camera = self.viewer.dims.events, self.viewer.scene.camera.events
        self._links.add(self._sides.emitters, self._sides.follow)
        self._links.add([dims.point, camera.zoom, camera.center, camera.angles], self.redraw)
        self._links.add([dims.order, dims.ndisplay], self._on_view)
        self._links.add([self.viewer.canvas.grid.events.enabled], self._on_view)
        self._links.add([self.viewer.canvas.events.size], self._on_resize)
        self._size = self.viewer.canvas.size
        self._sides.update()

    def _on_resize(self, event: Any) -> None:
        """The canvas goes on showing as much of the head."""
        before, self._size = self._size, self.viewer.canvas.size
        if edit := self._state.edit:
            zoomed = magnification(self.viewer, edit.layer, self.head, before)
            self.viewer.scene.camera.zoom *= zoomed / self.zoomed

    def detach(self) -> None:
        if self._links:
            self._links.clear()
            self._sides.hide()

    def disconnect_all(self) -> None:
        self._links.clear()
        self._layer_links.clear()
        self.canvas = None

    def focus(self) -> None:
        """Take the keys back from a field."""
        if self.canvas:
            self.canvas.setFocus()

    def follow(self) -> None:
        """Connect to the edited layer, and to those of its images that share its voxels."""
        self._layer_links.clear()
        self.images = {}
        if edit := self._state.edit:
            place = placement_of(edit.grid)
            for role, image in edit.images.items():
                plain = image.ndim == edit.layer.ndim and not image.multiscale
                if plain and coincide(placement_of(grid_of(image)), place):
                    self.images[role] = image
                    windowing = image.events.contrast_limits, image.events.gamma
                    self._layer_links.add(windowing, self.redraw)
                    self._layer_links.add([image.events.visible], self._on_view)
            whole = np.array([(0,) * edit.layer.ndim, edit.grid.shape])
            self.head = whole if self.image is None else head_box(self.image)
            events = edit.layer.events
            self._layer_links.add([events.labels_update, events.opacity], self.redraw)
            style = events.visible, events.contour, events.name, events.colormap
            self._layer_links.add(style, self._on_view)

    def redraw(self, event: Any = None) -> None:
        self.moved.emit()

    def _on_view(self, event: Any = None) -> None:
        self._state.changed.emit()

    @property
    def side_by_side(self) -> bool:
        return self.contrasts and len(self.images) > 1

    @property
    def three_planes(self) -> bool:
        edit = self._state.edit
        wanted = self.planes and not (self.side_by_side or self.viewer.canvas.grid.enabled)
        return bool(wanted and edit and not edit.grid.slice_shape)

    @property
    def role(self) -> str | None:
        """The contrast that is in view, or else the first."""
        order = list(self.viewer.layers)
        seen = {role: order.index(x) for role, x in self.images.items() if x.visible and x in order}
        return max(seen, key=seen.__getitem__, default=next(iter(self.images), None))

    @property
    def image(self) -> Any:
        return self.images.get(self.role or "")

    def role_of(self, image: Any) -> str | None:
        return next((role for role, each in self.images.items() if each is image), None)

    @property
    def title(self) -> str:
        return contrast_title(role, self.images[role]) if (role := self.role) else ""

    @property
    def canvas_title(self) -> str:
        """The contrast on the canvas, or the name of any other image that covers it."""
        covering = [each for each in self._above(self.image) if each.visible]
        return covering[-1].name if covering else self.title

    def _above(self, image: Any) -> list[Any]:
        """The layers that would hide an image."""
        layers = list(self.viewer.layers)
        above = layers[layers.index(image) + 1 :] if image in layers else []
        return [each for each in above if isinstance(each, Image) and each.blending != "additive"]

    def plane_across(self, axis: int | None) -> str:
        """Planes have names only for a volume that says how it lies in the patient."""
        edit = self._state.edit
        known = edit and axis is not None and tuple(edit.layer.axis_labels) == AXIS_LABELS
        return list(PLANES)[axis or 0] if known else ""

    @property
    def axis(self) -> int | None:
        """The edited volume's axis that runs through the canvas."""
        edit = self._state.edit
        axes = axes_shown(self.viewer, edit.layer) if edit and edit.layer.ndim == 3 else None
        return 3 - sum(axes) if axes else None

    def show_aligned(self, edit: EditedLayer, role: str, new: LayerData) -> None:
        """Show a contrast as it was aligned, in place of the layer that it was read from."""
        layers, source = self.viewer.layers, edit.sources[role]
        known = self._aligned.get(source.unique_id)
        layer = next((each for each in layers if each.unique_id == known), None)
        if layer is None:
            active = layers.selection.active
            layer = Layer.create(*new.with_keywords(visible=source.visible))
            layers.insert(layers.index(source) + 1, layer)
            layers.selection.active = active
        else:
            refill(layer, new)
        self._aligned[source.unique_id] = layer.unique_id
        edit.images[role], source.visible = layer, False

    def next_contrast(self) -> None:
        if role := self.role:
            roles = list(self.images)
            shown = self.images[roles[(roles.index(role) + 1) % len(roles)]]
            show_only(shown, {*self.images.values(), *self._above(shown)})

    def turn_to(self, axis: int) -> None:
        """Show the plane across one of the edited volume's axes, through the crosshair."""
        if (edit := self._state.edit) and edit.layer.ndim == 3:
            zoomed, voxel = self.zoomed, self.crosshair
            show_plane(self.viewer, list(PLANES)[axis], edit.layer)
            self.go_to(voxel, zoomed)

    def next_plane(self) -> None:
        self.turn_to(0 if self.axis is None else (self.axis + 1) % 3)

    @property
    def crosshair(self) -> tuple[int, ...]:
        assert self._state.edit is not None
        return voxel_shown(self.viewer, self._state.edit.layer)

    @property
    def zoomed(self) -> float:
        """How far the canvas is zoomed in: 1 if the head just fits."""
        edit = self._state.edit
        return magnification(self.viewer, edit.layer, self.head) if edit else 1

    def go_to(self, voxel: Any, zoomed: float | None = None) -> None:
        """Bring a voxel into view, so far `zoomed` in or else as far as now."""
        if (edit := self._state.edit) is None:
            return
        camera, zoomed = self.viewer.scene.camera, zoomed or self.zoomed
        self.point_at(voxel)
        if axes := axes_shown(self.viewer, edit.layer):
            middle = voxel if zoomed > _ZOOMED_IN else self.head.mean(axis=0) - 0.5
            camera.center = tuple(np.take(edit.layer.data_to_world(middle), axes))
            camera.zoom *= zoomed / self.zoomed

    def bring_into_view(self) -> None:
        """Keep the place where the sliders meet if it is in the head, or go to its middle."""
        if edit := self._state.edit:
            voxel = edit.layer.world_to_data(self.viewer.dims.point[-edit.layer.ndim :])
            inside = ((self.head[0] <= voxel) & (voxel < self.head[1])).all()
            self.go_to(voxel if inside else self.head.mean(axis=0), None if inside else 1)

    def go_to_lesion(self, index: int = 0, zoomed: float | None = None) -> None:
        """Go to a lesion by its place in the list, or to the middle of a head that has none."""
        lesions = self._lesions.measures.lesions if self._lesions.measures else []
        if lesions and self._state.edit:
            index %= len(lesions)
            lines = self._lesions.lines_of(index) if self.diameters else []
            middle = lesions[index].middle_after(self.crosshair)
            self.go_to(lines[0].points.mean(axis=0) if lines else middle, zoomed)
        else:
            self.go_to(self.head.mean(axis=0), zoomed)

    def _seek_lesion(self) -> None:
        """A mask that was just opened is shown at its largest lesion, unless work has begun."""
        edit, measures = self._state.edit, self._lesions.measures
        if edit and measures and edit.seek_lesion:
            edit.seek_lesion = False
            idle = not edit.touched and edit.layer.mode == "pan_zoom"
            # napari starts in the middle of a volume, so that is no place that the user chose.
            moved = np.abs(np.divide(edit.grid.shape, 2) - self.crosshair).max() > 1
            if idle and measures.lesions and not (moved and self._lesions.current is not None):
                self.go_to_lesion(0, max(self.zoomed, 1))

    def go_to_next_lesion(self) -> None:
        self.go_to_lesion(0 if self._lesions.current is None else self._lesions.current + 1)

    def point_at(self, voxel: Any) -> None:
        if edit := self._state.edit:
            inside = np.clip(np.round(voxel), 0, np.subtract(edit.grid.shape, 1))
            show_voxel(self.viewer, edit.layer, tuple(inside))

    def page(self, axis: int | None, steps: int) -> None:
        """Move through the edited volume's slices, or else through the viewer's."""
        dims = self.viewer.dims
        if axis is not None:
            self.point_at(self.crosshair + steps * np.eye(3)[axis])
        elif dims.not_displayed:
            across = dims.not_displayed[-1]
            dims.set_current_step(across, dims.current_step[across] + steps)

    def toggle_outline(self) -> None:
        if edit := self._state.edit:
            self.hiding = True
            edit.layer.visible = not edit.layer.visible
            self.hiding = False

    def toggle_contour(self) -> None:
        if (edit := self._state.edit) and self.viewer.dims.ndisplay == 2:
            edit.layer.contour = int(not edit.layer.contour)
            edit.layer.opacity = 1 if edit.layer.contour else LABEL_OPACITY
        self._state.changed.emit()

    def toggle_planes(self) -> None:
        self.planes, self.contrasts = not self.three_planes, False
        self._state.changed.emit()

    def toggle_contrasts(self) -> None:
        self.contrasts = not self.contrasts
        self._state.changed.emit()

    def toggle_diameters(self) -> None:
        """Show or hide them. They lie in one slice, so the view goes there."""
        self.diameters = not self.diameters
        if self.diameters and (lines := self._lesions.lines_of(self._lesions.current or 0)):
            self.go_to_line(lines[0])
        self._state.changed.emit()

    @property
    def diameter_lines(self) -> list[Line]:
        shown = self.diameters and self._state.on_screen
        return [line for lines in self._lesions.diameters.values() for line in lines] * shown

    def go_to_line(self, line: Line) -> None:
        """Turn to the plane and the slice that a line lies in."""
        middle = line.points.mean(axis=0)
        if len(middle) == 3 and not line.lies_in(self.axis, middle):
            self.turn_to(int(np.ptp(line.points, axis=0).argmin()))
        self.go_to(middle)
