"""From the chosen layers to the scan that the API takes."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import napari_brainseg as bs
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.core.progress import announce
from napari_brainseg.layers import placement
from napari_brainseg.layers.copying import checksum
from napari_brainseg.layers.reading import from_layer, grid_of

# Layers by contrast, or by any other key where the contrast is not stated.
Sources: TypeAlias = Mapping[str, Any]


class Fingerprint(NamedTuple):
    """Changes when a layer's voxels or geometry do."""

    voxels: Hashable
    geometry: Hashable

    @classmethod
    def of(cls, layer: Any) -> "Fingerprint":
        grid = grid_of(layer)
        matrix = placement.matrix_of(placement.placement_of(grid))
        return cls(checksum(layer.data), (matrix.tobytes(), grid.affine.tobytes(), grid.sized))


def read_keywords(sources: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords with which `read` takes these sources."""
    named = {role: source for role, source in sources.items() if role in CONTRASTS}
    unnamed = [source for role, source in sources.items() if role not in CONTRASTS]
    return {"source": unnamed if len(unnamed) > 1 else unnamed[0], **named} if unnamed else named


class Reading(NamedTuple):
    """A scan, and the state of each layer that it was read from."""

    scan: Scan
    fingerprints: Mapping[str, Fingerprint]


class ScanCache:
    """Gives the same `Scan` while its layers are unchanged, so that it keeps its registration."""

    def __init__(self) -> None:
        self._kept: tuple[Hashable, Reading, list[Any]] | None = None

    def read(self, sources: Sources) -> Reading:
        if not sources:
            raise InputError("No image is chosen. Open a scan, and choose its layer above.")
        prints = {role: Fingerprint.of(layer) for role, layer in sources.items()}
        key = tuple((role, id(layer), layer.name, prints[role]) for role, layer in sources.items())
        if (kept := self._kept) is None or kept[0] != key:
            kept = self._kept = None  # Free the old scan before the new one is read.
            announce("Reading the layers")
            # These are held so that no other object can take over their identity.
            held = [(layer, layer.data) for layer in sources.values()]
            kept = self._kept = key, Reading(bs.read(**read_keywords(sources)), prints), held
        return kept[1]

    def clear(self) -> None:
        self._kept = None


def one_slice(scan: Scan, axis: int, index: int) -> Scan:
    """One slice of a volume, which lies where the viewer shows it.

    Parameters
    ----------
    scan : Scan
    axis, index : int
        Counted as in the layer that shows the scan.
    """
    images = {
        name: placement.to_viewer(scan.grid, image).take([index], axis)
        for name, image in scan.images.items()
    }
    grid = placement.sliced(scan.grid, axis, index)
    return replace(scan, images=images, maps={}, grid=grid, name=f"{scan.name} slice {index}")


def result_from_layer(layer: Any) -> Result:
    """The labels that `Result.add_to` added, as they are now, with any painting."""
    image = from_layer(layer)
    return Result(
        image.array,
        image.grid,
        layer.metadata["kind"],
        layer.metadata["names"],
        name=image.name,
        notes=image.notes,
        history=image.history,
        paths=image.paths,
    )
