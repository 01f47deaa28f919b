"""Digests and file times, which show that a case's inputs, options or labels have changed."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from napari_brainseg import __version__
from napari_brainseg.cohort.cases import MAP, Case
from napari_brainseg.files.formats import companions, files_in, outline_format

_KEY_LENGTH = 32  # It names files, and Windows limits the length of a path.


def digest_of_file(path: Path) -> str:
    """The SHA-256 of a file, or nothing if there is none."""
    if not path.exists():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of_voxels(source: Any) -> str:
    """The SHA-256 of some labels' values, whatever their type, axis order or compression."""
    from napari_brainseg.core.ndimage.morphology import bounding_box
    from napari_brainseg.files.scans.labels import read_labels

    labels, grid = read_labels(source)
    labels = grid.to_core(labels)
    box = bounding_box(labels != 0)
    return hashlib.sha256(repr(box).encode() + labels[box].astype("<i4").tobytes()).hexdigest()


def digest_of(value: Any) -> str:
    """The SHA-256 of a value as JSON."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=for_json).encode()).hexdigest()


def for_json(value: Any) -> Any:
    """A dataclass as its fields, and anything else that JSON lacks as text."""
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return str(value)


def resume_key(settings: Any, times: Sequence[Any] = ()) -> str:
    """A key that changes with the release, the `settings` or the `times_of` some files.

    A batch, a comparison and a follow-up store it with each result. While it stays the same, the
    result is up to date.
    """
    return digest_of([__version__, settings, times])[:_KEY_LENGTH]


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from files_in(path) if path.is_dir() else (path, *companions(path))


def digests_of_inputs(case: Case) -> dict[str, str]:
    """By role, the content of all that the labels are made from."""
    digests = {"volumes": digest_of(case.volumes)} if case.volumes else {}
    # In stored records, a structure set within a study's folder counts as part of that study.
    truths = [file for file in case.inputs.get("truth", ()) if outline_format(file) != "rtstruct"]
    beside = {*truths, *case.maps.values()} - {*case.images}
    for role, paths in case.inputs.items():
        if role == "truth" or role.startswith(MAP):
            continue
        # The truth, given labels or a map may lie inside a DICOM study's folder.
        others = () if role == "labels" else {*beside, *case.labels}
        each = [digest_of_file(file) for file in _files(paths) if file not in others]
        digests[role] = each[0] if len(each) == 1 else digest_of(each)
    return digests


def digests_of_maps(case: Case) -> dict[str, list[str]]:
    """By name, the content of each map."""
    return {name: list(map(digest_of_file, _files([path]))) for name, path in case.maps.items()}


def scans_among(digests: Mapping[str, str]) -> frozenset[str]:
    """Those of `digests_of_inputs` that stand for images, whichever contrast each was taken for."""
    others = ("mask", "strokes", "volumes", "labels")
    return frozenset(digest for role, digest in digests.items() if digest and role not in others)


def digests_of_scans(case: Case) -> frozenset[str]:
    """The content of a case's images."""
    return scans_among(digests_of_inputs(replace(case, mask=None, strokes=None)))


def times_of(paths: Iterable[Path]) -> list[Any]:
    """The files' sizes and times. No file is read.

    A copy can keep the time of modification, but not that of the last change of status.
    """
    found = [(file, file.stat()) for file in _files(paths) if file.exists()]
    return [(file, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for file, each in found]
