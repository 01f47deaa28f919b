"""The one panel: the list of visits, and every widget as a tab."""

from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple

from qtpy.QtCore import QEvent, QSize, Qt, QTimer
from qtpy.QtWidgets import QButtonGroup, QDockWidget, QSizePolicy, QStackedWidget, QWidget

from napari_brainseg.plugin import reader
from napari_brainseg.plugin.widgets.canvas import DockSizer, window_of
from napari_brainseg.plugin.widgets.controls import TOGGLE_STYLE, button, delay, row, stack
from napari_brainseg.plugin.widgets.links import when_destroyed
from napari_brainseg.plugin.widgets.navigator import Navigator
from napari_brainseg.plugin.widgets.runner import Background

# As napari names the dock of the first entry in its Plugins menu.
_DOCK = "Workspace (Brain Segmentation)"
_WIDTH, _WIDEST, _WIDTH_SHARE = 390, 540, 0.28  # The last is of the window's width.
_QUIET = (
    "QPushButton { background: transparent; padding: 1px 2px; font-size: 11px; }"
    "QPushButton:hover { text-decoration: underline; }"
    "QPushButton:checked { background: #3f6fd1; color: white; }"
)


class Tab(NamedTuple):
    """`widget` is ``module:class`` within this package."""

    widget: str
    tip: str


# A day's work, in its order.
WORK = {
    "Segment": Tab("segment:SegmentWidget", "Outline a tumour, the tissues or lesions."),
    "Edit": Tab("edit:EditWidget", "Check and correct any mask, or draw one."),
    "Describe": Tab("describe:DescribeWidget", "Measure and place each lesion, and save a report."),
    "Follow": Tab("follow:FollowWidget", "Compare a patient's visits, and assess the response."),
    "Cohort": Tab("cohort:CohortWidget", "Outline or measure many cases, and get their tables."),
    "Review": Tab("review:ReviewWidget", "Accept, correct or reject a cohort's outlines."),
}
METHODS = {
    "Preprocess": Tab("preprocess:PreprocessWidget", "Clean a scan, or align it to another."),
    "Cluster": Tab("cluster:ClusterWidget", "Cluster voxels by intensity, with any method."),
    "Explain": Tab("explain:ExplainWidget", "Step through a method, beside another."),
    "Evaluate": Tab("evaluate:EvaluateWidget", "Measure labels, or score them against a truth."),
    "Compare": Tab("comparison:ComparisonWidget", "Compare methods over a cohort."),
    "Teach": Tab("teach:TeachWidget", "Teach a model from your own outlines."),
}
_TABS = WORK | METHODS


def _class_of(title: str) -> Any:
    return resolve_name(f"{__package__}.{_TABS[title].widget}")


class WorkspacePanel(QWidget):
    """Gives each widget by its title, and builds it when it is first wanted."""

    _of_viewer: ClassVar[dict[int, "WorkspacePanel"]] = {}

    @classmethod
    def of(cls, viewer: Any) -> "WorkspacePanel":
        """The viewer's panel, which may not be docked yet."""
        return cls._of_viewer.get(hash(viewer)) or cls(viewer)

    @classmethod
    def docked_in(cls, viewer: Any) -> "WorkspacePanel":
        """The viewer's panel, docked and in view."""
        if (panel := cls.of(viewer)).parentWidget() is None:
            viewer.window.add_dock_widget(panel, name=_DOCK, add_vertical_stretch=False)
        if dock := panel.parentWidget():
            dock.show()
            dock.raise_()
        return panel

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer, self._built = viewer, dict[str, Any]()
        self._of_viewer[hash(viewer)] = self
        when_destroyed(self, partial(_forget, self._of_viewer, hash(viewer), id(self)))
        self.navigator = Navigator(viewer)
        self.tabs = {
            title: button(title, tab.tip, partial(self._on_click, title))
            for title, tab in _TABS.items()
        }
        self._stack, self._group = QStackedWidget(), QButtonGroup(self)
        self._front = next(iter(WORK))
        self._dock: Any = None
        self._spare_docks: list[Any] = []
        self._importer = Background(self)
        self._tidying = delay(self, 0, self._tidy)
        self._sizer = DockSizer(self, Qt.Orientation.Horizontal, _width_in)

        self._importer.failed.connect(self.navigator.runner.error.say)
        self.navigator.batch_found.connect(self._review)
        for title, tab in self.tabs.items():
            tab.setCheckable(True)
            tab.setStyleSheet(TOGGLE_STYLE if title in WORK else _QUIET)
            self._group.addButton(tab)
        rows = [row(*(self.tabs[title] for title in titles)) for titles in (WORK, METHODS)]
        for each in rows:
            each.setSpacing(2)
        layout = stack(self, self.navigator, *rows, self._stack)
        layout.setContentsMargins(2, 0, 2, 0)
        layout.setSpacing(3)
        layout.setStretchFactor(self._stack, 1)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setAcceptDrops(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

    def __iter__(self) -> Iterator[str]:
        return iter(_TABS)

    def __getitem__(self, title: str) -> Any:
        if title not in self._built:
            widget = self._built[title] = _class_of(title)(self._viewer)
            widget.tabs = self
            self._stack.addWidget(widget)
        return self._built[title]

    @property
    def busy(self) -> bool:
        """Whether any work is under way or about to start."""
        timers = self.findChildren(QTimer)
        return self.navigator.editor.busy or any(timer.isActive() for timer in timers)

    def bring_forward(self, title: str) -> Any:
        self._importer.cancel()
        self._front, widget = title, self[title]
        if self._stack.indexOf(widget) >= 0:
            self._stack.setCurrentWidget(widget)
        self.tabs[title].setChecked(True)
        return widget

    def lend(self, title: str) -> Any:
        """A tab for napari's menu, which docks it alone. It is taken back at the next turn."""
        self._tidying.start()
        return self.bring_forward(title)

    def open(self, paths: Sequence[str | PathLike[str]]) -> None:
        """Open scans, a patient, a patient's visits, a cohort or a batch's output."""
        self.navigator.open(paths)

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, super().sizeHint().height())

    def _on_click(self, title: str, *_: object) -> None:
        if title in self._built:
            self.bring_forward(title)
        else:
            self._importer.start(partial(_class_of, title), lambda _: self.bring_forward(title))

    def _review(self, folder: Path) -> None:
        self.bring_forward("Review").open_folder(folder)

    def _tidy(self) -> None:
        for widget in self._built.values():
            if isinstance(dock := widget.parentWidget(), QDockWidget):
                self._spare_docks.append(dock)
                self._stack.addWidget(widget)
        while self._spare_docks:
            self._viewer.window.remove_dock_widget(self._spare_docks.pop())
        self.bring_forward(self._front)
        if (window := window_of(self)) and self._dock is not self.parentWidget():
            self._dock = self.parentWidget()
            self._sizer.fit()
            self._watch_drops(window.centralWidget())
            self.navigator.refresh()

    def _watch_drops(self, centre: Any) -> None:
        for widget in filter(QWidget.acceptDrops, centre.findChildren(QWidget)):
            widget.installEventFilter(self)

    def event(self, event: Any) -> bool:
        if event.type() == QEvent.Type.ParentChange:
            self._on_docking()
        return super().event(event)

    def _on_docking(self) -> None:
        if self.parentWidget() is not None:
            if self._dock not in (None, self.parentWidget()):
                self._spare_docks.append(self._dock)
            self._tidying.start()
            return
        # napari closes a dock by taking its widget away from its parent.
        _forget(self._of_viewer, hash(self._viewer), id(self))
        self._importer.cancel()
        self._tidying.stop()
        for widget in (*self._built.values(), self.navigator):
            widget.close()

    def focusInEvent(self, event: Any) -> None:
        """A click on anything but a field hands the keys to the canvas."""
        self.navigator.editor.display.focus()

    def resizeEvent(self, event: Any) -> None:
        self.navigator.fit_list(self.height())

    def dragEnterEvent(self, event: Any) -> None:
        event.setAccepted(bool(_dropped(event)))

    def dropEvent(self, event: Any) -> None:
        self.open(_dropped(event))

    def eventFilter(self, target: Any, event: Any) -> bool:
        """Scans that are dropped on the canvas are opened here too, and others by napari."""
        if event.type() != QEvent.Type.Drop or not self.isVisible():
            return False
        paths = _dropped(event)
        if ours := bool(paths) and all(map(_is_ours, paths)):
            self.open(paths)
        return ours


def _width_in(window: QWidget) -> float:
    return min(max(window.width() * _WIDTH_SHARE, _WIDTH), _WIDEST)


def _forget(panels: dict[int, WorkspacePanel], key: int, panel_id: int) -> None:
    if id(panels.get(key)) == panel_id:
        del panels[key]


def _dropped(event: Any) -> list[str]:
    return [url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()]


def _is_ours(path: str) -> bool:
    folder = Path(path).is_dir()
    return Path(path).suffix != ".zarr" if folder else reader.get_reader(path) is not None
