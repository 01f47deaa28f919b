"""The writers. napari's dialog has already asked before a file is replaced."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from napari_brainseg.core.errors import InputError
from napari_brainseg.files.writing import write_images, write_labels
from napari_brainseg.layers.reading import LayerImage, from_layer_data, grid_in, grids_in


def save_labels(path: str, data: Any, state: Mapping[str, Any]) -> list[str]:
    """napari's hook for a Labels layer."""
    return _hook(path, data, state, "labels")


def save_image(path: str, data: Any, state: Mapping[str, Any]) -> list[str]:
    """napari's hook for an Image layer."""
    return _hook(path, data, state, "image")


def _hook(path: str, data: Any, state: Mapping[str, Any], kind: str) -> list[str]:
    try:
        save(path, data, state, kind)
    except InputError as error:
        # napari takes any ValueError to mean that there is no writer, and drops its message.
        raise OSError(str(error)) from error
    return [path]


def save(path: str | Path, data: Any, state: Mapping[str, Any], kind: str) -> None:
    """Save a layer's data tuple on the grid of the file that the layer lies on."""
    if state.get("rgb"):
        raise InputError(f"{state['name']!r} is in colour. Save it with napari's own writer.")
    image = _with_neighbours(data, state)
    if kind == "labels":
        names = state["metadata"].get("names") if grid_in(state["metadata"]) else None
        write_labels(path, image.array, image.grid, names=names, overwrite=True, inputs=image.paths)
        return
    volumes = image.array.reshape(-1, *image.grid.shape)
    images = {f"{image.name} {number}": volume for number, volume in enumerate(volumes, 1)}
    write_images(path, images, image.grid, overwrite=True, inputs=image.paths)


def _with_neighbours(data: Any, state: Mapping[str, Any]) -> LayerImage:
    """A layer drawn by hand takes the grid of the scan below it, and never replaces that scan."""
    from napari import current_viewer

    layers: Iterable[Any] = list(viewer.layers) if (viewer := current_viewer()) else []
    image = from_layer_data(data, state, grids_in(layers))
    scans = [layer.metadata.get("paths", ()) for layer in layers if grid_in(layer.metadata)]
    return image._replace(paths=(*image.paths, *(path for paths in scans for path in paths)))
