"""One case of a review in the editor: showing it, saving its correction, and discarding that."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.cohort.batch.records import LABELS
from napari_brainseg.layers.adding import remove
from napari_brainseg.layers.placement import from_viewer, to_viewer
from napari_brainseg.plugin.editing.edited_layer import (
    EditedLayer,
    LabelChange,
    is_editable,
    nowhere,
)
from napari_brainseg.plugin.widgets.editor.editor import Editor
from napari_brainseg.plugin.workspace.opening import as_read, fill, made_from
from napari_brainseg.plugin.workspace.review_cases import LoadedCase
from napari_brainseg.plugin.workspace.stopwatch import Stopwatch
from napari_brainseg.plugin.workspace.visit import Visit

if TYPE_CHECKING:
    from napari_brainseg.cohort.review import OpenedCase, Review


class CaseEditor:
    """`case` and its `edit` are None while no case is shown. `warn` tells the user something."""

    def __init__(self, editor: Editor, warn: Callable[[str], None]) -> None:
        self._editor, self._warn = editor, warn
        self.visit: Visit | None = None
        self.stopwatch = Stopwatch()
        self._stopwatches: dict[Path, Stopwatch] = {}
        self.case: OpenedCase | None = None
        self.edit: EditedLayer | None = None

    @property
    def labels(self) -> Any:
        return self.edit.layer if self.edit else None

    @property
    def in_view(self) -> bool:
        """Whether the editor is on the case's labels, and so its visit is in hand."""
        edited = self._editor.edit
        return edited is not None and edited.layer is self.labels

    def tick(self) -> None:
        """Count the time up to this action of the user's, while the case is in hand."""
        self.stopwatch.tick(running=self.in_view)

    def bring_into_view(self) -> None:
        self._editor.open(self.labels)
        for layer in filter(is_editable, self._editor.workspace.layers):
            with self._editor.state.not_following():
                layer.visible = layer is self.labels

    def show(self, review: "Review", visit: Visit, loaded: LoadedCase | None) -> Iterator[None]:
        """Replace the last case, which must be saved, and keep the contrast and the zoom."""
        editor, store = self._editor, self._editor.store
        last, self.visit = self.visit, visit
        role, zoomed = last.role if last else None, editor.display.zoomed if self.in_view else 1
        if self.edit:
            store.release(self.edit)
        self.edit = self.case = None
        self.stopwatch.tick(running=False)
        derived = made_from(last) if last else []
        edits = [each for each in store.edits.values() if each.layer in derived]
        with editor.state.not_following():
            remove(editor.viewer, derived)
        if loaded is None:
            editor.workspace.take(visit)
            remove(editor.viewer, as_read(last) if last else [])
        else:
            with editor.state.not_following():
                yield from fill(editor.workspace, visit, loaded.layers, last, role=role, move=False)
        # Only now, since taking a visit in hand clears the panel's message.
        if names := ", ".join(repr(each.layer.name) for each in edits if each.unsaved):
            self._warn(f"{names} is not saved. Go back to its case to recover it.")
        if loaded is None:
            return
        case, layer, images = loaded.case, visit.edited, visit.images

        watch = self.stopwatch = self._stopwatches.setdefault(case.folder, Stopwatch())

        def write(labels: NDArray[Any]) -> None:
            named = replace(case.result, names=edit.legend.names, colours=edit.legend.colours)
            review.save(case, replace(named, labels=from_viewer(named.grid, labels)), watch.take())

        edit = EditedLayer(layer, images, scan=case.scan, result=case.result, model=loaded.model)
        edit.path, edit.write = case.folder / LABELS, write
        # The layer could be painted while the others were still being added.
        edit.saved = loaded.layers.labels[0].keywords["metadata"]["checksum"]
        self.edit, self.case = edit, case
        editor.open(layer, edit, loaded.measures)
        editor.display.go_to_lesion(0, zoomed)
        self.tick()

    def save(self) -> bool:
        """Write the correction, if there is any, and return whether none is left unsaved."""
        self.collect_work()
        return self.edit is None or self._editor.store.save_now(self.edit)

    def collect_work(self, *, accepting: bool = False) -> None:
        """Finish the strokes, and move any work on another outline into the case's own layer.

        Another widget's outline of the case counts once it is corrected, or accepted in view.
        """
        editor, edit, case = self._editor, self.edit, self.case
        editor.tools.finish()
        if edit is None or case is None:
            return
        edit.sync()
        if (new := self._other_outline) is None:
            return
        new.sync()
        wanted = new.touched or (
            accepting and self.visit is not None and self.visit.shows(new.layer)
        )
        alike = (new.legend, new.grid.shape) == (edit.legend, edit.grid.shape)
        if wanted and alike and editor.store.save_now(edit):
            case.own_draft = False  # The correction that this replaces is then kept.
            self._remove(new)
            editor.open(edit.layer)
            by_hand = np.unravel_index(new.by_hand, new.grid.shape)
            editor.tools.apply(LabelChange.between(edit.snapshot(), new.snapshot(), by_hand))

    def discard(self) -> None:
        """Drop all unsaved work on the case, which must then be read again."""
        self._editor.tools.finish()
        if new := self._other_outline:
            self._remove(new)
        if self.edit:
            self._editor.store.release(self.edit, discard=True)

    def replace_labels(self, labels: NDArray[Any]) -> None:
        """Put in labels on the case's grid, as one change that can be undone."""
        # The correction is saved first, so that a copy of it is kept.
        if self.edit and self.case and self.save():
            self.bring_into_view()
            by_hand = nowhere(self.labels.ndim)
            turned = to_viewer(self.case.result.grid, labels)
            self._editor.tools.apply(LabelChange.between(self.edit.snapshot(), turned, by_hand))

    @property
    def _other_outline(self) -> EditedLayer | None:
        """The labels that the case was last edited in, if another widget made them."""
        if self.visit is None or self.visit.edited not in made_from(self.visit):
            return None
        return self._editor.store.edits.get(self.visit.edited.unique_id)

    def _remove(self, edit: EditedLayer) -> None:
        self._editor.store.release(edit, discard=True)
        self._editor.viewer.layers.remove(edit.layer)
