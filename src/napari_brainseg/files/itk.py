"""NRRD and MetaImage. SimpleITK reads both."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote_to_bytes

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import LPS_TO_RAS, PICTURE_TO_RAS, Grid, completed
from napari_brainseg.files import slicer
from napari_brainseg.files.formats import FORMATS, companions, ending_of, files_in, header_fields
from napari_brainseg.files.legend import Legend
from napari_brainseg.files.names import contrasts_in, stem
from napari_brainseg.files.stored import (
    Stored,
    as_numbers,
    check_length,
    check_size,
    grey_of,
    reading,
)

# ITK's switch for warnings is the process's, and two threads would restore each other's.
_warnings_lock = Lock()
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 1e-3, "µm": 1e-3, "micron": 1e-3, "microns": 1e-3}
_SIZE_FIELDS = {"spacedirections", "spacings", "elementspacing", "elementsize"}
_DIRECTION_FIELDS = {"transformmatrix", "orientation", "rotation"}
_ANATOMICAL = re.compile(r"(?i)(left|right)-|(LPS|RAS|LAS)T?$")


def read_itk(path: Path) -> Stored:
    """A volume is (x, y, z), as NIfTI has it. A slice is (row, column)."""
    import SimpleITK as sitk

    if re.search("[\ud800-\udfff]", str(path)):  # SimpleITK would abort the process.
        raise InputError(f"The path {path} is not valid Unicode. Rename the file or its folder.")
    nrrd = FORMATS[ending_of(path)] == "nrrd"
    with reading(path, "NRRD" if nrrd else "MetaImage"):
        fields = header_fields(path)
        data = fields.get("datafile") or fields.get("elementdatafile", "LOCAL")
        if not re.match("(?i)LOCAL$|LIST|.*%", data) and not companions(path):
            raise InputError(f"{path} keeps its voxels in {data}, which is missing. Copy both.")
        if not nrrd:
            _check_metaimage(path, fields)
        reader = sitk.ImageFileReader()
        reader.SetImageIO("NrrdImageIO" if nrrd else "MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        size, channels = reader.GetSize(), reader.GetNumberOfComponents()
        check_size(size[:3], path, channels * math.prod(size[3:]))
        if nrrd:
            width = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
            _check_nrrd(path, fields, math.prod(size) * channels, width)
        array = as_numbers(_shared(reader.Execute()), path)
    if len(size) < 2:
        raise InputError(f"{path} has only one axis. Give a slice or a volume.")
    if "color" in fields.get("kinds", "").lower():
        array, channels = grey_of(array), 1
    shape = size[:3]
    stack = np.moveaxis(array, -1, 0) if channels > 1 else array
    images = [image if len(shape) == 2 else image.T for image in stack.reshape(-1, *shape[::-1])]
    grid = _grid_of(reader, fields, path)
    own = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    if slicer.is_segmentation(own) and array.dtype.kind in "iu":
        with reading(path, "a 3D Slicer segmentation"):
            labels, grid, legend = slicer.read_segments(images, grid, own)
        return Stored([labels], grid, stem(path), legend=legend)
    return Stored(images, grid, stem(path), contrasts_in(fields.get("contrasts", ""), len(images)))


def analyze_affine(path: Path) -> NDArray[np.float64]:
    """From an Analyze file's indices to RAS, as ITK reads it."""
    import SimpleITK as sitk
    from nibabel.openers import ImageOpener

    with _warnings_lock:
        warned = sitk.ProcessObject.GetGlobalWarningDisplay()
        sitk.ProcessObject.SetGlobalWarningDisplay(False)  # It warns that the format is old.
        try:
            # The header alone, under a plain name, since ITK takes fewer names than nibabel does.
            with TemporaryDirectory() as folder, ImageOpener(str(path)) as header:
                Path(folder, "a.hdr").write_bytes(header.read())
                Path(folder, "a.img").touch()
                reader = sitk.ImageFileReader()
                reader.SetFileName(str(Path(folder, "a.hdr")))
                reader.ReadImageInformation()
        finally:
            sitk.ProcessObject.SetGlobalWarningDisplay(warned)
    return LPS_TO_RAS @ _affine_of(reader)


def _held(path: Path, fields: Mapping[str, str]) -> int:
    """The bytes of a file and of those that hold its voxels."""
    data = fields.get("datafile") or fields.get("elementdatafile", "")
    # A list or pattern names one file per slice.
    files = files_in(path.parent) if re.match("(?i)LIST|.*%", data) else companions(path) or [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def _check_nrrd(path: Path, fields: Mapping[str, str], count: int, width: int) -> None:
    encoding = fields["encoding"].lower()
    needed = count if encoding in ("txt", "text", "ascii") else count * width
    check_length(path, _held(path, fields), needed, packed=encoding in ("gz", "gzip"))


def _check_metaimage(path: Path, fields: Mapping[str, str]) -> None:
    """Raise on a file that is cut short, about which ITK would print its own complaints."""
    sides = [int(side) for side in fields["dimsize"].split()]
    check_size(sides[:3], path, math.prod(sides[3:]))
    width = {"CHAR": 1, "SHORT": 2, "DOUBLE": 8}.get(re.sub("MET_U?", "", fields["elementtype"]), 4)
    packed = fields.get("compresseddata", "").lower() == "true"
    needed = math.prod(sides) * width * int(fields.get("elementnumberofchannels", 1))
    if fields.get("binarydata", "true").lower() != "true":
        needed //= width
    check_length(path, _held(path, fields), needed, packed=packed)
    check_length(path, _held(path, fields), int(fields.get("compresseddatasize", 0)), packed=False)


def _shared(image: Any) -> NDArray[Any]:
    """An ITK image's voxels without a copy. The array keeps the image alive."""
    import SimpleITK as sitk

    view = sitk.GetArrayViewFromImage(image)
    return np.asarray(
        SimpleNamespace(__array_interface__=view.__array_interface__, of=(image, view))
    )


def _affine_of(reader: Any) -> NDArray[np.float64]:
    full, affine = reader.GetDimension(), np.eye(4)
    ndim = min(full, 3)
    axes = np.reshape(reader.GetDirection(), (full, full)) * reader.GetSpacing()
    affine[:ndim, :ndim], affine[:ndim, 3] = axes[:ndim, :ndim], reader.GetOrigin()[:ndim]
    return affine


def _grid_of(reader: Any, fields: Mapping[str, str], path: Path) -> Grid:
    shape, affine = reader.GetSize()[:3], _affine_of(reader)
    ndim = len(shape)
    units = re.findall(r'"([^"]+)"', fields.get("spaceunits") or fields.get("units", ""))
    affine[:3] *= _MM_PER_UNIT.get(units[0], 1.0) if units else 1.0
    sized = bool(_SIZE_FIELDS & set(fields)) and units[:1] != ["px"]
    if ndim == 2:
        shape, affine = shape[::-1], affine[:, [1, 0, 2, 3]]
    affine = completed(affine, shape, path)
    oriented = _DIRECTION_FIELDS & set(fields) or _ANATOMICAL.match(fields.get("space", ""))
    if oriented and ndim == 3:
        return Grid(shape, LPS_TO_RAS @ affine, sized, oriented=True)
    return Grid(shape, affine, sized, frame=LPS_TO_RAS)


def write_nrrd(
    path: Path, images: Mapping[str, NDArray[Any]], grid: Grid, legend: Legend | None = None
) -> None:
    """Write one image, or several as a list along the fastest axis, as 3D Slicer does."""
    import nrrd

    arrays = list(images.values())
    if grid.oriented:
        affine, arrays = LPS_TO_RAS @ grid.affine, [np.atleast_3d(array) for array in arrays]
        header: dict[str, Any] = {"space": "left-posterior-superior"}
        directions, origin = affine[:3, :3].T, affine[:3, 3]
    else:
        # A slice's columns are the fastest axis, as in a picture.
        ndim = len(grid.shape)
        axes = [1, 0] if ndim == 2 else [0, 1, 2]
        arrays, header = [array.transpose(axes) for array in arrays], {"space dimension": ndim}
        directions, origin = np.diag(np.take(grid.spacing, axes)), np.zeros(ndim)
        if grid.frame is not None:
            affine = LPS_TO_RAS @ grid.frame @ grid.affine
            directions, origin = affine[:ndim, axes].T, affine[:ndim, 3]
    header["space units"] = ["mm" if grid.sized else "px"] * len(origin)
    kinds, voxels = ["domain"] * len(origin), arrays[0]
    if len(arrays) > 1:
        kinds, voxels = ["list", *kinds], np.stack([array.T for array in arrays], axis=-1).T
        directions = np.vstack([np.full(len(origin), np.nan), directions])
        header["contrasts"] = ",".join(images)
    header |= {"kinds": kinds, "space directions": directions, "space origin": origin}
    if legend is not None:
        header |= slicer.segment_fields(legend, voxels.shape)
    nrrd.write(str(path), voxels, header, compression_level=1)
    if legend is not None:  # 3D Slicer reads the names as UTF-8.
        fields, gap, packed = path.read_bytes().partition(b"\n\n")
        path.write_bytes(unquote_to_bytes(fields) + gap + packed)


def write_slicer(path: Path, labels: NDArray[Any], grid: Grid, legend: Legend) -> None:
    """Write a ``.seg.nrrd``, which is always a volume in the patient's space."""
    if not grid.oriented:
        picture = labels.ndim == 2 and grid.frame is None and not grid.located
        frame = PICTURE_TO_RAS if picture else np.eye(4) if grid.frame is None else grid.frame
        affine = frame @ grid.affine
        if labels.ndim == 2:
            labels, affine = labels.T, affine[:, [1, 0, 2, 3]]
        grid = Grid(labels.shape, affine, grid.sized, oriented=True)
    write_nrrd(path, {"labels": labels}, grid, legend)
