"""Picking the images of each source, and joining them as one scan or as one per series."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from os import PathLike
from typing import Any

from numpy.typing import NDArray

from napari_brainseg.api.scan import Scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.choosing import Series, by_contrast, by_number, described
from napari_brainseg.files.formats import is_dicom
from napari_brainseg.files.labels import could_be_labels
from napari_brainseg.files.legend import Legend
from napari_brainseg.files.loading import Choice, ImageData
from napari_brainseg.files.names import SPELLING
from napari_brainseg.files.scans.sources import choices_in, is_path


@dataclass(frozen=True, eq=False)
class SourceImage:
    """One image of a scan. `origin` is shared by the volumes of one file or series."""

    image: NDArray[Any]
    origin: ImageData
    contrast: str | None
    guessed: bool
    title: str


def images_in(
    source: Any, contrast: str | None, series: Series | None = None, channel_axis: int | None = None
) -> Iterator[SourceImage]:
    choices = choices_in(source, channel_axis=channel_axis)
    shown = source if is_path(source) else "The input"
    if len(choices) == 1 and (series is not None or contrast):
        choices = _volumes(choices[0])
    picks = (
        by_contrast(choices, shown, contrast)
        if series is None
        else by_number(choices, series, shown)
    )
    taken = [choice for choice, _ in picks]
    unused = [each for each in choices if each not in taken and not each.outline]
    left_out = [
        f"Left out {described(each)}." for each in unused if series is None and not contrast
    ]
    for choice, stated in picks:
        stored = loaded(choice)
        objections = choice.acquisition.against(choice.title, stated)
        stored = replace(stored, notes=(*stored.notes, *objections, *left_out))
        if len(choices) > 1 and (stated or not choice.contrast):
            took = f"Took {choice.title}, one of {len(choices)} in {shown}."
            stored = replace(stored, notes=(took, *stored.notes))
        if stated and len(stored.images) > 1:
            raise InputError(
                f"{choice.title} holds {len(stored.images)} volumes, so it is not one "
                f"{SPELLING[stated]}. Give one of its files as the scan, and choose with --series."
            )
        yield from images_of(choice, stored, stated)


def loaded(choice: Choice) -> ImageData:
    """A series' voxels, marked as labels if its name says so and its values agree."""
    stored = choice.load()
    if choice.outline and stored.legend is None and all(map(could_be_labels, stored.images)):
        return replace(stored, legend=Legend())
    return stored


def images_of(
    choice: Choice, stored: ImageData, stated: str | None = None
) -> Iterator[SourceImage]:
    for index, image in enumerate(stored.images):
        own = stated or (stored.contrasts[index] if index < len(stored.contrasts) else None)
        guess = choice.contrast if len(stored.images) == 1 else None
        yield SourceImage(image, stored, own or guess, own is None, choice.title)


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
            # One timing cannot speak for several volumes.
            acquisition=replace(choice.acquisition, echo=0),
        )
        for number, part in enumerate(images_of(choice, stored), 1)
    ]


def _keys(parts: Sequence[SourceImage]) -> tuple[list[str], list[str]]:
    """Each image's name in the scan, and notes on those that were guessed."""
    stated = [part.contrast for part in parts if part.contrast and not part.guessed]
    if twice := [contrast for contrast in CONTRASTS if stated.count(contrast) > 1]:
        raise InputError(f"The {SPELLING[twice[0]]} is given twice. Give each contrast once.")
    keys: list[str] = []
    notes = []
    spare = ("image" if number == 1 else f"image {number}" for number in count(1))
    for part in parts:
        if part.contrast is None or (part.guessed and part.contrast in (*stated, *keys)):
            keys.append(next(spare))
            continue
        keys.append(part.contrast)
        if part.guessed:
            taken = SPELLING[part.contrast]
            notes.append(f"From its name or header, {part.title} was taken as {taken}.")
    return keys, notes


def scan_of(parts: Sequence[SourceImage], spacing: Sequence[float] | None) -> Scan:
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
        from napari_brainseg.files.scans.aligning import aligned

        images, moves, grids[0] = aligned(keys, images, grids)
    notes = [note for origin in origins for note in origin.notes]
    return Scan(
        {key: read_only(image) for key, image in zip(keys, images, strict=True)},
        grids[0],
        origins[0].name,
        tuple(dict.fromkeys([*notes, *guesses, *moves])),
        origins[0].history,
        tuple(dict.fromkeys(path for origin in origins for path in origin.paths)),
        frozenset(key for key, part in zip(keys, parts, strict=True) if part.guessed),
        next((origin.legend for origin in origins if origin.legend), None),
    )


def read_only(image: NDArray[Any]) -> NDArray[Any]:
    view = image.view()
    view.flags.writeable = False
    return view


def read_all(path: str | PathLike[str] | Sequence[str | PathLike[str]]) -> list[Scan]:
    """One unaligned scan for each series of a study, or volume of a 4D file.

    `path` may also list DICOM files. Why a series could not be read is noted on the first scan.
    """
    series_read, faults, scans = [], [], []
    for choice in choices_in(path, outlines=True):
        try:
            stored = loaded(choice)
            notes = (*stored.notes, *choice.acquisition.against(choice.title))
            series_read.append((choice, replace(stored, notes=notes)))
        except InputError as error:
            faults.append(str(error))
    names = [stored.name for _, stored in series_read]
    for choice, stored in series_read:
        series = [f"series {choice.number}"] * (names.count(stored.name) > 1)
        for number, part in enumerate(images_of(choice, stored), 1):
            told_apart = part.contrast if series or len(stored.images) > 1 else None
            volume = told_apart or (str(number) if len(stored.images) > 1 else "")
            name = " ".join([stored.name, *series, volume]).strip()
            images = {part.contrast or "image": read_only(part.image)}
            scan = Scan(images, stored.grid, name, stored.notes)
            scans.append(replace(scan, paths=stored.paths, legend=stored.legend))
    if not scans:
        raise InputError("\n".join(faults))
    return [replace(scans[0], notes=(*faults, *scans[0].notes)), *scans[1:]]
