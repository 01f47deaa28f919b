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
from nibabel.spatialimages import HeaderDataError
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import LPS_TO_RAS, PICTURE_TO_RAS, Grid, completed
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.formats import FORMATS, companions, ending_of
from napari_brainseg.files.legend import Legend
from napari_brainseg.files.loading import (
    ImageData,
    as_numbers,
    check_length,
    check_size,
    grey_of,
    reading,
    volumes_of,
)
from napari_brainseg.files.names import contrasts_in, stem

# Only these pass from input to output: free text and extensions may name the patient.
_GEOMETRY = (
    "qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y",
    "qoffset_z", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units", "dim_info",
)  # fmt: skip
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # by the low three bits of xyzt_units: metre, micron
_CHUNK_BYTES = 2**18
_COMMENT, _LABEL_INTENT = 6, 1002
# An affine registration in the sform scales a head by less than this. Set by hand.
_MOST_SFORM_SCALING = 1.3
# A distance between unit vectors, 60°. A registration turns a head by less. Set by hand.
_SAME_DIRECTION = 1.0
_SIZE_RTOL, _UNIT_ATOL = 0.005, 1e-3  # for voxel sizes that were rounded in a header; set by hand
_MGH_ORIENTED = slice(28, 30)  # goodRASFlag
_NO_ORIENTATION = "does not say which way the head lies."
_LONGEST_NIFTI1_SIDE = 2**15 - 1
# NIfTI has no field for these facts, so the files that we write say them in `descrip`.
_MARK, _UNSIZED, _UNORIENTED = "brainseg:", "unsized", "unoriented"
# An image of this name is marked as a pipeline's stage, which a later run may remove.
STAGE = "stage"


@dataclass(frozen=True, eq=False)
class HeaderGeometry:
    """The geometry fields of a file's header, and the affine in mm that they stand for.

    `overruled` is an sform that pixdim overruled. Masks made by scripts often copy it.
    """

    kind: Any
    fields: Mapping[str, Any]
    affine: NDArray[np.float64]
    overruled: NDArray[np.float64] | None = None


class _ChunkedGzip(igzip.IGzipFile):
    """gzip through ISA-L, which is faster than zlib, in chunks, which halves the memory."""

    def readinto(self, buffer: Any) -> int:
        view, done = memoryview(buffer).cast("B"), 0
        while done < len(view) and (count := super().readinto(view[done : done + _CHUNK_BYTES])):
            done += count
        return done


def _is_zipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def _opened(path: Path) -> Any:
    return _ChunkedGzip(path) if _is_zipped(path) else path.open("rb")


def _check_complete(image: Any, path: Path) -> None:
    shape, zipped = tuple(map(int, image.shape)), _is_zipped(path)
    check_size(shape[:3], path, math.prod(shape[3:]))
    held = path.stat().st_size - (0 if zipped else int(image.dataobj.offset))
    check_length(path, held, math.prod(shape) * image.get_data_dtype().itemsize, compressed=zipped)


def _placed_as_itk_does(stored: ImageData, pair: Any) -> ImageData:
    """Analyze states no position. Record ITK's default, which differs from nibabel's."""
    by_spm = "mat" in pair.file_map and Path(pair.file_map["mat"].filename).is_file()
    if isinstance(pair.header, nib.Nifti1Header) or by_spm or len(stored.grid.shape) < 3:
        return stored
    # ITK keeps the sign of each voxel size, which nibabel drops unless it skips its checks.
    with pair.file_map["header"].get_prepare_fileobj("rb") as file:
        sizes = nib.AnalyzeHeader.from_fileobj(file, check=False)["pixdim"][1:4]
    in_itk = LPS_TO_RAS @ np.diag([*np.where(sizes, sizes, 1), 1])
    frame = in_itk @ np.linalg.inv(stored.grid.affine)
    return replace(stored, grid=replace(stored.grid, frame=frame))


def _nifti_version(stream: Any) -> Any:
    start = stream.read(nib.Nifti1Header.sizeof_hdr)
    stream.seek(0)
    if start[4:7] == b"n+2":
        return nib.Nifti2Image
    if start[344:347] == b"n+1":
        return nib.Nifti1Image
    raise ValueError("No NIfTI signature.")  # nibabel would first log many warnings.


def read_nifti(path: Path) -> ImageData:
    """Read a NIfTI, Analyze or MGZ file."""
    kind = FORMATS[ending_of(path)]
    with reading(path, "MGZ" if kind == "mgh" else "NIfTI or Analyze"), ExitStack() as stack:
        if kind == "pair":
            try:
                pair: Any = nib.load(path, mmap=False)
                _check_complete(pair, Path(pair.file_map["image"].filename))
                return _placed_as_itk_does(from_nibabel(pair, path), pair)
            except (FileNotFoundError, ImageFileError) as error:
                if companions(path):
                    raise
                raise InputError(
                    f"{path} is half of a .hdr and .img pair, and the other is missing. Copy both."
                ) from error
        stream = stack.enter_context(_opened(path))
        reader: Any = nib.MGHImage if kind == "mgh" else _nifti_version(stream)
        image = reader.from_file_map(reader.make_file_map({"image": stream}), mmap=False)
        _check_complete(image, path)
        stored = from_nibabel(image, path)
        stream.read(1)  # gzip's checksum is tested only at the end of the stream.
        if kind == "mgh":
            # nibabel puts a coronal stack of 1 mm where the header says that it has no geometry.
            stream.seek(0)
            if not any(stream.read(_MGH_ORIENTED.stop)[_MGH_ORIENTED]):
                grid = replace(stored.grid, sized=False, oriented=False)
                return replace(stored, grid=grid, notes=(f"{path.name} {_NO_ORIENTATION}",))
        if kind == "nifti" and not image.header["sform_code"]:
            # nibabel puts 1 mm where the header has no voxel size.
            stream.seek(0)
            sizes = reader.header_class.from_fileobj(stream, check=False)["pixdim"][1:3]
            if not sizes.all():
                return replace(stored, grid=replace(stored.grid, sized=False))
        return stored


def from_nibabel(image: Any, path: Path) -> ImageData:
    """The voxels and grid of a nibabel image, which `path` names."""
    shape = tuple(map(int, image.shape))
    if len(shape) < 2:
        raise InputError(f"{path} has only one axis. Give a slice or a volume.")
    check_size(shape[:3], path, math.prod(shape[3:]))
    words = _descrip_flags(image.header)
    grid, notes = _grid_of(image, words, path)
    images = volumes_of(as_numbers(_voxels(image.dataobj), path))
    contrasts = contrasts_in(words.get("holds", ""), len(images))
    # Scripts often reuse a header, so it is believed only of one image of integers.
    legend = _legend_of(image.header) if len(images) == 1 and images[0].dtype.kind in "iu" else None
    return ImageData(images, grid, stem(path), contrasts, notes, legend=legend)


def _legend_of(header: Any) -> Legend | None:
    if not isinstance(header, nib.Nifti1Header):
        return None
    comments = (each.content for each in header.extensions if each.get_code() == _COMMENT)
    unnamed = Legend() if header["intent_code"] == _LABEL_INTENT else None
    return next(filter(None, map(Legend.from_json, comments)), unnamed)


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


def _descrip_flags(header: Any) -> dict[str, str]:
    text = header["descrip"].item().decode("latin-1") if "descrip" in list(header.keys()) else ""
    return dict(re.findall(r" (\w+)=?(\S*)", text)) if text.startswith(_MARK) else {}


def is_stage(path: Path) -> bool:
    """Whether a file was written as a `STAGE`."""
    try:
        return STAGE in _descrip_flags(nib.load(path).header)
    except (OSError, EOFError, nib.filebasedimages.ImageFileError):
        return False


def _grid_of(image: Any, words: Mapping[str, str], path: Path) -> tuple[Grid, tuple[str, ...]]:
    header, shape = image.header, tuple(map(int, image.shape[:3]))
    nifti = isinstance(header, nib.Nifti1Header)
    stated = header.get_best_affine() if image.affine is None else image.affine
    affine, overruled = completed(stated, shape, path), None
    notes: list[str] = []
    if nifti and header["sform_code"] and np.allclose(stated, header.get_sform()):
        better, notes = _sform_or_pixdim(header, affine, len(shape), path.name)
        if better is not affine:
            affine, overruled = completed(better, shape, path), affine
    if nifti:
        affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
        oriented = bool(header["sform_code"] or header["qform_code"])
    else:
        oriented = not isinstance(header, nib.AnalyzeHeader)
    fields = {name: header[name].copy() for name in _GEOMETRY} if nifti else {}
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    source = HeaderGeometry(kind, fields, affine, overruled)
    notes += [] if oriented else [f"{path.name} {_NO_ORIENTATION}"]
    sized, oriented = _UNSIZED not in words, oriented and _UNORIENTED not in words
    if disputed := oriented and nifti and _sides_differ(header, shape):
        notes.append(
            Doubt(
                f"The qform and the sform of {path.name} disagree on left and right. Sides follow "
                f"the {'sform' if overruled is None else 'qform'}, and may be swapped. Check them "
                "against the scanner's images."
            )
        )
    grid = Grid(shape, affine, sized, oriented, source, sides_disputed=disputed)
    return grid, tuple(notes)


def _sides_differ(header: Any, shape: tuple[int, ...]) -> bool:
    """Whether the qform and the sform take different directions in the array for the right."""
    if not (header["qform_code"] and header["sform_code"]):
        return False
    try:
        forms = np.array([header.get_qform(), header.get_sform()])[:, :3, :3]
    except (ValueError, HeaderDataError):  # A qform that is no rotation says nothing.
        return False
    with np.errstate(invalid="ignore"):
        rightwards = forms[:, 0] / np.linalg.norm(forms, axis=1)
    # A slice has no sides across its plane.
    one, other = rightwards[:, np.flatnonzero(np.array(shape) > 1)]
    return bool(np.linalg.norm(one - other) > _SAME_DIRECTION)


def _sform_or_pixdim(
    header: Any, sform: NDArray[np.float64], ndim: int, name: str
) -> tuple[NDArray[np.float64], list[str]]:
    """The affine to go by, given that the sform and pixdim may state different voxel sizes."""
    steps, sizes = np.linalg.norm(sform[:3, :ndim], axis=0), header["pixdim"][1 : ndim + 1]
    stated = (
        np.isfinite(sizes).all()
        and (sizes > 0).all()
        and not np.allclose(sizes, 1, atol=_UNIT_ATOL)
    )
    if not stated or np.allclose(steps, sizes, rtol=_SIZE_RTOL):
        return sform, []
    ours, theirs = (" × ".join(f"{size:.4g}" for size in each) for each in (steps, sizes))
    said = f"The sform of {name} gives voxels of {ours}, and its pixdim {theirs}."
    if np.allclose(
        steps, 1, atol=_UNIT_ATOL
    ):  # A script that knows no geometry writes the identity.
        scaled = sform * [*sizes, 1, 1][:4]
        affine = header.get_qform() if header["qform_code"] else scaled
        return affine, [f"{said} The pixdim was used."]
    if np.abs(np.log(steps / sizes)).max() > np.log(_MOST_SFORM_SCALING):
        return sform, [Doubt(f"{said} The sform was used. Check the voxel size.")]
    return sform, [f"{said} The sform was used."]


def write_nifti(
    path: Path, images: Mapping[str, NDArray[Any]], grid: Grid, legend: Legend | None = None
) -> None:
    """Write one image, or several along a fourth axis, with the source header's geometry."""
    write_nibabel(path, _image_of(images, grid, legend))


def write_nibabel(path: Path, image: Any) -> None:
    """Write a nibabel image straight to `path`, and faster than nibabel compresses."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("wb"))
        if ending_of(path).endswith(".gz"):
            # With no name or time in it, the same image gives the same bytes.
            stream = stack.enter_context(igzip.IGzipFile("", "wb", 2, stream, mtime=0))
        image.to_stream(stream)


def to_nibabel(images: Mapping[str, NDArray[Any]], grid: Grid, legend: Legend | None = None) -> Any:
    """A nibabel image of its own voxels, with at least three axes and an affine in mm."""
    if grid.stored:
        grid, restore = grid.stored
        images = {name: restore(image) for name, image in images.items()}
    copies = {name: np.array(image) for name, image in images.items()}
    image = _image_of(copies, grid, legend)
    if grid.oriented and not np.allclose(image.header.get_best_affine(), grid.affine, atol=1e-4):
        # The source's header was in other units, or was overruled, which nilearn would not know.
        image = _image_of(copies, replace(grid, source=None), legend)
    return type(image)(np.atleast_3d(image.dataobj), image.header.get_best_affine(), image.header)


def _image_of(images: Mapping[str, NDArray[Any]], grid: Grid, legend: Legend | None) -> Any:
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
    if legend is not None:
        header.set_intent("label")
        if legend.names:
            header.extensions.append(
                nib.nifti1.Nifti1Extension(_COMMENT, legend.to_json().encode())
            )
    words = [_MARK, *[_UNSIZED] * (not grid.sized), *[_UNORIENTED] * (not grid.oriented)]
    words += [STAGE] * (STAGE in images)
    if len(images) > 1 and any(name in CONTRASTS for name in images):
        words.append("holds=" + ",".join(name if name in CONTRASTS else "" for name in images))
    header["descrip"] = " ".join(words) if len(words) > 1 else ""
    return image
