"""NRRD, with 3D Slicer's segmentations, and MetaImage. Both are placed as ITK places them."""

import json
import math
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import nrrd
import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import LPS_TO_RAS, PICTURE_TO_RAS, Grid, completed
from napari_brainseg.files.formats import header_fields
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

_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 1e-3, "µm": 1e-3, "micron": 1e-3, "microns": 1e-3}
_SIZE_FIELDS = {"spacedirections", "spacings", "elementspacing", "elementsize"}
_DIRECTION_FIELDS = {"transformmatrix", "orientation", "rotation"}
_ANATOMICAL = re.compile(r"(?i)(left|right)-|(LPS|RAS|LAS)T?$")
_SPATIAL_KINDS = ("domain", "space", "time", "???", "none")
_METAIMAGE_TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4",
    "LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4",
    "DOUBLE": "f8",
}  # fmt: skip
# Slicer keeps a segment's tags when it saves the file again, and drops other fields.
_DOUBTS_FIELD = "brainseg_doubts"
_KIND_TAG = "BrainSeg.Kind"
_SLICER_CONTEXTS = (
    "Segmentation category and type - DICOM master list",
    "Anatomic codes - DICOM master list",
)


def read_nrrd(path: Path) -> ImageData:
    """Read a ``.nrrd`` or ``.nhdr`` file, which may be a 3D Slicer segmentation."""
    with reading(path, "NRRD"):
        fields = header_fields(path)
        text, parts = _header_and_parts(path, r"\s*$", fields.get("datafile"))
        sizes = [int(side) for side in fields["sizes"].split()]
        kinds, encoding = fields.get("kinds", "").lower().split(), fields["encoding"].lower()
        if not text[0].startswith("NRRD") or len(sizes) != int(fields["dimension"]):
            raise ValueError("The header is not that of a NRRD file.")
        directions = re.findall(r"\(.*?\)|none", fields.get("spacedirections", ""))
        axes = [
            axis
            for axis in range(len(sizes))
            if (not kinds or kinds[axis] in _SPATIAL_KINDS) and directions[axis:][:1] != ["none"]
        ][:3]
        shape, count = [sizes[axis] for axis in axes], math.prod(sizes)
        check_size(shape, path, count // max(math.prod(shape), 1))
        if encoding == "hex":
            parts, encoding = [bytes.fromhex(each.decode()) for each in parts], "raw"
        if encoding not in ("bz2", "bzip2"):
            check_length(path, sum(map(len, parts)), count, compressed=encoding.startswith("gz"))
        # pynrrd gets only what decodes the voxels, since it refuses headers that ITK reads.
        part: dict[str, Any] = {
            **{key: fields[key].lower() for key in ("type", "endian") if key in fields},
            **{key: int(fields.get(key, 0)) for key in ("lineskip", "byteskip")},
            "encoding": encoding,
            "dimension": 1,
            "sizes": np.array([count // len(parts)]),
        }
        voxels = np.concatenate([nrrd.read_data(part, BytesIO(each)) for each in parts])
        voxels = np.moveaxis(voxels.reshape(sizes, order="F"), axes, range(len(axes)))
        affine = _nrrd_affine(fields, axes)
    if "color" in fields.get("kinds", "").lower():
        voxels = grey_of(voxels)
    stored = _image_data(path, voxels, len(axes), affine, fields)
    own = dict(line.split(":=", 1) for line in text if re.match(r"\w+:=", line))
    if _is_segmentation(own) and voxels.dtype.kind in "iu":
        with reading(path, "a 3D Slicer segmentation"):
            labels, grid, legend = _read_segments(stored.images, stored.grid, own)
        return ImageData([labels], grid, stem(path), legend=legend)
    return stored


def _nrrd_affine(fields: Mapping[str, str], axes: list[int]) -> NDArray[np.float64]:
    """From indices along the spatial `axes` to LPS, or to the file's own space if it is unknown."""
    ndim, affine = len(axes), np.eye(4)
    if vectors := re.findall(r"\(.*?\)", fields.get("spacedirections", "")):
        affine[:ndim, :ndim] = np.transpose([_numbers(each)[:ndim] for each in vectors[:ndim]])
    elif "spacings" in fields:
        affine[:ndim, :ndim] = np.diag(np.nan_to_num(_numbers(fields["spacings"])[axes], nan=1))
    affine[:ndim, 3] = _numbers(fields.get("spaceorigin", "0"))[:ndim]
    if "axismins" in fields and not vectors:
        # An axis starts at its first voxel's edge, unless its centring is "node".
        centring = fields.get("centerings") or fields.get("centers", "")
        edge = np.nan_to_num(_numbers(fields["axismins"])[axes])
        affine[:ndim, 3] = edge + np.diag(affine)[:ndim] / 2 * ("node" not in centring)
    space = fields.get("space", "").lower()
    affine[0] *= -1 if space.startswith(("right-anterior", "ras")) else 1
    affine[1] *= -1 if re.match(r"\w+-anterior|[lr]as", space) else 1
    return affine


def read_metaimage(path: Path) -> ImageData:
    """Read a ``.mha`` or ``.mhd`` file."""
    with reading(path, "MetaImage"):
        fields = header_fields(path)

        def stated(*names: str, default: str = "") -> str:
            return next((fields[name].lower() for name in names if name in fields), default)

        def is_true(*names: str, default: str = "false") -> bool:
            return stated(*names, default=default).startswith(("t", "1"))

        sizes = [int(side) for side in fields["dimsize"].split()]
        channels = int(stated("elementnumberofchannels", default="1"))
        check_size(sizes[:3], path, channels * math.prod(sizes[3:]))
        order = ">" if is_true("binarydatabyteordermsb", "elementbyteordermsb") else "<"
        dtype = np.dtype(order + _METAIMAGE_TYPES[re.sub("MET_|_ARRAY", "", fields["elementtype"])])
        _, parts = _header_and_parts(path, r"\s*ElementDataFile", fields["elementdatafile"])
        count, skip = math.prod(sizes) * channels, stated("headersize", default="0")
        needed = count * dtype.itemsize
        each = needed // len(parts)
        if not is_true("binarydata", default="true"):
            parts = [np.array(part.split(), float).astype(dtype).tobytes() for part in parts]
        else:
            parts = [part[-each if skip == "-1" else int(skip) :] for part in parts]
        if is_true("compresseddata"):
            check_length(path, sum(map(len, parts)), needed, compressed=True)
            parts = [_inflated(part, each) for part in parts]
        check_length(path, sum(map(len, parts)), needed, compressed=False)
        voxels = np.concatenate(
            [np.frombuffer(part, dtype, each // dtype.itemsize) for part in parts]
        )
        voxels = np.moveaxis(voxels.reshape([channels, *sizes], order="F"), 0, -1)

        ndim, affine = min(len(sizes), 3), np.eye(4)
        if directions := stated(*_DIRECTION_FIELDS):
            affine[:ndim, :ndim] = _numbers(directions).reshape(len(sizes), -1).T[:ndim, :ndim]
        affine[:, :ndim] *= _numbers(stated("elementspacing", "elementsize", default="1"))[:ndim]
        affine[:ndim, 3] = _numbers(stated("offset", "position", "origin", default="0"))[:ndim]
    return _image_data(path, voxels, ndim, affine, fields)


def _inflated(compressed: bytes, size: int) -> bytes:
    """At most `size` bytes of a zlib or gzip stream, which must be whole."""
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    content = stream.decompress(compressed, size + 1)
    if len(content) == size and not stream.eof:
        raise ValueError("The stream lacks its checksum.")
    return content


def _numbers(text: str) -> NDArray[np.float64]:
    return np.array(re.findall(r"[^\s(),]+", text), float)


def _header_and_parts(path: Path, last: str, data: str | None) -> tuple[list[str], list[bytes]]:
    """A header's lines up to one that matches `last`, and the content of each file of voxels.

    `data` names those files: one, a list after the header, or a pattern with a range of numbers.
    """
    with path.open("rb") as file:
        text = []
        for line in file:
            text.append(line.decode(errors="replace").rstrip("\r\n"))
            if re.match(last, text[-1]) or re.match("data ?file: LIST", text[-1]):
                break
        rest = file.read()
    if data is None or data.upper() == "LOCAL":
        return text, [rest]
    names = [data]
    if re.match(r"LIST\b", data):
        names = [name.strip() for name in os.fsdecode(rest).strip().splitlines()]
    elif pattern := re.match(r"(.*%\d*d\S*) +(\d+) +(\d+) +(-?\d+)", data):
        first, end, step = map(int, pattern.groups()[1:])
        names = [pattern[1] % n for n in range(first, end + (1 if step > 0 else -1), step)]
    if missing := [name for name in names if not (path.parent / name).is_file()]:
        raise InputError(f"{path} keeps its voxels in {missing[0]}, which is missing. Copy both.")
    return text, [(path.parent / name).read_bytes() for name in names]


def _image_data(
    path: Path, voxels: NDArray[Any], ndim: int, affine: NDArray[Any], fields: Mapping[str, str]
) -> ImageData:
    """`voxels` starts with `ndim` spatial axes. A volume is (x, y, z), a slice (row, column)."""
    if ndim < 2:
        raise InputError(f"{path} has only one axis. Give a slice or a volume.")
    shape = voxels.shape[:ndim]
    images = list(np.moveaxis(as_numbers(voxels, path).reshape(*shape, -1, order="F"), -1, 0))
    units = re.findall(r'"([^"]+)"', fields.get("spaceunits") or fields.get("units", ""))
    affine[:3] *= _MM_PER_UNIT.get(units[0], 1.0) if units else 1.0
    sized = bool(_SIZE_FIELDS & set(fields)) and units[:1] != ["px"]
    if ndim == 2:
        shape, affine, images = shape[::-1], affine[:, [1, 0, 2, 3]], [each.T for each in images]
    affine = completed(affine, shape, path)
    oriented = _DIRECTION_FIELDS & set(fields) or _ANATOMICAL.match(fields.get("space", ""))
    if oriented and ndim == 3:
        grid = Grid(shape, LPS_TO_RAS @ affine, sized, oriented=True)
    else:
        grid = Grid(shape, affine, sized, frame=LPS_TO_RAS)
    contrasts = contrasts_in(fields.get("contrasts", ""), len(images))
    return ImageData(images, grid, stem(path), contrasts)


def write_nrrd(
    path: Path, images: Mapping[str, NDArray[Any]], grid: Grid, legend: Legend | None = None
) -> None:
    """Write one image, or several as a list along the fastest axis, as 3D Slicer does."""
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
