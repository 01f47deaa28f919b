"""Asking for a label's name and colour, and what it counts as."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QDialog, QDialogButtonBox, QWidget

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.label_names import BACKGROUND, COUNTS_AS, split_name
from napari_brainseg.core.evaluate.regions import is_named, part_of
from napari_brainseg.files.legend import Legend, display_name
from napari_brainseg.plugin.editing.naming import LONGEST_NAME, parts_of, unused
from napari_brainseg.plugin.widgets.controls import (
    RED,
    Dropdown,
    Form,
    Text,
    TextField,
    button,
    capitalised,
    stack,
    swatch,
)
from napari_brainseg.plugin.widgets.editor.commands import Commands
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.editor.tools import Tools

_BUTTONS = QDialogButtonBox.StandardButton


class LabelDialog(QDialog):
    """For one value of a `legend`, or for a new one that is given a `colour`."""

    def __init__(
        self, parent: QWidget | None, commands: Commands, legend: Legend, value: int, colour: str
    ) -> None:
        super().__init__(parent)
        self._commands, self._kind, self._value = commands, legend.kind, value
        self._parts, name = parts_of(legend.kind), legend.names.get(value, "")
        self.setWindowTitle(f"{'Label' if name else 'New label'} {value}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(380)
        self.name = TextField("Such as Haemorrhage", "It is measured and saved under this name.")
        self.name.setMaxLength(max(LONGEST_NAME, len(name)))
        self.colour = button("", "Choose another colour.", self._ask_colour)
        self.colour.setAutoDefault(False)
        self.part = Dropdown(map(_in_words, self._parts), "Which volumes it is added to.")
        self.error = Text(accent=RED)
        self.set_colour(colour)
        self._follow_name(name)
        self.name.setText(split_name(display_name(name))[0])
        self.name.selectAll()
        if not is_named(name):  # A label that has a meaning keeps it under any new name.
            self.name.textEdited.connect(self._follow_name)
            self.part.activated.connect(lambda: self.name.blockSignals(True))

        self.buttons = QDialogButtonBox(_BUTTONS.Ok | _BUTTONS.Cancel)
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)
        self.remove = button("Remove label", "Clear its voxels, and drop its name.", self._remove)
        self.remove.setAutoDefault(False)
        if name:
            self.buttons.addButton(self.remove, QDialogButtonBox.ButtonRole.ResetRole)
        form = Form(("Name", self.name), ("Colour", self.colour))
        if self._parts:
            form.add("Counts as", self.part)
        stack(self, form, self.error, self.buttons).setContentsMargins(12, 12, 12, 12)
        self.name.setFocus()

    def _follow_name(self, name: str) -> None:
        if self._kind and self._parts:
            self.part.setCurrentIndex(self._parts.index(part_of(self._kind, name)))

    def set_colour(self, colour: str) -> None:
        self.colour.setText(colour)
        self.colour.setIcon(swatch(colour))

    def _ask_colour(self) -> None:
        if (chosen := QColorDialog.getColor(QColor(self.colour.text()), self)).isValid():
            self.set_colour(chosen.name())

    def accept(self) -> None:
        part = self._parts[self.part.currentIndex()] if self._parts else None
        try:
            self._commands.name_label(self._value, self.name.text(), self.colour.text(), part)
        except InputError as error:
            self.error.say(str(error))
        else:
            super().accept()

    def _remove(self) -> None:
        try:
            self._commands.remove_label(self._value)
        except InputError as error:
            self.error.say(str(error))
        else:
            self.reject()


def _in_words(part: str) -> str:
    return (
        "Nothing else: measured by itself" if part == BACKGROUND else capitalised(COUNTS_AS[part])
    )


def ask_about_label(
    state: EditorState, tools: Tools, commands: Commands, *, new: bool = False
) -> None:
    """Open the dialog for the chosen label, or for a `new` one."""
    if (edit := state.edit) is None:
        return
    legend, value = tools.offer, tools.label
    try:
        value, colour = (
            unused(legend, edit.layer.data.dtype) if new else (value, legend.colours[value])
        )
    except InputError as error:
        state.say(str(error))
    else:
        LabelDialog(next(iter(state.panels.values())), commands, legend, value, colour).open()
