"""A folder's contents, sorted by what they hold."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from napari_brainseg.cohort.cases import INDEX, LeftOut
from napari_brainseg.files.formats import FORMATS, companions, ending_of, is_dicom, is_image_path
from napari_brainseg.files.names import is_truth_name, stem

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir"}


@dataclass(eq=False)
class Folder:
    """What lies directly in a folder. `truths` are the images named as labels."""

    path: Path
    scans: list[Path] = field(default_factory=list)
    truths: list[Path] = field(default_factory=list)
    dicom: list[Path] = field(default_factory=list)
    folders: list["Folder"] = field(default_factory=list)

    def walk(self) -> Iterator["Folder"]:
        """This folder and all those below it."""
        yield self
        for folder in self.folders:
            yield from folder.walk()

    @cached_property
    def own_studies(self) -> set[str]:
        """The studies of three of its DICOM files: enough to tell a series from a mixed heap."""
        files = self.dicom
        return set(map(study_of, {files[0], files[len(files) // 2], files[-1]})) if files else set()


def study_of(path: Path) -> str:
    """A DICOM file's study UID, or nothing if it cannot be read; the case then fails by itself."""
    import pydicom

    try:
        header = pydicom.dcmread(
            path, stop_before_pixels=True, force=True, specific_tags=["StudyInstanceUID"]
        )
        return str(header.get("StudyInstanceUID", ""))
    except Exception:
        return ""


def in_natural_order(path: Path) -> list[str]:
    """A sorting key that puts 2 before 10."""
    return [re.sub(r"\d+", lambda n: n[0].zfill(20), path.name.casefold()), path.name]


def survey(
    path: Path, output: Path | None, left_out: list[LeftOut], above: tuple[Path, ...] = ()
) -> Folder:
    """Read a tree of folders, following links, and add to `left_out` what can be no input."""
    folder, real = Folder(path), path.resolve()
    try:
        entries = sorted(path.iterdir(), key=in_natural_order)
        if real == output or (above and path / INDEX in entries):
            left_out.append(LeftOut(str(path), "it holds the results of a batch"))
            return folder
        if real in above:
            left_out.append(LeftOut(str(path), "it links back to a folder above it"))
            return folder
        shown = [each for each in entries if not _is_hidden(each)]
        files = [each for each in shown if not each.is_dir()]
    except OSError as error:
        left_out.append(LeftOut(str(path), f"it cannot be read: {error.strerror}"))
        return folder
    below = (*above, real)
    folder.folders = [survey(each, output, left_out, below) for each in shown if each.is_dir()]
    _sort_files(folder, files, left_out)
    return folder


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name.casefold() in _LITTER


def _sort_files(folder: Folder, files: list[Path], left_out: list[LeftOut]) -> None:
    images = [file for file in files if is_image_path(file) and not _named_dicom(file)]
    taken = {*images, *(part for image in images for part in _companions(image))}
    for image in images:
        if re.search(r"(?i)brain[\W_]*mask|mask[\W_]*brain|bet[\W_]*mask", stem(image)):
            why = "a brain mask is no truth; to use it, list it under 'mask' in a CSV file"
            left_out.append(LeftOut(str(image), why))
        else:
            (folder.truths if is_truth_name(image.name) else folder.scans).append(image)
    for file in files:
        if file in taken:
            continue
        if _named_dicom(file) or is_dicom(file):
            folder.dicom.append(file)
        else:
            left_out.append(LeftOut(str(file), "not an image"))


def _named_dicom(file: Path) -> bool:
    return FORMATS.get(ending_of(file)) == "dicom"


def _companions(image: Path) -> list[Path]:
    try:
        return companions(image)
    except OSError:
        return []  # The case will fail with the cause.
