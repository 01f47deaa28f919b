"""A run as Python that repeats it, and as a recipe."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.api.recipe import Recipe
from napari_brainseg.api.scripts import Code, Script
from napari_brainseg.core.errors import InputError
from napari_brainseg.layers import placement
from napari_brainseg.layers.adding import LayerData
from napari_brainseg.layers.copying import checksum
from napari_brainseg.layers.reading import grid_in, grid_of, history_of
from napari_brainseg.plugin.api_calls import CompletedCall
from napari_brainseg.plugin.default_layers import plain_name
from napari_brainseg.plugin.inputs import Fingerprint, one_slice, read_keywords


class ScriptSource(NamedTuple):
    """How a script can read a layer without a viewer, while the layer is as it was opened.

    If the layer is one contrast of a scan that `whole` gives, `siblings` names them all.
    """

    source: Path | Code
    name: str
    voxels: Hashable
    whole: Code | None = None
    siblings: tuple[str, ...] = ()


def with_origin(layer: LayerData, source: Path | Code, **whole: Any) -> LayerData:
    origin = ScriptSource(source, layer.keywords["name"], checksum(layer.data), **whole)
    return layer.with_keywords(metadata=layer.keywords["metadata"] | {"origin": origin})


def script_of(completed: CompletedCall, painted: NDArray[Any] | None = None) -> str:
    """Python that leaves the run's outcome in `result`, with the user's `painted` changes to it.

    It names the files if the layers are as they were opened, and otherwise the layers.
    """
    call, script = completed.call, Script()
    origins = {role: _origin(completed, role) for role in call.sources}
    known = {role: origin for role, origin in origins.items() if origin}
    standalone = len(known) == len(origins)
    script.read(_from_origins(known) if standalone else _from_viewer(completed))
    if completed.cut:
        script.statements += [
            f"from {one_slice.__module__} import one_slice",
            f"scan = one_slice(scan, axis={completed.cut[0]}, index={completed.cut[1]})",
        ]

    def stored(array: NDArray[Any]) -> str:
        """An array of the layer's shape, in the axes of the scan that the script reads."""
        in_file = completed.scan.grid.stored if standalone else None
        return script.source(in_file[1](array) if in_file else array)

    for role, given in completed.given.items():
        said = stored(given) if isinstance(given, np.ndarray) else script.source(given)
        script.statements.append(f"{role} = {said}")
    script.statements += Recipe.from_history(completed.output.history[-1:]).calls(completed.given)
    if painted is not None and hasattr(completed.output, "labels"):
        changes = np.where(painted == completed.output.labels, -1, painted.astype(np.int32))
        script.statements += [
            f"by_hand = {stored(changes.astype(np.min_scalar_type(-int(painted.max()) - 1)))}",
            "result.labels[by_hand >= 0] = by_hand[by_hand >= 0]",
        ]
    script.statements.append(
        "# Now result.add_to(viewer) shows it, and result.save(path) saves it."
    )
    return str(script)


def _origin(completed: CompletedCall, role: str) -> ScriptSource | None:
    layer = completed.call.sources[role]
    origin, opened = layer.metadata.get("origin"), grid_in(layer.metadata)
    if not isinstance(origin, ScriptSource) or opened is None:
        return None
    places = placement.placement_of(opened), placement.placement_of(grid_of(layer))
    # A name can state the contrast, so another name may be read differently.
    same = plain_name(layer).startswith(origin.name) and placement.coincide(*places)
    return origin if same and origin.voxels == completed.reading.fingerprints[role].voxels else None


def _from_origins(origins: Mapping[str, ScriptSource]) -> Any:
    first = next(iter(origins.values()))
    names = tuple(origin.name for origin in origins.values())
    in_their_roles = all(origin.name.endswith(f" {role}") for role, origin in origins.items())
    if first.whole and names == first.siblings and in_their_roles:
        return first.whole
    return read_keywords({role: origin.source for role, origin in origins.items()})


def _from_viewer(completed: CompletedCall) -> Any:
    for role, layer in completed.call.sources.items():
        if Fingerprint.of(layer) != completed.reading.fingerprints[role]:
            raise InputError(f"{layer.name!r} has changed since the run. Run again, then copy.")
    return read_keywords(completed.call.sources)


def save_recipe(completed: CompletedCall, path: Path) -> None:
    """Save every step from the opened files to the run's outcome."""
    histories = [history_of(layer) for layer in completed.call.sources.values()]
    if any(history != histories[0] for history in histories):
        raise InputError(
            "A recipe treats every contrast alike, but these layers were prepared differently. "
            "Prepare them alike, or use Copy as script."
        )
    Recipe.from_history(completed.output.history).save(path, overwrite=True)
