"""A button for each cluster, in its colour."""

from collections.abc import Mapping

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QButtonGroup, QGridLayout, QPushButton, QWidget

from napari_brainseg.plugin.widgets.controls import caption, swatch
from napari_brainseg.render.colours import label_colours

_COLUMNS = 6


class ClusterButtons(QWidget):
    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.buttons = QButtonGroup(self)
        self.buttons.idClicked.connect(self.chosen)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(3)
        hint = caption("Click a cluster, here or in the image, to get its mask.")
        self._grid.addWidget(hint, 0, 0, 1, _COLUMNS)
        self.hide()

    def offer(self, names: Mapping[int, str]) -> None:
        for old in self.buttons.buttons():
            self.buttons.removeButton(old)
            old.hide()
            old.deleteLater()
        for at, (number, colour) in enumerate(label_colours("clusters", names).items()):
            new = QPushButton(swatch(colour), str(number))
            self.buttons.addButton(new, number)
            self._grid.addWidget(new, 1 + at // _COLUMNS, at % _COLUMNS)
        self.setVisible(bool(names))
