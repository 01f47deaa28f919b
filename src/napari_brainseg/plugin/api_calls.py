"""One click of Run: a function of the API, called on layers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

import napari_brainseg as bs
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.grid import Grid
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.layers.placement import sliced, to_viewer
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.layers.viewing import Slider
from napari_brainseg.plugin.inputs import Reading, ScanCache, Sources, one_slice

_PAINTED_ROLES = ("mask", "strokes")


@dataclass(frozen=True, eq=False)
class ApiCall:
    """What a form asked for. It is filled in on the main thread and executed on another.

    Attributes
    ----------
    step : str
        The name of the API's function.
    sources : mapping of str to layer
    options : mapping
    inputs : mapping of str to layer or None
        The step's other images, such as ``mask``.
    slider : Slider, optional
        Limits a volume to the slice that it shows.
    """

    step: str
    sources: Sources
    options: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Any] = field(default_factory=dict)
    slider: Slider | None = None

    @property
    def layers(self) -> list[Any]:
        """Every layer that is read."""
        layers = (*self.sources.values(), *self.inputs.values())
        return [layer for layer in layers if layer is not None]

    @property
    def lead(self) -> Any:
        return next(iter(self.sources.values()))

    def with_options(self, **options: Any) -> "ApiCall":
        return replace(self, options={**self.options, **options})

    def execute(self, scans: ScanCache) -> "CompletedCall":
        reading = scans.read(self.sources)
        scan, cut = reading.scan, None
        if self.slider and scan.grid.slice_shape is None:
            cut = self.slider.axis, self.slider.index_in(scan.grid)
        # Masks and strokes are copied now, since the user may go on painting.
        given = {
            role: _labels(layer, scan.grid, role, cut) if role in _PAINTED_ROLES else layer
            for role, layer in self.inputs.items()
            if layer is not None
        }
        if cut:
            scan = one_slice(scan, *cut)
        output = getattr(bs, self.step)(scan, **given, **self.options)
        return CompletedCall(self, reading, cut, scan, given, output)


@dataclass(frozen=True, eq=False)
class CompletedCall:
    """What a call gave, with all that is needed to repeat it."""

    call: ApiCall
    reading: Reading
    cut: tuple[int, int] | None
    scan: Scan
    given: Mapping[str, Any]
    output: Any


def _labels(layer: Any, grid: Grid, role: str, cut: tuple[int, int] | None) -> NDArray[Any]:
    if cut and grid_of(layer).slice_shape:  # It was made from one slice itself.
        return labels_on(layer, sliced(grid, *cut), role=role)
    labels = labels_on(layer, grid, role=role)
    return to_viewer(grid, labels).take([cut[1]], cut[0]) if cut else labels
