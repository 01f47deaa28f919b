"""Whether a path holds one scan or a cohort."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from napari_brainseg.api.read import read
from napari_brainseg.cohort.layouts.nnunet import DESCRIPTION
from napari_brainseg.cohort.layouts.search import absolute, find_cases
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.formats import is_picture
from napari_brainseg.files.scans.sources import is_path

_OF_SCAN = ("truth", "mask", "strokes", "channel_axis")
_OF_COHORT = ("seeds", "metric", "reference", "by", "workers", "scheduler")
_SHEETS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")


def is_cohort(source: Any, asked: Mapping[str, Any]) -> bool:
    """Whether to take `source` as cases, and not as one scan.

    `asked` holds the other arguments of `compare`. Those that suit only the one or the other settle
    a folder that could be either, and are refused with the wrong one.
    """
    for_scan, for_cohort = (
        [name for name in names if asked.get(name) is not None] for names in (_OF_SCAN, _OF_COHORT)
    )
    cohort, sure = _looks_like_cohort(source, asked.get("series"))
    if not sure and (for_scan or for_cohort):
        cohort = not for_scan
    if cohort and for_scan:
        raise InputError(
            f"{source} holds a cohort, and {for_scan[0]} is for one scan. Put each case's truth, "
            "mask or strokes in its folder or its row of the sheet, and give methods by keyword."
        )
    if for_cohort and not cohort:
        raise InputError(f"{for_cohort[0]} is for a cohort. Give a folder or sheet of cases.")
    return cohort


def _looks_like_cohort(source: Any, series: Any) -> tuple[bool, bool]:
    """The answer, and whether it is the only possible one."""
    if not is_path(source) or not str(source):
        return False, True
    path = absolute(source)
    if not path.is_dir():
        return path.suffix.lower() in _SHEETS or path.name == DESCRIPTION, True
    cases = find_cases(path).cases
    if any(case.study or any(map(Path.is_dir, case.images)) for case in cases):
        return len(cases) > 1, False  # DICOM, which `read` seeks at any depth.
    below = [case for case in cases if any(image.parent != path for image in case.images)]
    if below and len(below) == len(cases):
        return True, True
    if any(case.truth or case.expected for case in below):
        return True, False
    # One scan's folder may have others within it, which `read` passes over.
    cases = [case for case in cases if all(image.parent == path for image in case.images)]
    images = [image for case in cases for image in case.images]
    if len(cases) < 2 or series is not None:
        return False, False
    if all(map(is_picture, images)) and not any(case.truth for case in cases):
        try:
            read(path)
        except InputError:
            return True, False
        return False, False  # Numbered slices.
    return True, False
