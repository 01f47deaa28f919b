"""The Follow widget: how the lesions changed between visits."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QTabWidget, QWidget

import napari_brainseg as bs
from napari_brainseg.api.result import result_layer
from napari_brainseg.core.evaluate.regions import CHANGE
from napari_brainseg.files.writing import LABEL_ENDINGS
from napari_brainseg.layers.adding import LayerData
from napari_brainseg.layers.viewing import largest_slices, show_core_index
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, is_editable
from napari_brainseg.plugin.figures import DrawPlot
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    HEADLINE,
    ITALIC,
    Dropdown,
    Form,
    Text,
    TextField,
    browse,
    checkbox,
    collapsible,
    row,
    with_swatch,
)
from napari_brainseg.plugin.widgets.export import Saver, suggested_path
from napari_brainseg.plugin.widgets.follow_view import SideBySide, panes_of
from napari_brainseg.plugin.widgets.follow_visits import VisitChooser
from napari_brainseg.plugin.widgets.label_watcher import LabelWatcher
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.plots import PlotView
from napari_brainseg.plugin.widgets.runner import Background
from napari_brainseg.plugin.widgets.table import MetricsTable
from napari_brainseg.render.colours import label_colours

if TYPE_CHECKING:
    from napari_brainseg.api.change import Change

_FIRST_COLUMNS = ["lesion", "region", "visit", "change_percent", "error_percent", "status"]


class _FollowOutput(NamedTuple):
    """A change with its text, table, plot and layers, which are made off the main thread."""

    change: "Change"
    words: list[str]
    table: Any
    curve: DrawPlot
    outlines: list[LayerData]
    changed: LayerData
    panes: list[LayerData]


def _to_show(change: "Change") -> _FollowOutput:
    from napari_brainseg.api.change import change_layer
    from napari_brainseg.measures.change_table import ALL
    from napari_brainseg.measures.change_words import change_in_words
    from napari_brainseg.render.plots import volume_curve

    table = change.table
    totals = table[table["lesion"] == ALL]
    outlines = [result_layer(each.labels.result) for each in change.followed]
    return _FollowOutput(
        change,
        change_in_words(change),
        table[[*_FIRST_COLUMNS, *table.columns.drop(_FIRST_COLUMNS)]],
        lambda figure: volume_curve(figure.subplots(), totals),
        [
            layer.with_keywords(name=f"{layer.keywords['name']} (visit {number})")
            for number, layer in enumerate(outlines, 1)
        ],
        change_layer(change).with_keywords(visible=False),
        panes_of(change),
    )


class FollowWidget(Panel):
    """Outline a patient's visits together, and show and measure what changed."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.visits = VisitChooser()
        self.pipeline = Dropdown(["tumour", "lesions"], "What to follow.")
        self.model = TextField("The built-in one", "The file of a taught model.")
        self.numbering = TextField(
            "BraTS, or as the labels", "That of the corrected labels: 1=oedema,2=core,3=enhancing"
        )
        self.insist = checkbox("Insist", "Go on even if the visits look like different patients.")
        self.show_dates = checkbox(
            "Show dates", "Put the scans' own dates in the table and report, not only the days."
        )
        self.side_by_side = checkbox(
            "Side by side", "Untick to see each visit on its own grid, and to correct it."
        )
        self.side_by_side.setChecked(True)
        self.headline = Text(HEADLINE)
        self.summary, self.doubts = Text(), Text(accent=AMBER)
        self.notes, self.key = Text(ITALIC), Text()
        self.key.setTextFormat(Qt.TextFormat.RichText)
        self.saver = Saver()
        self.save_report = self.saver.add("Report…", "Save one page, to print.", self._report)
        self.save_picture = self.saver.add("Picture…", "Save a PNG for a slide.", self._picture)
        self.save_labels = self.saver.add("Change…", "Save the change's labels.", self._labels)
        self.table, self.curve = MetricsTable("change.csv"), PlotView(self.viewer)
        self.table.view.setToolTip("Click a lesion to go to it.")
        self.results = QTabWidget()
        self.results.addTab(self.table, "Table")
        # The plot shows itself when it is drawn, which would bring its tab's page to the front.
        self.results.addTab(page := QWidget(), "Curve")
        page.setLayout(row(self.curve))
        self.view = SideBySide(self.viewer)
        self.change: Change | None = None
        self._panes: list[LayerData] = []
        self._watcher = LabelWatcher(self)
        self._arranger = Background(self)

        self._arranger.failed.connect(self.runner.error.say)
        self._watcher.edited.connect(self._outdate)
        self.visits.changed.connect(self._forget)
        self.side_by_side.toggled.connect(self._arrange)
        self.table.row_clicked.connect(self._go_to_lesion)
        choose = browse("…", "Choose a taught model.", self.model.setText, "*.model")
        options = Form(("Model", row(self.model, choose)), ("Numbering", self.numbering))
        self.setup = collapsible("Visits", self.visits)
        self.setup.expand(animate=False)
        self.lay_out(
            self.setup,
            Form(("Find", row(self.pipeline, self.side_by_side))),
            collapsible("Options", options, self.insist, self.show_dates),
            self.runner,
            self.headline,
            self.summary,
            self.doubts,
            self.key,
            self.saver,
            self.results,
            self.notes,
        )
        self._forget()

    def refresh(self, layers: list[Any]) -> None:
        self.visits.refresh(layers)

    def attach(self) -> None:
        self.links.add([self.viewer.layers.selection.events.active], self._on_selection)

    def _on_selection(self, event: Any) -> None:
        """An outline that is selected may be painted on, and the panes would hide that."""
        settled = self.view.in_view and not (self.runner.busy or self._arranger.busy)
        if settled and is_editable(layer := event.value):
            with self.editor.state.not_following():
                deque(self.view.hide(), 0)
                layer.visible = True
            self.side_by_side.setChecked(False)
            self.editor.open(layer)
            self.editor.guard.show_scan()

    def detach(self) -> None:
        self._forget()
        self._arranger.cancel()
        self.view.close()
        for form in self.visits.forms:
            form.scans.clear()

    @staticmethod
    def _key(form: Any) -> tuple[Any, ...]:
        return "visit", form.contrasts.lead.unique_id

    def run(self) -> None:
        forms = self.visits.forms
        if empty := [at for at, form in enumerate(forms, 1) if not form.contrasts.sources]:
            self.runner.error.say(
                f"Visit {empty[0]} has no image. Open each visit's scan, and choose it on its tab."
            )
            return
        for form in forms:  # Painting on a visit's outline corrects it.
            own = self.outputs.get(self._key(form))
            if form.labels.layer is None and own is not None and self.outputs.is_edited(own):
                form.labels.choose(own)
        chosen = [(form.scans, form.contrasts.sources) for form in forms]
        labels = [form.labels.layer for form in forms]
        options: dict[str, Any] = {
            "pipeline": self.pipeline.currentText(),
            "model": self.model.value,
            "numbering": self.numbering.value,
            "insist": self.insist.isChecked(),
            "dates": [form.date.text() for form in forms],
            "show_dates": self.show_dates.isChecked(),
        }

        def work() -> _FollowOutput:
            scans = [cache.read(sources).scan for cache, sources in chosen]
            return _to_show(bs.follow(*scans, labels=labels, **options))

        self._forget()
        self.start([*labels, *(x for _, each in chosen for x in each.values())], work, self._show)

    def _show(self, found: _FollowOutput) -> Iterator[None]:
        change, (headline, *rest), outlines = found.change, found.words, []
        self._arranger.cancel()
        self.visits.reorder([visit.given_at for visit in change.followed])
        yield from self.view.hide()
        for form, visit, new in zip(
            self.visits.forms, change.followed, found.outlines, strict=True
        ):
            if visit.labels.given:
                if is_editable(layer := form.labels.layer):
                    self.editor.open(layer)
                    self.editor.use_scan(form.contrasts.sources)
            else:
                with self.editor.state.not_following():
                    layer = self.outputs.place(self._key(form), new)
                self.editor.open(layer, EditedLayer(layer, form.contrasts.sources))
            outlines.append(layer)
            yield
        with self.editor.state.not_following():
            self.outputs.place(("change",), found.changed)
        self.change, self._panes = change, found.panes
        self._watcher.watch(*outlines)
        yield
        self.headline.say(headline)
        self.summary.say(rest)
        self.doubts.say(change.doubts)
        self.notes.say(note for note in change.notes if note not in change.doubts)
        colours = label_colours(None, CHANGE)
        swatches = (with_swatch(CHANGE[at], colours[at]) for at in CHANGE)
        self.key.say(" &nbsp; ".join(swatches))
        self.table.show_rows(found.table)
        self.curve.offer({"Volume": found.curve})
        self.saver.show()
        self.results.show()
        self.setup.collapse(animate=False)
        yield
        self._go_to(change.heart)
        self._arrange()

    def _arrange(self) -> None:
        """Show or hide the panes from the next turn: the layer list may be in mid-change now."""
        self._arranger.cancel()
        if self.side_by_side.isChecked() and self.change:
            self._arranger.spread(self.view.show(self._panes))
        elif self.view.in_view:
            self._arranger.spread(self.view.hide())

    def _forget(self) -> None:
        self.runner.cancel()
        self._watcher.watch()
        self.change, self._panes = None, []
        for text in (self.headline, self.summary, self.doubts, self.key, self.notes):
            text.say("")
        self.table.clear()
        self.curve.offer({})
        for part in (self.saver, self.results):
            part.hide()
        self._arrange()

    def _outdate(self) -> None:
        self._forget()
        self.summary.say("An outline has changed. Run again to carry that to the other visits.")

    def _go_to_lesion(self, at: int) -> None:
        """Go to a lesion's middle, where it is in the last visit's grid."""
        if self.change is None:
            return
        cells = self.table.frame.iloc[at]
        if not cells["ids"]:
            self._go_to(self.change.heart)
            return
        visit = self.change.followed[cells["visit"] - 1]
        result = visit.labels.result
        voxel = largest_slices(
            result.grid.to_core(result.lesions) == int(cells["ids"].split("+")[0])
        )
        self._go_to(np.linalg.solve(visit.from_last, [*(voxel or ()), 1])[:3].round())

    def _go_to(self, voxel: Any) -> None:
        """Move the sliders to a core index of the last visit."""
        if self.change is not None:
            show_core_index(self.viewer, self.change.grid, voxel)

    def _report(self) -> None:
        self._save("change.html", [".html"], bs.write_report)

    def _picture(self) -> None:
        self._save("change.png", [".png"], bs.write_report)

    def _labels(self) -> None:
        self._save("change.nii.gz", LABEL_ENDINGS, bs.Change.save)

    def _save(self, name: str, endings: Iterable[str], write: Callable[..., None]) -> None:
        suggestion = suggested_path(self.visits.forms[-1].contrasts.lead, name)
        self.saver.save(suggestion, endings, partial(write, self.change, overwrite=True))
