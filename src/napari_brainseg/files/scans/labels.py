"""Labels from any source."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.grid import Grid
from napari_brainseg.files.formats import files_in, is_image_path, outline_format
from napari_brainseg.files.labels import (
    are_structures,
    labels_from_masks,
    structure_names,
    structure_values,
    whole_numbers,
)
from napari_brainseg.files.legend import Legend, names_in_table
from napari_brainseg.files.loading import reading
from napari_brainseg.files.names import is_truth_name, stem
from napari_brainseg.files.scans.sources import are_dicom_files, choices_in, is_path


class LabelImage(NamedTuple):
    """Class numbers on their own grid, with what their source says that they mean."""

    labels: Labels
    grid: Grid
    legend: Legend


def open_labels(source: Any, role: str = "label image", like: Grid | None = None) -> LabelImage:
    """Read a path, array, layer or result, or a list or folder of one mask file per structure.

    A layer that was drawn over the grid `like` takes its position, and contours are filled on it.
    """
    shown = source if is_path(source) else f"The {role}"
    if len(files := _label_files(source)) > 1:
        return _of_structures(files, role, like)
    if files and outline_format(files[0]) == "rtstruct":
        from napari_brainseg.files.dicom.rtstruct_reading import read_rtstruct

        own = [] if like is None else [like.stored[0] if like.stored else like]
        filled = read_rtstruct(files[0], own + [each[0] for each in (like.others if like else ())])
        return LabelImage(filled.images[0], filled.grid, filled.legend or Legend())
    found = files[0] if files and not (is_path(source) and Path(source).is_file()) else source
    choices = choices_in(found, labels=True, like=like)
    stored = choices[0].load() if len(choices) == 1 else None
    if stored is None or len(stored.images) > 1:
        raise InputError(f"{shown} holds several images, not one of labels. Give just one.")
    labels = whole_numbers(stored.images[0], shown)
    legend = stored.legend or (_legend_beside(files[0], labels) if files else Legend())
    return LabelImage(labels, stored.grid, legend)


def _legend_beside(file: Path, labels: Labels) -> Legend:
    """The names that ITK-SNAP or 3D Slicer saved in a table with the file's own name."""
    tables = (file.with_name(stem(file) + ending) for ending in (".label", ".txt", ".ctbl"))
    if (table := next(filter(Path.is_file, tables), None)) is None:
        return Legend()
    with reading(table, "a table of labels"):
        names = names_in_table(table)
    return Legend.of(None, {value: names[value] for value in values_in(labels) if value in names})


def _label_files(source: Any) -> list[Path]:
    """The files that hold the labels, or none if it takes more than their names to tell."""
    if isinstance(source, list | tuple) and all(map(is_path, source)):
        return [] if are_dicom_files(source) else [Path(each).expanduser() for each in source]
    if not is_path(source) or not str(source):
        return []
    if (path := Path(source).expanduser()).is_file():
        return [path]
    outlines = [file for file in files_in(path) if outline_format(file)]
    if len(outlines) == 1:
        return outlines
    images = list(filter(is_image_path, files_in(path, nested=False)))
    masks = [file for file in images if is_truth_name(file.name)] or images
    return masks if are_structures(masks) else []


def _of_structures(files: Sequence[Path], role: str, like: Grid | None) -> LabelImage:
    opened, names = [open_labels(file, role, like) for file in files], structure_names(files)
    grid, masks, values = like or opened[0].grid, {}, structure_values(names)
    for file, each, value in zip(files, opened, values, strict=True):
        masks[value] = (labels := labels_on(file, grid, role, each)) != 0
        if masks[value].any() and np.ptp(labels[masks[value]]):
            raise InputError(
                f"{file} holds several labels, so it is not a mask of one structure. Give it alone."
            )
    legend = Legend.of(None, dict(zip(values, names, strict=True)))
    return LabelImage(labels_from_masks(masks, grid.shape), grid.sized_like(opened[0].grid), legend)


def read_labels(source: Any, spacing: Sequence[float] | None = None) -> tuple[Labels, Grid]:
    """The class numbers in a path, array, layer or result, and their grid."""
    labels, grid, _ = open_labels(source)
    return labels, grid if spacing is None else grid.with_spacing(spacing)


def labels_on(
    source: Any, grid: Grid, role: str = "mask", opened: LabelImage | None = None
) -> Labels:
    """Labels with the axes of `grid`. They must lie on its voxels, or another contrast's.

    The latter are moved as that contrast was. `opened` saves reading `source` again.
    """
    labels, own, _ = opened or open_labels(source, role, like=grid)
    file_grid = grid.stored[0] if grid.stored else grid
    overruled = getattr(file_grid.source, "overruled", None)
    if (
        overruled is not None
        and own.shape == file_grid.shape
        and np.allclose(own.affine, overruled)
    ):
        own = file_grid
    # A picture follows the axes of the scan's file, not those of the layer that shows it.
    by_index = is_path(source) and grid.stored and not (own.oriented and grid.oriented)
    if by_index and (in_file := own.rearrange(labels, file_grid)) is not None:
        labels, own = in_file, file_grid
    if own.cropped and grid.oriented and labels.ndim == 3:
        labels, own = own.padded(labels, grid)
    placed = own.rearrange(labels, grid)
    if placed is None:
        placed = _through_another_contrast(labels, own, grid)
    if placed is None:
        shown = f"{role} {source}" if is_path(source) else role
        raise InputError(
            f"The {shown} is on another grid: it has {own}, "
            f"where the image has {grid}. Choose the {role} that was made for this image, or "
            "resample it onto the image by nearest neighbour."
        )
    return placed


def _through_another_contrast(labels: Labels, own: Grid, grid: Grid) -> Labels | None:
    for other, lead, matrix in grid.others:
        whole, place = own.padded(labels, other) if own.cropped else (labels, own)
        if (drawn := place.rearrange(whole, other)) is not None:
            moved = scipy.ndimage.affine_transform(
                drawn, matrix, output_shape=lead.shape, order=0, mode="grid-constant"
            )
            return lead.rearrange(moved, grid)
    return None
