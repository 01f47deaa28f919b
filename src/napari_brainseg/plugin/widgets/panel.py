"""What the dock widgets share."""

from collections.abc import Callable, Iterable
from typing import Any

from qtpy.QtCore import QEvent, QSize, QTimer, Signal
from qtpy.QtWidgets import QDockWidget, QLayout, QSizePolicy, QWidget

from napari_brainseg.plugin.inputs import ScanCache
from napari_brainseg.plugin.outputs import OutputLayers
from napari_brainseg.plugin.widgets.canvas import postpone_drawing, select_canvas
from napari_brainseg.plugin.widgets.controls import delay, scrolling, stack
from napari_brainseg.plugin.widgets.editor.controls import EditorControls
from napari_brainseg.plugin.widgets.editor.editor import Editor
from napari_brainseg.plugin.widgets.links import Links
from napari_brainseg.plugin.widgets.runner import Background, Runner
from napari_brainseg.plugin.workspace.visit import Visit

_SIZE = QSize(340, 640)


class Panel(QWidget):
    """A scrolling column with a Run button. Closing it cancels its work.

    While any panel is open, the viewer's `workspace` shows one visit at a time, and its `editor`
    backs up unsaved painting, even that of napari's own brush.

    A subclass builds its parts, calls `lay_out`, and implements `run`.
    """

    superseded = Signal()  # Any work that follows from the last run is no longer wanted.
    least_width = 300
    counts_cases = False
    tabs: Any = None  # The panel that has this one as a tab.

    def __init__(self, viewer: Any, action: str = "Run") -> None:
        super().__init__()
        # napari's proxy wraps what `selection.active` and indexing give: compare those with ==.
        self.viewer = viewer
        self.editor = Editor.of(viewer, self)
        self.workspace = self.editor.workspace
        self.scans = ScanCache()
        self.outputs = OutputLayers(self.viewer)
        self.links = Links(self)
        self.runner = Runner(action, counts=self.counts_cases)
        self.runner.button.clicked.connect(self.run)
        self._reading: list[Any] = []
        self._open = False
        self._appearing = delay(self, 0, self.on_visibility_change)
        self._dock: QDockWidget | None = None
        self._in_hand: Visit | None = None

    def lay_out(self, *parts: QWidget | QLayout, stretch: QWidget | None = None) -> None:
        """Stack the parts, giving spare height to `stretch`, and start to follow the viewer."""
        self.content = QWidget()
        column = stack(self.content, *parts)
        column.setContentsMargins(4, 4, 4, 4)
        column.setSpacing(5)
        column.addStretch()
        if stretch is not None:
            column.setStretchFactor(stretch, 1)
        self.scroll_area = scrolling(self.content)
        stack(self, self.scroll_area)
        self.setMinimumWidth(self.least_width)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._set_open(True)

    @property
    def visit(self) -> Visit:
        """The visit in hand, or an empty one."""
        return self.workspace.in_hand or Visit()

    def run(self) -> None:
        raise NotImplementedError

    def refresh(self, layers: list[Any]) -> None:
        """Follow a change in the layers of the visit in hand."""

    def forget_patient(self) -> None:
        """Drop what was chosen or found, since another visit is now in hand."""

    def attach(self) -> None:
        """Add `links` to whatever else in the viewer the panel follows."""

    def detach(self) -> None:
        """Take away what the panel showed only while it was open."""

    @property
    def busy(self) -> bool:
        """Whether any work is under way or about to start, such as a preview or a plot."""
        return self.editor.busy or any(timer.isActive() for timer in self.findChildren(QTimer))

    def start(
        self, layers: Iterable[Any], work: Callable[[], Any], done: Callable[[Any], Any]
    ) -> None:
        """Start work that reads `layers`. Removing one, or leaving their visits, cancels it."""
        self.superseded.emit()
        self._reading = [layer for layer in layers if layer is not None]
        self.runner.start(work, done)

    def sizeHint(self) -> QSize:
        return _SIZE

    def event(self, event: Any) -> bool:
        # napari closes a dock by taking its widget away from its parent.
        if event.type() == QEvent.Type.ParentChange:
            self._set_open(self.parent() is not None)
        elif event.type() in (QEvent.Type.Close, QEvent.Type.Show):
            self._set_open(event.type() == QEvent.Type.Show)
        return super().event(event)

    def showEvent(self, event: Any) -> None:
        # Only its dock is told when a tab comes to the front.
        dock = self.tabs.parent() if self.tabs is not None else None
        if isinstance(dock, QDockWidget) and dock is not self._dock:
            self._dock = dock
            dock.visibilityChanged.connect(self._on_tab)
        self._appearing.start()

    def hideEvent(self, event: Any) -> None:
        self._appearing.start()

    def _on_tab(self) -> None:
        self._appearing.start()

    def on_visibility_change(self) -> None:
        """Tell the editor that the panel has come into view, or left it."""
        self.editor.update_panel(self)

    def _set_open(self, is_open: bool) -> None:
        if is_open == self._open:
            return
        self._open = is_open
        self.links.clear()
        if is_open:
            events = self.viewer.layers.events
            self.links.add([events.removing], self._before_removal)
            self.links.add([events.inserted], self._after_insertion)
            self.editor.join(self)
            self.links.add([self.workspace.events.changed], self._on_layers)
            self._appearing.start()
            self.attach()
            self._on_layers()
            return
        for background in self.findChildren(Background):
            background.cancel()
        self.scans.clear()
        self._reading, self._in_hand = [], None
        self.detach()
        self.editor.leave(id(self))

    def _after_insertion(self, event: Any) -> None:
        postpone_drawing(self)

    def _before_removal(self, event: Any) -> None:
        select_canvas(self)

    def _on_layers(self, event: Any = None) -> None:
        workspace = self.workspace
        last, self._in_hand = self._in_hand, workspace.in_hand
        owners = {workspace.visit_of(layer) for layer in self._reading}
        # A listed visit may have taken over the last one's layers.
        left = last is not workspace.in_hand and not {last, workspace.in_hand} <= owners
        if self._reading and (None in owners or left):
            if self.runner.busy:
                self.runner.cancel()
                why = "another visit was opened" if left else "a layer that it read was removed"
                self.runner.stage.say(f"Cancelled, because {why}.")
            self.superseded.emit()
            self._reading = []
            self.scans.clear()
        if last is not workspace.in_hand:
            self.runner.error.say("")
            self.forget_patient()
        self.refresh(workspace.layers)


class EditingPanel(Panel):
    """A panel that also lays out the editor's `controls`."""

    least_width = 370

    def __init__(self, viewer: Any, action: str = "Run") -> None:
        super().__init__(viewer, action)
        self.controls = EditorControls(self.editor, self.start)

    def refresh(self, layers: list[Any]) -> None:
        self.controls.refresh()
