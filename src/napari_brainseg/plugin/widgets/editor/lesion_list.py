"""The sizes and lesions of the layer that is being edited, kept up to date."""

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject

from napari_brainseg.layers.viewing import voxel_shown
from napari_brainseg.plugin.editing.lesions import Measures, measures_of
from napari_brainseg.plugin.widgets.runner import Background

if TYPE_CHECKING:
    from napari_brainseg.plugin.widgets.editor.editor import Editor


class LesionList(QObject):
    """`measures` is None until the layer has first been measured."""

    def __init__(self, editor: "Editor") -> None:
        super().__init__(editor)
        self._editor = editor
        self.measures: Measures | None = None
        self._measured: Hashable = None
        self._measurer = Background(self)
        self._measurer.failed.connect(editor.say)

    def reset(self, measures: Measures | None) -> None:
        """Start on the editor's new layer, with its measures if they are known."""
        self._measurer.cancel()
        edit = self._editor.edit
        self.measures, self._measured = measures, edit.state if edit and measures else None

    @property
    def outdated(self) -> bool:
        """Whether the voxels are neither measured nor being measured."""
        edit = self._editor.edit
        return edit is not None and edit.state != self._measured and not self._measurer.busy

    def measure(self) -> None:
        """Measure in the background, unless the controls are out of view."""
        self._measurer.cancel()
        if (edit := self._editor.edit) and self.outdated and self._editor.on_screen:
            work = partial(measures_of, edit.as_result(edit.snapshot()))
            self._measurer.start(work, partial(self._keep, edit.state))

    def _keep(self, state: Hashable, measures: Measures) -> None:
        self.measures, self._measured = measures, state
        self._editor.changed.emit()

    @property
    def current(self) -> int | None:
        """The place in the list of the lesion under the crosshair."""
        if not ((edit := self._editor.edit) and self.measures):
            return None
        voxel = voxel_shown(self._editor.viewer, edit.layer)
        holding = (at for at, each in enumerate(self.measures.lesions) if each.holds(voxel))
        return next(holding, None)

    def go_to_next(self) -> None:
        self._editor.display.go_to_lesion(0 if self.current is None else self.current + 1)

    def delete_current(self) -> None:
        editor = self._editor
        editor.tools.finish()
        if (edit := editor.edit_in_view()) is None:
            return
        if self._measured != edit.state:
            self._keep(edit.state, measures_of(edit.as_result(edit.snapshot())))
        if self.measures is None or (index := self.current) is None:
            editor.say("Click a lesion first, in the list or in the image.")
            return
        editor.message = ""
        editor.apply(edit.setting(self.measures.lesions[index].voxels, 0))
