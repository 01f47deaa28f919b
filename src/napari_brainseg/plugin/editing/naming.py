"""Adding, naming and colouring labels."""

from collections.abc import Collection
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.label_names import (
    BACKGROUND,
    CAVITY,
    COUNTS_AS,
    part_named,
    split_name,
)
from napari_brainseg.core.evaluate.regions import (
    CAVITY_NAME,
    CAVITY_VALUE,
    is_named,
    kind_named,
    part_of,
)
from napari_brainseg.core.head import Kind
from napari_brainseg.files.legend import Legend, hex_of
from napari_brainseg.layers.adding import LayerData, with_legend
from napari_brainseg.layers.reading import LEGEND, grid_in
from napari_brainseg.render.colours import PART_COLOURS, colour_number

# DICOM holds 64 bytes of a name, which may have to say what the label counts as too.
LONGEST_NAME = 40


def parts_of(kind: Kind | None) -> list[str]:
    """What a label can count as, the last being no part. Empty if the kind has no parts."""
    parts = [part for part in COUNTS_AS if kind and part_of(kind, part) == part]
    return parts if len(parts) > 1 else []


def offered(legend: Legend, values: Collection[int]) -> Legend:
    """A legend for all that can be painted: the `values` that are present, and a cavity."""
    full = legend.covering(values or legend.names or [1])
    if legend.kind != "tumour" or CAVITY in (part_of("tumour", x) for x in full.names.values()):
        return full
    value = next(each for each in count(CAVITY_VALUE) if each not in full.names)
    return _with(full, value, CAVITY_NAME, PART_COLOURS[CAVITY])


def unused(legend: Legend, dtype: Any) -> tuple[int, str]:
    """A value and a colour for a new label. In a tumour, the first four keep their meanings."""
    first = CAVITY_VALUE + 1 if legend.kind == "tumour" else 1
    value = next(each for each in count(first) if each not in legend.names)
    if value > np.iinfo(dtype).max:
        raise InputError(f"This layer holds at most {np.iinfo(dtype).max} labels. Remove one.")
    return value, next(x for x in map(colour_number, count(1)) if x not in legend.colours.values())


def with_label(legend: Legend, value: int, name: str, colour: str, part: str | None) -> Legend:
    """Name and colour a value. If its name does not say the `part` it counts as, brackets do."""
    if not (name := " ".join(split_name(name.strip())[0].split())):
        raise InputError("Give the label a name.")
    if legend.kind and part and not (is_named(name) and part_of(legend.kind, name) == part):
        name = f"{name} ({COUNTS_AS[part]})"
    if name.casefold() in (x.casefold() for other, x in legend.names.items() if other != value):
        raise InputError(f"Another label is called {name}. Choose another name.")
    named = _with(legend, value, name, colour)
    _check_has_part(named)
    if named.kind is None and all(map(is_named, named.names.values())):
        usual = {each: part for each, x in named.names.items() if (part := part_named(x))}
        return replace(named, kind=kind_named(usual))
    return named


def without_label(legend: Legend, value: int) -> Legend:
    names = {each: name for each, name in legend.names.items() if each != value}
    if not names:
        raise InputError("The only label cannot be removed.")
    left = replace(legend, names=names, colours={each: legend.colours[each] for each in names})
    _check_has_part(left)
    return left


def _check_has_part(legend: Legend) -> None:
    """With no part left, the other labels would be taken for the lesion."""
    kind, names = legend.kind, legend.names.values()
    if kind and parts_of(kind) and {part_of(kind, x) for x in names} <= {BACKGROUND, CAVITY}:
        raise InputError(f"At least one label must count as part of the {kind}.")


def _with(legend: Legend, value: int, name: str, colour: str) -> Legend:
    names = dict(sorted({**legend.names, value: name}.items()))
    return replace(legend, names=names, colours={**legend.colours, value: colour})


def colour_in(layer: Any, value: int) -> str:
    """A label's colour as ``#rrggbb``, even while napari shows only another."""
    colormap = layer.colormap
    if colormap.use_selection:
        colormap = colormap.model_copy(update={"use_selection": False})
    return hex_of(255 * np.ravel(colormap.map(np.array([value], layer.data.dtype)))[:3])


def show_legend(layer: Any, legend: Legend) -> None:
    """Give a Labels layer these names and colours, which are then measured and saved with it."""
    if grid_in(layer.metadata):
        layer.metadata.update(vars(legend))
    else:
        layer.metadata[LEGEND] = legend
    styled = with_legend(LayerData(layer.data, {}, "labels"), legend.names, legend.colours)
    layer.features, layer.colormap = (styled.keywords[key] for key in ("features", "colormap"))
