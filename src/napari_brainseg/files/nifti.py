"""NIfTI, Analyze and MGZ, through nibabel."""

import math
import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.filebasedimages import ImageFileError
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.formats import FORMATS, companions, ending_of
from napari_brainseg.files.names import contrasts_in, stem
from napari_brainseg.files.stored import (
    Stored,
    as_numbers,
    check_size,
    grey_of,
    reading,
    volumes_of,
)
from napari_brainseg.grid import PICTURE_TO_RAS, Grid, completed

# Only these pass from input to output: free text and extensions may name the patient.
_GEOMETRY = (
    "qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y",
    "qoffset_z", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units", "dim_info",
)  # fmt: skip
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # by the low three bits of xyzt_units: metre, micron
_PIECE_BYTES = 2**18
_LONGEST_NIFTI1_SIDE = 2**15 - 1
# NIfTI has no field for these facts, so the files that we write say them in `descrip`.
_MARK, _UNSIZED, _UNORIENTED = "brainseg:", "unsized", "unoriented"


@dataclass(frozen=True, eq=False)
class HeaderGeometry:
    """The geometry fields of a file's header, and the affine in mm that they stand for."""

    kind: Any
    fields: Mapping[str, Any]
    affine: NDArray[np.float64]


class _Inflating(igzip.IGzipFile):
    """gzip through ISA-L, which is faster than zlib, in pieces, which halves the memory."""

    def readinto(self, buffer: Any) -> int:
        view, done = memoryview(buffer).cast("B"), 0
        while done < len(view) and (count := super().readinto(view[done : done + _PIECE_BYTES])):
            done += count
        return done


def _opened(path: Path) -> Any:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return _Inflating(path) if zipped else path.open("rb")


def _nifti_version(stream: Any) -> Any:
    start = stream.read(nib.Nifti1Header.sizeof_hdr)
    stream.seek(0)
    if start[4:7] == b"n+2":
        return nib.Nifti2Image
    if start[344:347] == b"n+1":
        return nib.Nifti1Image
    raise ValueError("No NIfTI signature.")  # nibabel would first log a page of complaints.


def read_nifti(path: Path) -> Stored:
    """Read a NIfTI, Analyze or MGZ file."""
    kind = FORMATS[ending_of(path)]
    with reading(path, "MGZ" if kind == "mgh" else "NIfTI or Analyze"), ExitStack() as stack:
        if kind == "pair":
            try:
                return from_nibabel(nib.load(path, mmap=False), path)
            except (FileNotFoundError, ImageFileError) as error:
                if companions(path):
                    raise
                raise InputError(
                    f"{path} is half of a .hdr and .img pair, and the other is missing. Copy both."
                ) from error
        stream = stack.enter_context(_opened(path))
        reader: Any = nib.MGHImage if kind == "mgh" else _nifti_version(stream)
        image = reader.from_file_map(reader.make_file_map({"image": stream}), mmap=False)
        stored = from_nibabel(image, path)
        stream.read(1)  # gzip's checksum is tested only at the end of the stream.
        if kind == "nifti" and not image.header["sform_code"]:
            # nibabel puts 1 mm where the header has no voxel size.
            stream.seek(0)
            sizes = reader.header_class.from_fileobj(stream, check=False)["pixdim"][1:3]
            if not sizes.all():
                return replace(stored, grid=replace(stored.grid, sized=False))
        return stored


def from_nibabel(image: Any, path: Path) -> Stored:
    """The voxels and grid of a nibabel image, which `path` names."""
    shape = tuple(map(int, image.shape))
    if len(shape) < 2:
        raise InputError(f"{path} has only one axis. Give a slice or a volume.")
    check_size(shape[:3], path, math.prod(shape[3:]))
    words = _own_words(image.header)
    grid, notes = _grid_of(image, words, path)
    images = volumes_of(as_numbers(_voxels(image.dataobj), path))
    return Stored(
        images, grid, stem(path), contrasts_in(words.get("holds", ""), len(images)), notes
    )


def _voxels(stored: Any) -> NDArray[Any]:
    if not nib.is_proxy(stored):
        return np.array(stored)
    voxels = stored.get_unscaled()
    if voxels.dtype.names:
        return grey_of(structured_to_unstructured(voxels))
    if (stored.slope, stored.inter) == (1, 0):
        return voxels
    # nibabel would scale in float64, at twice the time and memory.
    scaled = np.multiply(voxels, stored.slope, dtype=np.result_type(voxels, np.float32))
    if stored.inter:
        scaled += stored.inter
    return scaled


def _own_words(header: Any) -> dict[str, str]:
    text = header["descrip"].item().decode("latin-1") if "descrip" in list(header.keys()) else ""
    return dict(re.findall(r" (\w+)=?(\S*)", text)) if text.startswith(_MARK) else {}


def _grid_of(image: Any, words: Mapping[str, str], path: Path) -> tuple[Grid, tuple[str, ...]]:
    header, shape = image.header, tuple(map(int, image.shape[:3]))
    nifti = isinstance(header, nib.Nifti1Header)
    stated = header.get_best_affine() if image.affine is None else image.affine
    affine = completed(stated, shape, path)
    if nifti:
        affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
        oriented = bool(header["sform_code"] or header["qform_code"])
    else:
        oriented = not isinstance(header, nib.AnalyzeHeader)
    fields = {name: header[name].copy() for name in _GEOMETRY} if nifti else {}
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    source = HeaderGeometry(kind, fields, affine)
    notes = () if oriented else (f"{path.name} does not say which way the head lies.",)
    sized, oriented = _UNSIZED not in words, oriented and _UNORIENTED not in words
    return Grid(shape, affine, sized=sized, oriented=oriented, source=source), notes


def write_nifti(
    path: Path, images: Mapping[str, NDArray[Any]], grid: Grid, *, labels: bool = False
) -> None:
    """Write one image, or several along a fourth axis, with the source header's geometry."""
    arrays, source = list(images.values()), grid.source
    kept = bool(getattr(source, "fields", None)) and np.array_equal(source.affine, grid.affine)
    if len(arrays) > 1:
        voxels = np.stack([np.atleast_3d(array).T for array in arrays]).T
    else:
        voxels = np.atleast_3d(arrays[0]) if grid.oriented and not kept else arrays[0]
    wide = max(voxels.shape) > _LONGEST_NIFTI1_SIDE
    kind = source.kind if kept else nib.Nifti2Image if wide else nib.Nifti1Image
    image = kind(voxels, None, dtype=voxels.dtype)
    header = image.header
    if kept:
        for name, value in source.fields.items():
            header[name] = value
        header["pixdim"][4:] = 1
    else:
        picture = len(grid.shape) == 2 and not grid.located
        frame = PICTURE_TO_RAS if picture else np.eye(4)
        affine = (frame if grid.frame is None else grid.frame) @ grid.affine
        # A qform cannot hold shear, and a wrong one would mislead readers that prefer it.
        header.set_qform(affine, code="unknown" if grid.sheared else "scanner")
        header.set_sform(affine, code="scanner")
        header.set_xyzt_units("mm" if grid.sized else "unknown")
    if labels:
        header.set_intent("label")
    words = [_MARK, *[_UNSIZED] * (not grid.sized), *[_UNORIENTED] * (not grid.oriented)]
    if len(images) > 1 and any(name in CONTRASTS for name in images):
        words.append("holds=" + ",".join(name if name in CONTRASTS else "" for name in images))
    header["descrip"] = " ".join(words) if len(words) > 1 else ""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("wb"))
        if ending_of(path).endswith(".gz"):
            # With no name or time in it, the same image gives the same bytes.
            stream = stack.enter_context(igzip.IGzipFile("", "wb", 2, stream, mtime=0))
        image.to_stream(stream)
