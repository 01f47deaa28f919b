"""A sortable table that gathers the rows of many runs."""

from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt, Signal
from qtpy.QtWidgets import QDialog, QTableView, QWidget

from napari_brainseg.files.tables import table_text, write_table
from napari_brainseg.measures.headings import cell_text, heading
from napari_brainseg.plugin.widgets.controls import stack
from napari_brainseg.plugin.widgets.export import Saver

if TYPE_CHECKING:
    import pandas as pd

_TOP, _ROLE, _ALIGN = QModelIndex(), Qt.ItemDataRole, Qt.AlignmentFlag
_LEAST_HEIGHT = 150
_WIDEST_COLUMN, _WIDEST_TURNED = 220, 110
_ROW_HEIGHT, _PADDING = 20, 18
_MOST_TURNED = 8  # Rows. With more, one would have to scroll far in both directions.
_MEASURED_ROWS = 20
_ENLARGED = 0.85  # Of the window.


class FrameModel(QAbstractTableModel):
    """Shows numbers rounded, and sorts them by their full value. Empty columns are left out.

    If it is `turned`, each of the frame's rows is shown as a column.
    """

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.show(None)

    def show(self, frame: Any, *, turned: bool = False) -> None:
        """None is an empty table, for which pandas need not be loaded."""
        self.beginResetModel()
        self.frame, self.turned, self.columns, self._titles = frame, turned, [], []
        self._cells = np.empty((0, 0))
        if frame is not None:
            filled = (frame.notna() & (frame.astype(object).fillna("") != "")).any()
            self.columns = list(frame.columns[filled] if len(frame) else frame.columns)
            if turned:
                self._titles = self._take_titles()
            self._cells = frame[self.columns].to_numpy(object)
        self.endResetModel()

    def _take_titles(self) -> list[str]:
        """What tells the rows apart, which then heads them and is no longer among the columns."""
        keys = [x for x in self.columns[:3] if self.frame[x].dtype.kind != "f"]
        key = next((x for x in keys if self.frame[x].astype(str).is_unique), None)
        if key is None:
            return [f"Row {number + 1}" for number in range(len(self.frame))]
        self.columns.remove(key)
        texts = (cell_text(cell, str(key)) for cell in self.frame[key])
        return [f"{heading(str(key))} {text}" if text.isdigit() else text for text in texts]

    def place_of(self, index: QModelIndex) -> tuple[int, int]:
        """A cell's row in the frame, and its place in `columns`."""
        return (index.column(), index.row()) if self.turned else (index.row(), index.column())

    def rowCount(self, parent: QModelIndex = _TOP) -> int:
        return 0 if parent.isValid() else self._cells.shape[self.turned]

    def columnCount(self, parent: QModelIndex = _TOP) -> int:
        return 0 if parent.isValid() else self._cells.shape[not self.turned]

    def data(self, index: QModelIndex, role: int = _ROLE.DisplayRole) -> Any:
        row, column = self.place_of(index)
        if role in (_ROLE.DisplayRole, _ROLE.ToolTipRole):
            text = cell_text(self._cells[row, column], str(self.columns[column]))
            return text if role == _ROLE.DisplayRole else f"<p>{escape(text)}</p>" * bool(text)
        if role == _ROLE.TextAlignmentRole:
            words = isinstance(self._cells[row, column], str) and not self.turned
            return (_ALIGN.AlignLeft if words else _ALIGN.AlignRight) | _ALIGN.AlignVCenter
        return None

    def headerData(self, at: int, side: Any, role: int = _ROLE.DisplayRole) -> Any:
        if (side == Qt.Orientation.Horizontal) == self.turned:
            return self._titles[at] if self.turned and role == _ROLE.DisplayRole else None
        name = str(self.columns[at])
        if role == _ROLE.ToolTipRole:
            return f"<p>Saved as {escape(name)}. Click to sort.</p>"
        return heading(name) if role == _ROLE.DisplayRole else None


class TableView(QTableView):
    """Fills its width. A few rows that are too wide for it are turned, to fill its height."""

    row_clicked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.rows = FrameModel(self)
        self.setModel(self.rows)
        self.setMinimumHeight(_LEAST_HEIGHT)
        self.setWordWrap(False)
        self.setCornerButtonEnabled(False)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # The letter keys stay with the canvas.
        headers: Any = self.horizontalHeader(), self.verticalHeader()
        self._across, self._down = headers
        self._down.setMinimumSectionSize(_ROW_HEIGHT)
        self._down.setDefaultSectionSize(_ROW_HEIGHT)
        self._down.setStyleSheet("QHeaderView::section { padding: 0 4px; }")
        self._sorted: tuple[Any, bool] = None, False
        self._needed = self._width = 0
        self.clicked.connect(lambda index: self.row_clicked.emit(self.rows.place_of(index)[0]))
        for header in headers:
            header.setHighlightSections(False)
            header.sectionClicked.connect(partial(self._on_heading, header is self._down))

    def show_frame(self, frame: Any) -> None:
        self._sorted = None, False
        self.rows.show(frame)
        self._needed = sum(self._widths())
        self._arrange()

    def sort_by(self, column: Any) -> None:
        """Rising or, if it is that already, falling."""
        rising = self._sorted != (column, True)
        frame = self.rows.frame
        mixed = frame[column].dtype == object
        order = frame.sort_values(
            column, ascending=rising, kind="stable", key=_numbers_first if mixed else None
        )
        self.rows.show(order, turned=self.rows.turned)
        self._sorted = column, rising
        self._arrange()

    def _on_heading(self, down: bool, at: int) -> None:
        if down == self.rows.turned:
            self.sort_by(self.rows.columns[at])
        else:
            self.row_clicked.emit(at)

    def _widths(self) -> list[int]:
        model, width_of = self.rows, self.fontMetrics().horizontalAdvance
        count = model.rowCount() if model.turned else min(model.rowCount(), _MEASURED_ROWS)
        widest = _WIDEST_TURNED if model.turned else _WIDEST_COLUMN
        widths = []
        for at in range(model.columnCount()):
            cells = (width_of(model.data(model.index(row, at))) for row in range(count))
            title = width_of(model.headerData(at, Qt.Orientation.Horizontal))
            widths.append(max(title, min(max(cells, default=0), widest)) + _PADDING)
        return widths

    def _arrange(self) -> None:
        model, frame = self.rows, self.rows.frame
        few = frame is not None and 0 < len(frame) <= min(_MOST_TURNED, frame.shape[1] // 2)
        if (turned := few and self._needed > self.width()) != model.turned:
            model.show(frame, turned=turned)
        self._down.setVisible(turned)
        behaviour = self.SelectionBehavior
        self.setSelectionBehavior(behaviour.SelectColumns if turned else behaviour.SelectRows)
        self.setWordWrap(turned and len(frame) == 1)
        widths, bar = self._widths(), self.verticalScrollBar()
        taken = self._down.sizeHint().width() * turned + (bar.sizeHint().width() if bar else 0)
        spare = max(self.contentsRect().width() - taken - sum(widths), 0) // max(len(widths), 1)
        self._across.setStretchLastSection(spare > 0)
        for at, width in enumerate(widths):
            self.setColumnWidth(at, width + spare)
        if self.wordWrap():
            self.resizeRowsToContents()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        if self.width() != self._width:
            self._width = self.width()
            self._arrange()

    def sizeHint(self) -> QSize:
        """A panel scrolls as soon as its parts lack the height that they ask for."""
        return QSize(super().sizeHint().width(), _LEAST_HEIGHT)


def _numbers_first(cells: "pd.Series") -> "pd.Series":
    """A key for a column that may mix numbers and words, as "all" and lesions' numbers do."""
    import pandas as pd

    numbers = pd.to_numeric(cells, errors="coerce")
    return numbers if numbers.notna().any() else cells.astype(str)


class MetricsTable(QWidget):
    """The table, with its buttons. `row_clicked` gives a row's place in `frame`."""

    row_clicked = Signal(int)

    def __init__(self, file: str = "metrics.csv") -> None:
        super().__init__()
        self._file = file
        self.view = TableView()
        self.view.row_clicked.connect(self.row_clicked)
        self.model = self.view.rows
        self.saver = Saver()
        self.enlarge = self.saver.add("Enlarge", "Show it in a window of its own.", self._enlarge)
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

    def show_rows(self, rows: "pd.DataFrame | None") -> None:
        """Show these rows alone."""
        self.view.show_frame(rows)
        self.saver.message.say("")
        self.saver.setEnabled(rows is not None and len(rows) > 0)

    def clear(self) -> None:
        self.show_rows(None)

    def _enlarge(self) -> None:
        dialog, view = QDialog(self), TableView()
        dialog.setWindowTitle(heading(Path(self._file).stem))
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        stack(dialog, view)
        if window := self.window():
            dialog.resize(window.size() * _ENLARGED)
        view.show_frame(self.frame)
        dialog.open()  # Modal, so that it cannot outlast the visit whose rows it shows.

    def _copy(self) -> None:
        frame = self.frame
        self.saver.copy(lambda: table_text(frame, "\t"), f"Copied {len(frame)} rows.")

    def _save(self) -> None:
        frame = self.frame
        suggestion = Path.cwd() / self._file
        self.saver.save(suggestion, [".csv"], lambda path: write_table(frame, path, overwrite=True))
