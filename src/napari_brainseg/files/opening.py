"""From a path to the series that it holds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce
from napari_brainseg.files import formats
from napari_brainseg.files.acquisition import Acquisition, acquisition_from_sidecars
from napari_brainseg.files.loading import Choice, ImageData, reading
from napari_brainseg.files.names import contrast_from_name, is_processed_name, is_truth_name

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar")


def open_path(
    source: str | PathLike[str], *, labels: bool = False, outlines: bool = False
) -> list[Choice]:
    """The scans in a file or folder: its DICOM series, its image files, or its slices as one."""
    path = Path(source).expanduser()
    with reading(path, "a file"):
        folder = path.is_dir()
        if not str(source) or not (folder or path.is_file()):
            raise InputError(f"{source} does not exist as a file or folder. Check the path.")
        dicom = formats.holds_dicom(path) if folder else formats.is_dicom(path)
    if not folder and path.name.lower().endswith(_ARCHIVES):
        raise InputError(f"{source} is an archive. Unpack it, and give the folder.")
    if dicom:
        from napari_brainseg.files.dicom.study import open_dicom

        index = path.name.upper() == "DICOMDIR"
        return open_dicom([path.parent if index else path], labels=labels, outlines=outlines)
    files = _image_files(path) if folder else [path]
    named = [contrast_from_name(file.name) for file in files if not is_truth_name(file.name)]
    pictures = len(files) > 1 and all(formats.format_of(file) == "picture" for file in files)
    if pictures and len(set(named) - {None}) < 2:
        # Slices and their masks often share a folder.
        files = [file for file in files if is_truth_name(file.name) == labels] or files
        contrast = contrast_from_name(path.name) or next(filter(None, named), None)
        return [Choice(1, path.name, contrast, partial(_read, path, files, labels))]
    return [_choice(number, file, labels) for number, file in enumerate(files, 1)]


def _choice(number: int, file: Path, labels: bool) -> Choice:
    acquisition = Acquisition() if labels else acquisition_from_sidecars(file)
    return Choice(
        number,
        file.name,
        acquisition.contrast(file.name, name_first=True),
        partial(_read, file, [file], labels),
        derived=is_processed_name(file.name),
        acquisition=acquisition,
        outline=is_truth_name(file.name),
    )


def _image_files(folder: Path) -> list[Path]:
    with reading(folder, "a folder"):
        files = [f for f in folder.iterdir() if formats.is_image_path(f) and not f.is_dir()]
    if not files:
        raise InputError(
            f"{folder} holds no DICOM files or images. Choose a scan, or a folder of its slices."
        )
    # Windows sorts paths without their case, which would give the files other numbers there.
    return sorted(files, key=lambda file: file.name)


def _read(path: Path, files: Sequence[Path], labels: bool) -> ImageData:
    announce(f"Reading {path.name}")
    path = path if len(files) > 1 else files[0]
    if len(files) > 1:
        from napari_brainseg.files.pictures import read_slices

        stored = read_slices(path, files, labels=labels)
    elif (kind := formats.format_of(path)) == "picture":
        from napari_brainseg.files.pictures import read_picture

        stored = read_picture(path, labels=labels)
    elif kind in ("nrrd", "metaimage"):
        from napari_brainseg.files.nrrd import read_metaimage, read_nrrd

        stored = read_nrrd(path) if kind == "nrrd" else read_metaimage(path)
    else:
        from napari_brainseg.files.nifti import read_nifti

        stored = read_nifti(path)
    return replace(stored, paths=tuple(f.absolute() for f in (*files, *formats.companions(path))))
