"""The Review widget: step through a batch's cases, and accept, correct or reject each."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QCoreApplication, QSignalBlocker
from qtpy.QtWidgets import QFileDialog, QLabel, QLineEdit

from napari_brainseg.cohort.batch.records import LABELS, REDO
from napari_brainseg.cohort.batch.verdicts import login_name
from napari_brainseg.core.errors import InputError
from napari_brainseg.layers.placement import from_viewer, to_viewer
from napari_brainseg.plugin.editing.brushes import LOOK
from napari_brainseg.plugin.editing.cases import CaseLayers, CaseReader, Loaded, result_or_fault
from napari_brainseg.plugin.editing.edited_layer import Change, EditedLayer, openings
from napari_brainseg.plugin.widgets.canvas import in_view
from napari_brainseg.plugin.widgets.case_list import CaseList, is_waiting
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    ITALIC,
    Text,
    button,
    delay,
    folded,
    row,
)
from napari_brainseg.plugin.widgets.data_sets import DataSetExport
from napari_brainseg.plugin.widgets.editor.controls import EditingPanel
from napari_brainseg.plugin.widgets.editor.keys import Action, Keys
from napari_brainseg.plugin.widgets.runner import Background
from napari_brainseg.plugin.widgets.teach import TeachFromReview

if TYPE_CHECKING:
    from napari_brainseg.cohort.review import Opened, Review

# The table and report are rewritten at a pause, and not after each of a run of quick verdicts.
_PAUSE_MS = 4000
# Other work would slow the drawing of a case.
_DRAWN_MS = 50
_LEAST_LIST_HEIGHT, _ROOM_FOR_THE_REST = 70, 565


class ReviewWidget(EditingPanel):
    """Check and correct the masks of a batch.

    A correction is saved whenever its case is about to go: on a step, on removal and on closing.
    Only Accept and Reject give a verdict.

    Attributes
    ----------
    review : Review, optional
    edit : EditedLayer, optional
        That of the case in view.
    """

    def __init__(self, napari_viewer: Any, folder: str | PathLike[str] | None = None) -> None:
        super().__init__(napari_viewer, "Open a batch's folder…")
        self.review: Review | None = None
        self.edit: EditedLayer | None = None
        self._case: Opened | None = None
        self._row = -1
        self._judging = False
        self._layers = CaseLayers(self.viewer)
        self._reader = CaseReader()
        self._actions = [
            Action("◀", "Shift+N", "Go to the previous case.", partial(self.step, -1)),
            Action("Accept", "A", "Save, accept, and open the next case.", self.accept),
            Action("Reject", "R", "Mark as unusable, and open the next case.", self.reject),
            Action("▶", "N", "Go to the next case, with no verdict.", partial(self.step, 1)),
        ]
        self._keys = Keys(self._actions)
        steps = [action.button() for action in self._actions]
        self.back, self.accept_button, self.reject_button, self.forward = steps
        self.revert_button = button("Discard changes", "Go back to what was saved.", self.revert)
        self.automatic_button = button(
            "Back to automatic", "Go back to the batch's own labels.", self.restore_automatic
        )
        self.cases = CaseList()
        self.reviewer = QLineEdit(login_name())
        self.reviewer.setToolTip("The name that is recorded with each verdict.")
        self.about, self.doubts, self.notes = (
            Text(),
            Text(accent=AMBER),
            Text(ITALIC),
        )
        self.data_set = DataSetExport(self.saved_folder)
        self.teach = TeachFromReview(self.saved_folder)
        self.refresher = Background(self)
        self._pause = delay(self, _PAUSE_MS, self._refresh)
        self._once_drawn = delay(self, _DRAWN_MS, self._catch_up)

        self.refresher.failed.connect(self.runner.error.say)
        self.cases.currentRowChanged.connect(self.go_to)
        self.runner.cancel_button.clicked.connect(self._stay)
        self.teach.relabelled.connect(self.reload)
        self.reviewer.textChanged.connect(self._rename)
        self.reviewer.returnPressed.connect(self.editor.display.focus)
        self.editor.store.changed.connect(self._relist)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self._finish)
        verdicts = row(*steps)
        for at, share in enumerate((1, 3, 3, 1)):
            verdicts.setStretch(at, share)
        self.runner.buttons.setStretch(0, 0)
        self.runner.buttons.insertWidget(1, QLabel("Reviewer"))
        self.runner.buttons.insertWidget(2, self.reviewer, 1)
        self.lay_out(
            self.runner,
            self.cases,
            verdicts,
            self.about,
            self.controls,
            self.doubts,
            self.teach,
            folded(
                "Export, discard and notes",
                self.data_set,
                self.revert_button,
                self.automatic_button,
                self.notes,
            ),
        )
        self._show_state()
        if folder is not None:
            self.open_folder(folder)

    @property
    def labels(self) -> Any:
        """The layer of the case in view."""
        return self.edit.layer if self.edit else None

    def attach(self) -> None:
        super().attach()
        self.links.add([self.viewer.layers.events.removed], self._after_removal)
        self.links.add([self.viewer.layers.events], self._on_visibility)

    def follow_view(self) -> None:
        super().follow_view()
        self._keys.bind([self.viewer] if self._open and in_view(self) else [])

    def detach(self) -> None:
        self._finish()
        self._keys.bind([])
        super().detach()

    def run(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The output folder of a batch"):
            self.open_folder(folder)

    def open_folder(self, folder: str | PathLike[str], order: Iterable[str] = ()) -> None:
        """List a batch's cases, and open the first that is unseen.

        The unseen cases that `order` names come first, in that order.
        """
        if self._save_all():
            name = self.reviewer.text().strip()
            self.start([], partial(_open_review, folder, name, list(order)), self._list)

    def reload(self, order: Iterable[str] = ()) -> None:
        """Read the batch again, as after its unseen cases were labelled anew."""
        if self.review:
            self.open_folder(self.review.output, order)

    def _list(self, review: "Review") -> None:
        if not self._save_all():
            return
        if self.review is None or self.review.output != review.output:
            self._finish()
            # A tool that was chosen for other work would make a first click a correction.
            self.editor.tools.take(LOOK)
        self.review, self._row = review, -1
        # Teaching may end while a case is half corrected.
        under_way = self.edit.path if self.edit and self.edit.touched else None
        self.cases.offer(review)
        interrupted = {each.about["case"] for each in self.editor.store.backups}
        files = (review.output / each.folder / LABELS for each in review.outcomes)
        ranks = [
            (file != under_way, str(file) not in interrupted, not is_waiting(each))
            for file, each in zip(files, review.outcomes, strict=True)
        ]
        self.cases.setCurrentRow(ranks.index(min(ranks)) if ranks else -1)
        # Another program may have corrected a mask since the table was written.
        self._pause.start()

    def _rename(self, name: str) -> None:
        if self.review:
            self.review.reviewer = name.strip() or login_name()

    def step(self, by: int) -> None:
        def go(_: bool) -> None:
            if 0 <= (index := self.cases.currentRow() + by) < self.cases.count():
                self.cases.setCurrentRow(index)

        self.editor.tools.when_finished(go)

    def accept(self) -> None:
        edit = self.edit

        def judge(made: bool) -> None:
            if made and self.edit is edit:
                self._judge(rejected=False)

        self.editor.tools.when_finished(judge)

    def reject(self) -> None:
        self._judge(rejected=True)

    def _judge(self, *, rejected: bool) -> None:
        """A key that is pressed while a case is still loading is no verdict on it."""
        review, case, edit, store = self.review, self._case, self.edit, self.editor.store
        if review is None or self.runner.busy or self._judging or (edit and self._row < 0):
            return
        if case is None or edit is None:
            self.cases.move_on()
            return
        if not self.editor.tools.finish():
            return
        self._gather(accepting=not rejected)
        if not self._is_in_view(edit):
            self._layers.uncover()
            self.editor.open(edit.layer)
            self.runner.error.say("Other layers were in view. This is the case: judge it again.")
            return
        self.editor.stop_studying()
        store.save(edit, self)
        state, self._judging = edit.state, True

        def work() -> str:
            try:
                if edit.saved != state:
                    return "The verdict waits until the correction can be saved."
                review.judge(case, rejected=rejected)
            except (InputError, OSError) as error:
                return f"The verdict is not saved. {error}"
            return ""

        def done(fault: str) -> None:
            self._judging = False
            self.runner.error.say(fault)
            self._relist()
            if self.edit is not edit or self.cases.currentRow() != self._row:
                return
            if not fault:
                self.cases.move_on()
            elif not (edit.unsaved or case.is_current):
                self._reopen()
                self.runner.error.say("Its labels changed after it was opened. Judge the new ones.")

        store.submit(work, done)

    def _is_in_view(self, edit: EditedLayer) -> bool:
        edited = self.editor.edit
        return edited is not None and edited.layer is edit.layer and not self._layers.covered

    def go_to(self, index: int) -> None:
        """Save any correction, and open another case. If it cannot be saved, stay."""
        if self.review is None or index < 0:
            return
        if index == self._row:
            self._stay()
            return
        self.editor.stop_studying()
        if self._pause.isActive():
            self._pause.start()  # Rewriting the table would slow the reading of the case.
        self._gather()
        if self.edit and self.edit.unsaved:
            self._reader.read_ahead(self.review, index)
            self.editor.store.save(self.edit, self)
            saved = self.editor.store.submit(lambda: None)
            # If that fails, `_show` tries once more, and then stays.
            self.start([], saved.result, lambda _: self._open_case(index))
        else:
            self._open_case(index)

    def _open_case(self, index: int) -> None:
        assert self.review is not None
        reading = self._reader.take(self.review, index)
        # A fault is handed on, so that the last case's layers go before it is told.
        outcome = partial(result_or_fault, reading)
        if reading.done() and self._layers.can_refill(outcome()):
            self.runner.cancel()
            self.runner.error.say("")
            deque(self._show(index, outcome()), 0)
        else:
            self.start([], outcome, partial(self._show, index))

    def _stay(self) -> None:
        self.runner.cancel()
        with QSignalBlocker(self.cases):
            self.cases.setCurrentRow(self._row)
        self._show_state()

    def _show(self, index: int, loaded: Loaded | BaseException | None) -> Iterator[None]:
        editor, review = self.editor, self.review
        assert review is not None
        # The last case could still be painted while this one was read.
        if not self.save():
            self._stay()
            return
        role, zoomed = editor.display.role, editor.display.zoomed if self.edit else 1
        if self.edit:
            editor.store.release(self.edit)
        self.edit, self._row = None, -1
        self._remove_derived()
        if not isinstance(loaded, Loaded):
            self._layers.remove()
            self._row = index
            self._show_state()
            if loaded is not None:
                raise loaded
            return
        with editor.not_following():
            yield from self._layers.show(loaded, role)
        if editor.display.contrasts:
            self._layers.catch_up(self._layers.stale)
        case, layer, images = loaded.case, self._layers.labels, self._layers.images
        edit = EditedLayer(layer, images, scan=case.scan, result=case.result, model=loaded.model)
        edit.path, edit.write = case.folder / LABELS, partial(_write, review, case)
        # The lead names every contrast's files. Hidden ones may still name the last case's.
        edit.scan_openings = openings(next(iter(images.values())))
        # The layer could be painted while the others were still being added.
        edit.saved = loaded.labels.keywords["metadata"]["checksum"]
        self.edit, self._case, self._row = edit, case, index
        editor.open(layer, edit, loaded.measures)
        self._layers.uncover()
        editor.display.go_to_lesion(0, zoomed)
        self._show_state()
        self._once_drawn.start(_DRAWN_MS)

    def _remove_derived(self) -> None:
        derived = self._layers.derived
        held = [each for each in self.editor.store.edits.values() if each.layer in derived]
        self._layers.remove_derived()
        if names := ", ".join(repr(each.layer.name) for each in held if each.unsaved):
            self.runner.error.say(f"{names} is not saved. Go back to its case to recover it.")

    def _catch_up(self) -> None:
        """Fill one hidden contrast at each turn of the window, and then read the next case."""
        self.viewer.status = ""  # napari's thread may have just put the last case's name there.
        if stale := self._layers.stale:
            self._layers.catch_up(stale[:1])
            self.editor.display.follow()
            self._once_drawn.start(0)
        elif self.review and not self.runner.busy and (index := self.cases.next_row) is not None:
            self._reader.read_ahead(self.review, index)

    def _on_visibility(self, event: Any) -> None:
        if event.type == "visible" and self.edit and self._layers.stale:
            self._layers.catch_up(self._layers.stale)
            self.editor.display.follow()

    def save(self) -> bool:
        """Write the correction, if there is any, and return whether none is left unsaved."""
        self._gather()
        return self.edit is None or self.editor.store.save_now(self.edit)

    def _save_all(self) -> bool:
        """As `save`, and also wait until every verdict is written."""
        self.editor.store.wait()
        return self.save()

    def _gather(self, *, accepting: bool = False) -> None:
        """Bring all work into the case's own layer.

        Another widget's outline of the case is work once it is corrected, or accepted in view.
        """
        editor, edit, case = self.editor, self.edit, self._case
        editor.tools.finish()
        if edit is None or case is None:
            return
        edit.notice()
        new = editor.edit
        if new is None or new.layer is edit.layer or new.layer not in self._layers.derived:
            return
        new.notice()
        wanted = new.touched or (accepting and new.layer.visible)
        alike = (new.legend, new.grid.shape) == (edit.legend, edit.grid.shape)
        if not (wanted and alike and editor.store.save_now(edit)):
            return
        case.own_draft = False  # The correction that this replaces is then kept.
        editor.store.release(new, discard=True)
        self.viewer.layers.remove(new.layer)
        editor.open(edit.layer)
        by_hand = np.unravel_index(new.by_hand, new.grid.shape)
        editor.apply(Change.between(edit.snapshot(), new.snapshot(), by_hand))

    def saved_folder(self) -> Path | None:
        """The batch's folder, once any correction is saved to it."""
        return self.review.output if self.review and self._save_all() else None

    def revert(self) -> None:
        """Go back to the labels as they were last saved."""
        if self._judging:
            return
        editor = self.editor
        editor.tools.finish()
        if (new := editor.edit) and new.layer in self._layers.derived:
            editor.store.release(new, discard=True)
            self.viewer.layers.remove(new.layer)
        if self.edit:
            editor.store.release(self.edit, discard=True)
        self._reopen()

    def restore_automatic(self) -> None:
        """Put back the labels that the batch made, as one change that can be undone."""
        edit, case, editor = self.edit, self._case, self.editor
        if edit is None or case is None or self.runner.busy or self._judging:
            return

        def done(labels: NDArray[Any] | None) -> None:
            if labels is None:
                raise InputError(f"This case has no copy of its automatic labels. {REDO}")
            # The correction is saved first, so that a copy of it is kept.
            if self.edit is edit and self.save():
                self._layers.uncover()
                editor.open(edit.layer)
                nowhere = tuple(np.empty((edit.layer.ndim, 0), np.intp))
                shown = to_viewer(case.result.grid, labels)
                editor.apply(Change.between(edit.snapshot(), shown, nowhere))

        self.start([], case.automatic, done)

    def _reopen(self) -> None:
        self._row = -1
        self.go_to(self.cases.currentRow())

    def _refresh(self) -> None:
        if self.review:
            self.refresher.start(self.review.refresh, self._relist)

    def _relist(self, _: None = None) -> None:
        if self.cases.update_lines():
            self._pause.start()
        self._show_state()

    def _show_state(self) -> None:
        index, count = self.cases.currentRow(), self.cases.count()
        self.back.setEnabled(index > 0)
        self.forward.setEnabled(index < count - 1)
        for each in (self.accept_button, self.reject_button, self.revert_button):
            each.setEnabled(index >= 0)
        self.automatic_button.setEnabled(self.edit is not None)
        for part in (self.teach, self.data_set):
            part.setVisible(self.review is not None)
        if self.review and index >= 0:
            outcome, left = self.review.outcomes[index], sum(map(is_waiting, self.review.outcomes))
            self.about.say(f"{index + 1} of {count}, {left} to go: {outcome.review_in_words}")
            shown = self._case.result.doubts if self._case and self.edit else ()
            self.doubts.say(x for x in (outcome.cause, *outcome.doubts) if x and x not in shown)
            self.notes.say(outcome.notes)

    def _after_removal(self, event: Any) -> None:
        """The editor has saved the correction, or keeps it on offer."""
        if event.value is self.labels:
            self.edit, self._row = None, -1

    def _finish(self) -> None:
        self._save_all()
        self._pause.stop()
        if self.review:
            self.refresher.cancel()
            # The labels are safe, and the next batch measures any that this could not.
            with suppress(InputError, OSError):
                self.review.refresh()

    def resizeEvent(self, event: Any) -> None:
        # A list that took whatever room was left would move the buttons from case to case.
        self.cases.setFixedHeight(max(self.height() - _ROOM_FOR_THE_REST, _LEAST_LIST_HEIGHT))

    def hideEvent(self, event: Any) -> None:
        # A docked widget gets no close event of its own.
        if not ((window := self.window()) and window is not self and window.isVisible()):
            self._finish()
        super().hideEvent(event)


def _open_review(folder: str | PathLike[str], reviewer: str, order: list[str]) -> "Review":
    from napari_brainseg.cohort.review import Review

    return Review(folder, reviewer, order=order)


def _write(review: "Review", case: "Opened", labels: NDArray[Any]) -> None:
    review.save(case, replace(case.result, labels=from_viewer(case.result.grid, labels)))
