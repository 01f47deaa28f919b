"""Finding the cases in a folder or a sheet."""

import os
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from napari_brainseg.cohort.cases import Cohort, LeftOut, with_distinct_folders
from napari_brainseg.cohort.layouts.folders import cases_in_folder
from napari_brainseg.cohort.layouts.listing import list_tree
from napari_brainseg.cohort.layouts.nnunet import DESCRIPTION
from napari_brainseg.cohort.layouts.sheet import cases_in_sheet
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.formats import is_dicom, is_image_path


def absolute(path: str | PathLike[str]) -> Path:
    """A path that a worker can use. Links are kept, because their names are the user's."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def find_cases(
    source: str | PathLike[str],
    *,
    output: Path | None = None,
    skip: Callable[[Path], bool] | None = None,
) -> Cohort:
    """The cases in a folder or sheet, each with a folder name of its own.

    `output` is passed over, as are the files and folders for which `skip` is true.
    """
    path = absolute(source)
    if not path.exists():
        raise InputError(f"{source} does not exist. Give a folder of cases, or a sheet of paths.")
    if path.name == DESCRIPTION:
        path = path.parent
    if path.is_dir():
        unread: list[LeftOut] = []
        cohort, root = (
            cases_in_folder(list_tree(path, output and output.resolve(), unread, skip)),
            path,
        )
        cohort.left_out[:0] = unread
    elif is_image_path(path) or is_dicom(path):
        raise InputError(f"{source} is one scan. Give a folder of cases, or a sheet of paths.")
    else:
        cohort, root = cases_in_sheet(path), path.parent
    left_out = [LeftOut(what.removeprefix(f"{root}{os.sep}"), why) for what, why in cohort.left_out]
    return Cohort(with_distinct_folders(cohort.cases, root), left_out)
