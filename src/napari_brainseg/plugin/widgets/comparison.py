"""The widget that compares methods over a cohort."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QHBoxLayout, QSpinBox, QTabWidget

import napari_brainseg as bs
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import KINDS
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.plugin.figures import DrawPlot
from napari_brainseg.plugin.widgets.choosers import CheckList
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    SHEETS,
    Dropdown,
    Form,
    Text,
    TextField,
    ask_where_to_save,
    browse,
    button,
    checkbox,
    collapsible,
    row,
    shortened,
)
from napari_brainseg.plugin.widgets.forms import ClusterCount
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.plots import PlotView
from napari_brainseg.plugin.widgets.table import MetricsTable

_TICKED_AT_FIRST = ["tumour", "cluster-contour", "fcm"]
_WITHIN = {"the brain": "brain", "the truth's brain": "truth", "the whole head": "image"}
_EVERY_PAIR = "every pair"
_MOST_FAULTS = 2
_MOST_PLOTTED = 8  # A panel has no room for more rows.
_OF_AGREEMENT = ["method", "region", "icc", "bias", "lower_limit", "upper_limit", "unit"]
_OF_AGREEMENT += ["icc_low", "icc_high", "bias_low", "bias_high", "subjects", "failed"]


class ComparisonWidget(Panel):
    """Compare methods, models and other tools' labels over a folder or sheet of cases."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Compare")
        self.cases = TextField("A folder or sheet of cases", "The cases, with their truths.")
        self.report = TextField("None: nothing is saved", "With a report, a stopped run resumes.")
        self._offered: dict[Any, str] = {name: name for name in (*PIPELINES, *METHODS)}
        self.methods = CheckList("What to run on every case.", most_rows=5)
        self.methods.offer(((name, name) for name in self._offered), _TICKED_AT_FIRST)
        self.everything = checkbox("All", "Every method, and each pipeline that suits the truths.")
        self.add_model = browse(
            "Model…", "Add a taught model or a recipe.", self._add, "*.model *.json"
        )
        self.add_labels = browse("Labels…", "Add a folder of another tool's labels.", self._add)
        self.n_clusters = ClusterCount()
        self.seeds = QSpinBox()
        self.seeds.setRange(1, 99)
        self.seeds.setValue(3)
        self.seeds.setToolTip("How many seeds each entry runs with.")
        self.reference = Dropdown(tip="Test one entry against each of the others.")
        self.by = TextField("Nothing", "A column of the sheet to split the cases by, such as site.")
        self.within = Dropdown(_WITHIN, "Where to work, for a case that has no mask of its own.")
        self.kind = Dropdown(["auto", *KINDS], "What the truths show.")
        self.numbering = TextField("As the truths", "The numbering of another tool's labels.")
        self.truth_labels = TextField("automatic", "Such as 1=oedema,2=core,3=enhancing")
        self.overwrite = checkbox("Replace another report", "Its finished runs are kept.")
        self.open_report = button("Open report", "Show it in the browser.", self._open_report)
        self.remarks = Text(accent=AMBER)
        self.table = MetricsTable("summary.csv")
        self.agreement = MetricsTable("agreement.csv")
        self.agreement.view.setToolTip("Double-click a row for its Bland-Altman plot.")
        self.groups = MetricsTable("groups.csv")
        self.plots = PlotView(self.viewer)
        self.choose_folder = browse("Folder…", "Choose a folder of cases.", self._take_cases)
        self.choose_sheet = browse(
            "Sheet…", "Choose a CSV or Excel sheet.", self._take_cases, SHEETS
        )
        self.choose_report = button("Choose…", "Say where the page goes.", self._ask_report)
        self._written: Path | None = None
        self._comparison: Any = None

        self.results = QTabWidget()
        self.results.addTab(self.table, "Table")
        self.results.addTab(self.agreement, "Volumes")
        self.results.addTab(self.groups, "Groups")
        self.results.addTab(self.plots, "Plots")
        self._show_tabs()
        self.agreement.view.doubleClicked.connect(self._plot_agreement)
        self.methods.itemChanged.connect(self._offer_references)
        self._offer_references()
        self.runner.buttons.addWidget(self.open_report)
        self.open_report.hide()
        options = Form(
            ("Clusters", self.n_clusters),
            ("Seeds", self.seeds),
            ("Work within", self.within),
            ("Kind", self.kind),
            ("Numbering", self.numbering),
            ("Truths' numbering", self.truth_labels),
        )
        self.options = collapsible("Options", options, self.overwrite)
        self.lay_out(
            _stretched(row(self.cases, self.choose_folder, self.choose_sheet)),
            self.methods,
            row(self.everything, self.add_model, self.add_labels),
            Form(
                ("Test", self.reference),
                ("Split by", self.by),
                ("Report", _stretched(row(self.report, self.choose_report))),
            ),
            self.options,
            self.runner,
            self.remarks,
            self.results,
            stretch=self.results,
        )

    def run(self) -> None:
        methods = self.methods.ticked
        if self.everything.isChecked():
            methods = ["all", *(each for each in methods if isinstance(each, Path))]
        report = self.report.value
        work = partial(
            _compare,
            self.cases.text().strip(),
            methods=methods,
            n_clusters=self.n_clusters.value,
            seeds=self.seeds.value(),
            reference=self.reference.currentData(),
            by=self.by.value,
            within=_WITHIN[self.within.currentText()],
            kind=self.kind.stated,
            numbering=self.numbering.value,
            truth_labels=self.truth_labels.value,
            report=report,
            overwrite=self.overwrite.isChecked(),
        )
        self.start([], work, partial(self._show, report))

    def _show(self, report: str | None, made: tuple[Any, dict[str, DrawPlot]]) -> None:
        comparison, plots = made
        self._comparison = comparison
        self.table.show_rows(comparison.brief())
        self.agreement.show_rows(comparison.agreement.filter(_OF_AGREEMENT))
        self.groups.show_rows(comparison.brief_groups())
        self._show_tabs()
        self.results.setCurrentWidget(self.plots)  # `offer` shows them, whichever tab is in front.
        self.plots.offer(plots)
        self.results.setCurrentWidget(self.table)
        self.remarks.say([*shortened(comparison.faults(), _MOST_FAULTS), *comparison.notes])
        self._written = None if report is None else Path(report).expanduser().absolute()
        self.open_report.setVisible(report is not None)
        self.overwrite.setChecked(False)

    def _show_tabs(self) -> None:
        for table in (self.agreement, self.groups):
            self.results.setTabVisible(self.results.indexOf(table), table.model.rowCount() > 0)

    def _plot_agreement(self, cell: Any) -> None:
        from napari_brainseg.cohort.compare.outputs import agreement_plot

        rows = self._comparison.agreement.loc[self.agreement.frame.index[[cell.row()]]]
        plot = agreement_plot(self._comparison, rows).draw
        self.results.setCurrentWidget(self.plots)
        self.plots.offer({**self.plots.plots, "Volumes": plot}, "Volumes")

    def _offer_references(self) -> None:
        chosen = self.reference.currentData()
        self.reference.clear()
        self.reference.addItem(_EVERY_PAIR)
        for entry in self.methods.ticked:
            self.reference.addItem(f"{self._offered[entry]} against the rest", str(entry))
        self.reference.setCurrentIndex(max(self.reference.findData(chosen), 0) if chosen else 0)

    def take_batch(self, cases: str, results: Path) -> None:
        """Offer a batch's labels beside the ticked methods, on its own cases."""
        self._take_cases(cases)
        self._add(str(results))

    def _take_cases(self, path: str) -> None:
        self.cases.setText(path)
        self.report.setText(str(Path(path).parent / f"{Path(path).stem}_comparison.html"))
        self.overwrite.setChecked(False)

    def _ask_report(self) -> None:
        suggestion = Path(self.report.value or "comparison.html")
        if path := ask_where_to_save(self, suggestion, [".html"]):
            self.report.setText(str(path))
            self.overwrite.setChecked(path.exists())

    def _add(self, chosen: str) -> None:
        path = Path(chosen)
        self._offered = {path: path.name} | self._offered
        entries = [(text, value) for value, text in self._offered.items()]
        self.methods.offer(entries, [path, *self.methods.ticked])
        self._offer_references()

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._written)))


def _compare(cases: str, **options: Any) -> tuple[Any, dict[str, DrawPlot]]:
    """The comparison, and its plots by their tabs' titles."""
    from napari_brainseg.cohort.compare.outputs import agreement_plot, summary_plots

    if not cases:
        raise InputError("No cases are chosen. Choose a folder or a sheet of them.")
    if not options["methods"]:
        raise InputError("No method is ticked. Tick the pipelines and methods to compare.")
    comparison: Any = bs.compare(cases, progress=False, **options)
    plots = summary_plots(comparison, most=_MOST_PLOTTED)
    if plots.pop("agreement", None):
        # A panel has room for one of them.
        plots["volumes"] = agreement_plot(comparison, comparison.agreement[:1])
    return comparison, {name.capitalize(): plot.draw for name, plot in plots.items()}


def _stretched(layout: QHBoxLayout) -> QHBoxLayout:
    layout.setStretch(0, 1)
    return layout
