"""A tick box that adds optional layers beside a widget's last result."""

from collections.abc import Callable, Iterator

from qtpy.QtWidgets import QCheckBox

from napari_brainseg.api.result import Result
from napari_brainseg.layers.adding import LayerData
from napari_brainseg.plugin.outputs import Key
from napari_brainseg.plugin.widgets.controls import KEYBOARD_ONLY
from napari_brainseg.plugin.widgets.export import Export
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.runner import Background


class OptionalLayers(QCheckBox):
    """`build` gives the layers for the result in `export`, each with the end of its name.

    Unticking only hides a single layer, which is kept up to date, as napari is slow to remove one.
    """

    def __init__(
        self,
        text: str,
        tip: str,
        build: Callable[[Result], Iterator[tuple[str, LayerData]]],
        panel: Panel,
        export: Export,
    ) -> None:
        super().__init__(text)
        self.setToolTip(tip)
        self.setFocusPolicy(KEYBOARD_ONLY)
        self._build, self._export = build, export
        self._outputs, self._runner = panel.outputs, panel.runner
        self._background = Background(self)
        self._background.failed.connect(panel.runner.error.say)
        panel.superseded.connect(self._background.cancel)
        self.toggled.connect(self._on_toggle)

    @property
    def _keys(self) -> list[Key]:
        return [key for key in self._outputs.keys if key[0] is self._build]

    def _on_toggle(self, ticked: bool) -> None:
        self._runner.stage.say("")
        if len(keys := self._keys) == 1:
            self._outputs.get(keys[0]).visible = ticked
        self.refresh()

    def refresh(self) -> None:
        """Bring the layers up to date with the last result."""
        completed, beside, build = self._export.completed, self._export.layer, self._build
        if completed is None:
            return
        group, ticked, old = (build, beside.unique_id), self.isChecked(), self._keys
        building = ticked or [key[:2] for key in old] == [group]

        def place(built: dict[str, LayerData]) -> Iterator[None]:
            titles = [title for title in built if ticked or (*group, title) in old]
            self._outputs.remove(*(key for key in old if key[:2] != group or key[2] not in titles))
            yield
            layers = self._outputs.viewer.layers
            selected = layers.selection.active
            for title in titles:
                layer = built[title].with_keywords(name=f"{beside.name} {title}")
                layer = layer if ticked else layer.with_keywords(visible=False)
                self._outputs.place((*group, title), layer, inputs=completed.call.layers)
                if selected in layers:
                    layers.selection.active = selected
                yield
            if ticked and not built:
                self._runner.stage.say("This method does not give every layer that is ticked.")

        if ticked or old:
            self._background.start(lambda: dict(build(completed.output)) if building else {}, place)
        else:
            self._background.cancel()
