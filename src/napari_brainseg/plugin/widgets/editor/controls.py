"""The editor's controls, which several panels show alike."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QDoubleSpinBox, QLayout, QMenu, QPushButton, QSpinBox, QWidget
from superqt import QDoubleRangeSlider

from napari_brainseg.files.writing import FORMAT_NAMES
from napari_brainseg.measures.sizes import confidence_in_words, part_confidences_in_words
from napari_brainseg.plugin.editing.backups import Backup
from napari_brainseg.plugin.editing.brushes import ERASE
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, is_editable
from napari_brainseg.plugin.widgets.choosers import LayerChooser
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    HEADLINE,
    ITALIC,
    RED,
    TOGGLE_STYLE,
    Dropdown,
    Text,
    button,
    capitalised,
    row,
    stack,
    swatch,
    with_menu,
)
from napari_brainseg.plugin.widgets.editor.commands import LENGTH_MM, SCOPES
from napari_brainseg.plugin.widgets.editor.editor import Editor
from napari_brainseg.plugin.widgets.editor.lists import Row, SizeList
from napari_brainseg.plugin.widgets.editor.recovery import recover
from napari_brainseg.plugin.widgets.editor.tools import BRUSH_MM
from napari_brainseg.plugin.widgets.export import layer_endings
from napari_brainseg.plugin.workspace.visit import Visit

_TOOLS = ("Look", "Window", "Ruler", "Add", "Remove", "Border", "Brush", "Lasso", "Erase")
_SWITCHES = ("Hide", "Edge", "Diameters", "3D", "3 planes", "Side by side", "Range", "Ball")
_PLAIN = (
    *("Contrast", "Plane", "Fill between", "Undo", "Redo", "Save", "Next", "Delete"),
    *("New…", "Edit…", "Relabel", "Grow", "Shrink", "Smooth"),
)
# Each list shows one more row for so many pixels of a window that is higher than a laptop's.
_LAPTOP_HEIGHT, _PIXELS_PER_ROW = 768, 50
_FIELD_WIDTH = 92
_IN_TEMPLATE = "These are sizes in the template. Quote those of the patient's own scan."


def _column(owner: QWidget, *parts: QWidget | QLayout) -> None:
    stack(owner, *parts).setSpacing(3)


def _length_field(field: Any, limits: tuple[float, float], tip: str) -> Any:
    field.setRange(*limits)
    field.setSuffix(" mm")
    field.setToolTip(tip)
    field.setAlignment(Qt.AlignmentFlag.AlignCenter)
    field.setStyleSheet("min-width: 0; padding: 1px 0;")
    field.setFixedWidth(_FIELD_WIDTH)
    return field


class EditorControls(QWidget):
    """The sizes, lesions, views and tools of the layer that is being edited.

    `buttons` are keyed by their action's text. `start` runs work in the background, as
    `Panel.start` does.
    """

    def __init__(self, editor: Editor, start: Callable[..., None]) -> None:
        super().__init__()
        self.editor, self._start, actions = editor, start, editor.actions
        self.buttons = {
            text: actions[text].button(checkable=text not in _PLAIN)
            for text in (*_TOOLS, *_SWITCHES, *_PLAIN)
        }
        with_menu(self.buttons["Relabel"], self._offer_relabelling).setText("Relabel ▾")
        for text, arrow in (("Undo", "↶"), ("Redo", "↷")):
            self.buttons[text].setText(arrow)
            self.buttons[text].setAccessibleName(text)
        self.save_as = with_menu(QPushButton("as ▾"), self._offer_formats)
        self.save_as.setToolTip("Save in a format of your choice, or to another file.")
        self.over = with_menu(QPushButton(), self._offer_paint_over)
        self.over.setToolTip("What Brush, Lasso and Erase may paint over.")
        self.layer = LayerChooser(is_editable, "The labels that are being edited.", optional=False)
        self.headline, self.confidence, self.saved = Text(HEADLINE), Text(), Text(ITALIC)
        self.saved.setWordWrap(False)
        self.saved.setFixedWidth(self.fontMetrics().horizontalAdvance("unchanged") + 12)
        self.doubts, self.message = Text(accent=AMBER), Text(accent=RED)
        self.labels = SizeList("Click a label to paint with it (1 to 9). Double-click to edit it.")
        self.lesions = SizeList("Click a lesion or ruler to go to it, or the specks to visit each.")
        self.width_mm = _length_field(QSpinBox(), BRUSH_MM, "The brush's width. ([ and ])")
        self.width_mm.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.length_mm = _length_field(QDoubleSpinBox(), LENGTH_MM, "How far, in 3D.")
        self.length_mm.setDecimals(1)
        self.scope = Dropdown(
            SCOPES.values(),
            "What the buttons beside and below this act on. Under the crosshair: the lesion, the "
            "connected piece of one label, or that label everywhere.",
        )
        self.band = QDoubleRangeSlider(Qt.Orientation.Horizontal)
        for part in (self.band, self.scope, self.over, self.save_as):
            part.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.band_text, self.backup_text = Text(), Text(accent=AMBER)
        self.band_text.setWordWrap(False)
        self.band_text.setMinimumWidth(130)
        self.recover = button("Recover", "Open that work again.", self._recover)
        self.discard = button("Discard", "Delete that work for good.", self._discard)
        self._range_image: Any = None

        self.layer.picked.connect(self._pick)
        self.labels.clicked.connect(lambda index: editor.tools.take_brush(index.row() + 1))
        self.labels.doubleClicked.connect(self.buttons["Edit…"].click)
        self.lesions.clicked.connect(self._jump)
        self.width_mm.valueChanged.connect(editor.tools.resize)
        self.length_mm.valueChanged.connect(partial(setattr, editor.commands, "length_mm"))
        self.length_mm.editingFinished.connect(editor.display.focus)
        self.scope.activated.connect(self._set_scope)
        self.band.valueChanged.connect(editor.tools.set_band)
        editor.state.changed.connect(self.refresh)
        editor.display.moved.connect(self._show_lesion)
        self._lay_out()
        self.setStyleSheet(TOGGLE_STYLE)
        self.refresh()

    def _lay_out(self) -> None:
        def line(*parts: str | QWidget) -> QLayout:
            return row(*(self.buttons[x] if isinstance(x, str) else x for x in parts))

        def beside(listed: QWidget, *texts: str) -> QLayout:
            _column(side := QWidget(), *map(self.buttons.__getitem__, texts))
            side.setFixedWidth(self.fontMetrics().horizontalAdvance("New…") + 22)
            both = row(listed, side)
            both.setAlignment(side, Qt.AlignmentFlag.AlignTop)
            return both

        for text in ("Relabel", "Delete"):
            self.buttons[text].setMinimumWidth(_FIELD_WIDTH - 8)
        self._lesion_box, self._backup_box, self.body = QWidget(), QWidget(), QWidget()
        self._lesion_box.setLayout(beside(self.lesions, "Next"))
        _column(self._backup_box, self.backup_text, row(self.recover, self.discard))
        groups: list[list[QWidget | QLayout]] = [
            [
                line(self.layer, self.saved, "Undo", "Redo", "Save", self.save_as),
                self.headline,
                self.doubts,
            ],
            [
                line("Look", "Window", "Ruler", "Contrast", "Side by side"),
                line("Hide", "Edge", "Diameters", "Plane", "3 planes", "3D"),
            ],
            [
                line("Add", "Remove", "Border", "Brush", "Lasso", "Erase"),
                line(self.width_mm, "Ball", "Range", self.over, "Fill between"),
                row(self.band_text, self.band),
                beside(self.labels, "New…", "Edit…"),
            ],
            [
                line(self.scope, "Relabel", "Delete"),
                line(self.length_mm, "Grow", "Shrink", "Smooth"),
                # What changes in height comes last, so that no button moves under the pointer.
                self._lesion_box,
                self.message,
                self.confidence,
            ],
        ]
        boxes = [QWidget() for _ in groups]
        for box, parts in zip(boxes, groups, strict=True):
            _column(box, *parts)
        stack(self.body, *boxes).setSpacing(8)
        _column(self, self._backup_box, self.body)

    def refresh(self) -> None:
        editor, edit = self.editor, self.editor.edit
        self.message.say(editor.state.message)
        self.backup_text.say(str(backup) if (backup := self._backup) else "")
        self._backup_box.setVisible(backup is not None)
        self.body.setVisible(edit is not None)
        if edit is not None:
            visit = editor.workspace.visit_of(edit.layer) or Visit(layers=[edit.layer])
            self.layer.refresh(visit.layers, visit.label)
            self.layer.choose(edit.layer)
            self._show_measures(edit)
            self._show_lists(edit)
            self._show_tools(edit)
            self._show_band()

    def _show_measures(self, edit: EditedLayer) -> None:
        measures, result = self.editor.lesions.measures, edit.result
        self.buttons["Save"].setText("Save" if edit.path else "Save…")
        state = "unsaved" if edit.unsaved else "saved" if edit.path_stamp else "unchanged"
        self.saved.say("working…" if self.editor.tools.queue else state)
        self.saved.setToolTip(str(edit.path or ""))
        self.headline.say(measures.headline if measures else "…")
        # The confidence holds only for the outline before any correction.
        if result is None or result.confidence is None:
            self.confidence.say("")
        else:
            empty = measures is not None and not measures.values
            said = confidence_in_words(result.confidence, empty=empty)
            said = f"{said} {part_confidences_in_words(result.confidences)}".strip()
            self.confidence.say("Corrected by hand." if edit.touched else said)
        visit = self.editor.workspace.visit_of(edit.layer)
        self.doubts.say([*[_IN_TEMPLATE] * bool(visit and visit.in_template), *edit.doubts])

    def _show_lists(self, edit: EditedLayer) -> None:
        tools, lesions, window = self.editor.tools, self.editor.lesions, self.window()
        measures, colours, names = lesions.measures, tools.offer.colours, tools.brushes
        sizes = measures.sizes if measures else {}
        more = max((window.height() if window else 0) - _LAPTOP_HEIGHT, 0) // _PIXELS_PER_ROW
        labels = [Row(capitalised(x), sizes.get(v, ""), colours[v]) for v, x in names.items()]
        self.labels.show_rows(labels, 3, 5 + more)
        self.labels.mark(list(names).index(tools.label))
        rows = [
            Row(each.title, "".join(line.text for line in lesions.lines_of(at)))
            for at, each in enumerate(measures.lesions if measures else [])
        ]
        rows += [Row(f"Ruler {number}: {x.text}") for number, x in enumerate(edit.rulers, 1)]
        self.lesions.show_rows(rows, 2, 3 + more)
        self._lesion_box.setVisible(bool(rows or (measures and measures.listed)))
        self._show_lesion()

    def _jump(self, index: Any) -> None:
        editor, edit = self.editor, self.editor.edit
        if edit and (ruler := index.row() - len(self.lesions.rows) + len(edit.rulers)) >= 0:
            editor.display.go_to_line(edit.rulers[ruler])
        else:
            editor.display.go_to_lesion(index.row())

    def _show_lesion(self) -> None:
        self.lesions.mark(self.editor.lesions.current)

    def _show_tools(self, edit: EditedLayer) -> None:
        editor, buttons = self.editor, self.buttons
        display, tools, names = editor.display, editor.tools, editor.tools.brushes
        taken = (
            "erase" if tools.current == ERASE else tools.current.action.replace("paint", "brush")
        )
        for text in _TOOLS:
            buttons[text].setChecked(text.lower() == taken and edit.layer.mode == "pan_zoom")
        on = (
            not edit.layer.visible,
            edit.layer.contour > 0,
            display.diameters,
            editor.viewer.dims.ndisplay == 3,
            display.three_planes,
            display.side_by_side,
            tools.band is not None,
            tools.ball,
        )
        for text, checked in zip(_SWITCHES, on, strict=True):
            buttons[text].setChecked(checked)
        volume, measures = (
            edit.layer.ndim == 3 and not edit.grid.slice_shape,
            editor.lesions.measures,
        )
        needs = {
            ("3D", "Plane", "3 planes", "Fill between", "Ball"): volume,
            ("Contrast", "Side by side"): len(display.images) > 1,
            ("Range", "Window"): bool(display.images),
            ("Border",): len(names) > 1,
            ("Diameters",): measures is None or measures.listed,
        }
        for texts, met in needs.items():
            for text in texts:
                buttons[text].setEnabled(met)
        limited = tools.over is not None
        self.over.setText(f"Over {('one' if tools.over else 'empty') if limited else 'all'} ▾")
        self.over.setCheckable(limited)
        self.over.setChecked(limited)
        self.scope.setCurrentText(SCOPES[editor.commands.scope])
        for field, value in (
            (self.width_mm, tools.size_mm),
            (self.length_mm, editor.commands.length_mm),
        ):
            if field.value() != value:
                with QSignalBlocker(field):
                    field.setValue(value)

    def _set_scope(self, index: int) -> None:
        self.editor.commands.scope = list(SCOPES)[index]

    def _offer_labels(self, menu: QMenu, chosen: Callable[[int], None], marked: Any = -1) -> None:
        tools = self.editor.tools
        colours = tools.offer.colours
        for value, name in tools.brushes.items():
            entry = _add(menu, capitalised(name), partial(chosen, value), marked=value == marked)
            entry.setIcon(swatch(colours[value]))

    def _offer_relabelling(self, menu: QMenu) -> None:
        self._offer_labels(menu, self.editor.commands.relabel)

    def _offer_paint_over(self, menu: QMenu) -> None:
        tools = self.editor.tools
        for text, value in (("All labels", None), ("Only the empty background", 0)):
            _add(menu, text, partial(tools.paint_over, value), marked=tools.over == value)
        menu.addSeparator()
        self._offer_labels(menu, tools.paint_over, tools.over)

    def _offer_formats(self, menu: QMenu) -> None:
        if (edit := self.editor.edit) is None:
            return
        fitting, named = layer_endings(edit.layer, list(self.editor.viewer.layers)), set()
        for ending, name in FORMAT_NAMES.items():
            if name not in named and (ending in fitting or ending.endswith(".dcm")):
                named.add(name)
                text = f"{name}…" if ending in fitting else f"{name} (needs the scan in DICOM)"
                _add(menu, text, partial(self.editor.save, ending)).setEnabled(ending in fitting)

    def _show_band(self) -> None:
        band = self.editor.tools.band
        self.band.setVisible(band is not None)
        self.band_text.say(f"{band.title} {band.low:.4g} to {band.high:.4g}" if band else "")
        if band:
            with QSignalBlocker(self.band):
                if band.image is not self._range_image:
                    ends = float(np.nanmin(band.image)), float(np.nanmax(band.image))
                    self.band.setRange(*np.nan_to_num(ends).tolist())
                self.band.setValue((band.low, band.high))
        self._range_image = band.image if band else None

    def _pick(self) -> None:
        layer = self.layer.layer
        layer.visible = True
        self.editor.viewer.layers.selection.active = layer
        if self.editor.edit is None or self.editor.edit.layer is not layer:
            self.editor.open(layer)
        self.editor.display.focus()

    @property
    def _backup(self) -> Backup | None:
        """Work on the scan of the labels in view or, if there are none, any work."""
        edit, backups = self.editor.edit, self.editor.store.backups
        return next((each for each in backups if not edit or each.is_on_scan_of(edit)), None)

    def _recover(self) -> None:
        if backup := self._backup:
            self._start([], *recover(self.editor, backup))

    def _discard(self) -> None:
        if backup := self._backup:
            self.editor.store.drop(backup)


def _add(menu: QMenu, text: str, call: Callable[[], object], *, marked: bool = False) -> Any:
    """A menu's entry. An ampersand in a user's name for a label stays one."""
    entry: Any = menu.addAction(text.replace("&", "&&") + "  ✓" * marked)
    entry.triggered.connect(lambda: call())
    return entry
