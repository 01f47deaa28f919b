"""The writers. napari's dialog has already asked before a file is replaced."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.files.formats import ending_of
from napari_brainseg.files.legend import Legend
from napari_brainseg.files.scans.labels import LabelImage, labels_on
from napari_brainseg.files.writing import check_output, write_images, write_labels
from napari_brainseg.layers.reading import from_layer_data, grids_in, layer_paths, record_in

_TIFF = (".tif", ".tiff")


def save_labels(path: str, data: Any, state: Mapping[str, Any]) -> list[str]:
    """napari's hook for a Labels layer."""
    return _hook(path, data, state, "labels")


def save_image(path: str, data: Any, state: Mapping[str, Any]) -> list[str]:
    """napari's hook for an Image layer."""
    return _hook(path, data, state, "image")


def _hook(path: str, data: Any, state: Mapping[str, Any], kind: str) -> list[str]:
    # napari prefers these writers to its own, even for a photograph that has nothing to do with us.
    shared = _TIFF if kind == "labels" else (*_TIFF, ".png")
    try:
        if path.lower().endswith(shared) and not _is_ours(data, state):
            from napari_builtins import io

            check_output(path, overwrite=True, inputs=_scans_in(_open_layers()))
            return [getattr(io, f"napari_write_{kind}")(path, data, state)]
        save(path, data, state, kind, _open_layers())
    except InputError as error:
        # napari takes any ValueError to mean that there is no writer, and drops its message.
        raise OSError(str(error)) from error
    return [path]


def save(
    path: str | Path, data: Any, state: Mapping[str, Any], kind: str, layers: list[Any]
) -> None:
    """Save a layer's data tuple on the grid of its file, but never over a scan among `layers`."""
    if state.get("rgb"):
        raise InputError(f"{state['name']!r} is in colour. Save it as a PNG or TIFF.")
    image = from_layer_data(data, state, grids_in(layers))
    inputs = (*image.paths, *_scans_in(layers))
    if kind == "labels":
        labels, grid = image.array, image.grid
        if ending_of(path) == ".dcm":
            labels, grid = _on_open_dicom(labels, grid, layers)
        meaning = asdict(image.legend or Legend())
        write_labels(path, labels, grid, **meaning, overwrite=True, inputs=inputs)
        return
    volumes = image.array.reshape(-1, *image.grid.shape)
    images = {f"{image.name} {number}": volume for number, volume in enumerate(volumes, 1)}
    write_images(path, images, image.grid, overwrite=True, inputs=inputs)


def has_dicom(grid: Grid, layers: list[Any]) -> bool:
    """Whether labels on a grid were made on a DICOM series, or have the shape of an open one."""
    alike = [each for each in grids_in(layers) if sorted(each.shape) == sorted(grid.shape)]
    files = (each.stored[0] if each.stored else each for each in (grid, *alike))
    return any(hasattr(each.source, "planes") for each in files)


def _on_open_dicom(labels: Any, own: Grid, layers: list[Any]) -> tuple[Any, Grid]:
    """Labels from another format on the topmost open DICOM series that has the same voxels."""
    from napari_brainseg.files.dicom.referencing import study_identity

    if study_identity(own) is not None:
        return labels, own
    found = []
    for grid in grids_in(layers):
        if own.oriented and (study := study_identity(grid)) is not None:
            with suppress(InputError):
                opened = LabelImage(labels, own, Legend())
                found.append((study, labels_on(labels, grid, opened=opened), grid))
    if len({study for study, _, _ in found}) > 1:
        raise InputError(
            "These labels fit the series of more than one open study, and DICOM would name one "
            "patient. Close the other studies."
        )
    return found[0][1:] if found else (labels, own)


def _is_ours(data: Any, state: Mapping[str, Any]) -> bool:
    """Whether this package made the layer, or a layer of the same shape that it may lie on."""
    shapes = [grid.shape for grid in grids_in(_open_layers())]
    return bool(record_in(state["metadata"])) or getattr(data, "shape", None) in shapes


def _open_layers() -> list[Any]:
    from napari import current_viewer

    return list(viewer.layers) if (viewer := current_viewer()) else []


def _scans_in(layers: list[Any]) -> list[Path]:
    return [Path(path) for layer in layers for path in layer_paths(layer)]
