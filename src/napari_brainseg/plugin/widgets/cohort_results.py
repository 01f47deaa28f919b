"""What a finished cohort offers: its review, table, report, map, follow-up and exports."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from qtpy.QtCore import QFileSystemWatcher, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog, QWidget

import napari_brainseg as bs
from napari_brainseg.cohort.cases import METRICS, REPORT
from napari_brainseg.plugin.widgets.cohort_map import CohortMap
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    HEADLINE,
    Text,
    button,
    delay,
    row,
    shortened,
    stack,
    tabbed,
)
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.runner import Background
from napari_brainseg.plugin.widgets.table import MetricsTable

if TYPE_CHECKING:
    import pandas as pd

_MOST_FAULTS = 3
_SETTLE_MS = 300
_VISITS_PAGE = 2
_REGIONS = ("core", "enhancing", "oedema", "necrotic")
_FIRST_COLUMNS = ("case", "whole_ml", "review", "core_ml", "enhancing_ml", "confidence")


class _Summary(NamedTuple):
    headline: str
    faults: list[str]
    table: "pd.DataFrame"
    source: str
    columns: list[str]
    has_visits: bool


def _summary_of(folder: Path) -> _Summary:
    import pandas as pd

    from napari_brainseg.cohort.batch.case_table import case_table_name
    from napari_brainseg.cohort.batch.records import Index

    index = Index.required(folder)
    table = pd.DataFrame(columns=["case", "status", "review", "cause"])
    # A folder from an earlier release has only the table of measures.
    files = folder / case_table_name(index, folder), folder / METRICS
    if file := next(filter(Path.is_file, files), None):
        names = dict.fromkeys(("case", "subject", "visit"), str)
        table = pd.read_csv(file, dtype=names, encoding="utf-8-sig")
    cases = table.drop_duplicates("case")
    failed = cases[cases["status"] == "failed"]
    counts = {
        "done": cases["status"].isin(["ok", "corrected"]).sum(),
        "failed": len(failed),
        "reviewed": (cases["review"] != "unseen").sum(),
    }
    said = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    return _Summary(
        f"{len(index.entries)} case{'s' * (len(index.entries) != 1)}: {said}".removesuffix(": "),
        [f"{row.case} failed: {row.cause}" for row in failed.itertuples()],
        table,
        index.source,
        list(dict.fromkeys(title for entry in index.entries for title in entry.columns)),
        len({entry.patient for entry in index.entries}) < len(index.entries),
    )


class CohortResults(QWidget):
    """Empty until a batch's folder is opened. Its work runs under its panel's Cancel button."""

    def __init__(self, panel: Panel, workers: Callable[[], int | None]) -> None:
        super().__init__()
        self._panel, self._workers = panel, workers
        self.folder: Path | None = None
        self._source = ""
        self.headline, self.faults, self.message = Text(HEADLINE), Text(accent=AMBER), Text()
        self.review = button("Review", "Check the outlines, the least sure first.", self._review)
        self.review.setStyleSheet("font-weight: bold")
        self.report = button("Report", "Show the cohort's page in the browser.", self._report)
        self.files = button("Folder", "Show the tables and the labels' files.", self._files)
        self.follow = button(
            "Follow visits", "Give each subject's change and response.", self._follow
        )
        self.compare = button("Compare", "Score these labels beside other methods.", self._compare)
        self.bids = button(
            "Export BIDS…", "Write every case as BIDS derivatives.", lambda: self._export("bids")
        )
        self.nnunet = button(
            "Export nnU-Net…",
            "Write the accepted and corrected cases as a training set.",
            lambda: self._export("nnunet"),
        )
        self.table, self.changes = MetricsTable("cases.csv"), MetricsTable("changes.csv")
        self.map = CohortMap(panel.workspace, self._start, workers)
        self.pages = tabbed(
            {
                "Cases": [self.table],
                "Map": [self.map],
                "Visits": [self.follow, self.changes],
                "Export": [self.bids, self.nnunet],
            }
        )
        self._reader = Background(self)
        self._watcher = QFileSystemWatcher(self)
        self._settle = delay(self, _SETTLE_MS, self._read)

        self._reader.failed.connect(panel.runner.error.say)
        self._watcher.directoryChanged.connect(self._on_disk)
        self._body = QWidget()
        stack(
            self._body,
            self.headline,
            self.faults,
            row(self.review, self.report, self.files, self.compare),
            self.message,
            self.pages,
        ).setStretchFactor(self.pages, 1)
        stack(self, self._body)
        self._body.hide()

    def open(self, folder: Path) -> None:
        """Show a batch's results, and go on showing them as a review changes them."""
        if watched := self._watcher.directories():
            self._watcher.removePaths(watched)
        self.folder = self.table.folder = folder
        self.changes.clear()
        self._watcher.addPath(str(folder))
        self.message.say("")
        self._read()

    def _on_disk(self) -> None:
        self._settle.start()

    def _read(self) -> None:
        if self.folder:
            self._reader.start(partial(_summary_of, self.folder), self._show)

    def _show(self, summary: _Summary) -> None:
        self._source = summary.source
        self.headline.say(summary.headline)
        self.headline.setToolTip(str(self.folder))
        self.faults.say(shortened(summary.faults, _MOST_FAULTS))
        self.pages.setTabVisible(_VISITS_PAGE, summary.has_visits)
        table = summary.table
        regions = [each for each in _REGIONS if f"{each}_ml" in table]
        assert self.folder is not None
        self.map.offer(self.folder, regions, summary.columns, has_visits=summary.has_visits)
        self.table.show_rows(table, first=_FIRST_COLUMNS)
        self._body.show()

    def save_corrections(self) -> bool:
        """Write a review's verdicts and painting, and return whether none is left unsaved."""
        editor = self._panel.editor
        editor.tools.finish()
        editor.store.wait()
        return all(editor.store.save_now(x) for x in list(editor.store.edits.values()) if x.write)

    def _start(self, work: Callable[[], Any], done: Callable[[Any], Any]) -> None:
        if self.save_corrections():
            self.message.say("")
            self._panel.start([], work, done)

    def _review(self) -> None:
        self._panel.tabs.bring_forward("Review").open_folder(self.folder)

    def _report(self) -> None:
        if self.folder:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.folder / REPORT)))

    def _files(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.folder)))

    def _follow(self) -> None:
        assert self.folder is not None
        output = self.folder.with_name(f"{self.folder.name}_changes")

        def done(table: "pd.DataFrame") -> None:
            self.message.say(f"Each subject's change and response are in {output}.")
            self.changes.show_rows(table)

        self._start(
            partial(bs.follow, self.folder, output=output, workers=self._workers(), progress=False),
            done,
        )

    def _compare(self) -> None:
        if self.folder and self.save_corrections():
            self._panel.tabs.bring_forward("Compare").take_batch(self._source, self.folder)

    def _export(self, to: Any) -> None:
        if self.folder and (output := QFileDialog.getExistingDirectory(self, "An empty folder")):
            running: dict[str, Any] = {"workers": self._workers(), "progress": False}
            work = partial(bs.export, self.folder, output, to, **running)
            self._start(work, partial(self._told, output))

    def _told(self, output: str, frame: "pd.DataFrame") -> None:
        done = frame["status"] == "exported"
        counts = ", ".join(f"{n} {each}" for each, n in Counter(frame["labels"][done]).items())
        failed = frame[frame["status"] == "failed"]
        unplaced = [
            f"{row.case} has no labels in the template. {row.not_in_template}"
            for row in frame[frame["not_in_template"] != ""].itertuples()
        ]
        self.message.say(
            [
                f"Exported {done.sum()} of {len(frame)} cases to {output}: {counts}.",
                *(f"{row.case} failed: {row.cause}" for row in failed[:1].itertuples()),
                *shortened(unplaced, _MOST_FAULTS),
            ]
        )
