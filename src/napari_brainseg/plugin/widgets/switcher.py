"""All the widgets in one dock, under rows of tabs whose titles are never cut short."""

from collections.abc import Iterator, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

from napari.utils.notifications import show_error
from qtpy.QtWidgets import QButtonGroup, QGridLayout, QStackedWidget, QVBoxLayout, QWidget

from napari_brainseg.plugin.widgets.controls import TOGGLE_STYLE, button
from napari_brainseg.plugin.widgets.runner import Background

_TABS_IN_A_ROW = 5


class Switcher(QWidget):
    """Gives each widget by its title, and builds it when it is first wanted.

    `classes` holds each one's tooltip, and its class as ``module:name``.
    """

    def __init__(self, viewer: Any, classes: Mapping[str, tuple[str, str]]) -> None:
        super().__init__()
        self._viewer, self._classes, self._built = viewer, classes, dict[str, QWidget]()
        self._importer = Background(self)
        self._importer.failed.connect(show_error)
        self._stack, self._group = QStackedWidget(), QButtonGroup(self)
        self.tabs = {
            title: button(title, tip, partial(self._on_click, title))
            for title, (tip, _) in classes.items()
        }
        grid = QGridLayout()
        grid.setSpacing(2)
        for at, tab in enumerate(self.tabs.values()):
            tab.setCheckable(True)
            tab.setStyleSheet(TOGGLE_STYLE)
            self._group.addButton(tab)
            grid.addWidget(tab, *divmod(at, _TABS_IN_A_ROW))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 0, 2, 0)
        layout.setSpacing(4)
        layout.addLayout(grid)
        layout.addWidget(self._stack, 1)

    def __iter__(self) -> Iterator[str]:
        return iter(self._classes)

    def __getitem__(self, title: str) -> Any:
        if title not in self._built:
            self._built[title] = resolve_name(self._classes[title][1])(self._viewer)
            self._stack.addWidget(self._built[title])
        return self._built[title]

    def bring_forward(self, title: str) -> Any:
        self._importer.cancel()
        self._stack.setCurrentWidget(widget := self[title])
        self.tabs[title].setChecked(True)
        return widget

    def _on_click(self, title: str, *_: object) -> None:
        if title in self._built:
            self.bring_forward(title)
        else:
            load = partial(resolve_name, self._classes[title][1])
            self._importer.start(load, lambda _: self.bring_forward(title))

    def event(self, event: Any) -> bool:
        # napari closes a dock by taking its widget away from its parent.
        if event.type() == event.Type.ParentChange and self.parent() is None:
            self._importer.cancel()
            for widget in self._built.values():
                widget.close()
        return super().event(event)
