"""Where a batch keeps copies of the labels that are replaced."""

from pathlib import Path

from napari_brainseg.cohort.batch.records import AUTOMATIC, LABELS
from napari_brainseg.cohort.cases import EARLIER
from napari_brainseg.cohort.digests import digest_of_file
from napari_brainseg.cohort.manifest import copy_whole, keep_if_edited


def keep_automatic(folder: Path, digest: str) -> None:
    """Copy a case's labels aside while they are still the automatic ones, of this digest."""
    if digest_of_file(folder / AUTOMATIC) != digest == digest_of_file(folder / LABELS):
        keep_if_edited(folder / AUTOMATIC, None)
        copy_whole(folder / LABELS, folder / AUTOMATIC)


def edited_labels_in(folder: Path) -> list[Path]:
    """The copies of a case's labels that were changed by hand."""
    return sorted(folder.glob(f"*edited-*-{LABELS}"))


def folder_for_run(output: Path, pipeline: str, settings: str) -> Path:
    """Where a run's results go when those of another take their place."""
    return output / EARLIER / f"{pipeline}-{settings[:8]}"
