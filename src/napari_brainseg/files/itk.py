"""NRRD and MetaImage, read by SimpleITK, and 3D Slicer's segmentations, which are NRRD files."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import LPS_TO_RAS, PICTURE_TO_RAS, Grid, completed
from napari_brainseg.files.formats import FORMATS, companions, ending_of, files_in, header_fields
from napari_brainseg.files.labels import labels_from_segments
from napari_brainseg.files.legend import Legend, hex_of, placeholder_name, rgb_of, snomed_codes
from napari_brainseg.files.loading import (
    ImageData,
    as_numbers,
    check_length,
    check_size,
    grey_of,
    reading,
)
from napari_brainseg.files.names import contrasts_in, stem

# ITK's warning switch is global, so only one thread at a time may change and restore it.
_warnings_lock = Lock()
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 1e-3, "µm": 1e-3, "micron": 1e-3, "microns": 1e-3}
_SIZE_FIELDS = {"spacedirections", "spacings", "elementspacing", "elementsize"}
_DIRECTION_FIELDS = {"transformmatrix", "orientation", "rotation"}
_ANATOMICAL = re.compile(r"(?i)(left|right)-|(LPS|RAS|LAS)T?$")
# Slicer keeps a segment's tags when it saves the file again, and drops other fields.
_DOUBTS_FIELD = "brainseg_doubts"
_KIND_TAG = "BrainSeg.Kind"
_SLICER_CONTEXTS = (
    "Segmentation category and type - DICOM master list",
    "Anatomic codes - DICOM master list",
)


def read_itk(path: Path) -> ImageData:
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
        array = as_numbers(_array_without_copy(reader.Execute()), path)
    if len(size) < 2:
        raise InputError(f"{path} has only one axis. Give a slice or a volume.")
    if "color" in fields.get("kinds", "").lower():
        array, channels = grey_of(array), 1
    shape = size[:3]
    stack = np.moveaxis(array, -1, 0) if channels > 1 else array
    images = [image if len(shape) == 2 else image.T for image in stack.reshape(-1, *shape[::-1])]
    grid = _grid_of(reader, fields, path)
    own = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    if _is_segmentation(own) and array.dtype.kind in "iu":
        with reading(path, "a 3D Slicer segmentation"):
            labels, grid, legend = _read_segments(images, grid, own)
        return ImageData([labels], grid, stem(path), legend=legend)
    return ImageData(
        images, grid, stem(path), contrasts_in(fields.get("contrasts", ""), len(images))
    )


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


def _bytes_on_disk(path: Path, fields: Mapping[str, str]) -> int:
    """The bytes of a file and of those that hold its voxels."""
    data = fields.get("datafile") or fields.get("elementdatafile", "")
    # A list or pattern names one file per slice.
    files = files_in(path.parent) if re.match("(?i)LIST|.*%", data) else companions(path) or [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def _check_nrrd(path: Path, fields: Mapping[str, str], count: int, width: int) -> None:
    encoding = fields["encoding"].lower()
    needed = count if encoding in ("txt", "text", "ascii") else count * width
    check_length(path, _bytes_on_disk(path, fields), needed, compressed=encoding in ("gz", "gzip"))


def _check_metaimage(path: Path, fields: Mapping[str, str]) -> None:
    """Refuse a truncated file before ITK does, since ITK prints to the terminal."""
    sides = [int(side) for side in fields["dimsize"].split()]
    check_size(sides[:3], path, math.prod(sides[3:]))
    width = {"CHAR": 1, "SHORT": 2, "DOUBLE": 8}.get(re.sub("MET_U?", "", fields["elementtype"]), 4)
    compressed = fields.get("compresseddata", "").lower() == "true"
    needed = math.prod(sides) * width * int(fields.get("elementnumberofchannels", 1))
    if fields.get("binarydata", "true").lower() != "true":
        needed //= width
    check_length(path, _bytes_on_disk(path, fields), needed, compressed=compressed)
    check_length(
        path,
        _bytes_on_disk(path, fields),
        int(fields.get("compresseddatasize", 0)),
        compressed=False,
    )


def _array_without_copy(image: Any) -> NDArray[Any]:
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
        header |= _segment_fields(legend, voxels.shape)
    nrrd.write(str(path), voxels, header, compression_level=1)
    if legend is not None:  # 3D Slicer reads the names as UTF-8.
        fields, gap, compressed = path.read_bytes().partition(b"\n\n")
        path.write_bytes(unquote_to_bytes(fields) + gap + compressed)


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


def _segment_fields(legend: Legend, shape: Sequence[int]) -> dict[str, str]:
    """The header fields that give each label its name, colour and code.

    The names are percent-encoded, since pynrrd writes only ASCII.
    """
    extent = " ".join(f"0 {side - 1}" for side in (*shape, 1)[:3])
    fields = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    if legend.doubts:
        fields[_DOUBTS_FIELD] = quote(json.dumps(legend.doubts))
    for index, (value, name) in enumerate(legend.names.items()):
        codes = "~".join(f"SCT^{code}^{meaning}" for code, meaning in snomed_codes(name))
        tags = f"TerminologyEntry:{_SLICER_CONTEXTS[0]}~{codes}~^^~{_SLICER_CONTEXTS[1]}~^^~^^|"
        own = {
            "ID": f"Segment_{value}",
            "Name": quote(" ".join(name.split()) or placeholder_name(value)),
            "NameAutoGenerated": "0",
            "Color": " ".join(f"{each / 255:.6f}" for each in rgb_of(legend.colours[value])),
            "ColorAutoGenerated": "0",
            "LabelValue": str(value),
            "Layer": "0",
            "Extent": extent,
            "Tags": tags + (f"{_KIND_TAG}:{legend.kind}|" if legend.kind else ""),
        }
        fields |= {f"Segment{index}_{key}": text for key, text in own.items()}
    return fields


def _is_segmentation(fields: Mapping[str, str]) -> bool:
    return any(re.match(r"Segment(ation|\d+)_", key) for key in fields)


def _read_segments(
    layers: Sequence[NDArray[Any]], grid: Grid, fields: Mapping[str, str]
) -> tuple[Labels, Grid, Legend]:
    """One label image from a segmentation's layers, on the grid of its scan if it states that."""
    indices = sorted({int(at[1]) for key in fields if (at := re.match(r"Segment(\d+)_", key))})

    def listed(key: str) -> list[str]:
        return [fields.get(f"Segment{index}_{key}", "") for index in indices]

    # Before Slicer 4.11, each segment had a layer to itself and no value.
    places = [int(layer or at) for at, layer in enumerate(listed("Layer"))]
    values = [int(value or 1) for value in listed("LabelValue")]
    numbers = values if len(set(values)) == len(values) else list(range(1, len(values) + 1))
    labels = layers[0]
    if len(layers) > 1:
        found = zip(numbers, places, values, strict=True)
        voxels = {number: np.flatnonzero(layers[at] == value) for number, at, value in found}
        labels = labels_from_segments(voxels, grid.shape)
    names = zip(numbers, listed("Name"), strict=True)
    colours = zip(numbers, listed("Color"), strict=True)
    kind = re.search(rf"{_KIND_TAG}:(\w+)", "".join(listed("Tags")))
    legend = Legend.of(
        kind and kind[1],
        {number: name for number, name in names if name not in ("", placeholder_name(number))},
        {n: hex_of(255 * np.array(text.split(), float)[[0, 1, 2]]) for n, text in colours if text},
        json.loads(fields.get(_DOUBTS_FIELD, "[]")),
    )
    grid = replace(grid, cropped=grid.oriented)
    if grid.oriented and (reference := _reference_grid(fields)):
        labels, grid = grid.padded(labels, reference)
    return labels, grid, legend


def _reference_grid(fields: Mapping[str, str]) -> Grid | None:
    """The scan that was drawn on: 16 numbers from index to RAS, then each axis's first and last."""
    parameters = fields.get("Segmentation_ConversionParameters", "")
    stated = re.search(r"Reference image geometry\|((?:[^;|]+;){22})", parameters)
    if not stated:
        return None
    numbers = np.array(stated[1].split(";")[:-1], float)
    affine, (first, last) = numbers[:16].reshape(4, 4), numbers[16:].reshape(3, 2).T
    if (last < first).any():
        return None
    affine[:, 3] = affine @ (*first, 1)
    shape = tuple((last - first + 1).astype(int).tolist())
    return Grid(shape, completed(affine, shape, "The segmentation's scan"))
