"""The sizes and lesions of the layer that is being edited, kept up to date."""

from collections.abc import Hashable
from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_brainseg.layers.viewing import voxel_shown
from napari_brainseg.plugin.editing.edited_layer import EditedLayer
from napari_brainseg.plugin.editing.lesions import LabelMeasures, diameters_of, measures_of
from napari_brainseg.plugin.editing.lines import Line
from napari_brainseg.plugin.widgets.controls import delay
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.runner import Background

_PAUSE_MS = 250


class LesionList(QObject):
    """`measures` is None until the layer has first been measured.

    The `diameters` take longer, and follow once the painting has paused. They are by lesion.
    """

    measured = Signal()

    def __init__(self, state: EditorState) -> None:
        super().__init__(state)
        self._state = state
        self.measures: LabelMeasures | None = None
        self._measured: Hashable = None
        self._measurer = Background(self)
        self._measurer.failed.connect(state.say)
        self.diameters: dict[int, list[Line]] = {}
        self._diameters_of: Hashable = None
        self._pause = delay(self, _PAUSE_MS, self._measure_diameters)

    @property
    def _key(self) -> Hashable:
        """What the measures depend on."""
        edit = self._state.edit
        return edit and (edit.state, edit.legend.kind, tuple(edit.legend.names.items()))

    def reset(self, measures: LabelMeasures | None) -> None:
        """Start on the editor's new layer, with its measures if they are known."""
        self._measurer.cancel()
        self.measures, self._measured = measures, self._key if measures else None
        self.diameters, self._diameters_of = {}, None

    @property
    def outdated(self) -> bool:
        """Whether the voxels are neither measured nor being measured."""
        return self._key != self._measured and not self._measurer.busy

    def measure(self) -> None:
        """Measure in the background, unless the controls are out of view."""
        self._measurer.cancel()
        self._pause.stop()
        if self._diameters_of != self._key:
            self.diameters, self._diameters_of = {}, None
        if not ((edit := self._state.edit) and self._state.on_screen):
            return
        if self.outdated:
            work = partial(measures_of, edit.as_result(edit.snapshot()))
            self._measurer.start(work, partial(self._keep, self._key))
        elif self._diameters_of is None:
            self._pause.start()

    def _keep(self, measured: Hashable, measures: LabelMeasures) -> None:
        self.measures, self._measured = measures, measured
        self._pause.start()
        self.measured.emit()
        self._state.changed.emit()

    def _measure_diameters(self) -> None:
        edit, key = self._state.edit, self._key
        if not (edit and self.measures and self.measures.lesions and key == self._measured):
            return
        result = edit.as_result(edit.snapshot())

        def done(found: dict[int, list[Line]]) -> None:
            self.diameters, self._diameters_of = found, key
            self._state.changed.emit()

        self._measurer.start(lambda: diameters_of(result, edit.contrasts()), done)

    def lines_of(self, index: int) -> list[Line]:
        """The diameters of the lesion at a place in the list, if they are known."""
        lesions = self.measures.lesions[index : index + 1] if self.measures else []
        return self.diameters.get(lesions[0].number, []) if lesions else []

    @property
    def current(self) -> int | None:
        """The place in the list of the lesion under the crosshair."""
        if not ((edit := self._state.edit) and self.measures):
            return None
        voxel = voxel_shown(self._state.viewer, edit.layer)
        holding = (at for at, each in enumerate(self.measures.lesions) if each.holds(voxel))
        return next(holding, None)

    def measure_now(self, edit: EditedLayer) -> LabelMeasures:
        """The measures, taken on this thread if they are out of date."""
        if self.measures is None or self._measured != self._key:
            self._measurer.cancel()
            self._keep(self._key, measures := measures_of(edit.as_result(edit.snapshot())))
            return measures
        return self.measures
