"""From anything that can hold an image to its voxels."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.formats import is_dicom
from napari_brainseg.files.legend import Legend
from napari_brainseg.files.loading import Choice, ImageData, as_numbers, check_size, grey_of
from napari_brainseg.files.names import contrast_from_name
from napari_brainseg.files.opening import open_path
from napari_brainseg.layers.reading import from_layer, is_layer


def is_path(source: Any) -> bool:
    return isinstance(source, str | PathLike)


def paths_of(source: Any) -> tuple[Path, ...]:
    """The files behind a path, scan, result or nibabel image."""
    if isinstance(source, Scan | Result):
        return source.paths
    file = source.get_filename() if _is_nibabel(source) else source
    return (Path(file).expanduser().resolve(),) if is_path(file) else ()


def _is_nibabel(source: Any) -> bool:
    return hasattr(source, "dataobj") and hasattr(source, "affine")


def are_dicom_files(source: Any) -> bool:
    """Whether `source` lists the files of a series or study, and not one image per contrast."""
    listed = isinstance(source, list | tuple) and len(source) > 1
    return listed and all(is_path(each) and is_dicom(each) for each in source)


def choices_in(
    source: Any,
    *,
    channel_axis: int | None = None,
    labels: bool = False,
    like: Grid | None = None,
    outlines: bool = False,
) -> list[Choice]:
    """The series in one source. A layer drawn over the grid `like` takes its position.

    Of a DICOM study, `labels` asks for the outlines in place of the scans, and `outlines` for both.
    """
    if is_path(source):
        return open_path(source, labels=labels, outlines=outlines)
    if are_dicom_files(source):
        from napari_brainseg.files.dicom.study import open_dicom

        return open_dicom([Path(each) for each in source], labels=labels, outlines=outlines)
    stored = _in_memory(source, channel_axis, like)
    named = contrast_from_name(stored.name) if is_layer(source) else None
    return [Choice(1, stored.name, named, lambda: stored)]


def _in_memory(source: Any, channel_axis: int | None, like: Grid | None) -> ImageData:
    if isinstance(source, Scan):
        contrasts = [name if name in CONTRASTS else None for name in source.images]
        known = (source.notes, source.paths, source.history, source.legend)
        return ImageData(list(source.images.values()), source.grid, source.name, contrasts, *known)
    if isinstance(source, Result):
        legend = Legend.of(source.kind, source.names)
        labels = source.labels.copy(order="K")
        return ImageData([labels], source.grid, source.name, paths=source.paths, legend=legend)
    if is_layer(source):
        return _from_layer(source, channel_axis, like)
    if _is_nibabel(source):
        from napari_brainseg.files.nifti import from_nibabel

        stored = from_nibabel(source, Path(source.get_filename() or "scan"))
        return replace(stored, paths=paths_of(source))
    return _from_array(source, channel_axis)


def _from_layer(source: Any, channel_axis: int | None, like: Grid | None) -> ImageData:
    shape = tuple(source.level_shapes[0]) if hasattr(source, "level_shapes") else (1,)
    check_size(shape[-3:], f"The layer {source.name!r}", int(np.prod(shape[:-3])))
    layer = from_layer(source, like=like)
    array = as_numbers(layer.array, f"The layer {layer.name!r}")
    if getattr(source, "rgb", False):
        array = grey_of(array)
    if channel_axis not in (None, 0, -array.ndim) or (channel_axis is not None and array.ndim < 4):
        raise InputError(
            f"The contrasts of the layer {layer.name!r} can only lie before its last three axes. "
            "Split the stack into one layer per contrast."
        )
    images = list(array.reshape(-1, *layer.grid.shape))
    known = (layer.notes, layer.paths, layer.history, layer.legend)
    return ImageData(images, layer.grid, layer.name, [layer.contrast], *known)


def _from_array(source: Any, channel_axis: int | None) -> ImageData:
    if isinstance(source, list | tuple):
        source = _nested(source)
    if hasattr(source, "columns"):
        raise InputError(
            f"A {type(source).__name__} is a table, not an image. To cluster its rows, use "
            "napari_brainseg.estimators."
        )
    if not hasattr(source, "shape") or not hasattr(source, "dtype"):
        raise InputError(
            f"An object of type {type(source).__name__} is not an image. "
            "Give a path, an array or a napari layer."
        )
    if channel_axis is None and source.shape[3:] == (1,):
        source = source[..., 0]  # As nibabel gives many a file.
    shape = list(source.shape)
    if channel_axis is not None and channel_axis not in range(-len(shape), len(shape)):
        raise InputError(
            f"An array of shape {tuple(shape)} has no axis {channel_axis}. Correct channel_axis."
        )
    channels = 1 if channel_axis is None else shape.pop(int(channel_axis))
    if len(shape) not in (2, 3):
        raise InputError(
            f"An array of shape {tuple(source.shape)} is neither a slice nor a volume. "
            "Give two or three axes, and name a further axis of contrasts with channel_axis."
        )
    check_size(shape, "The array", channels)
    if np.ma.is_masked(source):
        source = source.astype(np.result_type(source, np.float32)).filled(np.nan)
    array = as_numbers(np.asarray(source), "The array")
    views = [array] if channel_axis is None else np.moveaxis(array, int(channel_axis), 0)
    return ImageData([np.array(view) for view in views], Grid(tuple(shape)), "scan")


def _nested(rows: Sequence[Any]) -> NDArray[Any]:
    try:
        return np.array(rows)
    except ValueError as error:
        raise InputError("The list is not an image. Give one path, array or layer.") from error
