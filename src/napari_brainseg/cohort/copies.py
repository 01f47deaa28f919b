"""Keeping a copy of whatever is about to be replaced."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from napari_brainseg.cohort.batch.records import AUTOMATIC, LABELS
from napari_brainseg.cohort.cases import EARLIER
from napari_brainseg.cohort.digests import digest_of_file
from napari_brainseg.files.atomic import writing_whole


def _copy(path: Path, target: Path) -> None:
    with writing_whole(target, overwrite=True) as temporary:
        shutil.copyfile(path, temporary)


def _keep(path: Path, folder: Path, name: str, digest: str) -> Path:
    """Copy a file once. An earlier copy that differs, as after editing it, keeps its name."""
    target, number = folder / name, 1
    while (present := digest_of_file(target)) not in ("", digest):
        number += 1
        target = folder / f"{number}-{name}"
    if not present:
        _copy(path, target)
    return target


def keep_if_edited(path: Path, known: str | None) -> None:
    """Copy aside a file that is about to be replaced, unless its digest is the `known` one."""
    if (present := digest_of_file(path)) not in ("", known):
        _keep(path, path.parent, edited_name(path.name, present), present)


def keep_automatic(folder: Path, digest: str) -> None:
    """Copy a case's labels aside while they are still the automatic ones, of this digest."""
    if digest_of_file(folder / AUTOMATIC) != digest == digest_of_file(folder / LABELS):
        keep_if_edited(folder / AUTOMATIC, None)
        _copy(folder / LABELS, folder / AUTOMATIC)


def edited_name(name: str, digest: str) -> str:
    """The name of the copy of a file that was changed by hand."""
    return f"edited-{digest[:8]}-{name}"


def edited_labels_in(folder: Path) -> list[Path]:
    """The copies of a case's labels that were changed by hand."""
    return sorted(folder.glob(f"*edited-*-{LABELS}"))


def folder_for_run(output: Path, work: str, settings: str) -> Path:
    """Where a run's results go when those of another take their place."""
    return output / EARLIER / f"{work}-{settings[:8]}"


def keep_in(folder: Path, files: Iterable[Path]) -> None:
    """Copy those of the files that exist into a folder."""
    for path in files:
        if digest := digest_of_file(path):
            folder.mkdir(parents=True, exist_ok=True)
            _keep(path, folder, path.name, digest)
