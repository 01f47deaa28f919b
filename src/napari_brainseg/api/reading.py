"""Reading scans and labels from paths, arrays and layers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from os import PathLike
from typing import Any

from numpy.typing import NDArray

from napari_brainseg import __version__
from napari_brainseg.api.sources import are_dicom_files, choices_in, is_path
from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.choosing import Series, by_contrast, by_number
from napari_brainseg.files.formats import is_dicom
from napari_brainseg.files.labels import whole_numbers
from napari_brainseg.files.stored import Choice, Stored
from napari_brainseg.grid import Grid
from napari_brainseg.scan import Scan


@dataclass(frozen=True, eq=False)
class _Part:
    """One image of a scan. `origin` is shared by the volumes of one file or series."""

    image: NDArray[Any]
    origin: Stored
    contrast: str | None
    guessed: bool
    title: str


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
    parts = [part for each, contrast in given for part in _parts(each, contrast)]
    parts += [part for each in unnamed for part in _parts(each, None, series, channel_axis)]
    parts.sort(key=lambda part: part.contrast != "flair")
    return _scan_of(parts, spacing)


def _listed(source: Any) -> list[Any]:
    if source is None:
        return []
    several = isinstance(source, list | tuple) and not are_dicom_files(source)
    rows = several and any(isinstance(each, list | tuple | int | float) for each in source)
    return list(source) if several and not rows else [source]


def _parts(
    source: Any, contrast: str | None, series: Series | None = None, channel_axis: int | None = None
) -> Iterator[_Part]:
    choices = choices_in(source, channel_axis=channel_axis)
    shown = source if is_path(source) else "The input"
    if len(choices) == 1 and (series is not None or contrast):
        choices = _volumes(choices[0])
    picks = (
        by_contrast(choices, shown, contrast)
        if series is None
        else by_number(choices, series, shown)
    )
    for choice, stated in picks:
        stored = choice.load()
        if len(choices) > 1 and (stated or not choice.contrast):
            took = f"Took {choice.title}, one of {len(choices)} in {shown}."
            stored = replace(stored, notes=(took, *stored.notes))
        if stated and len(stored.images) > 1:
            raise InputError(
                f"{choice.title} holds {len(stored.images)} volumes, so it is not one "
                f"{stated.upper()}. Give one of its files as the scan, and choose with --series."
            )
        yield from _parts_of(choice, stored, stated)


def _parts_of(choice: Choice, stored: Stored, stated: str | None = None) -> Iterator[_Part]:
    for index, image in enumerate(stored.images):
        own = stated or (stored.contrasts[index] if index < len(stored.contrasts) else None)
        guess = choice.contrast if len(stored.images) == 1 else None
        yield _Part(image, stored, own or guess, own is None, choice.title)


def _volumes(choice: Choice) -> list[Choice]:
    """One choice for each volume of a 4D file or series."""
    stored = choice.load()
    if len(stored.images) == 1:
        return [replace(choice, load=partial(replace, stored))]
    return [
        Choice(
            number,
            f"volume {number} of {choice.title}",
            part.contrast,
            partial(replace, stored, images=[part.image], contrasts=[part.contrast]),
        )
        for number, part in enumerate(_parts_of(choice, stored), 1)
    ]


def _keys(parts: Sequence[_Part]) -> tuple[list[str], list[str]]:
    """Each image's name in the scan, and notes on those that were guessed."""
    stated = [part.contrast for part in parts if part.contrast and not part.guessed]
    if twice := [contrast for contrast in CONTRASTS if stated.count(contrast) > 1]:
        raise InputError(f"The {twice[0].upper()} is given twice. Give each contrast once.")
    keys: list[str] = []
    notes = []
    spare = ("image" if number == 1 else f"image {number}" for number in count(1))
    for part in parts:
        if part.contrast is None or (part.guessed and part.contrast in (*stated, *keys)):
            keys.append(next(spare))
            continue
        keys.append(part.contrast)
        if part.guessed:
            notes.append(
                f"Going by its name or header, {part.title} was taken as {part.contrast.upper()}."
            )
    return keys, notes


def _scan_of(parts: Sequence[_Part], spacing: Sequence[float] | None) -> Scan:
    keys, guesses = _keys(parts)
    origins = list(dict.fromkeys(part.origin for part in parts))
    grids = [part.origin.grid for part in parts]
    if spacing is not None:
        grids = [grid.with_spacing(spacing) for grid in grids]
    images = [part.image for part in parts]
    moves: list[str] = []
    # The volumes of a series, or a file's if they outnumber the contrasts, are one acquisition.
    few = 1 < len(parts) <= len(CONTRASTS)
    if len(origins) > 1 or (few and origins[0].paths and not is_dicom(origins[0].paths[0])):
        from napari_brainseg.api.aligning import aligned

        images, moves = aligned(keys, images, grids)
    notes = [note for origin in origins for note in origin.notes]
    return Scan(
        {key: _frozen(image) for key, image in zip(keys, images, strict=True)},
        grids[0],
        origins[0].name,
        tuple(dict.fromkeys([*notes, *guesses, *moves])),
        origins[0].history,
        tuple(dict.fromkeys(path for origin in origins for path in origin.paths)),
    )


def _frozen(image: NDArray[Any]) -> NDArray[Any]:
    view = image.view()
    view.flags.writeable = False
    return view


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
        for number, part in enumerate(_parts_of(choice, stored), 1):
            told_apart = part.contrast if series or len(stored.images) > 1 else None
            volume = told_apart or (str(number) if len(stored.images) > 1 else "")
            name = " ".join([stored.name, *series, volume]).strip()
            images = {part.contrast or "image": _frozen(part.image)}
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
        images=dict(zip(moving.images, map(_frozen, images[1:]), strict=True)),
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
    if is_path(source) and grid.stored and not own.located:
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
