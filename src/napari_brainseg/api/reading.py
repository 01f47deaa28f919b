"""Reading scans and labels from paths, arrays and layers."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from napari_brainseg import __version__
from napari_brainseg.api.parts import frozen, parts_in, parts_of, scan_of
from napari_brainseg.api.sources import are_dicom_files, choices_in, is_path
from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.choosing import Series
from napari_brainseg.files.labels import whole_numbers
from napari_brainseg.grid import Grid
from napari_brainseg.scan import Scan


def read(
    source: Any = None,
    *,
    flair: Any = None,
    t2: Any = None,
    t1: Any = None,
    t1ce: Any = None,
    pd: Any = None,
    series: Series | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> Scan:
    """Read one slice or volume of a head, in one or more contrasts.

    Contrasts on different grids, or between which the head moved, are rigidly registered to the
    FLAIR, or else to the first in the order of the parameters. Aligned ones are left untouched.

    Parameters
    ----------
    source : path, array, napari layer, nibabel image or Scan, or a list of them
        Images whose contrast is not stated. It is taken from a name or a DICOM description if
        possible. A path may be a DICOM study, one file of a series, or a folder of slices.
    flair, t2, t1, t1ce, pd : path, array, napari layer, nibabel image or Scan
        One image of that contrast each.
    series : int, list of int, dict or str, optional
        Which series of a study, or volumes of a 4D file (from 1), to take from `source`:
        ``3``, ``{"flair": 3, "t1ce": 5}`` or ``"flair=3,t1ce=5"``.
    spacing : sequence of float, optional
        The voxel size in mm, for an array or picture.
    channel_axis : int, optional
        The axis of an array along which its contrasts lie.

    Returns
    -------
    Scan
        It holds its own copy of the voxels, and its `notes` say what was assumed.

    Examples
    --------
    >>> scan = bs.read(flair="flair.nii.gz", t1ce="t1ce.nii.gz")  # doctest: +SKIP
    >>> scan = bs.read("study/", series={"flair": 3, "t2": 4})  # doctest: +SKIP
    """
    named = {"flair": flair, "t2": t2, "t1": t1, "t1ce": t1ce, "pd": pd}
    given = [(each, contrast) for contrast, each in named.items() if each is not None]
    unnamed = _listed(source)
    if not given and not unnamed:
        raise InputError("No image was given. Give a scan, or one image for each contrast.")
    if series is not None and len(unnamed) != 1:
        raise InputError("A series is chosen from one study or 4D file. Give that as the scan.")
    if channel_axis is not None and not unnamed:
        raise InputError(
            "channel_axis is for one array of several contrasts. Give that array as the scan, "
            "or give each contrast without the axis."
        )
    parts = [part for each, contrast in given for part in parts_in(each, contrast)]
    parts += [part for each in unnamed for part in parts_in(each, None, series, channel_axis)]
    parts.sort(key=lambda part: part.contrast != "flair")
    return scan_of(parts, spacing)


def _listed(source: Any) -> list[Any]:
    if source is None:
        return []
    several = isinstance(source, list | tuple) and not are_dicom_files(source)
    rows = several and any(isinstance(each, list | tuple | int | float) for each in source)
    return list(source) if several and not rows else [source]


def as_scan(
    source: Any, *, spacing: Sequence[float] | None = None, channel_axis: int | None = None
) -> Scan:
    """As `read`, but a `Scan` stays the same object, and keeps what was worked out about it."""
    if not isinstance(source, Scan):
        return read(source, spacing=spacing, channel_axis=channel_axis)
    grid = source.grid if spacing is None else source.grid.with_spacing(spacing)
    return source if grid is source.grid else replace(source, grid=grid)


def read_all(path: str | PathLike[str] | Sequence[str | PathLike[str]]) -> list[Scan]:
    """One unaligned scan for each series of a study, or volume of a 4D file.

    `path` may also list DICOM files. Why a series could not be read is noted on the first scan.
    """
    loaded, faults, scans = [], [], []
    for choice in choices_in(path):
        try:
            loaded.append((choice, choice.load()))
        except InputError as error:
            faults.append(str(error))
    names = [stored.name for _, stored in loaded]
    for choice, stored in loaded:
        series = [f"series {choice.number}"] * (names.count(stored.name) > 1)
        for number, part in enumerate(parts_of(choice, stored), 1):
            told_apart = part.contrast if series or len(stored.images) > 1 else None
            volume = told_apart or (str(number) if len(stored.images) > 1 else "")
            name = " ".join([stored.name, *series, volume]).strip()
            images = {part.contrast or "image": frozen(part.image)}
            scans.append(Scan(images, stored.grid, name, stored.notes, paths=stored.paths))
    if not scans:
        raise InputError("\n".join(faults))
    return [replace(scans[0], notes=(*faults, *scans[0].notes)), *scans[1:]]


def align(scan: Any, to: Any) -> Scan:
    """Register a scan rigidly to another of the same head, and put it on that one's grid.

    Parameters
    ----------
    scan, to : Scan, path, array or napari layer

    Returns
    -------
    Scan
        Images that were aligned already keep their values.
    """
    from napari_brainseg.api.aligning import aligned

    moving, fixed = as_scan(scan), as_scan(to)
    reference = next(iter(fixed.images.values()))
    grids = [fixed.grid, *[moving.grid] * len(moving.images)]
    images, notes = aligned(
        [fixed.name, *moving.images], [reference, *moving.images.values()], grids
    )
    step = {"step": "align", "options": {}, "inputs": ["to"], "version": __version__}
    return replace(
        moving,
        images=dict(zip(moving.images, map(frozen, images[1:]), strict=True)),
        grid=fixed.grid,
        notes=(*moving.notes, *notes),
        history=(*moving.history, step),
        paths=(*moving.paths, *fixed.paths),
    )


def _read_labels(source: Any, role: str, like: Grid | None = None) -> tuple[Labels, Grid]:
    shown = source if is_path(source) else f"The {role}"
    choices = choices_in(source, labels=True, like=like)
    stored = choices[0].load() if len(choices) == 1 else None
    if stored is None or len(stored.images) > 1:
        raise InputError(f"{shown} holds several images, not one of labels. Give just one.")
    return whole_numbers(stored.images[0], shown), stored.grid


def read_labels(source: Any, spacing: Sequence[float] | None = None) -> tuple[Labels, Grid]:
    """The class numbers in a path, array, layer or result, and their grid."""
    labels, grid = _read_labels(source, "label image")
    return labels, grid if spacing is None else grid.with_spacing(spacing)


def labels_on(source: Any, grid: Grid, role: str = "mask") -> Labels:
    """Labels with the axes of `grid`. They must lie on the same voxels, and are never resampled."""
    labels, own = _read_labels(source, role, like=grid)
    if is_path(source) and grid.stored and not (own.oriented and grid.oriented):
        # A picture follows the axes of the scan's file, not those of the layer that shows it.
        file_grid = grid.stored[0]
        if (in_file := own.rearrange(labels, file_grid)) is not None:
            labels, own = in_file, file_grid
    if getattr(own.source, "is_segmentation", False) and grid.oriented:
        labels, own = own.padded(labels, grid)  # DICOM SEG may leave out its empty slices.
    placed = own.rearrange(labels, grid)
    if placed is None:
        shown = f"{role} {source}" if is_path(source) else role
        raise InputError(
            f"The {shown} is on another grid: it has {own}, "
            f"where the image has {grid}. Choose the {role} that was made for this image, or "
            "resample it onto the image by nearest neighbour."
        )
    return placed
