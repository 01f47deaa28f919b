"""Choosing each visit's layers, on a tab of its own."""

from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QTabWidget, QWidget

from napari_brainseg.files.names import is_truth_name
from napari_brainseg.layers.reading import history_of, layer_paths
from napari_brainseg.plugin import default_layers
from napari_brainseg.plugin.inputs import ScanCache
from napari_brainseg.plugin.widgets.choosers import ContrastChooser, LayerChooser
from napari_brainseg.plugin.widgets.controls import Form, TextField, button, row, stack

_FEWEST = 2


def guess_visits(layers: list[Any]) -> list[dict[str, Any]]:
    """The scans by visit, each by contrast. The one that was opened first comes first."""
    left = [layer for layer in layers if not (history_of(layer) or is_truth_name(layer.name))]
    visits = []
    while found := default_layers.guess_contrasts(left):
        visits.append(found)
        left = [layer for layer in left if layer not in found.values()]
    return visits[::-1]


class VisitForm(QWidget):
    """One visit's contrasts, and any date and labels of the user's."""

    def __init__(self) -> None:
        super().__init__()
        self.contrasts = ContrastChooser()
        self.labels = LayerChooser(
            default_layers.has_voxels,
            "Corrected labels. They stay as they are, and carry to the other visits.",
        )
        self.date = TextField(
            "The scan's own", "The visit's date, as YYYY-MM-DD. Dates give the rates of growth."
        )
        self.scans = ScanCache()
        layout = stack(self, self.contrasts, Form(("Date", self.date), ("Corrected", self.labels)))
        layout.setContentsMargins(2, 4, 2, 2)
        layout.setSpacing(3)


class VisitChooser(QTabWidget):
    """The visits in order. They fill themselves until the user changes one."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._layers: list[Any] = []
        self._paths: dict[Any, list[str]] = {}
        self._by_user = False
        self.setMovable(True)
        self.add = button("+", "Add a later visit.", self._on_add)
        self.drop = button("−", "Leave this visit out.", self._on_drop)
        corner = QWidget()
        corner.setLayout(row(self.add, self.drop))
        self.setCornerWidget(corner)
        if bar := self.tabBar():
            bar.setToolTip("The earliest first. Drag a tab to change the order. Dates overrule it.")
            bar.tabMoved.connect(self._on_pick)
        self._resize(_FEWEST)

    @property
    def forms(self) -> list[Any]:
        return [self.widget(at) for at in range(self.count())]

    def refresh(self, layers: list[Any]) -> None:
        before, self._layers = self._chosen(), layers
        # A review puts the next patient into the same layers.
        refilled = {x for x, paths in self._paths.items() if paths != layer_paths(x)}
        self._by_user &= any(map(default_layers.is_image, layers))
        guessed = [] if self._by_user else guess_visits(layers)
        self._resize(self.count() if self._by_user else max(len(guessed), _FEWEST))
        for at, form in enumerate(self.forms):
            form.labels.refresh(layers)
            # The form's own guess would be the topmost visit, whichever tab it is on.
            for role, chooser in form.contrasts.choosers.items():
                chooser.refresh(layers)
                if not self._by_user:
                    chooser.choose(guessed[at].get(role) if at < len(guessed) else None)
            sources = form.contrasts.sources
            if at >= len(before) or sources != before[at] or refilled & {*sources.values()}:
                form.labels.choose(None)
            # A date stays while contrasts are added or removed, but not for another scan.
            earlier = {*before[at].values()} if at < len(before) else set()
            if earlier and not earlier & {*sources.values()} - refilled:
                form.date.clear()
        self._paths = {x: layer_paths(x) for each in self._chosen() for x in each.values()}
        if refilled or self._chosen() != before:
            self.changed.emit()

    def reorder(self, places: list[int]) -> None:
        """Put the tabs in the order of these places, without saying that the visits changed."""
        if places == sorted(places):
            return
        self._by_user, forms = True, self.forms
        for at in places:
            self.removeTab(self.indexOf(forms[at]))
            self.addTab(forms[at], "")
        self._resize(self.count())

    def _chosen(self) -> list[dict[str, Any]]:
        return [form.contrasts.sources for form in self.forms]

    def _resize(self, count: int) -> None:
        while self.count() > count:
            self._remove(self.count() - 1)
        while self.count() < count:
            self.addTab(form := VisitForm(), "")
            form.contrasts.changed.connect(self._on_pick)
            form.date.textEdited.connect(lambda _: self.changed.emit())
        for at in range(count):
            self.setTabText(at, f"Visit {at + 1}")
        self.drop.setEnabled(count > _FEWEST)

    def _remove(self, at: int) -> None:
        form = self.forms[at]
        self.removeTab(at)
        form.deleteLater()

    def _on_pick(self) -> None:
        self._by_user = True
        self.refresh(self._layers)
        self.changed.emit()

    def _on_add(self) -> None:
        self._resize(self.count() + 1)
        self.setCurrentIndex(self.count() - 1)
        self._on_pick()

    def _on_drop(self) -> None:
        self._remove(self.currentIndex())
        self._on_pick()
