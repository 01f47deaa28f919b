"""Noticing that a case's inputs, options or labels have changed."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.records import LABELS, THUMBNAIL, Job, Record
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.formats import companions, files_in


def digest_of_file(path: Path) -> str:
    """The SHA-256 of a file, or nothing if there is none."""
    if not path.exists():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def keep_if_edited(path: Path, known: str | None) -> None:
    """Copy aside a file that is about to be replaced, unless its digest is the `known` one."""
    if (present := digest_of_file(path)) not in ("", known):
        shutil.copyfile(path, path.with_name(f"edited-{present[:8]}-{path.name}"))


def _digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from files_in(path) if path.is_dir() else (path, *companions(path))


def digests_of_inputs(case: Case) -> dict[str, str]:
    """By role, the content of all that the labels are made from."""
    digests = {}
    for role, paths in case.inputs.items():
        # The truth may lie inside a DICOM study's folder.
        each = [digest_of_file(file) for file in _files(paths) if file != case.truth]
        digests[role] = each[0] if len(each) == 1 else _digest_of(each)
    digests.pop("truth", None)
    return digests


def digest_of_settings(job: Job) -> str:
    """All in a job that bears on the labels."""
    return _digest_of(
        [[[step["step"], step["options"]] for step in job.steps], job.reading, job.software]
    )


def times_of(paths: Iterable[Path]) -> list[Any]:
    """What changes whenever a file does, and costs no reading.

    A copy can keep the time of modification, but not that of the last change of status.
    """
    found = [(file, file.stat()) for file in _files(paths) if file.exists()]
    return [(file, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for file, each in found]


def outputs_in(folder: Path) -> list[Path]:
    """The files that a record describes."""
    return [folder / LABELS, folder / THUMBNAIL]


def stamp_of(case: Case, job: Job, times: list[Any]) -> str:
    """`times` is `times_of` the case's inputs and then its outputs."""
    return _digest_of([asdict(case), asdict(job), times])


def is_done(case: Case, job: Job, folder: Path, *, overwrite: bool) -> bool:
    """Whether nothing was touched since the case was finished. If not, a worker looks closer."""
    with suppress(InputError, OSError):
        record = Record.load(folder)
        if record and record.status in (("ok",) if overwrite else ("ok", "corrected")):
            return record.stamp == stamp_of(case, job, times_of([*case.paths, *outputs_in(folder)]))
    return False
