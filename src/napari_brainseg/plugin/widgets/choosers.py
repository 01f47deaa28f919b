"""Dropdowns that follow the viewer's layers as they are added, removed and renamed."""

from collections.abc import Callable, Iterable
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.names import SPELLING
from napari_brainseg.plugin.default_layers import UNNAMED, is_image
from napari_brainseg.plugin.widgets.controls import KEYBOARD_ONLY, Dropdown, Form
from napari_brainseg.plugin.workspace.model import Workspace

_TICKED = Qt.CheckState.Checked


class LayerChooser(Dropdown):
    """Chooses one layer. Until the user does, `guess` chooses among the layers.

    Its panel calls `refresh` whenever the layers change.
    """

    changed = Signal()
    picked = Signal()

    def __init__(
        self,
        accepts: Callable[[Any], bool],
        tip: str,
        *,
        guess: Callable[[list[Any]], Any] | None = None,
        optional: bool = True,
        nothing: str = "(none)",
    ) -> None:
        super().__init__(tip=tip)
        self._accepts, self._guess, self._optional = accepts, guess, optional
        self._nothing = nothing
        self._all: list[Any] = []
        self._layers: list[Any] = []
        self._by_user = False
        self.currentIndexChanged.connect(self._on_pick)
        self.activated.connect(self._on_pick)  # Picking what was guessed is a choice too.

    @property
    def layer(self) -> Any:
        return self._layers[self.currentIndex()] if self._layers else None

    def choose(self, layer: Any) -> None:
        """Choose a layer or None on the user's behalf, without `picked`."""
        before = self.layer
        with QSignalBlocker(self):
            self.setCurrentIndex(self._layers.index(layer) if layer in self._layers else 0)
        if self.layer is not before:
            self.changed.emit()

    def reset(self) -> None:
        """Take back the user's choice, and guess again."""
        self._by_user = False
        self.choose(self._guess(self._all) if self._guess else None)

    def refresh(self, layers: Iterable[Any], prefix: str = "") -> None:
        """Offer these layers. A narrow dropdown leaves out the `prefix` of their names."""
        self._all = layers = list(layers)
        before = self.layer
        self._by_user &= before is None or before in layers
        wanted = self._guess(layers) if self._guess and not self._by_user else before
        self._layers = [None] * self._optional + list(filter(self._accepts, layers[::-1]))
        with QSignalBlocker(self):
            self.clear()
            names = (self._nothing if each is None else each.name for each in self._layers)
            self.addItems([name.removeprefix(f"{prefix} ") for name in names])
            self.setCurrentIndex(self._layers.index(wanted) if wanted in self._layers else 0)
        if self.layer is not before:
            self.changed.emit()

    def _on_pick(self) -> None:
        self._by_user = True
        self.picked.emit()
        self.changed.emit()


class ContrastChooser(Form):
    """A dropdown for each contrast of the visit in hand. Its panel calls `refresh`.

    Another visit's image is offered too, and joins this one if it is chosen.
    """

    picked = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        tips = {role: f"The {SPELLING[role]} image, if there is one." for role in CONTRASTS}
        tips[UNNAMED] = "An image whose contrast you do not know. It is judged from its look."
        self.choosers = {role: LayerChooser(is_image, tip) for role, tip in tips.items()}
        for role, chooser in self.choosers.items():
            self.add(SPELLING.get(role, "Unknown"), chooser)
            chooser.picked.connect(self._on_pick)

    def refresh(self) -> None:
        visit, own = self._workspace.in_hand, self._workspace.layers
        layers = sorted(self._workspace.viewer.layers, key=own.__contains__)
        for role, chooser in self.choosers.items():
            chooser.refresh(layers)
            chooser.choose(visit.images.get(role) if visit else None)

    def _on_pick(self) -> None:
        picked: Any = self.sender()
        if (visit := self._workspace.in_hand) is None:
            return
        (role,) = (role for role, chooser in self.choosers.items() if chooser is picked)
        # An unknown image that was only a guess gives way to the user's choice.
        dropped = {role} if visit.chosen else {role, UNNAMED}
        images = {k: x for k, x in visit.images.items() if k not in dropped and x != picked.layer}
        self._workspace.choose_images(
            visit, images | ({role: picked.layer} if picked.layer else {})
        )
        self.picked.emit()


class CheckList(QListWidget):
    """Entries to tick, in a list that scrolls beyond a few rows."""

    def __init__(self, tip: str, most_rows: int) -> None:
        super().__init__()
        self._entries: list[tuple[QListWidgetItem, Any]] = []
        self._most_rows = most_rows
        self.setToolTip(tip)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.setFocusPolicy(KEYBOARD_ONLY)

    @property
    def ticked(self) -> list[Any]:
        return [value for item, value in self._entries if item.checkState() == _TICKED]

    def untick(self) -> None:
        for item, _ in self._entries:
            item.setCheckState(Qt.CheckState.Unchecked)

    def offer(self, entries: Iterable[tuple[str, Any]], ticked: list[Any] | None = None) -> None:
        """List each (text, value). Unless `ticked` is given, values keep their ticks."""
        ticked = self.ticked if ticked is None else ticked
        self.clear()
        self._entries = []
        for text, value in entries:
            item = QListWidgetItem(text, self)
            self._entries.append((item, value))
            item.setCheckState(_TICKED if value in ticked else Qt.CheckState.Unchecked)
        height = max(self.sizeHintForRow(0), self.fontMetrics().height())
        self.setFixedHeight(height * min(max(self.count(), 1), self._most_rows) + 8)
