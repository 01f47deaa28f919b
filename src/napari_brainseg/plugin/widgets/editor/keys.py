"""Keys, which are bound through napari and given back as they were found."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from napari.settings import get_settings
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QAbstractItemView, QApplication, QPushButton

from napari_brainseg.plugin.widgets.controls import button

_MOUSE = "wheel: slices; Ctrl+wheel: zoom; Shift+click: crosshair; Space: pan"
_NAPARIS = {"paint": "brush", "erase": "eraser", "fill": "fill", "picker": "pick"}


class Action(NamedTuple):
    """What a button and its key do. Unless it `repeats`, a held key acts once."""

    text: str
    key: str
    tip: str
    call: Callable[[], object]
    repeats: bool = False
    release: Callable[[], object] | None = None

    @property
    def tooltip(self) -> str:
        shown = QKeySequence(self.key).toString(QKeySequence.SequenceFormat.NativeText)
        return f"{self.tip} ({shown})" if self.key else self.tip

    def button(self, *, checkable: bool = False) -> QPushButton:
        made = button(self.text, self.tooltip, lambda: self.call())
        made.setCheckable(checkable)
        return made


class Keys:
    """Actions on a viewer, and on the layers whose own keys would otherwise come first."""

    def __init__(self, actions: Iterable[Action]) -> None:
        self._functions = {each.key: _function_for(each) for each in actions if each.key}
        self._earlier: dict[Any, dict[str, Any]] = {}

    def bind(self, owners: Collection[Any]) -> None:
        """Bind to these, and to no others."""
        for owner in self._earlier.keys() - set(owners):
            for key, function in self._earlier.pop(owner).items():
                owner.bind_key(key, function, overwrite=True)
        for owner in set(owners) - self._earlier.keys():
            self._earlier[owner] = {key: owner.bind_key(key, None) for key in self._functions}
            for key, function in self._functions.items():
                owner.bind_key(key, function)


class StatusHelp:
    """Replaces napari's help in the status bar, which names keys that are now the editor's."""

    def __init__(self, viewer: Any, actions: Iterable[Action]) -> None:
        self._viewer, self._earlier = viewer, dict[Any, str]()
        taken, shortcuts = {each.key for each in actions}, get_settings().shortcuts.shortcuts
        tools = []
        for mode, name in _NAPARIS.items():
            keys = map(str, shortcuts.get(f"napari:activate_labels_{mode}_mode", ()))
            tools += [f"{key}: {name}" for key in keys if key not in taken][:1]
        self._for_labels = "; ".join([_MOUSE, *tools, "Q: look"])

    def show(self, layers: Collection[Any]) -> None:
        """Show it for these layers, and give napari's own back to any others."""
        texts = {each: self._earlier.pop(each) for each in self._earlier.keys() - set(layers)}
        for layer in layers:
            texts[layer] = self._for_labels if hasattr(layer, "selected_label") else _MOUSE
            if layer.help != texts[layer]:
                self._earlier[layer] = layer.help
        for layer, text in texts.items():
            layer.help = text
            if layer == self._viewer.layers.selection.active:
                self._viewer.help = text


def _function_for(action: Action) -> Callable[[Any], Any]:
    def repeating(_: Any) -> None:
        action.call()

    # napari ignores a held key's repeats until a generator has ended.
    def once(_: Any) -> Iterator[None]:
        # napari's layer list removes a layer at this key, and then passes the key on.
        if action.key != "Delete" or not isinstance(QApplication.focusWidget(), QAbstractItemView):
            action.call()
        yield
        if action.release:
            action.release()

    return repeating if action.repeats else once
