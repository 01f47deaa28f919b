"""Saving labels and images in the format that a file's ending names."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.files.atomic import check_destination, writing_whole
from napari_brainseg.files.formats import ending_of
from napari_brainseg.files.labels import whole_numbers
from napari_brainseg.files.stored import as_numbers
from napari_brainseg.grid import Grid

IMAGE_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".png", ".tif", ".tiff")
LABEL_ENDINGS = (*IMAGE_ENDINGS, ".dcm")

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
        from napari_brainseg.files.dicom.seg import source_of

        source_of(grid.stored[0] if grid.stored else grid, path)


def write_labels(
    path: Location,
    labels: NDArray[Any],
    grid: Grid,
    *,
    names: Mapping[int, str] | None = None,
    overwrite: bool = False,
    inputs: Iterable[Location] = (),
) -> None:
    """Write labels on `grid`, in the smallest integer type. DICOM SEG also holds their `names`."""
    check_output(path, overwrite=overwrite, inputs=inputs, endings=LABEL_ENDINGS, grid=grid)
    labels = whole_numbers(np.asarray(labels), "The labels")
    low = int(labels.min()) if labels.dtype.kind == "i" else 0
    high = int(labels.max()) if labels.dtype != np.uint8 else 0
    kinds: Any = (np.uint8, np.uint16, np.int16, np.int32, np.int64, np.uint64)
    kind = next(kind for kind in kinds if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    if kind not in kinds[:2] and ending_of(path) in (".png", ".dcm"):
        raise InputError(f"{path} cannot hold labels from {low} to {high}. End it in .nii.gz.")
    images = {"labels": labels.astype(kind, copy=False)}
    with writing_whole(path, overwrite=overwrite) as temporary:
        _write(temporary, images, grid, names or {})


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
        _write(temporary, images, grid, None)


def _write(
    path: Path, images: Mapping[str, NDArray[Any]], grid: Grid, names: Mapping[int, str] | None
) -> None:
    """`names` is None for images that are not labels."""
    for image in images.values():
        if image.shape != grid.shape:
            raise InputError(
                f"An array of shape {image.shape} does not fit a grid of shape {grid.shape}. "
                "Save it with the scan that it was made from."
            )
    if grid.stored:
        grid, restore = grid.stored
        images = {name: restore(image) for name, image in images.items()}
    match ending_of(path):
        case ".nii.gz" | ".nii":
            from napari_brainseg.files.nifti import write_nifti

            write_nifti(path, images, grid, labels=names is not None)
        case ".nrrd":
            from napari_brainseg.files.itk import write_nrrd

            write_nrrd(path, images, grid)
        case ".dcm":
            from napari_brainseg.files.dicom.seg import write_seg

            write_seg(path, images["labels"], grid, names or {})
        case ending:
            from napari_brainseg.files.pictures import write_png, write_tiff

            (write_png if ending == ".png" else write_tiff)(path, images, grid)
