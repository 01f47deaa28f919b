"""Forms built from the options that methods, filters and pipelines declare."""

import math
from collections.abc import Mapping
from typing import Any

from magicgui import widgets
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QSpinBox, QWidget

from napari_brainseg.api.preparation import SEED
from napari_brainseg.core.options import Option, Table, options_of
from napari_brainseg.plugin.widgets.controls import Dropdown, Form, caption, checkbox, row, stack

# magicgui's fields stop at 0 and about 1000 unless they are told otherwise.
_NO_LIMIT = 2**31 - 1
_UNSET = "auto"


def field_for(option: Option) -> Any:
    """A magicgui field that holds the option's default and allows all that it does."""
    if option.choices:
        unset = [(_UNSET, None)] * (option.default is None)
        choices = [*unset, *((choice, choice) for choice in option.choices)]
        return widgets.ComboBox(choices=choices, value=option.default)
    if option.kind is bool:
        return widgets.CheckBox(value=bool(option.default))
    if option.default is None or option.kind not in (int, float):
        # The API reads text, and says what is allowed if it cannot.
        line = widgets.LineEdit(value="" if option.default is None else str(option.default))
        line.native.setPlaceholderText(_UNSET)
        return line
    magnitude = math.floor(math.log10(abs(option.default) or 1))
    decimals = 0 if option.kind is int else max(2, 2 - magnitude)
    least = option.least if option.above is None else option.above + 10**-decimals
    number = widgets.SpinBox() if option.kind is int else widgets.FloatSpinBox()
    number.step = 1 if option.kind is int else 10.0 ** (magnitude - 1)
    if decimals:
        number.native.setDecimals(decimals)
    number.max = _NO_LIMIT if option.most is None else option.kind(option.most)
    number.min = -_NO_LIMIT if least is None else option.kind(least)
    number.value = option.default
    number.native.setKeyboardTracking(False)
    return number


class OptionsForm(Form):
    """One field for each option, with its help as the tooltip."""

    changed = Signal()

    def __init__(self, options: Mapping[str, Option]) -> None:
        super().__init__()
        self.fields = {name: field_for(option) for name, option in options.items()}
        self._untouched = {name: field.value for name, field in self.fields.items()}
        self._defaults = {name: option.default for name, option in options.items()}
        self._ours = [name for name, option in options.items() if option.ours]
        for name, field in self.fields.items():
            option = options[name]
            plain = option.choices or option.kind not in (int, float)
            field.tooltip = option.help if plain else f"{option.help}\nGive {option.allowed}."
            field.native.setMinimumWidth(1)
            field.changed.connect(self._emit_changed)
            self.add("Seed" if name == "rng" else name.replace("_", " ").capitalize(), field.native)

    def values(self) -> dict[str, Any]:
        """Each option's value. An untouched field gives its default, unrounded."""
        return {
            name: self._defaults[name] if field.value == self._untouched[name] else _given(field)
            for name, field in self.fields.items()
            if not (name in self._ours and self.fields["as_published"].value)
        }

    def _emit_changed(self) -> None:
        for name in self._ours:
            self.fields[name].enabled = not self.fields["as_published"].value
        self.changed.emit()


def _given(field: Any) -> Any:
    return (field.value.strip() or None) if isinstance(field.value, str) else field.value


class Pages(QWidget):
    """Shows one of several forms. Each is built when first shown, and keeps its values."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._forms: dict[str, OptionsForm] = {}
        self._shown = ""
        self._layout = stack(self)

    @property
    def form(self) -> OptionsForm:
        return self._forms[self._shown]

    def show_form(self, name: str, options: Mapping[str, Option]) -> None:
        if name not in self._forms:
            self._forms[name] = OptionsForm(options)
            self._forms[name].changed.connect(self.changed)
            self._layout.addWidget(self._forms[name])
        self._shown = name
        for each, form in self._forms.items():
            form.setVisible(each == name)
        self.changed.emit()


class Picker(Dropdown):
    """Chooses a table's entry. The owner lays out its `summary` and `options`."""

    def __init__(self, table: Table, default: str) -> None:
        super().__init__(table)
        self._table = table
        self.summary = caption()
        self.options = Pages()
        self.setCurrentText(default)
        self.currentIndexChanged.connect(self._follow)
        self._follow()

    def values(self) -> dict[str, Any]:
        return self.options.form.values()

    def changed_values(self) -> dict[str, Any]:
        """Those that are not the defaults, so that a run here resumes one of the command's."""
        options = self._table.options(self.currentText())
        return {name: x for name, x in self.values().items() if x != options[name].default}

    def _follow(self) -> None:
        name = self.currentText()
        self.summary.setText(self._table.summary(name))
        self.options.show_form(name, self._table.options(name))


class ClusterCount(QWidget):
    """The number of clusters: a number, "auto", or None for the method's default."""

    def __init__(self) -> None:
        super().__init__()
        self.setToolTip("By default the number of classes in the strokes, or the method's own.")
        # At its minimum, the box shows its special text.
        self.number = QSpinBox()
        self.number.setMinimum(1)
        self.number.setSpecialValueText("default")
        self.auto = checkbox("auto", "Find the number that fits best.")
        self.auto.toggled.connect(self.number.setDisabled)
        self.setLayout(layout := row(self.number, self.auto))
        layout.setStretch(0, 1)

    @property
    def value(self) -> int | str | None:
        if self.auto.isChecked():
            return "auto"
        return self.number.value() if self.number.value() > 1 else None


def shared_options(function: Any) -> OptionsForm:
    """The form for the options that a function of the API declares, and for its seed."""
    return OptionsForm({**options_of(function), SEED.name: SEED})
