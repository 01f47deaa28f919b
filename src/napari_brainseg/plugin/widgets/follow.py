"""The Follow widget: how the lesions changed between visits, and the response."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from qtpy.QtWidgets import QTabWidget, QWidget

import napari_brainseg as bs
from napari_brainseg.api.result import result_layer
from napari_brainseg.files.writing import LABEL_ENDINGS
from napari_brainseg.layers.adding import LayerData
from napari_brainseg.layers.copying import checksum
from napari_brainseg.layers.viewing import largest_slices
from napari_brainseg.measures.criteria import CRITERIA, PLANES, REGIONS
from napari_brainseg.plugin.editing.brushes import LOOK
from napari_brainseg.plugin.editing.contrasts import show_only
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, is_editable
from napari_brainseg.plugin.figures import DrawPlot
from napari_brainseg.plugin.widgets.canvas import in_view
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    HEADLINE,
    ITALIC,
    TOGGLE_STYLE,
    Dropdown,
    Form,
    Text,
    TextField,
    browse,
    button,
    checkbox,
    collapsible,
    delay,
    row,
    stack,
    tabbed,
)
from napari_brainseg.plugin.widgets.export import Saver, suggested_path
from napari_brainseg.plugin.widgets.follow_view import VisitStrip
from napari_brainseg.plugin.widgets.follow_visits import VisitChooser
from napari_brainseg.plugin.widgets.label_watcher import LabelWatcher
from napari_brainseg.plugin.widgets.panel import EditingPanel
from napari_brainseg.plugin.widgets.plots import PlotView
from napari_brainseg.plugin.widgets.table import MetricsTable
from napari_brainseg.plugin.workspace import opening
from napari_brainseg.plugin.workspace.following import Followed
from napari_brainseg.plugin.workspace.visit import Visit

_FIRST_COLUMNS = [
    "lesion",
    "region",
    "visit",
    "volume_ml",
    "change_percent",
    "error_percent",
    "status",
]
_SAID_ELSEWHERE = ("name", "reason", "criteria", "caveat")
# The visits are followed again at a pause, and not after each of a run of strokes.
_PAUSE_MS = 900
_AUTO = "automatic"
_VERDICT_HEIGHT = 112


class _FollowOutput(NamedTuple):
    """A change with its text, plot and automatic outlines, which are made off the main thread."""

    followed: Followed
    words: list[str]
    curve: DrawPlot
    outlines: list[LayerData | None]

    @classmethod
    def of(cls, followed: Followed, *, drawn: bool = False) -> "_FollowOutput":
        """Unless the outlines were `drawn` anew, they are left out."""
        from napari_brainseg.measures.change_table import ALL
        from napari_brainseg.measures.change_words import change_in_words
        from napari_brainseg.render.plots import volume_curve

        change = followed.change
        totals = change.table[change.table["lesion"] == ALL]
        return cls(
            followed,
            change_in_words(change),
            lambda figure: volume_curve(figure.subplots(), totals),
            [
                None if each.labels.given else result_layer(each.labels.result)
                for each in (change.followed if drawn else ())
            ],
        )


class FollowWidget(EditingPanel):
    """Outline a patient's visits together, correct any of them, and see the response follow."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.outputs = self.workspace.outlines
        self.followed: Followed | None = None
        self._outlines: list[Any] = []
        self._read: list[Any] = []
        self._targets: list[Any] | None = None
        self._outdated = False
        self._watcher = LabelWatcher(self)
        self._pause = delay(self, _PAUSE_MS, self._catch_up)
        self.visits = VisitChooser(self.workspace)
        self.strip = VisitStrip(self.editor)
        self.setup = collapsible("Visits and options", self.visits, self._options())
        self.headline, self.reason, self.doubts = Text(HEADLINE), Text(), Text(accent=AMBER)
        self.choose_targets = button(
            "Choose targets", "Click lesions to add or drop them as targets.", self._start_choosing
        )
        self.choose_targets.setCheckable(True)
        self.choose_targets.setStyleSheet(TOGGLE_STYLE)
        self.confirm = button(
            "Keep outline",
            "Fix this visit's outline as it is, as if you had drawn it.",
            self._confirm,
        )
        self.results = self._results()

        self._watcher.edited.connect(self._outdate)
        self.visits.changed.connect(self._outdate)
        self.visits.replaced.connect(self._forget)
        self.strip.clicked.connect(self._on_pane)
        self.strip.closed.connect(self._on_strip_closed)
        self.side_by_side.toggled.connect(self._dock_strip)
        for each in (self.choose_targets, self.confirm):
            self.runner.buttons.insertWidget(self.runner.buttons.count() - 1, each)
        self.setup.expand(animate=False)
        self._verdict = QWidget()
        stack(self._verdict, self.runner, self.headline, self.reason, self.doubts).addStretch()
        self.lay_out(self.setup, self._verdict, self.results, stretch=self.results)
        self._forget()

    def _options(self) -> QWidget:
        self.pipeline = Dropdown(["tumour", "lesions"], "What to follow.")
        self.criteria = Dropdown(tip="The rules for the response.")
        self.criteria.addItem("RANO 2.0, for a tumour", None)
        for name, rules in CRITERIA.items():
            self.criteria.addItem(rules.title, name)
        self.baseline = Dropdown([_AUTO], "By default the first visit, or that after a resection.")
        self.plane = Dropdown(PLANES, "The plane of the diameters.")
        self.region = Dropdown([_AUTO, *REGIONS], "What the response measures.")
        self.model = TextField("The built-in one", "The file of a taught model.")
        self.numbering = TextField(
            "automatic", "Your outlines' numbering: 1=oedema,2=core,3=enhancing"
        )
        self.insist = checkbox(
            "Insist that it is one patient", "Go on even if the heads look different."
        )
        self.show_dates = checkbox(
            "Show dates", "Put the scans' own dates in the table and report, not only the days."
        )
        self.side_by_side = checkbox("Side by side", "Show every visit under the canvas.")
        self.side_by_side.setChecked(True)
        for each in (self.criteria, self.baseline, self.plane, self.region):
            each.activated.connect(self._reassess)
        choose = browse("…", "Choose a taught model.", self.model.setText, "*.model")
        more = Form(
            ("Baseline", self.baseline),
            ("Plane", self.plane),
            ("Region", self.region),
            ("Model", row(self.model, choose)),
            ("Numbering", self.numbering),
        )
        stack(
            options := QWidget(),
            Form(("Pipeline", self.pipeline), ("Criteria", self.criteria)),
            collapsible("More options", more, self.insist, self.show_dates, self.side_by_side),
        )
        return options

    def _results(self) -> QTabWidget:
        self.summary, self.notes = Text(), Text(ITALIC)
        self.curve, self.saver = PlotView(self.viewer), Saver()
        self.save_report = self.saver.add("Save report…", "One page, to print.", self._report)
        self.save_picture = self.saver.add("Save picture…", "A PNG for a slide.", self._picture)
        self.save_labels = self.saver.add("Save change…", "Save the change's labels.", self._labels)
        self.response = MetricsTable("response.csv", left_out=_SAID_ELSEWHERE)
        self.nodules, self.table = MetricsTable("nodules.csv"), MetricsTable("change.csv")
        for table, go in (
            (self.response, self._go_to_visit),
            (self.nodules, self._go_to_nodule),
            (self.table, self._go_to_lesion),
        ):
            table.view.setToolTip("Click a row to go to it.")
            table.row_clicked.connect(go)
        pages = {
            "Summary": (self.saver, self.curve, self.summary, self.notes),
            "Correct": (self.controls,),
            "Response": (self.response,),
            "Nodules": (self.nodules,),
            "Lesions": (self.table,),
        }
        return tabbed(pages)

    @property
    def change(self) -> Any:
        """The change, unless an outline has changed since."""
        return self.followed.change if self.followed and not self._outdated else None

    def attach(self) -> None:
        self.viewer.mouse_drag_callbacks.append(self._on_press)

    def detach(self) -> None:
        self.viewer.mouse_drag_callbacks.remove(self._on_press)
        self._forget()

    def refresh(self, layers: list[Any]) -> None:
        super().refresh(layers)
        self.visits.refresh()
        if self.followed and None in map(self.workspace.visit_of, self._read):
            self._forget()
        self._show_visit()

    def on_visibility_change(self) -> None:
        super().on_visibility_change()
        self._dock_strip()
        self._catch_up()

    def run(self) -> None:
        self.editor.tools.finish()
        self.visits.refresh()
        rows = self.visits.ticked
        visits = [each.visit for each in rows]
        if len(rows) < 2:
            self.runner.error.say(
                "Follow needs two visits or more. Open the patient's folder, or each visit's scan. "
                "For a cohort that is being reviewed, use Follow visits in the Cohort tab."
            )
            return
        if unread := [each for each in visits if not each.loaded]:
            self.start(
                [], lambda: [*map(opening.read_visit, unread)], partial(self._add_and_run, unread)
            )
            return
        read = [(each.scans, dict(each.images)) for each in visits]
        labels = [each.outline.layer for each in rows]
        options: dict[str, Any] = {
            "pipeline": self.pipeline.currentText(),
            "model": self.model.value,
            "numbering": self.numbering.value,
            "insist": self.insist.isChecked(),
            "dates": [each.date for each in visits],
            "show_dates": self.show_dates.isChecked(),
        }
        choices, targets = self._choices(), self._targets
        self._read = [*filter(None, labels), *(x for _, each in read for x in each.values())]
        states = {x: checksum(x.data) for x in (*labels, *self._outlines) if is_editable(x)}

        def follow() -> _FollowOutput:
            scans = [cache.read(sources).scan for cache, sources in read]
            change = bs.follow(*scans, labels=labels, **options)
            ordered = [visits[each.given_at] for each in change.followed]
            return _FollowOutput.of(Followed.of(change, ordered, choices, targets), drawn=True)

        self._pause.stop()
        self.start(self._read, follow, partial(self._show_run, states))

    def _add_and_run(self, visits: list[Visit], read: list[opening.VisitLayers]) -> Iterator[None]:
        in_hand = self.workspace.in_hand
        for visit, new in zip(visits, read, strict=True):
            yield from opening.fill(self.workspace, visit, new, role=self.visit.role)
        self.workspace.take(in_hand)
        self.run()

    def _choices(self) -> dict[str, Any]:
        followed, at = self.followed, self.baseline.currentIndex()
        return {
            "criteria": self.criteria.currentData(),
            "baseline": followed.visits[at - 1] if followed and at else None,
            "plane": self.plane.currentText(),
            "region": self.region.stated,
        }

    def _show_run(self, states: dict[Any, Any], found: _FollowOutput) -> Iterator[None]:
        editor, followed, first = self.editor, found.followed, self.followed is None
        if editor.tools.queue or any(checksum(x.data) != state for x, state in states.items()):
            self._outdated = True  # An outline was painted on meanwhile.
            self._pause.start()
            return
        self._outlines = []
        for at, (visit, new) in enumerate(zip(followed.visits, found.outlines, strict=True)):
            visit.to_patient = followed.to_patient(at)
            given = chosen.outline.layer if (chosen := self.visits.row_of(visit)) else None
            self._outlines.append(given if new is None else self._place(visit, new, followed, at))
            if first:
                yield
        self._watcher.watch(*self._outlines)
        self._read += self._outlines
        self._show(found)
        if all(each.comparable for each in followed.change.followed):
            self.workspace.join(followed.visits)
        if first:
            self.setup.collapse(animate=False)
            self.baseline.addItems([each.name or each.patient for each in followed.visits])
            yield
            self._go_to(
                -1,
                apply_affine(followed.to_world(-1), followed.change.most_changed_slices),
                zoomed=1,
            )
            if (shown := self.visit.images.get(followed.change.contrast)) is not None:
                show_only(shown, self.visit.images.values())

    def _place(self, visit: Visit, new: LayerData, followed: Followed, at: int) -> Any:
        """Put a visit's automatic outline in its layer, and leave the visit in hand as it is."""
        editor, title = self.editor, self.pipeline.currentText()
        key, before = (visit.lead.unique_id, title), visit.outline
        new = new.with_keywords(name=f"{visit.label} {title}")
        selected = self.viewer.layers.selection.active
        with editor.state.not_following(), self.workspace.adding_to(visit):
            layer = self.outputs.place(key, new, instead_of=before if is_editable(before) else None)
            self.workspace.show_with(visit, layer, instead_of=before)
            if visit is not self.workspace.in_hand:
                self.viewer.layers.selection.active = selected
        result = followed.change.visits[at]
        edit = EditedLayer(
            layer, visit.images, scan=followed.change.followed[at].scan, result=result
        )
        visit.edited = layer
        if visit is self.workspace.in_hand:
            editor.open(layer, edit)
        else:
            editor.keep(edit)
        return layer

    def _show(self, found: _FollowOutput) -> None:
        self.followed = followed = found.followed
        self._outdated, change = False, followed.change
        self.summary.say(found.words)
        self.doubts.say(change.doubts)
        self.notes.say(note for note in change.notes if note not in change.doubts)
        self.table.show_rows(change.table, first=_FIRST_COLUMNS)
        self.response.show_rows(change.response)
        self.nodules.show_rows(change.nodules)
        self.curve.offer({"Volume": found.curve})
        self.saver.setEnabled(True)
        self.results.show()
        self.strip.offer(followed, self._outlines)
        self._dock_strip()
        self.workspace.describe({x: followed.verdict(at) for at, x in enumerate(followed.visits)})

    def _show_visit(self) -> None:
        """Give the response at the visit in hand."""
        followed, at = self.followed, self.strip.in_hand
        assessed = followed is not None and followed.change.assessed
        self.choose_targets.setVisible(assessed)
        self.choose_targets.setEnabled(not self._outdated)
        self.confirm.setVisible(followed is not None)
        if followed is None or at is None:
            self.headline.say("")
            self.reason.say("")
        elif self._outdated:
            self.headline.say("An outline has changed")
            self.reason.say("Comparing the visits again.")
        elif assessed:
            from napari_brainseg.measures.response import RESPONSE_NAMES

            verdict = followed.verdict(at)
            name = f"{RESPONSE_NAMES[verdict]} on imaging" if verdict in RESPONSE_NAMES else verdict
            self.headline.say(name.capitalize() or "Not assessed")
            self.reason.say(followed.change.response["reason"].iloc[at])
        else:
            self.headline.say(self.summary.text().partition("\n")[0])
            self.reason.say("")
        given = followed is None or at is None or followed.change.followed[at].labels.given
        self.confirm.setEnabled(not (given or self._outdated))

    def _dock_strip(self) -> None:
        wanted = self.followed is not None and self.side_by_side.isChecked()
        self.strip.set_docked(wanted and self._open and in_view(self))

    def _on_strip_closed(self) -> None:
        self.side_by_side.setChecked(False)

    def _outdate(self) -> None:
        if self.followed:
            self.runner.cancel()
            self._outdated = self.strip.outdated = True
            # The editor's buttons are not to move under the pointer.
            self._verdict.setMinimumHeight(self._verdict.height())
            self._clear()
            self._pause.start()

    def _catch_up(self) -> None:
        if self._outdated and (self.editor.tools.stroke or self.editor.tools.queue):
            self._pause.start()
        elif self._outdated and in_view(self) and not self.runner.busy:
            self.run()

    def _clear(self) -> None:
        """Take away every figure, so that none is quoted from an outline that has changed."""
        for text in (self.summary, self.doubts, self.notes):
            text.say("")
        for table in (self.table, self.response, self.nodules):
            table.clear()
        self.curve.offer({})
        self.saver.setEnabled(False)
        self.choose_targets.setChecked(False)
        self.workspace.describe(dict.fromkeys(self.followed.visits if self.followed else (), ""))
        self._show_visit()

    def _forget(self) -> None:
        if self.followed:
            self.runner.cancel()
            self.setup.expand(animate=False)
        followed, self.followed, self._outdated = self.followed, None, False
        self._outlines, self._read, self._targets = [], [], None
        self._pause.stop()
        self._watcher.watch()
        self.strip.offer(None, [])
        self.baseline.clear()
        self.baseline.addItem(_AUTO)
        self._clear()
        self.results.hide()
        self._verdict.setMinimumHeight(_VERDICT_HEIGHT)
        self._dock_strip()
        self.workspace.describe(dict.fromkeys(followed.visits if followed else (), ""))

    def _confirm(self) -> None:
        if (chosen := self.visits.row_of(self.visit)) and (at := self.strip.in_hand) is not None:
            chosen.outline.choose(self._outlines[at])
            chosen.outline.activated.emit(chosen.outline.currentIndex())

    def _reassess(self) -> None:
        if self.change and (followed := self.followed):
            self._targets = None  # They belong to the last baseline and criteria.
            assess = partial(Followed.of, followed.change, followed.visits, self._choices())
            self.start(self._read, lambda: _FollowOutput.of(assess()), self._show)

    def _start_choosing(self) -> None:
        if self.followed and self.choose_targets.isChecked():
            self.workspace.take(self.followed.visits[self.followed.baseline])
            self.editor.tools.take(LOOK)
            self.runner.stage.say("Click a lesion to make it a target, or to drop it.")
        else:
            self.runner.stage.say("")

    def _toggle_target(self, point: Any) -> None:
        """`point` is in the last visit."""
        if (followed := self.followed) is None or self.runner.busy:
            return
        at_baseline = apply_affine(np.linalg.inv(followed.to_patient(followed.baseline)), point)

        def done(found: _FollowOutput) -> None:
            now = found.followed
            self._targets = [now.point_in(now.baseline, number) for number in now.targets]
            self._show(found)

        self.start(self._read, lambda: _FollowOutput.of(followed.toggled(at_baseline)), done)

    def _on_pane(self, at: int | None, point: Any) -> None:
        if (followed := self.followed) is None:
            return
        at = next(each for each in (at, self.strip.in_hand, -1) if each is not None)
        self._go_to(at, apply_affine(np.linalg.inv(followed.to_patient(at)), point))
        self.editor.display.focus()
        if self.choose_targets.isChecked():
            self._toggle_target(point)

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        """While targets are being chosen, a click on the canvas chooses too. A drag still pans."""
        followed, at = self.followed, self.strip.in_hand
        if not (followed and at is not None and self.choose_targets.isChecked() and in_view(self)):
            return
        yield
        if event.type == "mouse_release" and viewer.dims.ndisplay == 2:
            self._toggle_target(apply_affine(followed.to_patient(at), event.position[-3:]))

    def _go_to_visit(self, row: int) -> None:
        if self.followed:
            self.workspace.take(self.followed.visits[self.response.frame["visit"].iloc[row] - 1])

    def _go_to_lesion(self, row: int) -> None:
        if (followed := self.followed) is None:
            return
        cells = self.table.frame.iloc[row]
        at, voxel = int(cells["visit"]) - 1, None
        if cells["ids"]:
            result = followed.change.visits[at]
            lesion = int(cells["ids"].split("+")[0])
            voxel = largest_slices(result.grid.to_core(result.lesions) == lesion)
        self.workspace.take(followed.visits[at])
        if voxel:
            self._go_to(at, apply_affine(followed.to_world(at), voxel))

    def _go_to_nodule(self, row: int) -> None:
        if followed := self.followed:
            visit, nodule = self.nodules.frame.iloc[row][["visit", "nodule"]]
            self._go_to(visit - 1, followed.point_in(visit - 1, nodule))

    def _go_to(self, at: int, point: Any, zoomed: float | None = None) -> None:
        """Take a visit in hand, and go to a point of it."""
        assert self.followed is not None
        self.workspace.take(self.followed.visits[at])
        if edit := self.editor.edit:
            self.editor.display.go_to(edit.layer.world_to_data(point), zoomed)
        else:
            self.viewer.dims.set_point(range(-3, 0), point)

    def _report(self) -> None:
        self._save("change.html", [".html"], bs.write_report)

    def _picture(self) -> None:
        self._save("change.png", [".png"], bs.write_report)

    def _labels(self) -> None:
        self._save("change.nii.gz", LABEL_ENDINGS, bs.Change.save)

    def _save(self, name: str, endings: Iterable[str], write: Callable[..., None]) -> None:
        if self.change and self.followed:
            suggestion = suggested_path(self.followed.visits[-1].lead, name)
            self.saver.save(suggestion, endings, partial(write, self.change, overwrite=True))
