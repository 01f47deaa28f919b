"""Replacing what `follow` wrote in a folder, and nothing else."""

import csv
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from napari_brainseg.cohort.batch.records import NewerFormat, Written
from napari_brainseg.cohort.copies import keep_if_edited
from napari_brainseg.core.errors import InputError

FINDINGS = "change.json"


def written_in(folder: Path) -> Written:
    """What was written in a folder. Without a sound record, no file is known to be unedited."""
    try:
        if written := Written.load(folder):
            return written
    except NewerFormat:
        raise
    except InputError:
        pass
    return Written(files=dict.fromkeys(_visits_in_table(folder), ""))


def _visits_in_table(folder: Path) -> set[str]:
    with suppress(OSError, ValueError, LookupError, csv.Error):
        rows = csv.DictReader((folder / "change.csv").read_text("utf-8-sig").splitlines())
        return {f"visit-{int(row['visit'])}.nii.gz" for row in rows if row["lesion"] == "all"}
    return set()


def discard(
    folder: Path, written: Written, *, but: Collection[str] = (), inputs: Iterable[Path] = ()
) -> None:
    """Remove the files that were written, except inputs. One that was edited is first copied."""
    inputs = {path.resolve() for path in inputs}
    for name, digest in written.files.items():
        if name not in but and (file := folder / Path(name).name).resolve() not in inputs:
            if name != FINDINGS:  # Only we read that one, so if it differs it is damaged.
                keep_if_edited(file, digest)
            file.unlink(missing_ok=True)
