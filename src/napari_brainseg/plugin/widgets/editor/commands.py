"""Changes to a whole lesion or label at once, and to the labels' names and colours."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import pieces_of, select
from napari_brainseg.files.legend import Legend
from napari_brainseg.measures.labelling import box_around
from napari_brainseg.plugin.editing import naming
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, LabelChange, nowhere, voxels_of
from napari_brainseg.plugin.editing.reshaping import Reshaping
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.lesion_list import LesionList
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.editor.tools import Queued, Tools

Scope: TypeAlias = Literal["lesion", "piece", "label", "all"]
SCOPES: dict[Scope, str] = {
    "lesion": "This lesion",
    "piece": "This piece",
    "label": "This label",
    "all": "All lesions",
}
LENGTH_MM = 0.1, 30


class Commands:
    """Each is one step to undo.

    Attributes
    ----------
    scope : Scope
        What they act on. Under the crosshair: the lesion, the connected piece of one label, or
        all of that label. Or else every lesion.
    length_mm : float
        How far to grow, shrink or smooth.
    """

    def __init__(
        self, state: EditorState, display: Display, lesions: LesionList, tools: Tools
    ) -> None:
        self._state, self._display, self._lesions, self._tools = state, display, lesions, tools
        self.scope: Scope = "lesion"
        self.length_mm = 1.0

    def _chosen(self) -> tuple[EditedLayer, Mask, list[int]] | None:
        """The voxels in the scope, and the other labels that they may grow over or give way to."""
        self._tools.finish()
        if (edit := self._tools.edit_in_view()) is None:
            return None
        measures, labels, voxel = (
            self._lesions.measure_now(edit),
            edit.snapshot(),
            self._display.crosshair,
        )
        value, chosen, parts = int(labels[voxel]), np.zeros(labels.shape, bool), measures.parts
        others = [each for each in parts if each != value] if value in parts else []
        if self.scope == "all":
            chosen, others = select(labels, parts), []
        elif self.scope == "lesion" and (index := self._lesions.current) is not None:
            chosen[measures.lesions[index].voxels], others = True, []
        elif value and self.scope == "label":
            chosen = labels == value
        elif value:  # A cavity or a tissue is in no lesion.
            box = box_around(labels)
            pieces, _ = pieces_of(labels[box] == value)
            chosen[box] = pieces == pieces[*np.subtract(voxel, [side.start for side in box])]
        found = bool(chosen.any())
        self._state.say("" if found else "Click a lesion first, in the list or in the image.")
        return (edit, chosen, others) if found else None

    def relabel(self, value: int) -> None:
        """Give all that is in the scope one label. 0 deletes it, and keeps strokes out of it."""
        if found := self._chosen():
            edit, chosen, _ = found
            edit.name_cavity(value)
            change = edit.setting(voxels_of(chosen), value)
            self._tools.apply(change._replace(by_hand=nowhere(chosen.ndim)) if value else change)

    def reshape(self, how: Reshaping) -> None:
        if (found := self._chosen()) is None:
            return
        edit, chosen, others = found
        labels, length, asked = edit.snapshot(), self.length_mm * edit.millimetre, self.length_mm

        def work() -> LabelChange:
            after: Labels = how(labels, chosen, length, edit.spacing, others)
            change = LabelChange.between(labels, after, nowhere(labels.ndim))
            if not len(change.values):
                size = " × ".join(f"{each / edit.millimetre:.2g}" for each in edit.spacing[::-1])
                raise InputError(f"Nothing changed with {asked:g} mm. The voxels are {size} mm.")
            return change

        self._tools.enqueue(Queued(lambda: work))

    def name_label(self, value: int, name: str, colour: str, part: str | None) -> None:
        """Add a label, or rename or recolour one. A name that will not do raises `InputError`."""
        self._annotate(partial(naming.with_label, value=value, name=name, colour=colour, part=part))
        self._tools.take_label(value)

    def remove_label(self, value: int) -> None:
        """Remove a label's voxels and its name."""
        self._annotate(partial(naming.without_label, value=value), cleared=value)
        if edit := self._state.edit:
            self._tools.fit_to(edit)

    def _annotate(self, change: Callable[[Legend], Legend], cleared: int = 0) -> None:
        self._tools.finish()
        if edit := self._tools.edit_in_view():
            self._lesions.measure_now(edit)
            voxels = edit.setting(voxels_of(edit.snapshot() == cleared), 0) if cleared else None
            edit.annotate(legend=change(self._tools.offer), voxels=voxels)
            if cleared:
                self._lesions.measure_now(edit)
            self._state.edited.emit()
