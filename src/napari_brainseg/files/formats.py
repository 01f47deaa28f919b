"""Which format a file has, and what its header says, without reading its voxels."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

FORMATS = {
    ".nii.gz": "nifti", ".nii": "nifti",
    ".hdr.gz": "pair", ".hdr": "pair", ".img.gz": "pair", ".img": "pair",
    ".mgz": "mgh", ".mgh": "mgh",
    ".nrrd": "nrrd", ".nhdr": "nrrd",
    ".mha": "metaimage", ".mhd": "metaimage",
    ".png": "picture", ".jpg": "picture", ".jpeg": "picture", ".bmp": "picture",
    ".tif": "picture", ".tiff": "picture", ".gif": "picture", ".webp": "picture",
    ".dcm": "dicom", ".dicom": "dicom", ".ima": "dicom",
}  # fmt: skip

_ENDING = re.compile(f"({'|'.join(map(re.escape, FORMATS))})$")
_LONGEST_ENDING = max(map(len, FORMATS))
_PREAMBLE = 128
# Without a preamble, a data set starts with an early element of group 2 or 8, little-endian.
_BARE_DICOM = re.compile(rb"[\x02\x08]\x00[\x00-\x18]\x00(?:[A-Z]{2}|[\x00-\x7f]\x00\x00\x00)")
# PS3.4 B.5. A file names its own class before any that it refers to.
_SOP_CLASS = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.([\d.]+)")
_OUTLINE_CLASSES = {b"481.3": "rtstruct", b"66.4": "seg", b"66.7": "seg"}
_CLASS_WITHIN = 1024  # bytes
_LONGEST_TEXT_HEADER = 1 << 14


def ending_of(path: str | PathLike[str]) -> str:
    """The image ending of a name, in lower case, or an empty string."""
    match = _ENDING.search(os.fspath(path)[-_LONGEST_ENDING:].lower())
    return match[0] if match else ""


def is_image_path(path: str | PathLike[str]) -> bool:
    """Whether the name is that of an image file, and not hidden or the data half of a pair."""
    ending = ending_of(path)
    return bool(ending) and not ending.startswith(".img") and not Path(path).name.startswith(".")


def is_dicom(path: str | PathLike[str]) -> bool:
    """Whether a file starts as DICOM does, whatever its name."""
    path = Path(path)
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb", buffering=0) as file:
        start = file.read(_PREAMBLE + 4)
    if start[_PREAMBLE:] == b"DICM":
        return True
    return FORMATS.get(ending_of(path), "dicom") == "dicom" and bool(_BARE_DICOM.match(start))


def outline_format(path: str | PathLike[str]) -> str | None:
    """``"rtstruct"`` or ``"seg"`` for such a DICOM file, going by the class named at its start."""
    if not is_dicom(path):
        return None
    with Path(path).open("rb") as file:
        named = _SOP_CLASS.search(file.read(_CLASS_WITHIN))
    return _OUTLINE_CLASSES.get(named[1]) if named else None


def files_in(folder: str | PathLike[str], *, nested: bool = True) -> Iterator[Path]:
    """A folder's files in order of name, without the hidden ones."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if nested and not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def holds_dicom(folder: str | PathLike[str]) -> bool:
    """Whether a folder or one below it holds a DICOM file. The search stops at the first."""
    return any(map(is_dicom, files_in(folder)))


def format_of(path: Path) -> str:
    """The format of a file that is not DICOM. Pictures are often misnamed, so are the default."""
    by_name = FORMATS.get(ending_of(path), "picture")
    return "picture" if by_name == "dicom" else by_name


def header_fields(path: Path) -> dict[str, str]:
    """The fields of a NRRD or MetaImage header, with their names in lower case and unspaced."""
    with path.open("rb") as file:
        text = re.split(rb"\r?\n\r?\n|(?<=LOCAL)\s", file.read(_LONGEST_TEXT_HEADER))[0]
    # As `os.fsdecode`, which on Windows raises for text in another encoding.
    lines = text.decode(sys.getfilesystemencoding(), "surrogateescape")
    fields = re.findall(r"(?m)^[ \t]*(\w[\w ]*?)[ \t]*(:=|[:=])[ \t]*(.*?)\s*$", lines)
    # A writer's own "type:=T1" must not hide the format's "type: short".
    fields.sort(key=lambda field: field[1] != ":=")
    return {name.lower().replace(" ", ""): value for name, _, value in fields}


def companions(path: Path) -> list[Path]:
    """The other files that hold part of this one's image."""
    ending = ending_of(path)
    if FORMATS.get(ending) == "pair":
        base = path.name[: -len(ending)]
        others = (".img", ".img.gz") if ending.startswith(".hdr") else (".hdr", ".hdr.gz")
        names = [base + spelt for other in (*others, ".mat") for spelt in (other, other.upper())]
    elif FORMATS.get(ending) in ("nrrd", "metaimage") and path.is_file():
        fields = header_fields(path)
        names = [fields[key] for key in ("datafile", "elementdatafile") if key in fields]
    else:
        return []
    return list(filter(Path.is_file, map(path.parent.joinpath, names)))


def is_picture(path: Path) -> bool:
    """Whether a file is named as a picture, and not as a volume or as DICOM."""
    return FORMATS.get(ending_of(path)) == "picture"


def dicom_fields(path: Path, keys: Sequence[str]) -> dict[str, str]:
    """Some elements of a DICOM header. Empty for a damaged file, which its reader will report."""
    import pydicom

    try:
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=[*keys])
        return {key: str(header.get(key) or "") for key in keys}
    except Exception:
        return {}
