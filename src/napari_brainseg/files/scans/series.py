"""Every series of a study, each as its own scan."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

from napari_brainseg.api.scan import Scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.scans.assembling import images_of, loaded, read_only
from napari_brainseg.files.scans.sources import choices_in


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
            scans.append(
                Scan(
                    images,
                    stored.grid,
                    name,
                    stored.notes,
                    paths=stored.paths,
                    legend=stored.legend,
                )
            )
    if not scans:
        raise InputError("\n".join(faults))
    return [replace(scans[0], notes=(*faults, *scans[0].notes)), *scans[1:]]
