"""The top of the panel: opening, the name of the visit in hand, and the list of visits."""

from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtGui import QAction
from qtpy.QtWidgets import (
    QFileDialog,
    QHeaderView,
    QListView,
    QMenu,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)
from superqt import QElidingLabel

from napari_brainseg.layers.adding import LayerData, remove, warm_up
from napari_brainseg.plugin import reader
from napari_brainseg.plugin.widgets.canvas import window_of
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    HEADLINE,
    OWN_ARROW,
    Text,
    button,
    caption,
    row,
    shortened,
    stack,
)
from napari_brainseg.plugin.widgets.editor.keys import Action, Keys
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.runner import Background
from napari_brainseg.plugin.workspace import opening, places
from napari_brainseg.plugin.workspace.visit import Visit

_WELCOME = (
    "Open or drop a scan, a patient's folder, a patient's visits or a whole cohort. "
    "Then click Run to outline the tumour."
)
_FEWEST_ROWS, _MOST_ROWS = 3, 10
_ROOM_FOR_A_TAB = 690  # pixels of the panel's height
_ARROW_WIDTH = 26
_MOST_NOTES = 3


class Navigator(Panel):
    """Opens and closes patients, and takes a visit in hand."""

    batch_found = Signal(Path)

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, "Open files…")
        actions = [
            Action("◀", "PageUp", "Go to the previous visit.", partial(self.step, -1)),
            Action("▶", "PageDown", "Go to the next visit.", partial(self.step, 1)),
        ]
        self._keys = Keys(actions)
        self.back, self.forward = (action.button() for action in actions)
        self.title = QElidingLabel()
        self.title.setTextFormat(Qt.TextFormat.PlainText)
        self.title.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.title.setStyleSheet(HEADLINE)
        self.title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.open_files = button("Open files…", "Open scans, masks or a sheet of cases.", self.run)
        self.open_folder = button(
            "Open folder…", "A DICOM study, a patient, or a cohort.", self._ask_folder
        )
        self.open_sample = button("Try a sample", "A generated head.", self._open_sample)
        self.close_button = button("Close", "Close this patient.", self.close_patient)
        self.more = button("Open ▾", "Open more scans, or close them all.", lambda: None)
        self.menu = QMenu(self)
        for each in (self.open_files, self.open_folder, self.open_sample):
            self.menu.addAction(each.text(), each.clicked.emit)
        self.menu.addSeparator()
        self.every_layer = QAction("List every visit's layers", self)
        self.menu.addAction(self.every_layer)
        self.every_layer.setCheckable(True)
        self.menu.addAction("Close all", lambda: self._close(list(self.workspace.visits)))
        self.more.setMenu(self.menu)
        self.more.setStyleSheet(OWN_ARROW)
        self.list = _visit_list()
        self.notes = Text(accent=AMBER)
        self._welcome, self._header = QWidget(), QWidget()
        self._lines: list[tuple[str, str]] = []
        self._wanted: Visit | None = None
        self._most_rows = _FEWEST_ROWS
        self._layer_list: Any = None
        self._registrar = Background(self)

        self.list.currentItemChanged.connect(self._on_pick)
        self.every_layer.toggled.connect(self._filter_layers)
        self.runner.cancel_button.clicked.connect(self._stay)
        self.runner.failed.connect(self._stay)
        self.runner.button.hide()
        for arrow in (self.back, self.forward):
            arrow.setFixedWidth(_ARROW_WIDTH)
        starts = row(self.open_files, self.open_folder, self.open_sample)
        stack(self._welcome, caption(_WELCOME), starts)
        header = row(self.title, self.back, self.forward, self.more, self.close_button)
        header.setStretch(0, 1)
        self._header.setLayout(header)
        column = stack(self, self._welcome, self._header, self.list, self.runner, self.notes)
        column.setContentsMargins(4, 2, 4, 0)
        column.setSpacing(3)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._set_open(True)

    def sizeHint(self) -> Any:
        return QWidget.sizeHint(self)

    def attach(self) -> None:
        self._keys.bind([self.viewer])

    def detach(self) -> None:
        self._keys.bind([])
        self.every_layer.setChecked(True)
        self.workspace.unlist([x for x in self.workspace.visits if x.load == self._load])

    def run(self) -> None:
        self.open(QFileDialog.getOpenFileNames(self, "Open scans")[0])

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a folder"):
            self.open([folder])

    def _open_sample(self) -> None:
        def work() -> opening.Found:
            warm_up()
            return opening.Found([LayerData(*each) for each in reader.sample_layers()])

        self.runner.start(work, self.add)

    def open(self, paths: Sequence[str | PathLike[str]]) -> None:
        """Read or list whatever the paths hold, in the background."""
        if paths:
            self.runner.start(partial(opening.find, paths), self.add)

    def add(self, found: opening.Found) -> Iterator[None]:
        """Show what was read or listed, one layer at each step."""
        yield from opening.add_layers(self.workspace, found.layers)
        self._say(found.notes)
        if found.batch:
            self.batch_found.emit(found.batch)
        if found.visits:
            known = {x.case.images: x for x in self.workspace.visits if x.case}
            listed = [known.get(x.case.images, x) for x in found.visits if x.case]
            for visit in listed:
                visit.load = self._load
            self.workspace.cohort = found.cohort
            self.workspace.list_visits([x for x in listed if x not in self.workspace.visits])
            self.workspace.request(listed[0])

    def _say(self, notes: Sequence[str]) -> None:
        self.notes.say(shortened(notes, _MOST_NOTES))
        self.notes.setToolTip("\n".join(notes))

    def _load(self, visit: Visit) -> None:
        """Read a listed visit. Other patients' that were only looked at give up their layers."""

        def done(new: opening.VisitLayers) -> Iterator[None]:
            others = (x for x in self.workspace.visits if x.patient != visit.patient and x.layers)
            spare = [x for x in others if x.load == self._load and opening.is_untouched(x)]
            spare.sort(key=lambda each: each is not self.workspace.in_hand)
            role = self.visit.role
            remove(self.viewer, [layer for each in spare[1:] for layer in each.layers])
            yield from opening.fill(self.workspace, visit, new, next(iter(spare), None), role=role)
            self._wanted = None
            self._say(reader.notes_of(list(new.images.values())))

        self._wanted = visit
        self.runner.start(partial(opening.read_visit, visit), done)
        self.refresh()

    def _stay(self) -> None:
        self._wanted = None
        self.refresh()

    def step(self, by: int) -> None:
        visits, at = self.workspace.visits, self.list.currentIndex().row()
        if 0 <= at + by < len(visits):
            self.list.setCurrentItem(self.list.topLevelItem(at + by))

    def _on_pick(self, item: Any) -> None:
        if item is not None:
            if self._wanted:
                self._wanted = None
                self.runner.cancel()
            self.runner.error.say("")
            self.workspace.request(self.workspace.visits[self.list.indexOfTopLevelItem(item)])

    def close_patient(self) -> None:
        """Close every visit of the patient in hand or, in a review, its whole cohort."""
        visit, visits = self.visit, self.workspace.visits
        own = (x for x in visits if x.cohort == visit.cohort)
        self._close([x for x in own if visit.cohort or x.patient == visit.patient])

    def _close(self, visits: list[Visit]) -> None:
        if self.editor.store.may_close(self, [x for visit in visits for x in visit.layers]):
            at = min(map(self.workspace.visits.index, visits), default=0)
            self.runner.cancel()
            self._wanted = None
            self.workspace.close(visits)
            if self.workspace.in_hand is None and (left := self.workspace.visits):
                self.workspace.request(left[min(at, len(left) - 1)])

    def forget_patient(self) -> None:
        self.notes.say("")

    def refresh(self, layers: Any = None) -> None:
        visits, visit = self.workspace.visits, self.workspace.in_hand
        self._welcome.setVisible(not visits)
        self._header.setVisible(bool(visits))
        self.title.setText(visit.title if visit else "")
        self.title.setToolTip(visit.title if visit else "")
        self.close_button.setEnabled(visit is not None)
        current = next((x for x in (self._wanted, visit) if x in visits), None)
        at = visits.index(current) if current else -1
        self._show_list([(each.title, each.status) for each in visits], at)
        for arrow, possible in (self.back, at > 0), (self.forward, at < len(visits) - 1):
            arrow.setVisible(len(visits) > 1)
            arrow.setEnabled(possible)
        self._filter_layers()
        self._register_next()

    def _show_list(self, lines: list[tuple[str, str]], at: int) -> None:
        with QSignalBlocker(self.list):
            if len(lines) != len(self._lines):
                self.list.clear()
                self.list.addTopLevelItems([QTreeWidgetItem(line) for line in lines])
            else:
                for index, (line, old) in enumerate(zip(lines, self._lines, strict=True)):
                    if line != old and (item := self.list.topLevelItem(index)):
                        item.setText(0, line[0])
                        item.setText(1, line[1])
            self.list.setCurrentItem(self.list.topLevelItem(at))
        self._lines = lines
        self.list.setVisible(len(lines) > 1)
        rows = min(len(lines), self._most_rows)
        if (height := rows * max(self.list.sizeHintForRow(0), 0) + 2) != self.list.height():
            self.list.setFixedHeight(height)
            self.list.scrollToItem(self.list.currentItem())

    def fit_list(self, height: int) -> None:
        """Give the list as many rows as a panel of this height can spare."""
        spare = (height - _ROOM_FOR_A_TAB) // (self.fontMetrics().height() + 2)
        if (
            rows := int(np.clip(_FEWEST_ROWS + spare, _FEWEST_ROWS, _MOST_ROWS))
        ) != self._most_rows:
            self._most_rows = rows
            self.refresh()

    def _filter_layers(self) -> None:
        """Leave the other visits' layers out of napari's list. They stay in `viewer.layers`."""
        if self._layer_list is None and (window := window_of(self)):
            views = window.findChildren(QListView)
            self._layer_list = next((x for x in views if x.inherits("QtLayerList")), None)
        if (view := self._layer_list) is None:
            return
        own = None, self.workspace.in_hand
        for at, layer in enumerate(reversed(list(self.viewer.layers))):
            hidden = not self.every_layer.isChecked() and self.workspace.visit_of(layer) not in own
            if view.isRowHidden(at) != hidden:
                view.setRowHidden(at, hidden)

    def _register_next(self) -> None:
        """Fit the patient's volumes to each other in the background, to keep the place in them."""
        own = self.workspace.visits_of(self.visit.patient)
        volumes = [each for each in own if each.loaded and places.is_volume(each)]
        waiting = [each for each in volumes if each.to_patient is None]
        if len(volumes) < 2 or not waiting or self._registrar.busy:
            return
        reference = next((each for each in volumes if each not in waiting), None) or waiting.pop(0)
        if reference.to_patient is None:
            reference.to_patient = np.eye(4)
        visit, lead = waiting[0], waiting[0].lead

        def done(matrix: Any) -> None:
            if visit.lead is lead and visit.to_patient is None:
                self.workspace.place(visit, matrix)
            self._registrar.cancel()
            self._register_next()

        self._registrar.start(places.registering(visit, reference), done)


def _visit_list() -> QTreeWidget:
    made = QTreeWidget()
    made.setToolTip("The open patients and visits. Click one to show it.")
    made.setColumnCount(2)
    made.setHeaderHidden(True)
    made.setRootIsDecorated(False)
    made.setUniformRowHeights(True)
    made.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    made.setStyleSheet(
        "QTreeView { border: none; } QTreeView::item { padding: 1px 0; }"
        "QTreeView::item:selected { background: #3f6fd1; color: white; }"
    )
    if header := made.header():
        header.setStretchLastSection(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
    return made
