"""The editor's controls, which several panels show alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QGridLayout,
    QLayout,
    QPushButton,
    QSpinBox,
    QWidget,
)
from superqt import QDoubleRangeSlider

from napari_brainseg.measures.sizes import confidence_in_words
from napari_brainseg.plugin.editing.backups import Backup
from napari_brainseg.plugin.editing.brushes import ADD, BORDER, DRAWING, ERASE, LOOK, REMOVE, Tool
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, is_editable
from napari_brainseg.plugin.editing.lesions import SizeLine
from napari_brainseg.plugin.widgets.choosers import LayerChooser
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    HEADLINE,
    ITALIC,
    RED,
    TOGGLE_STYLE,
    CompactList,
    Text,
    button,
    row,
    stack,
    swatch,
    with_swatch,
)
from napari_brainseg.plugin.widgets.editor.editor import Editor
from napari_brainseg.plugin.widgets.editor.recovery import recover
from napari_brainseg.plugin.widgets.editor.tools import BRUSH_MM

_TOOLS = {"Look": LOOK, "Add": ADD, "Remove": REMOVE, "Border": BORDER, "Erase": ERASE}
_SWITCHES = ("Hide", "Edge", "3D", "3 planes", "Side by side", "Within range")
_PLAIN = ("Contrast", "Plane", "Fill between", "Undo", "Redo", "Save", "as…", "Next", "Delete")
_MOST_BRUSHES, _BRUSHES_IN_A_ROW, _LONGEST_NAME = 9, 3, 18
_LESION_ROWS = 3


def _column(owner: QWidget, *parts: QWidget | QLayout) -> None:
    stack(owner, *parts).setSpacing(3)


class EditorControls(QWidget):
    """The sizes, lesions, views and tools of the layer that is being edited.

    `buttons` are keyed by their action's text, and `brushes` by their label. `start` runs
    work in the background, as `Panel.start` does.
    """

    def __init__(self, editor: Editor, start: Callable[..., None]) -> None:
        super().__init__()
        self.editor, self._start, actions = editor, start, editor.actions
        self.buttons = {
            text: actions[text].button(checkable=text not in _PLAIN)
            for text in (*_TOOLS, *_SWITCHES, *_PLAIN)
        }
        self.brushes: dict[int, QPushButton] = {}
        self.layer = LayerChooser(is_editable, "The labels that are being edited.", optional=False)
        self.headline = Text(HEADLINE)
        self.regions, self.confidence, self.saved = Text(), Text(), Text(ITALIC)
        self.saved.setWordWrap(False)
        self.saved.setFixedWidth(self.fontMetrics().horizontalAdvance("unchanged") + 12)
        self.regions.setTextFormat(Qt.TextFormat.RichText)
        self.doubts, self.message = Text(accent=AMBER), Text(accent=RED)
        self.lesions = CompactList(
            "Click a lesion to jump to it, or the specks to visit each in turn."
        )
        self.width_mm = QSpinBox()
        self.width_mm.setRange(*BRUSH_MM)
        self.width_mm.setSuffix(" mm")
        self.width_mm.setToolTip("The brush's width. ([ and ])")
        self.width_mm.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.band = QDoubleRangeSlider(Qt.Orientation.Horizontal)
        self.band.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.band_text, self.backup_text = Text(), Text(accent=AMBER)
        self.band_text.setWordWrap(False)
        self.band_text.setMinimumWidth(130)
        self.recover = button("Recover", "Open that work again.", self._recover)
        self.discard = button("Discard", "Delete that work for good.", self._discard)
        self._brush_grid = QGridLayout()
        self._brush_grid.setSpacing(4)
        self._offered: Any = None
        self._listed: Any = None
        self._range_image: Any = None

        self.layer.picked.connect(self._pick)
        self.lesions.itemClicked.connect(self._jump)
        self.width_mm.valueChanged.connect(editor.tools.resize)
        self.band.valueChanged.connect(editor.tools.set_band)
        editor.state.changed.connect(self.refresh)
        editor.display.moved.connect(self._show_lesion)

        def line(*texts: str) -> QLayout:
            return row(*map(self.buttons.__getitem__, texts))

        top = row(self.layer, self.saved, self.buttons["Save"], self.buttons["as…"])
        self._lesion_box, self._backup_box, self.body = QWidget(), QWidget(), QWidget()
        beside = QWidget()
        _column(beside, self.buttons["Next"], self.buttons["Delete"])
        self._lesion_box.setLayout(row(self.lesions, beside))
        _column(self._backup_box, self.backup_text, row(self.recover, self.discard))
        _column(
            self.body,
            top,
            self.headline,
            line("Look", "Add", "Remove", "Border", "Erase"),
            self._brush_grid,
            row(self.width_mm, *map(self.buttons.__getitem__, ("Within range", "Fill between"))),
            row(self.band_text, self.band),
            line("Undo", "Redo", "Hide", "Edge", "3D"),
            line("Contrast", "Side by side", "Plane", "3 planes"),
            # What changes in height comes last, so that no button moves under the pointer.
            self.message,
            self.doubts,
            self._lesion_box,
            self.regions,
            self.confidence,
        )
        _column(self, self._backup_box, self.body)
        self.setStyleSheet(TOGGLE_STYLE)
        self.refresh()

    def refresh(self) -> None:
        editor, edit = self.editor, self.editor.edit
        self.message.say(editor.state.message)
        self.backup_text.say(str(backup) if (backup := self._backup) else "")
        self._backup_box.setVisible(backup is not None)
        self.body.setVisible(edit is not None)
        if edit is not None:
            self.layer.refresh(editor.viewer.layers)
            self.layer.choose(edit.layer)
            self._show_measures(edit)
            self._show_tools(edit)
            self._show_band()

    def _show_measures(self, edit: EditedLayer) -> None:
        measures, result = self.editor.lesions.measures, edit.result
        self.buttons["Save"].setText("Save" if edit.path else "Save…")
        state = "unsaved" if edit.unsaved else "saved" if edit.path_stamp else "unchanged"
        self.saved.say("working…" if self.editor.tools.queue else state)
        self.saved.setToolTip(str(edit.path or ""))
        self.headline.say(measures.summary.headline if measures else "…")
        lines = measures.summary.lines if measures else []
        self.regions.say("<br>".join(_markup(line, edit.layer) for line in lines))
        # The confidence holds only for the outline before any correction.
        if result is None or result.confidence is None:
            self.confidence.say("")
        else:
            empty = measures is not None and not measures.values
            said = confidence_in_words(result.confidence, empty=empty)
            self.confidence.say("Corrected by hand." if edit.touched else said)
        self.doubts.say(result.doubts if result else ())
        if measures is not self._listed:
            self._listed, lesions = measures, measures.lesions if measures else []
            self.lesions.clear()
            self.lesions.addItems([each.title for each in lesions])
            self.lesions.setFixedHeight(_LESION_ROWS * self.lesions.fontMetrics().height() + 8)
            self._lesion_box.setVisible(bool(measures and measures.listed))
        self._show_lesion()

    def _jump(self, item: Any) -> None:
        self.editor.display.go_to_lesion(self.lesions.row(item))

    def _show_lesion(self) -> None:
        index = self.editor.lesions.current
        self.lesions.setCurrentRow(-1 if index is None else index)

    def _show_tools(self, edit: EditedLayer) -> None:
        editor, display, buttons = self.editor, self.editor.display, self.buttons
        names = dict(list(editor.tools.brushes.items())[:_MOST_BRUSHES])
        offered = {value: (name, _colour_of(value, edit.layer)) for value, name in names.items()}
        if offered != self._offered:
            self._offer_brushes(offered)
            self._offered = offered
        for text, tool in _TOOLS.items():
            buttons[text].setChecked(editor.tools.current == tool and edit.layer.mode == "pan_zoom")
        for value, brush in self.brushes.items():
            in_napari = (
                edit.layer.mode in DRAWING - {"erase"} and edit.layer.selected_label == value
            )
            brush.setChecked(in_napari or editor.tools.current == Tool("paint", value))
        on = (
            not edit.layer.visible,
            edit.layer.contour > 0,
            editor.viewer.dims.ndisplay == 3,
            display.three_planes,
            display.side_by_side,
            editor.tools.band is not None,
        )
        for text, checked in zip(_SWITCHES, on, strict=True):
            buttons[text].setChecked(checked)
        volume = edit.layer.ndim == 3 and not edit.grid.slice_shape
        needs = {
            ("3D", "Plane", "3 planes", "Fill between"): volume,
            ("Contrast", "Side by side"): len(display.images) > 1,
            ("Within range",): bool(display.images),
            ("Border",): len(names) > 1,
        }
        for texts, met in needs.items():
            for text in texts:
                buttons[text].setEnabled(met)
        with QSignalBlocker(self.width_mm):
            self.width_mm.setValue(editor.tools.size_mm)

    def _offer_brushes(self, offered: dict[int, tuple[str, str]]) -> None:
        for old in self.brushes.values():
            self._brush_grid.removeWidget(old)
            old.hide()
            old.deleteLater()
        self.brushes = {}
        for at, (value, (name, colour)) in enumerate(offered.items()):
            action = self.editor.actions[f"Brush {at + 1}"]
            text = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
            text = (text[:1].upper() + text[1:]).replace("&", "&&")
            brush = self.brushes[value] = action._replace(text=text).button(checkable=True)
            brush.setIcon(swatch(colour))
            self._brush_grid.addWidget(brush, *divmod(at, _BRUSHES_IN_A_ROW))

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


def _colour_of(label: int, layer: Any) -> str:
    return QColor.fromRgbF(*map(float, layer.get_color(label)[:3])).name()


def _markup(line: SizeLine, layer: Any) -> str:
    colour = _colour_of(line.label, layer) if line.label else "transparent"
    return with_swatch(line.text, colour)
