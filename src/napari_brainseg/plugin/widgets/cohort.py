"""The Cohort widget: outline or measure many cases, and go on to what follows from them."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QSpinBox, QWidget

import napari_brainseg as bs
from napari_brainseg.cohort.cases import INDEX
from napari_brainseg.core.evaluate.regions import KINDS
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.plugin.widgets.cohort_results import CohortResults
from napari_brainseg.plugin.widgets.controls import (
    SHEETS,
    Dropdown,
    Form,
    TextField,
    browse,
    checkbox,
    collapsible,
    row,
    stack,
)
from napari_brainseg.plugin.widgets.forms import Picker
from napari_brainseg.plugin.widgets.panel import Panel

_OUTLINE, _TRUTHS, _FOLDER = "Outline the scans", "Measure the truths", "Measure a folder's labels"
_MOST_WORKERS = 256


class CohortWidget(Panel):
    """Run a batch, with progress and Cancel, and offer its review, tables, maps and exports."""

    counts_cases = True

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.cases = TextField("A folder or sheet of cases", "Patients' folders, BIDS or a sheet.")
        self.output = TextField("A folder for the results", "A stopped run resumes there.")
        self.job = Dropdown([_OUTLINE, _TRUTHS, _FOLDER], "Where the labels come from.")
        self.pipeline = Picker(PIPELINES, "tumour")
        self.model = TextField("The built-in one", "A taught model, in the pipeline's place.")
        self.labels = TextField("Another tool's labels", "One file for each case, named after it.")
        self.kind = Dropdown(["auto", *KINDS], "What the labels show, if their files do not say.")
        self.numbering = TextField("automatic", "Such as 1=oedema,2=core,3=enhancing")
        self.radiomics = checkbox("Radiomics", "Also write every region's IBSI features.")
        self.clinical = TextField(
            "A sheet of groups or outcomes", "A sheet whose columns join cases.csv, by subject."
        )
        self.maps = TextField(
            "Further images, such as adc,cbv", "They are measured in each region."
        )
        self.workers = QSpinBox()
        self.workers.setRange(0, _MOST_WORKERS)
        self.workers.setSpecialValueText("one for each core")
        self.workers.setToolTip("How many cases are worked on at once.")
        self.insist = checkbox(
            "Insist on the stated contrasts", "Go on if an image looks like another contrast."
        )
        self.overwrite = checkbox(
            "Replace corrections and other results", "Copies of what is replaced are kept."
        )
        self.results = CohortResults(self, lambda: self.workers.value() or None)
        self._listed: Path | None = None
        self._batch: Path | None = None
        self._outlining, self._measuring = QWidget(), QWidget()
        self._labels_row = Form(("Labels", _with(self.labels, "Another tool's labels.")))

        self.job.currentIndexChanged.connect(self._follow_job)
        self.runner.cancel_button.clicked.connect(self._after_cancel)
        cases = row(
            self.cases,
            browse("Folder…", "Choose a folder of cases.", self.take_cases),
            browse("Sheet…", "Choose a CSV or Excel sheet.", self.take_cases, SHEETS),
        )
        model = _with(self.model, "Choose a taught model.", "*.model;;*")
        stack(self._outlining, Form(("Pipeline", self.pipeline), ("Model", model)))
        stack(
            self._measuring,
            self._labels_row,
            Form(("Kind", self.kind), ("Numbering", self.numbering)),
        )
        extras = Form(
            ("Clinical", _with(self.clinical, "Choose a clinical sheet.", SHEETS)),
            ("Measure in", self.maps),
        )
        options = Form(("Workers", self.workers))
        self.setup = collapsible(
            "Cases and what to do",
            Form(
                ("Cases", cases),
                ("Results", _with(self.output, "Choose the folder for the results.")),
                ("Task", self.job),
            ),
            self._outlining,
            self._measuring,
            extras,
            self.radiomics,
            collapsible("Options", self.pipeline.options, options, self.insist, self.overwrite),
        )
        self.setup.expand(animate=False)
        self.lay_out(self.setup, self.runner, self.results, stretch=self.results)
        self._follow_job()

    def refresh(self, layers: list[Any]) -> None:
        listed, batch = self.workspace.cohort, self.workspace.batch
        if self.runner.busy:
            return
        if listed and listed != self._listed:
            self.take_cases(str(listed))
        if batch and batch != self._batch:
            self.results.open(batch)
            self.setup.collapse(animate=False)
        self._listed, self._batch = listed, batch

    def take_cases(self, path: str) -> None:
        """Choose the cases, and propose a folder beside them. A batch's output is only opened."""
        if (Path(path) / INDEX).is_file():
            self.results.open(Path(path))
            return
        self.cases.setText(path)
        self.output.setText(str(Path(path).parent / f"{Path(path).stem}_results"))
        self.overwrite.setChecked(False)
        self.setup.expand(animate=False)

    def run(self) -> None:
        cases, output, job = self.cases.value, self.output.value, self.job.currentText()
        if not (cases and output) or (job == _FOLDER and not self.labels.value):
            wanted = "the cases" if not cases else "the results" if not output else "the labels"
            self.runner.error.say(f"Choose a folder for {wanted} first.")
            return
        options: dict[str, Any] = {
            "workers": self.workers.value() or None,
            "insist": self.insist.isChecked(),
            "overwrite": self.overwrite.isChecked(),
        }
        asked = {
            "radiomics": self.radiomics.isChecked(),
            "clinical": self.clinical.value,
            "maps": self.maps.value,
        }
        options |= {name: value for name, value in asked.items() if value}
        if job != _OUTLINE:
            labels = "truth" if job == _TRUTHS else self.labels.value
            kind = self.kind.stated
            options |= {"labels": labels, "kind": kind, "numbering": self.numbering.value}
        elif self.model.value:
            options["model"] = self.model.value
        else:
            options |= {"pipeline": self.pipeline.currentText(), **self.pipeline.changed_values()}
        if self.results.save_corrections():
            folder = Path(output).expanduser().absolute()
            work = partial(bs.batch, cases, folder, progress=False, **options)
            self.start([], work, partial(self._show, folder))

    def _show(self, folder: Path, _: Any) -> None:
        self.overwrite.setChecked(False)
        self.setup.collapse(animate=False)
        self.results.open(folder)

    def _after_cancel(self) -> None:
        self.runner.stage.say("Cancelled. The finished cases are kept, and Run goes on from there.")
        if self.output.value and (Path(self.output.value).expanduser() / INDEX).is_file():
            self.results.open(Path(self.output.value).expanduser())

    def _follow_job(self) -> None:
        job = self.job.currentText()
        for part in (self._outlining, self.pipeline.options):
            part.setVisible(job == _OUTLINE)
        self._measuring.setVisible(job != _OUTLINE)
        self._labels_row.setVisible(job == _FOLDER)


def _with(field: TextField, tip: str, pattern: str = "") -> Any:
    """A field for a path, and a button that asks for one."""
    return row(field, browse("Choose…", tip, field.setText, pattern))
