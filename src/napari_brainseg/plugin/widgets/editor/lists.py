"""The editor's lists of labels and of lesions, which are as high as the window has room for."""

from collections.abc import Sequence
from typing import NamedTuple

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from napari_brainseg.plugin.widgets.controls import swatch

_ROW_HEIGHT = 18


class Row(NamedTuple):
    """A title, a size at the right, and perhaps a colour's swatch."""

    title: str
    size: str = ""
    colour: str = ""


class SizeList(QTreeWidget):
    """It leaves the letter keys to the canvas."""

    def __init__(self, tip: str) -> None:
        super().__init__()
        self.rows: Sequence[Row] = []
        self.setToolTip(tip)
        self.setColumnCount(2)
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet(
            "QTreeWidget { background: rgba(128, 128, 128, 28); }"
            f"QTreeWidget::item {{ height: {_ROW_HEIGHT}px; padding: 0; margin: 0; border: 0; }}"
            "QTreeWidget::item:selected { background: #3f6fd1; color: white; }"
        )
        if header := self.header():
            header.setStretchLastSection(False)
            header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
            header.setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)

    def show_rows(self, rows: Sequence[Row], least: int, most: int) -> None:
        """Show from `least` to `most` rows at once. Items are reused, since one may be clicked."""
        self.setFixedHeight(min(max(len(rows), least), most) * _ROW_HEIGHT + 2 * self.frameWidth())
        if rows == self.rows:
            return
        self.rows = rows
        while self.topLevelItemCount() > len(rows):
            self.takeTopLevelItem(len(rows))
        for at, row in enumerate(rows):
            item = self.topLevelItem(at) or QTreeWidgetItem(self)
            item.setText(0, row.title)
            item.setText(1, row.size)
            item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            if row.colour:
                item.setIcon(0, swatch(row.colour))

    def mark(self, at: int | None) -> None:
        self.setCurrentItem(None if at is None else self.topLevelItem(at))
