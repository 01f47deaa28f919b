"""Saving labels and images in the format that a file's ending names."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import Kind
from napari_brainseg.files.atomic import check_destination, writing_whole
from napari_brainseg.files.formats import ending_of
from napari_brainseg.files.labels import whole_numbers
from napari_brainseg.files.legend import Legend, itksnap_table, slicer_table
from napari_brainseg.files.loading import as_numbers

IMAGE_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".png", ".tif", ".tiff")
# By name, so that only the chosen format's library is imported.
_WRITERS = {
    **dict.fromkeys((".nii.gz", ".nii"), "nifti:write_nifti"),
    ".nrrd": "nrrd:write_nrrd",
    ".png": "pictures:write_png",
    **dict.fromkeys((".tif", ".tiff"), "pictures:write_tiff"),
    ".seg.nrrd": "nrrd:write_slicer",
    ".dcm": "dicom.seg:write_seg",
    ".rtstruct.dcm": "dicom.rtstruct_writing:write_rtstruct",
}
LABEL_ENDINGS = tuple(_WRITERS)
# The names and colours alone, for viewers that do not look for them in a NIfTI.
LEGEND_TABLES = {".txt": itksnap_table, ".label": itksnap_table, ".ctbl": slicer_table}
FORMAT_NAMES = {
    ".nii.gz": "NIfTI",
    ".nii": "NIfTI, uncompressed",
    ".dcm": "DICOM SEG",
    ".rtstruct.dcm": "DICOM RTSTRUCT",
    ".seg.nrrd": "3D Slicer segmentation",
    ".nrrd": "NRRD",
    ".png": "PNG picture",
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    **dict.fromkeys((".txt", ".label"), "ITK-SNAP label descriptions"),
    ".ctbl": "3D Slicer colour table",
    ".csv": "CSV table",
    ".html": "Web page",
    ".json": "Recipe",
    ".model": "Taught model",
}

Location: TypeAlias = str | PathLike[str]


def check_output(
    path: Location,
    *,
    overwrite: bool = False,
    inputs: Iterable[Location] = (),
    endings: Iterable[str] | None = None,
    grid: Grid | None = None,
) -> None:
    """Refuse now, before any long work, an output that would be refused afterwards.

    Parameters
    ----------
    path : path
    overwrite : bool
        Whether an existing file may be replaced.
    inputs : iterable of path
        Files and folders that are never replaced.
    endings : iterable of str, optional
        The allowed formats: `LABEL_ENDINGS` or `IMAGE_ENDINGS`. By default any name will do.
    grid : Grid, optional
        The grid that the format must be able to hold.
    """
    check_destination(path, overwrite=overwrite, inputs=inputs)
    ending = ending_of(path)
    if endings is not None and ending not in (endings := tuple(endings)):
        raise InputError(
            f"{path} names no format that can hold this. End it in {', '.join(endings)}."
        )
    if grid is not None and ending == ".png" and grid.slice_shape is None:
        raise InputError(f"{path} cannot hold a volume: a PNG is one slice. End it in .nii.gz.")
    if grid is not None and ending == ".dcm":
        from napari_brainseg.files.dicom.referencing import source_of

        source_of(grid.stored[0] if grid.stored else grid, path)


def write_labels(
    path: Location,
    labels: NDArray[Any],
    grid: Grid,
    *,
    kind: Kind | None = None,
    names: Mapping[int, str] | None = None,
    colours: Mapping[int, str] | None = None,
    doubts: Iterable[str] = (),
    overwrite: bool = False,
    inputs: Iterable[Location] = (),
) -> None:
    """Write labels on `grid`, in the smallest integer type, with all that their legend holds."""
    legend = Legend.of(kind, names or {}, colours, doubts)
    if table := LEGEND_TABLES.get(Path(path).suffix.lower()):
        with writing_whole(path, overwrite=overwrite, inputs=inputs) as temporary:
            temporary.write_text(table(_full_legend(legend, labels)), "utf-8")
        return
    check_output(path, overwrite=overwrite, inputs=inputs, endings=LABEL_ENDINGS, grid=grid)
    labels = whole_numbers(np.asarray(labels), "The labels")
    low = int(labels.min()) if labels.dtype.kind == "i" else 0
    high = int(labels.max()) if labels.dtype != np.uint8 else 0
    kinds: Any = (np.uint8, np.uint16, np.int16, np.int32, np.int64, np.uint64)
    dtype = next(each for each in kinds if np.iinfo(each).min <= low and high <= np.iinfo(each).max)
    if dtype not in kinds[:2] and ending_of(path) in (".png", ".dcm"):
        raise InputError(f"{path} cannot hold labels from {low} to {high}. End it in .nii.gz.")
    images = {"labels": labels.astype(dtype, copy=False)}
    with writing_whole(path, overwrite=overwrite) as temporary:
        _write(temporary, format_ending(path), images, grid, legend)


def write_images(
    path: Location,
    images: Mapping[str, NDArray[Any]],
    grid: Grid,
    *,
    overwrite: bool = False,
    inputs: Iterable[Location] = (),
) -> None:
    """Write images on `grid`, with several contrasts along one more axis."""
    check_output(path, overwrite=overwrite, inputs=inputs, endings=IMAGE_ENDINGS, grid=grid)
    if len(images) > 1 and ending_of(path) == ".png":
        raise InputError(f"{path} cannot hold {len(images)} contrasts. End it in .nii.gz or .tif.")
    images = {name: as_numbers(np.asarray(image), name) for name, image in images.items()}
    with writing_whole(path, overwrite=overwrite) as temporary:
        _write(temporary, ending_of(path), images, grid, None)


def format_ending(path: Location) -> str:
    """A file's ending, with the word before it where that names another format."""
    name = Path(path).name.lower()
    if re.search(r"(?<![a-z])(rtstruct|rtss)\.dcm$", name):
        return ".rtstruct.dcm"
    return ".seg.nrrd" if name.endswith(".seg.nrrd") else ending_of(path) or Path(name).suffix


def _full_legend(legend: Legend, labels: NDArray[Any]) -> Legend:
    """The legend for a format that lists every label."""
    values = values_in(whole_numbers(np.asarray(labels), "The labels"))
    return legend.covering(value for value in values if value > 0)


def _write(
    path: Path, ending: str, images: Mapping[str, NDArray[Any]], grid: Grid, legend: Legend | None
) -> None:
    """`legend` is None for images that are not labels."""
    for image in images.values():
        if image.shape != grid.shape:
            raise InputError(
                f"An array of shape {image.shape} does not fit a grid of shape {grid.shape}. "
                "Save it with the scan that it was made from."
            )
    if grid.stored:
        grid, restore = grid.stored
        images = {name: restore(image) for name, image in images.items()}
    if legend is not None and ending.endswith((".nrrd", ".dcm")):
        legend = _full_legend(legend, images["labels"])
    write = resolve_name(f"napari_brainseg.files.{_WRITERS[ending]}")
    write(path, images if ending in IMAGE_ENDINGS else images["labels"], grid, legend)
