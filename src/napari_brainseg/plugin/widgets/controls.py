"""Small pieces that every widget uses."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from qtpy.QtCore import QObject, QSize, Qt, QTimer
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_brainseg.files.writing import FORMAT_NAMES, format_ending

AMBER, RED = "#e69f00", "#e5484d"
HEADLINE, ITALIC = "font-size: 15px; font-weight: bold;", "font-style: italic;"
# napari's own style barely tells a button that is on from one that is off.
TOGGLE_STYLE = (
    "QPushButton { padding: 3px 4px; } QPushButton:checked { background: #3f6fd1; color: white; }"
)
OWN_ARROW = "QPushButton::menu-indicator { width: 0; }"  # For a button whose text ends in ▾.
SHEETS = "*.csv *.tsv *.xlsx"
# A click on a control with this policy leaves the keys with the canvas.
KEYBOARD_ONLY = Qt.FocusPolicy.TabFocus
_LABEL_WIDTH = 84
_LEAST_PAGE_HEIGHT = 210
_SWATCH = 10


class Text(QLabel):
    """Wrapped text that can be copied and takes no room when empty. It is never read as markup."""

    def __init__(self, style: str = "", *, accent: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # A long path must not widen the dock.
        if accent:
            style += f"border-left: 3px solid {accent}; border-radius: 0; padding-left: 4px;"
        self.setStyleSheet(f"QLabel {{{style}}}")
        self.hide()

    def say(self, text: str | Iterable[str]) -> None:
        self.setText(text if isinstance(text, str) else "\n".join(text))
        self.setVisible(bool(self.text()))


class Dropdown(QComboBox):
    """A dropdown that a long entry does not widen."""

    def __init__(self, entries: Iterable[str] = (), tip: str = "") -> None:
        super().__init__()
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setMaxVisibleItems(20)
        self.setFocusPolicy(KEYBOARD_ONLY)
        self.addItems(list(entries))
        self.setToolTip(tip)

    @property
    def stated(self) -> str | None:
        """The entry's text, or None for the first, where that means automatic or nothing."""
        return self.currentText() if self.currentIndex() else None


def button(text: str, tip: str, clicked: Callable[..., object]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.setFocusPolicy(KEYBOARD_ONLY)
    made.clicked.connect(clicked)
    return made


def with_menu(made: QPushButton, fill: Callable[[QMenu], None]) -> QPushButton:
    """Give a button a menu, which is filled afresh each time that it opens."""
    menu = QMenu(made)
    menu.setToolTipsVisible(True)
    menu.aboutToShow.connect(menu.clear)
    menu.aboutToShow.connect(lambda: fill(menu))
    made.setMenu(menu)
    made.setStyleSheet(OWN_ARROW)
    return made


def checkbox(text: str, tip: str) -> QCheckBox:
    made = QCheckBox(text)
    made.setFocusPolicy(KEYBOARD_ONLY)
    made.setToolTip(tip)
    return made


class TextField(QLineEdit):
    """A line of text whose placeholder says what an empty one means."""

    def __init__(self, placeholder: str, tip: str) -> None:
        super().__init__()
        self.setPlaceholderText(placeholder)
        self.setToolTip(tip)

    @property
    def value(self) -> str | None:
        return self.text().strip() or None


def browse(text: str, tip: str, chosen: Callable[[str], object], pattern: str = "") -> QPushButton:
    """A button that passes on the path of a file that matches `pattern`, or else of a folder."""

    def ask() -> None:
        if pattern:
            path = QFileDialog.getOpenFileName(made, tip, "", pattern)[0]
        else:
            path = QFileDialog.getExistingDirectory(made, tip)
        if path:
            chosen(path)

    made = button(text, tip, ask)
    return made


def swatch(colour: str) -> QIcon:
    square = QPixmap(_SWATCH, _SWATCH)
    square.fill(QColor(colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)  # Qt would tint it.
    return icon


def capitalised(text: str) -> str:
    """With a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


def shortened(lines: Sequence[str], most: int) -> list[str]:
    """The first lines, and how many more there are."""
    return [*lines[:most], *[f"And {len(lines) - most} more."] * (len(lines) > most)]


def caption(text: str = "") -> QLabel:
    """A line of help, which is always in view."""
    made = QLabel(text)
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setWordWrap(True)
    made.setStyleSheet(ITALIC)
    return made


def delay(parent: QObject, milliseconds: int, then: Callable[[], object]) -> QTimer:
    """A timer that calls `then` once it has not been restarted for so long."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(then)
    return timer


def row(*widgets: QWidget) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def stack(owner: QWidget, *parts: QWidget | QLayout) -> QVBoxLayout:
    """Fill a widget with parts, one under another."""
    layout = QVBoxLayout(owner)
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        if isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(content)
    return area


def tabbed(pages: Mapping[str, Sequence[QWidget | QLayout]]) -> QTabWidget:
    """Pages that take the height which is left, and scroll if they need more."""
    made = QTabWidget()
    made.setUsesScrollButtons(False)
    made.setFocusPolicy(KEYBOARD_ONLY)
    made.setMinimumHeight(_LEAST_PAGE_HEIGHT)
    made.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
    for title, parts in pages.items():
        layout = stack(page := QWidget(), *parts)
        layout.setContentsMargins(0, 3, 0, 0)
        layout.setSpacing(4)
        layout.addStretch()
        made.addTab(scrolling(page), title)
    return made


class Form(QWidget):
    """Labelled fields, one to a line. The fields of all forms line up."""

    def __init__(self, *rows: tuple[str, QWidget | QHBoxLayout]) -> None:
        super().__init__()
        self.rows = QFormLayout(self)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.rows.setVerticalSpacing(3)
        self.rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for title, field in rows:
            self.add(title, field)

    def add(self, title: str, field: QWidget | QHBoxLayout) -> None:
        label = QLabel(title)
        label.setMinimumWidth(_LABEL_WIDTH)
        label.setWordWrap(len(title) > 14)
        if isinstance(field, QWidget):
            label.setToolTip(field.toolTip())
            label.setBuddy(field)
        self.rows.addRow(label, field)


def collapsible(title: str, *widgets: QWidget) -> QCollapsible:
    """A section that starts closed."""
    # superqt's own arrows are black in napari's dark theme.
    section = QCollapsible(f"▸ {title}", expandedIcon=" ", collapsedIcon=" ")
    toggle = section.toggleButton()
    toggle.setIconSize(QSize(0, 0))
    toggle.setFocusPolicy(KEYBOARD_ONLY)
    section.toggled.connect(lambda is_open: toggle.setText(f"{'▾' if is_open else '▸'} {title}"))
    section.setDuration(0)
    for layout in section.findChildren(QVBoxLayout):
        layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        section.addWidget(widget)
    return section


def ask_where_to_save(
    parent: QWidget | None, suggestion: Path, endings: Iterable[str]
) -> Path | None:
    """A path with one of the `endings`. The user has agreed to replace any file that it names.

    Formats are offered by name. One that is chosen from the list decides the ending.
    """
    endings = tuple(endings)
    while True:
        proposed = format_ending(suggestion)
        formats: dict[str, list[str]] = {}
        for ending in sorted(endings, key=lambda each: each != proposed):
            formats.setdefault(FORMAT_NAMES.get(ending, ending[1:].upper()), []).append(ending)
        filters = {f"{name} (*{' *'.join(own)})": own for name, own in formats.items()}
        name, chosen = QFileDialog.getSaveFileName(
            parent, "Save", str(suggestion), ";;".join(filters)
        )
        if not name:
            return None
        first = next(iter(filters.values()))
        wanted = filters.get(chosen, first)
        suggestion, typed = Path(name), format_ending(name)
        if wanted is not first or typed not in endings:
            # A dialog that swaps the last ending leaves the ".nii" of ".nii.gz".
            known = "|".join(map(re.escape, (*endings, ".nii", ".seg", ".rtstruct")))
            bare = re.sub(f"(?i)({known})+$", "", name)
            suggestion = Path(bare + (typed if typed in wanted else wanted[0]))
        # The dialog asked only about the name as it was typed.
        if suggestion == Path(name) or not suggestion.exists():
            return suggestion
