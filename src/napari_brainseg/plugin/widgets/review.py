"""The Review widget: step through a batch's cases, and accept, correct or reject each."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray
from qtpy.QtCore import QCoreApplication, Qt
from qtpy.QtWidgets import QFileDialog, QLineEdit, QWidget

from napari_brainseg.cohort.batch.records import LABELS, REDO
from napari_brainseg.cohort.batch.verdicts import login_name
from napari_brainseg.core.errors import InputError
from napari_brainseg.plugin.editing.brushes import LOOK
from napari_brainseg.plugin.widgets.canvas import in_view
from napari_brainseg.plugin.widgets.case_editor import CaseEditor
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    ITALIC,
    Dropdown,
    Form,
    Text,
    button,
    collapsible,
    delay,
    row,
    stack,
)
from napari_brainseg.plugin.widgets.editor.keys import Action, Keys
from napari_brainseg.plugin.widgets.panel import EditingPanel
from napari_brainseg.plugin.widgets.runner import Background
from napari_brainseg.plugin.widgets.teach import TeachFromReview
from napari_brainseg.plugin.workspace import opening
from napari_brainseg.plugin.workspace.review_cases import (
    CaseReader,
    LoadedCase,
    is_waiting,
    next_case,
    result_or_error,
    status_of,
)
from napari_brainseg.plugin.workspace.visit import Visit

if TYPE_CHECKING:
    from napari_brainseg.cohort.review import Review

# The table and report are rewritten at a pause, and not after each of a run of quick verdicts.
_PAUSE_MS = 4000
# Other work would slow the drawing of a case.
_DRAWN_MS = 50
_REASONS = ("Poor scan", "Wrong contrast or patient", "No lesion", "Outline beyond repair")


class ReviewWidget(EditingPanel):
    """Check and correct the masks of a batch.

    A correction is saved whenever its case is about to go: on a step, on removal and on closing.
    Only Accept and Reject give a verdict.

    Attributes
    ----------
    review : Review, optional
    cases : list of Visit
        Its cases in the workspace's list, in the review's order.
    shown : CaseEditor
    """

    def __init__(self, napari_viewer: Any, folder: str | PathLike[str] | None = None) -> None:
        super().__init__(napari_viewer, "Open a batch's folder…")
        self.review: Review | None = None
        self.shown = CaseEditor(self.editor, self.runner.error.say)
        self.cases: list[Visit] = []
        self._row = self._wanted = -1
        self._judging = False
        self._reader = CaseReader()
        self._actions = [
            Action("◀", "Shift+N", "Go to the previous case.", partial(self.step, -1)),
            Action("Accept", "A", "Save, accept, and open the next case.", self.accept),
            Action("Reject", "R", "Mark as unusable, and open the next case.", self.reject),
            Action("Later", "Shift+A", "Save, and leave it in progress.", self.postpone),
            Action("▶", "N", "Go to the next case, with no verdict.", partial(self.step, 1)),
        ]
        self._keys = Keys(self._actions)
        steps = [action.button() for action in self._actions]
        self.back, self.accept_button, self.reject_button, self.later_button, self.forward = steps
        self.revert_button = button("Discard changes", "Go back to what was saved.", self.revert)
        self.automatic_button = button(
            "Back to automatic", "Go back to the batch's own labels.", self.restore_automatic
        )
        self.reason = Dropdown(_REASONS, "Why the case is rejected. It goes into the table.")
        self.reason.setEditable(True)
        self.reason.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.reason.setCurrentIndex(-1)
        reason: Any = self.reason.lineEdit()
        reason.setPlaceholderText("Reason to reject")
        reason.returnPressed.connect(self.reject)
        self.reviewer = QLineEdit(login_name())
        self.reviewer.setToolTip("The name that is recorded with each verdict.")
        self.about, self.doubts, self.notes = (Text(), Text(accent=AMBER), Text(ITALIC))
        self.teach = TeachFromReview(self.saved_folder)
        self.refresher = Background(self)
        self._pause = delay(self, _PAUSE_MS, self._refresh)
        self._once_drawn = delay(self, _DRAWN_MS, self._read_next)

        self.refresher.failed.connect(self.runner.error.say)
        self.reason.activated.connect(self.editor.display.focus)
        self.editor.state.changed.connect(self._tick)
        self.editor.display.moved.connect(self._tick)
        self.runner.cancel_button.clicked.connect(self._stay)
        self.teach.relabelled.connect(self.reload)
        self.reviewer.textChanged.connect(self._rename)
        self.reviewer.returnPressed.connect(self.editor.display.focus)
        self.editor.store.changed.connect(self._relist)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self._finish)
        verdicts = row(*steps)
        for at, share in enumerate((1, 3, 3, 3, 1)):
            verdicts.setStretch(at, share)
        self._verdicts = QWidget()
        stack(self._verdicts, verdicts, row(self.reason, self.automatic_button)).setSpacing(3)
        self.more = collapsible(
            "Reviewer, discard and notes",
            Form(("Reviewer", self.reviewer)),
            self.revert_button,
            self.notes,
        )
        self.lay_out(
            self._verdicts,
            self.about,
            self.runner,
            self.controls,
            self.doubts,
            self.teach,
            self.more,
        )
        self._show_state()
        if folder is not None:
            self.open_folder(folder)

    def attach(self) -> None:
        self.links.add([self.viewer.layers.events.removed], self._after_removal)

    def refresh(self, layers: list[Any]) -> None:
        super().refresh(layers)
        if self.cases and self.cases[0] not in self.workspace.visits:  # The cohort was closed.
            self.cases = []
            self._end()

    def _tick(self) -> None:
        self.shown.tick()

    def on_visibility_change(self) -> None:
        super().on_visibility_change()
        self._keys.bind([self.viewer] if self._open and in_view(self) else [])
        if self._pause.isActive() and not in_view(self):  # Another tab may want the table.
            self._pause.stop()
            self._refresh()

    def detach(self) -> None:
        self._keys.bind([])
        self._end()

    def _end(self) -> None:
        self._finish()
        self.runner.cancel()
        cases, self.cases, self.review = self.cases, [], None
        self._row = self._wanted = -1
        self._reader, self.shown = CaseReader(), CaseEditor(self.editor, self.runner.error.say)
        self.workspace.unlist(cases)
        self._show_state()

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
        self.review, self._row, self._wanted = review, -1, -1
        self.workspace.batch = review.output
        self.automatic_button.setText(f"Back to {'original' if review.given else 'automatic'}")
        # Teaching may end while a case is half corrected.
        under_way = self.shown.edit.path if self.shown.edit and self.shown.edit.touched else None
        self._list_cases(review)
        interrupted = {each.about["case"] for each in self.editor.store.backups}
        files = (review.output / each.folder / LABELS for each in review.outcomes)
        ranks = [
            (file != under_way, str(file) not in interrupted, not is_waiting(each))
            for file, each in zip(files, review.outcomes, strict=True)
        ]
        self.go_to(ranks.index(min(ranks)) if ranks else -1)
        # Another program may have corrected a mask since the table was written.
        self._pause.start()

    def _list_cases(self, review: "Review") -> None:
        """Put the cases in the workspace's list, in place of any that were only looked at."""
        cohort, old = str(review.output), self.cases
        known = {each.patient: each for each in old if each.cohort == cohort}
        self.cases = [
            known.get(each.name)
            or Visit(each.name, load=self._load, loaded=False, named=True, cohort=cohort)
            for each in review.outcomes
        ]
        for visit, outcome in zip(self.cases, review.outcomes, strict=True):
            visit.status = status_of(outcome)
        listed = set(self.workspace.visits)
        self.workspace.list_visits([each for each in self.cases if each not in listed])
        if self.cases:
            self.workspace.arrange(self.cases)
        gone = set(old) - set(self.cases)
        self.workspace.close(
            [x for x in self.workspace.visits if x in gone or (x.case and opening.is_untouched(x))]
        )

    def _load(self, visit: Visit) -> None:
        self.go_to(self.cases.index(visit))

    def _move_on(self) -> None:
        if self.review and (index := next_case(self.review.outcomes, self._wanted)) is not None:
            self.go_to(index)

    def _rename(self, name: str) -> None:
        if self.review:
            self.review.reviewer = name.strip() or login_name()

    def step(self, by: int) -> None:
        def go(_: bool) -> None:
            if 0 <= (index := self._wanted + by) < len(self.cases):
                self.go_to(index)

        self.editor.tools.when_finished(go)

    def accept(self) -> None:
        if self.review:
            self._after_strokes(partial(self.review.judge, rejected=False), accepting=True)

    def postpone(self) -> None:
        if self.review:
            self._after_strokes(self.review.postpone, accepting=False)

    def reject(self) -> None:
        if self.review:
            reason = self.reason.currentText().strip()
            self._judge(partial(self.review.judge, rejected=True, reason=reason), accepting=False)
            self.editor.display.focus()

    def _after_strokes(self, record: Callable[..., None], *, accepting: bool) -> None:
        edit = self.shown.edit

        def judge(made: bool) -> None:
            if made and self.shown.edit is edit:
                self._judge(record, accepting=accepting)

        self.editor.tools.when_finished(judge)

    def _judge(self, record: Callable[..., None], *, accepting: bool) -> None:
        """Save the case and `record` its verdict. A key while a case is loading is none on it."""
        review, case, edit, store = self.review, self.shown.case, self.shown.edit, self.editor.store
        if review is None or self.runner.busy or self._judging or (edit and self._row < 0):
            return
        if case is None or edit is None:
            self._move_on()
            return
        if not self.editor.tools.finish():
            return
        self.shown.collect_work(accepting=accepting)
        if not self.shown.in_view:
            self.shown.bring_into_view()
            self.runner.error.say("Other layers were in view. This is the case: judge it again.")
            return
        self.editor.stop_precomputing()
        store.save(edit, self)
        state, watch, self._judging = edit.state, self.shown.stopwatch, True

        def work() -> str:
            try:
                if edit.saved != state:
                    return "The verdict waits until the correction can be saved."
                record(case, seconds=watch.take())
            except (InputError, OSError) as error:
                return f"The verdict is not saved. {error}"
            return ""

        def done(fault: str) -> None:
            self._judging = False
            self.runner.error.say(fault)
            self._relist()
            if self.shown.edit is not edit or self._wanted != self._row:
                return
            if not fault:
                self._move_on()
            elif not (edit.unsaved or case.is_current):
                self._reopen()
                self.runner.error.say("Its labels changed after it was opened. Judge the new ones.")

        store.submit(work, done)

    def go_to(self, index: int) -> None:
        """Save any correction, and open another case. If it cannot be saved, stay."""
        if self.review is None or index < 0:
            return
        self._wanted = index
        if index == self._row:
            self._stay()
            self.workspace.take(self.cases[index])
            return
        self.editor.stop_precomputing()
        if self._pause.isActive():
            self._pause.start()  # Rewriting the table would slow the reading of the case.
        self.shown.collect_work()
        if self.shown.edit and self.shown.edit.unsaved:
            self._reader.read_ahead(self.review, index)
            self.editor.store.save(self.shown.edit, self)
            saved = self.editor.store.submit(lambda: None)
            # If that fails, `_show` tries once more, and then stays.
            self.start([], saved.result, lambda _: self._open_case(index))
        else:
            self._open_case(index)

    def _open_case(self, index: int) -> None:
        assert self.review is not None
        reading = self._reader.take(self.review, index)
        # A fault is handed on, so that the last case's layers go before it is told.
        outcome = partial(result_or_error, reading)
        if reading.done() and self._can_refill(outcome()):
            self.runner.cancel()
            self.runner.error.say("")
            deque(self._show(index, outcome()), 0)
        else:
            self.start([], outcome, partial(self._show, index))

    def _stay(self) -> None:
        self.runner.cancel()
        self._wanted = self._row
        self.workspace.events.changed()  # The list goes back to the case in hand.
        self._show_state()

    def _can_refill(self, loaded: Any) -> bool:
        return isinstance(loaded, LoadedCase) and opening.can_refill(
            self.shown.visit, loaded.layers
        )

    def _show(self, index: int, loaded: LoadedCase | BaseException | None) -> Iterator[None]:
        assert self.review is not None
        # The last case could still be painted while this one was read.
        if not self.shown.save():
            self._stay()
            return
        self._row = -1
        read = loaded if isinstance(loaded, LoadedCase) else None
        yield from self.shown.show(self.review, self.cases[index], read)
        self.reason.setEditText(self.review.outcomes[index].reason)
        self._row = index
        self._show_state()
        if isinstance(loaded, BaseException):
            raise loaded
        self._once_drawn.start()

    def _read_next(self) -> None:
        self.viewer.status = ""  # napari's thread may have just put the last case's name there.
        index = next_case(self.review.outcomes, self._row) if self.review else None
        if self.review and index is not None and not self.runner.busy:
            self._reader.read_ahead(self.review, index)

    def _save_all(self) -> bool:
        """Write the verdicts and any correction, and return whether none is left unsaved."""
        self.editor.store.wait()
        return self.shown.save()

    def saved_folder(self) -> Path | None:
        """The batch's folder, once any correction is saved to it."""
        return self.review.output if self.review and self._save_all() else None

    def revert(self) -> None:
        """Go back to the labels as they were last saved."""
        if not self._judging:
            self.shown.discard()
            self._reopen()

    def restore_automatic(self) -> None:
        """Put back the labels that the batch made."""
        case = self.shown.case

        def done(labels: NDArray[Any] | None) -> None:
            if labels is None:
                raise InputError(f"This case has no copy of its automatic labels. {REDO}")
            if self.shown.case is case:
                self.shown.replace_labels(labels)

        if case and not (self.runner.busy or self._judging):
            self.start([], case.automatic, done)

    def _reopen(self) -> None:
        self._row = -1
        self.go_to(self._wanted)

    def _refresh(self) -> None:
        if self.review:
            self.refresher.start(self.review.refresh, self._relist)

    def _relist(self, _: None = None) -> None:
        lines = zip(
            self.cases, map(status_of, self.review.outcomes if self.review else ()), strict=True
        )
        if changed := {visit: line for visit, line in lines if visit.status != line}:
            self.workspace.describe(changed)
            self._pause.start()
        self._show_state()

    def _show_state(self) -> None:
        index, count = self._wanted, len(self.cases)
        self.back.setEnabled(index > 0)
        self.forward.setEnabled(index < count - 1)
        for each in (self.accept_button, self.reject_button, self.later_button, self.revert_button):
            each.setEnabled(index >= 0)
        self.automatic_button.setEnabled(self.shown.edit is not None)
        for part in (self._verdicts, self.teach, self.more):
            part.setVisible(self.review is not None)
        self.runner.button.setVisible(self.review is None)
        if self.review is None:
            self.about.say("Run a cohort in the Cohort tab, or open the folder of its results.")
            self.doubts.say("")
        if self.review and index >= 0:
            outcome, left = self.review.outcomes[index], sum(map(is_waiting, self.review.outcomes))
            self.about.say(f"Case {index + 1} of {count} ({left} left): {outcome.review_in_words}")
            shown = case.result.doubts if (case := self.shown.case) else ()
            self.doubts.say(x for x in (outcome.cause, *outcome.doubts) if x and x not in shown)
            self.notes.say(outcome.notes)

    def _after_removal(self, event: Any) -> None:
        """The editor has saved the correction, or keeps it on offer."""
        if event.value is self.shown.labels:
            self.shown.edit, self.shown.case, self._row = None, None, -1
            if self.shown.visit:
                self.shown.visit.loaded = False

    def _finish(self) -> None:
        self._save_all()
        self._pause.stop()
        if self.review:
            self.refresher.cancel()
            # The labels are safe, and the next batch measures any that this could not.
            with suppress(InputError, OSError):
                self.review.refresh()

    def hideEvent(self, event: Any) -> None:
        # A docked widget gets no close event of its own.
        if not ((window := self.window()) and window is not self and window.isVisible()):
            self._finish()
        super().hideEvent(event)


def _open_review(folder: str | PathLike[str], reviewer: str, order: list[str]) -> "Review":
    from napari_brainseg.cohort.review import Review

    return Review(folder, reviewer, order=order)
