"""A sortable table that gathers the rows of many runs."""

from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt
from qtpy.QtWidgets import QTableView, QWidget

from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.files.tables import table_text, write_table
from napari_brainseg.plugin.widgets.controls import stack
from napari_brainseg.plugin.widgets.export import Saver

if TYPE_CHECKING:
    import pandas as pd

_TOP = QModelIndex()
_LEAST_HEIGHT = 150
_WIDEST_COLUMN = 130
_ROW_HEIGHT = 22
_PADDING = 22
# Label 1 may be solid tumour. Copied and saved tables keep the names that scripts use.
_SHOWN_AS = {"necrotic": TUMOUR_PARTS[1], "necrotic_ml": "non_enhancing_core_ml"}


class FrameModel(QAbstractTableModel):
    """Shows numbers rounded, and sorts them by their full value."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.show(None)

    def show(self, frame: Any) -> None:
        """None is an empty table, for which pandas need not be loaded."""
        self.beginResetModel()
        self.frame = frame
        self._cells = np.empty((0, 0)) if frame is None else frame.to_numpy(object)
        self.endResetModel()

    def rowCount(self, parent: QModelIndex = _TOP) -> int:
        return 0 if parent.isValid() else self._cells.shape[0]

    def columnCount(self, parent: QModelIndex = _TOP) -> int:
        return 0 if parent.isValid() else self._cells.shape[1]

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.DisplayRole:
            return _text(self._cells[index.row(), index.column()])
        return None

    def headerData(self, at: int, side: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.DisplayRole and side == Qt.Orientation.Horizontal:
            return _text(str(self.frame.columns[at]))
        return None

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < self.columnCount():
            rising = order == Qt.SortOrder.AscendingOrder
            name = self.frame.columns[column]
            self.show(self.frame.sort_values(name, ascending=rising, kind="stable"))


def _text(cell: Any) -> str:
    import pandas as pd

    if isinstance(cell, bool) or not isinstance(cell, Real):
        return "" if cell is None or cell is pd.NA else _SHOWN_AS.get(str(cell), str(cell))
    if pd.isna(cell):
        return ""
    return f"{float(cell):.0f}" if abs(float(cell)) >= 1000 else f"{float(cell):.3g}"


class _TableView(QTableView):
    def sizeHint(self) -> QSize:
        """A panel scrolls as soon as its parts lack the height that they ask for."""
        return QSize(super().sizeHint().width(), _LEAST_HEIGHT)


class MetricsTable(QWidget):
    """The table, with Copy, Save CSV and Clear."""

    def __init__(self, file: str = "metrics.csv") -> None:
        super().__init__()
        self._file = file
        self.model = FrameModel(self)
        self.view = _TableView()
        self.view.setWordWrap(False)
        self.view.setMinimumHeight(_LEAST_HEIGHT)
        self.view.setModel(self.model)
        if numbers := self.view.verticalHeader():
            numbers.hide()
            numbers.setDefaultSectionSize(_ROW_HEIGHT)
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.view.setSortingEnabled(True)
        self.saver = Saver()
        self.copy = self.saver.add("Copy", "Copy the table, for a spreadsheet.", self._copy)
        self.save = self.saver.add("Save CSV…", "Save the table at full precision.", self._save)
        self.saver.add("Clear", "Remove every row.", self.clear)
        stack(self, self.view, self.saver)
        self.clear()

    @property
    def frame(self) -> "pd.DataFrame":
        """The rows in the order shown."""
        import pandas as pd

        return pd.DataFrame() if self.model.frame is None else self.model.frame

    def gather(self, rows: "pd.DataFrame") -> None:
        """Put a run's rows on top, numbered. Its columns come first, so that they are in view."""
        import pandas as pd

        number = 1 if self.frame.empty else int(self.frame["run"].max()) + 1
        rows = rows.assign(run=number)
        self.show_rows(
            rows if self.frame.empty else pd.concat([rows, self.frame], ignore_index=True)
        )

    def show_rows(self, rows: "pd.DataFrame") -> None:
        """Show these rows alone."""
        self._show(rows)
        metrics = self.view.fontMetrics()
        for at, name in enumerate(rows.columns):
            heading, *cells = (
                metrics.horizontalAdvance(_text(each)) + _PADDING
                for each in (str(name), *rows[name].head(10))
            )
            self.view.setColumnWidth(at, max([heading, *(min(x, _WIDEST_COLUMN) for x in cells)]))

    def clear(self) -> None:
        self._show(None)

    def _show(self, frame: "pd.DataFrame | None") -> None:
        self.view.sortByColumn(-1, Qt.SortOrder.AscendingOrder)
        self.model.show(frame)
        self.saver.message.say("")
        self.saver.setEnabled(self.model.rowCount() > 0)

    def _copy(self) -> None:
        frame = self.frame
        self.saver.copy(lambda: table_text(frame, "\t"), f"Copied {len(frame)} rows.")

    def _save(self) -> None:
        frame = self.frame
        suggestion = Path.cwd() / self._file
        self.saver.save(suggestion, [".csv"], lambda path: write_table(frame, path, overwrite=True))
