"""A sortable table that gathers the rows of many runs."""

import json
from collections.abc import Collection, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt, Signal
from qtpy.QtWidgets import QDialog, QTableView, QWidget

from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.files.names import SPELLING
from napari_brainseg.files.tables import table_text, write_table
from napari_brainseg.measures.headings import cell_text, heading
from napari_brainseg.plugin.widgets.controls import stack
from napari_brainseg.plugin.widgets.export import Saver

if TYPE_CHECKING:
    import pandas as pd

_TOP, _ROLE, _ALIGN = QModelIndex(), Qt.ItemDataRole, Qt.AlignmentFlag
_LEAST_HEIGHT = 150
_WIDEST_COLUMN, _NARROWEST_TURNED = 220, 56
_HEADINGS_SHARE = 0.52  # Of the width, at most.
_LONGEST_TITLE = 24  # characters
_ROW_HEIGHT, _PADDING = 20, 18
_MOST_LINES = 3  # In a cell, beside others.
_MEASURED_ROWS = 20
_ENLARGED = 0.85  # Of the window.


class FrameModel(QAbstractTableModel):
    """Shows numbers rounded, and sorts them by their full value. Empty columns are left out.

    If it is `turned`, each of the frame's rows is shown as a column. If it is `titled`, the
    columns that tell the rows apart head them, and so stay in view while the rest scroll.
    """

    def __init__(self, parent: QWidget, left_out: Collection[str] = ()) -> None:
        super().__init__(parent)
        self._left_out = left_out
        self.show(None)

    def show(self, frame: Any, *, turned: bool = False, titled: bool = False) -> None:
        """None is an empty table, for which pandas need not be loaded."""
        self.beginResetModel()
        self.frame, self.turned, self.columns, self.titles = frame, turned, [], []
        self._cells, self._headings = np.empty((0, 0)), {}
        if frame is not None:
            self._headings = frame.attrs.get("features", {})
            filled = (frame.notna() & (frame.astype(object).fillna("") != "")).any() | frame.empty
            self.columns = [x for x in frame.columns[filled] if x not in self._left_out]
            if turned or titled:
                self.titles = self._take_titles()
            if turned and not self.titles:
                self.titles = [f"Row {number + 1}" for number in range(len(frame))]
            self._cells = frame[self.columns].to_numpy(object)
        self.endResetModel()

    def _take_titles(self) -> list[str]:
        """What tells the rows apart, which is then no longer among the columns."""

        def title(cell: Any, key: str) -> str:
            text = cell_text(cell, key)
            return f"{heading(key)} {text}" if text.isdigit() else SPELLING.get(text, text)

        keys = [x for x in self.columns[:3] if self.frame[x].dtype.kind != "f"]
        for chosen in [*([key] for key in keys), keys[:2], keys]:
            parts = ([title(cell, str(key)) for cell in self.frame[key]] for key in chosen)
            titles = [", ".join(each) for each in zip(*parts, strict=True)]
            short = len(chosen) == 1 or all(len(each) <= _LONGEST_TITLE for each in titles)
            if short and len(set(titles)) == len(self.frame):
                self.columns = [each for each in self.columns if each not in chosen]
                return titles
        return []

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
            return self.titles[at] if self.titles and role == _ROLE.DisplayRole else None
        name = str(self.columns[at])
        words = self._headings.get(name) or heading(name)
        if role == _ROLE.ToolTipRole:
            return f"<p>{escape(words)}. Saved as {escape(name)}. Click to sort.</p>"
        return words if role == _ROLE.DisplayRole else None


class TableView(QTableView):
    """Fills its width. A few rows that are too wide for it are turned, if they then fit."""

    row_clicked = Signal(int)

    def __init__(self, left_out: Collection[str] = (), *, turned: bool = False) -> None:
        """It does not show the columns that are `left_out`, and may always be `turned`."""
        super().__init__()
        self._always_turned = turned
        self.rows = FrameModel(self, left_out)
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
        self._down.setTextElideMode(Qt.TextElideMode.ElideMiddle)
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
        self.rows.show(order)
        self._sorted = column, rising
        self._arrange()

    def _on_heading(self, down: bool, at: int) -> None:
        if down == self.rows.turned:
            self.sort_by(self.rows.columns[at])
        else:
            self.row_clicked.emit(at)

    def _widths(self) -> list[int]:
        model, width_of = self.rows, self.fontMetrics().horizontalAdvance
        rows, widths = range(min(model.rowCount(), _MEASURED_ROWS)), []
        for at in range(model.columnCount()):
            width = width_of(model.headerData(at, Qt.Orientation.Horizontal))
            if model.turned:
                widths.append(max(width + _PADDING, _NARROWEST_TURNED))
            else:
                cells = (width_of(model.data(model.index(row, at))) for row in rows)
                widths.append(max(width, min(max(cells, default=0), _WIDEST_COLUMN)) + _PADDING)
        return widths

    def _arrange(self) -> None:
        model, frame, bar = self.rows, self.rows.frame, self.verticalScrollBar()
        count, wide = 0 if frame is None else len(frame), self._needed > self.width()
        room = self.contentsRect().width() - (bar.sizeHint().width() if bar else 0)
        fits = count * _NARROWEST_TURNED <= room * (1 - _HEADINGS_SHARE)
        few = count > 0 and (self._always_turned or (fits and count <= frame.shape[1] // 2))
        turned = wide and few
        if (turned, wide) != (model.turned, bool(model.titles)):
            model.show(frame, turned=turned, titled=wide)
        widths = self._widths()
        self._down.setVisible(bool(model.titles))
        self._down.setMaximumWidth(max(round(room * _HEADINGS_SHARE), room - sum(widths), 0))
        if model.titles:
            room -= min(self._down.sizeHint().width(), self._down.maximumWidth())
        behaviour = self.SelectionBehavior
        self.setSelectionBehavior(behaviour.SelectColumns if turned else behaviour.SelectRows)
        spare = max(room - sum(widths), 0) // max(len(widths), 1)
        self._across.setStretchLastSection(spare > 0)
        for at, width in enumerate(widths):
            self.setColumnWidth(at, width + spare)
        self.setWordWrap(turned and fits)
        if self.wordWrap():
            self._down.setMaximumSectionSize(_MOST_LINES * _ROW_HEIGHT if count > 1 else -1)
            self.resizeRowsToContents()
        self.updateGeometries()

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

    def __init__(
        self, file: str = "metrics.csv", *, left_out: Collection[str] = (), turned: bool = False
    ) -> None:
        """The columns that are `left_out` are shown only when it is enlarged, copied or saved."""
        super().__init__()
        self._file, self._turned = file, turned
        self.folder = Path.cwd()  # Where Save starts.
        self.view = TableView(left_out, turned=turned)
        self.view.row_clicked.connect(self.row_clicked)
        self.model = self.view.rows
        self.saver = Saver()
        self.enlarge = self.saver.add("Enlarge", "Show it in a window of its own.", self._enlarge)
        self.copy = self.saver.add("Copy", "Copy the table, for a spreadsheet.", self._copy)
        self.save = self.saver.add("Save CSV…", "Save the table at full precision.", self._save)
        self._clearing = self.saver.add("Clear", "Remove every row.", self.clear)
        self._clearing.hide()
        stack(self, self.view, self.saver)
        policy = self.sizePolicy()
        policy.setVerticalStretch(1)
        self.setSizePolicy(policy)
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
        self._clearing.show()
        self.show_rows(
            rows if self.frame.empty else pd.concat([rows, self.frame], ignore_index=True)
        )

    def show_rows(self, rows: "pd.DataFrame | None", *, first: Sequence[str] = ()) -> None:
        """Show these rows alone, with any of the `first` columns in front."""
        if rows is not None and (leading := [each for each in first if each in rows]):
            rows = rows[[*leading, *rows.columns.drop(leading)]]
        self.view.show_frame(rows)
        self.saver.message.say("")
        self.saver.setEnabled(rows is not None and len(rows) > 0)

    def clear(self) -> None:
        self.show_rows(None)

    def _enlarge(self) -> None:
        dialog, view = QDialog(self), TableView(turned=self._turned)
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

        def write(path: Path) -> None:
            write_table(frame, path, overwrite=True)
            if "settings" in frame.attrs:
                record = path.with_name(f"{path.stem}_settings.json")
                with writing_whole(record, overwrite=True) as temporary:
                    temporary.write_text(json.dumps(frame.attrs, indent=1), "utf-8")

        self.saver.save(self.folder / self._file, [".csv"], write)
