"""The examples in a user's list of scans and labels."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from napari_brainseg.api.read import as_scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.scan import Scan
from napari_brainseg.teaching.course import Example


def examples_of(pairs: Any, subjects: Sequence[Hashable] | None = None) -> list[Example]:
    """A user's ``(scan, labels)`` pairs, each perhaps with a brain mask too."""
    pairs = list(pairs) if isinstance(pairs, Iterable) else [pairs]
    if not all(isinstance(each, tuple | list) and len(each) in (2, 3) for each in pairs):
        raise InputError("Teaching takes a list of (scan, labels) pairs, a folder or a sheet.")
    if subjects is not None and len(subjects) != len(pairs):
        raise InputError(f"There are {len(pairs)} pairs, but {len(subjects)} subjects.")

    def read(scan: Any, labels: Any, mask: Any = None) -> tuple[Scan, Any, Any]:
        # A copy, because a scan keeps all that was worked out about it for as long as it lives.
        return replace(as_scan(scan)), labels, mask

    patients = range(len(pairs)) if subjects is None else subjects
    return [
        Example(f"Pair {number}", patient, partial(read, *pair))
        for number, (pair, patient) in enumerate(zip(pairs, patients, strict=True), 1)
    ]
