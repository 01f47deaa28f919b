"""Teaching a model in the window: from a folder or sheet, and from within a review."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    SHEETS,
    Dropdown,
    Form,
    Text,
    TextField,
    browse,
    caption,
    checkbox,
    collapsible,
    row,
    shortened,
    stack,
)
from napari_brainseg.plugin.widgets.export import Saver
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.runner import Background, Runner

if TYPE_CHECKING:
    from napari_brainseg.api.model import Model
    from napari_brainseg.api.teach.relabelling import Relabelling

_OUTLINES = {"judge from the labels": None, "on a few slices only": True, "complete": False}
_PLACES = {"judge from the labels": None, "the same in every head": True, "anywhere": False}
_PIPELINES = ("auto", "tumour", "lesions", "tissue", "none")
_MOST_NOTES = 6


class ModelCard(QWidget):
    """What to expect of a model, and a button that saves it. Hidden until there is one."""

    def __init__(self) -> None:
        super().__init__()
        self.model: Model | None = None
        self.summary, self.notes, self.saver = Text(), Text(accent=AMBER), Saver()
        self.save_button = self.saver.add(
            "Save model…", "One small file, for Segment, batch or a colleague.", self._save
        )
        self._folder = Path.cwd()
        stack(self, self.summary, self.notes, self.saver)
        self.hide()

    def offer(self, model: "Model", folder: Path, notes: list[str]) -> None:
        """Show a model, which is suggested to be saved in `folder`."""
        self.model, self._folder = model, folder
        self.summary.say(str(model))
        self.notes.say(shortened(notes, _MOST_NOTES))
        self.saver.message.say("")
        self.show()

    def _save(self) -> None:
        if self.model:
            write = partial(self.model.save, overwrite=True)
            self.saver.save(self._folder / "ours.model", [".model"], write)


class TeachFromReview(QWidget):
    """The Teach button of a review. `folder` saves any correction, and gives the batch's folder.

    `relabelled` is sent once unseen cases may have changed, with their names in the order in which
    they would teach most. After a cancel it has no names.
    """

    relabelled = Signal(list)

    def __init__(self, folder: Callable[[], Path | None]) -> None:
        super().__init__()
        self._folder = folder
        self.runner, self.card, self.outcome = Runner("Teach from these cases"), ModelCard(), Text()
        self.runner.button.setToolTip(
            "Learn from the accepted and corrected cases, and label the unseen ones anew."
        )
        self._waiter = Background(self)
        self.runner.button.clicked.connect(self.run)
        self.runner.cancel_button.clicked.connect(self._cancelled)
        stack(self, self.runner, self.outcome, self.card)
        self._running = threading.Lock()

    def run(self) -> None:
        if folder := self._folder():
            self.outcome.say("")
            self.runner.start(partial(self._teach, folder), self._show)

    def _teach(self, folder: Path) -> "Relabelling":
        from napari_brainseg.api.teach.relabelling import teach_and_relabel

        with self._running:
            return teach_and_relabel(folder)

    def _show(self, taught: "Relabelling") -> None:
        model, count = taught.model, len(taught.order)
        assert model.path is not None
        said = f"Labelled {count} unseen case{'s' * (count != 1)} anew, the least sure first."
        self.outcome.say(said if count else "No unseen case was labelled anew.")
        notes = [f"{name} keeps its labels. {why}" for name, why in taught.kept.items()]
        self.card.offer(model, model.path.parent.parent, notes)
        self.relabelled.emit(taught.order)

    def _cancelled(self) -> None:
        """The work stops a moment later, and may finish a case first."""

        def wait(running: threading.Lock = self._running) -> None:
            with running:
                pass

        self._waiter.start(wait, lambda _: self.relabelled.emit([]))


class TeachWidget(Panel):
    """Teach a model from a folder or sheet of cases with truths, or from a reviewed batch."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Teach")
        self.cases = TextField("A folder or sheet", "Scans with truths, or a batch's output.")
        self.names = TextField(
            "1=lesion,2=infarct", "What the values mean, if the files do not say."
        )
        self.contrasts = TextField("all that are shared", "Those to learn from, such as flair,t1.")
        self.outlines = Dropdown(_OUTLINES, "Whether the slices without labels count as empty.")
        self.pipeline = Dropdown(_PIPELINES, "The built-in answer to start from and compare with.")
        self.place = Dropdown(_PLACES, "Where the labels lie: a structure, or lesions.")
        self.insist = checkbox(
            "Insist on the stated contrasts", "Go on if an image looks like another contrast."
        )
        self.card = ModelCard()
        choose = row(
            browse("Folder…", "Cases with truths, or a batch's output.", self.cases.setText),
            browse(
                "Sheet…", "A CSV or Excel sheet with a column truth.", self.cases.setText, SHEETS
            ),
        )
        options = Form(
            ("Contrasts", self.contrasts), ("Start from", self.pipeline), ("Place", self.place)
        )
        self.lay_out(
            caption("Learn your own labels from a few scans. One can teach a structure."),
            Form(
                ("Cases", self.cases),
                ("", choose),
                ("Names", self.names),
                ("Outlines", self.outlines),
            ),
            collapsible("Options", options, self.insist),
            self.runner,
            self.card,
        )

    def run(self) -> None:
        if not (cases := self.cases.value):
            self.runner.error.say("Choose a folder or sheet of cases first.")
            return
        options: dict[str, Any] = {
            "names": self.names.value,
            "contrasts": self.contrasts.value,
            "sparse": _OUTLINES[self.outlines.currentText()],
            "pipeline": self.pipeline.currentText(),
            "structure": _PLACES[self.place.currentText()],
            "insist": self.insist.isChecked(),
        }

        def work() -> "Model":
            from napari_brainseg.api.teach import teach

            return teach(cases, **options)

        beside = Path(cases).expanduser().parent
        self.start([], work, lambda model: self.card.offer(model, beside, list(model.notes)))
