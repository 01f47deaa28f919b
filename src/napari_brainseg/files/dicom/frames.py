"""The planes in one DICOM file, and where each lies (PS3.3 C.7.6.2 and C.7.6.16)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag
from pydicom.uid import UID

from napari_brainseg.core.quiet import ignoring
from napari_brainseg.files.loading import check_size

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_FUNCTIONAL_GROUPS = Tag("PerFrameFunctionalGroupsSequence"), Tag("SharedFunctionalGroupsSequence")
_DEFERRED_BYTES = 2048
_COMPONENTS = {
    "P": "PHASE", "PHASE": "PHASE", "PHASE MAP": "PHASE",
    "R": "REAL", "REAL": "REAL", "I": "IMAGINARY", "IMAGINARY": "IMAGINARY",
}  # fmt: skip
_GE_COMPONENT = Tag(0x0043, 0x102F)  # GE leaves it out of the image type.


@dataclass(frozen=True, eq=False)
class DicomFrame:
    """One plane. Vectors are in mm towards the patient's left, back and top (LPS).

    `spacing` is between rows, then between columns. `order` sorts planes that share a position.
    `tile` is the plane's number within a mosaic, and the mosaic's tiles a side.
    """

    path: Path
    file: Dataset
    index: int
    shape: tuple[int, int]
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]
    step: float | None
    slope: float
    intercept: float
    echo: float | None
    order: tuple[float, ...]
    segment: int = 1
    tile: tuple[int, int] | None = None
    groups: tuple[Dataset, ...] = ()

    def macro(self, keyword: str) -> Dataset:
        return _macro(self.file, self.groups, keyword)

    @property
    def component(self) -> str:
        """``MAGNITUDE``, unless the plane says that it is another part of the complex signal."""
        if stated := text_of(self.macro("MRImageFrameTypeSequence"), "ComplexImageComponent"):
            return stated
        for term in text_of(self.file, "ImageType").split("\\")[2:]:
            if term in _COMPONENTS:
                return _COMPONENTS[term]
        if _GE_COMPONENT in self.file and text_of(self.file, "Manufacturer").startswith("GE"):
            code = self.file[_GE_COMPONENT].value
            code = int.from_bytes(code, "little") if isinstance(code, bytes) else code
            return {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}.get(code, "MAGNITUDE")
        return "MAGNITUDE"

    @property
    def placed(self) -> bool:
        return len(self.position) == 3 and len(self.orientation) == 6 and any(self.orientation)

    @property
    def normal(self) -> NDArray[np.float64]:
        normal = np.cross(self.orientation[:3], self.orientation[3:])
        return normal / np.linalg.norm(normal)


@cache
def tag_of(keyword: str) -> BaseTag:
    return Tag(keyword)


def text_of(file: Dataset, keyword: str) -> str:
    """An element that is stored as text, or an empty string.

    The bytes are taken as they are. That is ten times as fast as pydicom's conversion, whose
    warnings would also print the value, and that may be a patient's name.
    """
    element = file.get_item(tag_of(keyword))
    value = None if element is None else element.value
    if isinstance(value, bytes):
        return value.decode("latin-1").strip(" \0")
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value)


def numbers_of(file: Dataset, keyword: str) -> tuple[float, ...]:
    """The values of a decimal or integer string. There are none if one is not a number."""
    try:
        numbers = tuple(map(float, text_of(file, keyword).split("\\")))
    except ValueError:
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()


def number_of(file: Dataset, keyword: str) -> float | None:
    return next(iter(numbers_of(file, keyword)), None)


def short_of(file: Dataset, keyword: str) -> int:
    """An unsigned short, or 0 if it is absent. As with text, pydicom's conversion is skipped."""
    element: Any = file.get_item(tag_of(keyword))
    if isinstance(element, RawDataElement) and element.value:
        return int.from_bytes(element.value[:2], "little" if element.is_little_endian else "big")
    return int(element.value or 0) if element is not None else 0


def shape_of(file: Dataset) -> tuple[int, int, int]:
    """The number of frames, rows and columns."""
    count = int(number_of(file, "NumberOfFrames") or 1)
    return count, short_of(file, "Rows"), short_of(file, "Columns")


def read_header(path: Path) -> Dataset:
    """Read a file, but leave its pixels on disk."""
    return pydicom.dcmread(path, defer_size=_DEFERRED_BYTES, force=True)


def has_pixels(file: Dataset) -> bool:
    return any(tag_of(keyword) in file for keyword in _PIXEL_KEYWORDS)


def should_have_pixels(file: Dataset) -> bool:
    """Whether the file is an image, and not a report, index or the like."""
    kind = text_of(file.file_meta, "MediaStorageSOPClassUID") or text_of(file, "SOPClassUID")
    blank = max(file.keys(), default=0) == 0
    return blank or "Image Storage" in UID(kind, pydicom.config.IGNORE).name


def frames_of(path: Path, file: Dataset) -> list[DicomFrame]:
    """Every plane of a classic, enhanced or mosaic image."""
    count, rows, columns = shape_of(file)
    shape = rows, columns
    check_size(shape, path, count)
    own, shared = (_items(file, tag) for tag in _FUNCTIONAL_GROUPS)
    if own or shared:
        groups = [[own[index], *shared] if own else shared for index in range(count)]
        return [_frame(path, file, index, shape, each) for index, each in enumerate(groups)]
    first = _frame(path, file, 0, shape, [])
    if "MOSAIC" in text_of(file, "ImageType") and first.placed:
        return _tiles(first)
    if count == 1:
        return [first]
    # An old multi-frame file states at most its first plane's position.
    if not (first.placed and first.step):
        return [replace(first, index=index, position=()) for index in range(count)]
    positions = first.position + np.outer(range(count), first.normal * first.step)
    return [replace(first, index=index, position=tuple(at)) for index, at in enumerate(positions)]


def _items(file: Dataset, sequence: BaseTag) -> list[Dataset]:
    return list(file[sequence].value) if sequence in file else []


def _macro(file: Dataset, groups: Sequence[Dataset], keyword: str) -> Dataset:
    """A frame's own functional group, else the shared one, else the file's top level."""
    for group in groups:
        if items := _items(group, tag_of(keyword)):
            return items[0]
    return file


def _frame(
    path: Path, file: Dataset, index: int, shape: tuple[int, int], groups: list[Dataset]
) -> DicomFrame:
    macro = partial(_macro, file, groups)
    measures, rescale = macro("PixelMeasuresSequence"), macro("PixelValueTransformationSequence")
    spacing = numbers_of(measures, "PixelSpacing") or numbers_of(file, "PixelSpacing")
    step = number_of(measures, "SpacingBetweenSlices") or number_of(measures, "SliceThickness")
    echo, time, segment = number_of(file, "EchoTime"), None, 1
    if groups:
        echo = macro("MREchoSequence").get("EffectiveEchoTime", echo)
        time = macro("FrameContentSequence").get("TemporalPositionIndex")
        segment = macro("SegmentIdentificationSequence").get("ReferencedSegmentNumber", 1)
    order = (echo, time, number_of(file, "InstanceNumber"), number_of(file, "AcquisitionNumber"))
    return DicomFrame(
        path,
        file,
        index,
        shape,
        position=numbers_of(macro("PlanePositionSequence"), "ImagePositionPatient"),
        orientation=numbers_of(macro("PlaneOrientationSequence"), "ImageOrientationPatient"),
        spacing=spacing if len(spacing) == 2 and min(spacing) > 0 else (),
        step=abs(step) if step else None,
        slope=number_of(rescale, "RescaleSlope") or 1.0,
        intercept=number_of(rescale, "RescaleIntercept") or 0.0,
        echo=echo,
        order=tuple(each or 0 for each in order),
        segment=segment,
        groups=tuple(groups),
    )


def _tiles(mosaic: DicomFrame) -> list[DicomFrame]:
    """The slices that Siemens lays side by side in one picture."""
    with ignoring(UserWarning):  # nibabel calls its DICOM code experimental.
        from nibabel.nicom import csareader

    header = csareader.get_csa_header(mosaic.file)
    count = csareader.get_n_mosaic(header)
    side = math.ceil(math.sqrt(count))
    shape = (mosaic.shape[0] // side, mosaic.shape[1] // side)
    # The stated position is that of the whole mosaic, were it centred on the first slice.
    down, across = np.subtract(mosaic.shape, shape) / 2 * mosaic.spacing
    corner = mosaic.position + np.dot([across, down], np.reshape(mosaic.orientation, (2, 3)))
    step = csareader.get_slice_normal(header) * mosaic.step
    return [
        replace(mosaic, shape=shape, position=tuple(corner + step * tile), tile=(tile, side))
        for tile in range(count)
    ]
