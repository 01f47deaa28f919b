"""The sizes and lesions of the layer that is being edited, kept up to date."""

from collections.abc import Hashable
from functools import partial

from qtpy.QtCore import QObject

from napari_brainseg.layers.viewing import voxel_shown
from napari_brainseg.plugin.editing.brushes import Voxels
from napari_brainseg.plugin.editing.edited_layer import EditedLayer
from napari_brainseg.plugin.editing.lesions import LabelMeasures, measures_of
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.runner import Background


class LesionList(QObject):
    """`measures` is None until the layer has first been measured."""

    def __init__(self, state: EditorState) -> None:
        super().__init__(state)
        self._state = state
        self.measures: LabelMeasures | None = None
        self._measured: Hashable = None
        self._measurer = Background(self)
        self._measurer.failed.connect(state.say)

    def reset(self, measures: LabelMeasures | None) -> None:
        """Start on the editor's new layer, with its measures if they are known."""
        self._measurer.cancel()
        edit = self._state.edit
        self.measures, self._measured = measures, edit.state if edit and measures else None

    @property
    def outdated(self) -> bool:
        """Whether the voxels are neither measured nor being measured."""
        edit = self._state.edit
        return edit is not None and edit.state != self._measured and not self._measurer.busy

    def measure(self) -> None:
        """Measure in the background, unless the controls are out of view."""
        self._measurer.cancel()
        if (edit := self._state.edit) and self.outdated and self._state.on_screen:
            work = partial(measures_of, edit.as_result(edit.snapshot()))
            self._measurer.start(work, partial(self._keep, edit.state))

    def _keep(self, measured: Hashable, measures: LabelMeasures) -> None:
        self.measures, self._measured = measures, measured
        self._state.changed.emit()

    @property
    def current(self) -> int | None:
        """The place in the list of the lesion under the crosshair."""
        if not ((edit := self._state.edit) and self.measures):
            return None
        voxel = voxel_shown(self._state.viewer, edit.layer)
        holding = (at for at, each in enumerate(self.measures.lesions) if each.holds(voxel))
        return next(holding, None)

    def voxels_of_current(self, edit: EditedLayer) -> Voxels | None:
        """Those of the lesion under the crosshair, measured now if the list is out of date."""
        if self._measured != edit.state:
            self._keep(edit.state, measures_of(edit.as_result(edit.snapshot())))
        index = self.current
        return self.measures.lesions[index].voxels if self.measures and index is not None else None
