"""DICOM SEG (PS3.3 A.51), which carries the patient's identity."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.uid import generate_uid

from napari_brainseg import __version__
from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.files.dicom import referencing
from napari_brainseg.files.dicom.frames import DicomFrame, text_of
from napari_brainseg.files.dicom.pixels import intensities
from napari_brainseg.files.dicom.stacks import DicomSource, affine_of, by_position, stacked_affine
from napari_brainseg.files.labels import labels_from_segments
from napari_brainseg.files.legend import (
    BRAIN,
    PROGRAM,
    Legend,
    hex_of,
    is_abnormal,
    placeholder_name,
    rgb_of,
    snomed_codes,
)
from napari_brainseg.files.loading import ImageData, check_size, reading

_MOST_SEGMENTS = 32  # Each has a frame for every slice, so this bounds the file. Set by hand.
_SKIPPED_SLICE = 1.9  # A gap of twice the slice spacing, less rounding.
_RENUMBERED = "Label value "


def write_seg(path: Path, labels: Labels, grid: Grid, legend: Legend) -> None:
    """Write one binary segment per label, with a frame for every slice of the source."""
    with referencing.without_warnings():
        _segmentation(labels, grid, referencing.source_of(grid, path), legend).save_as(path)


def _segmentation(
    labels: Labels, grid: Grid, origin: DicomSource, legend: Legend
) -> pydicom.Dataset:
    import highdicom as hd

    planes, affine = referencing.planes_of(labels, grid)
    values = _segment_values(legend)
    numbers = np.zeros(max(values) + 1, np.uint8)
    numbers[values] = range(1, len(values) + 1)
    legend = legend.covering(values)
    paths = list(dict.fromkeys(path for path, _ in origin.planes))
    sources = dict(zip(paths, referencing.references_to(paths), strict=True))
    file = hd.seg.Segmentation(
        _as_slices([sources[path] for path, _ in origin.planes], planes.shape[1:], affine),
        numbers[planes],
        hd.seg.SegmentationTypeValues.BINARY,
        [_segment(number, value, legend) for number, value in enumerate(values, 1)],
        series_instance_uid=generate_uid(),
        series_number=referencing.SERIES_NUMBER,
        sop_instance_uid=generate_uid(),
        instance_number=1,
        manufacturer=PROGRAM,
        manufacturer_model_name=PROGRAM,
        software_versions=__version__,
        device_serial_number="0",
        series_description=referencing.DESCRIPTION,
        content_label=(legend.kind or "labels").upper(),
        omit_empty_frames=False,
        specific_character_set="ISO_IR 192",  # UTF-8
    )
    _refer_to_sources(file, [(sources[path], frame) for path, frame in origin.planes])
    if legend.doubts:
        file.ImageComments = referencing.short_text(legend.doubts)
    return file


def _segment(number: int, value: int, legend: Legend) -> Any:
    import highdicom as hd
    from pydicom.sr.coding import Code

    name = legend.names[value]
    category, kind, brain = (
        Code(code, "SCT", meaning) for code, meaning in (*snomed_codes(name), BRAIN)
    )
    segment = hd.seg.SegmentDescription(
        number,
        referencing.long_string(name),
        category,
        kind,
        hd.seg.SegmentAlgorithmTypeValues.SEMIAUTOMATIC,
        hd.AlgorithmIdentificationSequence(
            PROGRAM, Code("123110", "DCM", "Artificial Intelligence"), __version__
        ),
        anatomic_regions=[brain] if is_abnormal(name) else None,
        display_color=hd.color.CIELabColor.from_rgb(*rgb_of(legend.colours[value])),
    )
    if number != value:
        segment.SegmentDescription = f"{_RENUMBERED}{value}"
    return segment


def _as_slices(
    sources: Sequence[pydicom.Dataset], shape: Sequence[int], affine: NDArray[np.float64]
) -> list[pydicom.Dataset]:
    """A classic image for each slice, with the geometry as it was read and its index in its UID.

    The SEG is then the same whatever the source's layout, rounding or missing elements.
    """
    across, down, _ = np.linalg.norm(affine[:3, :3], axis=0)
    directions = affine[:3, :2] / (across, down)
    step = abs(np.cross(*directions.T) @ affine[:3, 2])
    slices = []
    for index, source in enumerate(sources):
        plane = pydicom.Dataset()
        for element in source:
            if element.keyword != "NumberOfFrames":
                plane.add_new(element.tag, element.VR, element.value)
        plane.SOPClassUID, plane.SOPInstanceUID = pydicom.uid.MRImageStorage, f"0.{index}"
        plane.Rows, plane.Columns = shape
        plane.ImagePositionPatient = _decimals((affine @ (0, 0, index, 1))[:3])
        plane.ImageOrientationPatient = _decimals(directions.T.ravel())
        plane.PixelSpacing = _decimals([down, across])
        plane.SliceThickness = plane.SpacingBetweenSlices = _decimals([step])[0]
        slices.append(plane)
    return slices


def _decimals(numbers: Any) -> list[str]:
    return [f"{round(number, 9) + 0:.10g}" for number in numbers]


def _refer_to_sources(file: pydicom.Dataset, planes: Sequence[tuple[pydicom.Dataset, int]]) -> None:
    """Turn the references to `_as_slices` into references to the real files and frames."""

    def redirected(item: pydicom.Dataset, *, framed: bool = False) -> pydicom.Dataset:
        source, frame = planes[int(item.ReferencedSOPInstanceUID.removeprefix("0."))]
        item = deepcopy(item)  # highdicom uses one item in several places.
        item.ReferencedSOPClassUID = source.SOPClassUID
        item.ReferencedSOPInstanceUID = source.SOPInstanceUID
        if framed and int(source.get("NumberOfFrames", 1)) > 1:
            item.ReferencedFrameNumber = frame + 1
        return item

    def once_each(items: Sequence[pydicom.Dataset]) -> list[pydicom.Dataset]:
        return [*{item.ReferencedSOPInstanceUID: item for item in map(redirected, items)}.values()]

    for own in file.PerFrameFunctionalGroupsSequence:
        derived = deepcopy(own.DerivationImageSequence[0])
        derived.SourceImageSequence = [redirected(derived.SourceImageSequence[0], framed=True)]
        own.DerivationImageSequence = [derived]
    series = file.ReferencedSeriesSequence[0]
    series.ReferencedInstanceSequence = once_each(series.ReferencedInstanceSequence)
    file.SourceImageSequence = once_each(file.SourceImageSequence)


def _segment_values(legend: Legend) -> list[int]:
    """The label behind each segment. Segments must be numbered from 1 without a gap."""
    top = max(legend.names, default=1)
    if top <= _MOST_SEGMENTS:
        return list(range(1, top + 1))
    if len(legend.names) > _MOST_SEGMENTS:
        raise InputError(
            f"There are {len(legend.names)} labels, and a DICOM SEG is written with at most "
            f"{_MOST_SEGMENTS}. End the name in .nii.gz."
        )
    return list(legend.names)


def _renumbered(file: pydicom.Dataset) -> dict[int, int]:
    """The label value behind each segment that we had to give another number."""
    pattern = re.compile(rf"{_RENUMBERED}(\d{{1,5}})")
    return {
        int(segment.SegmentNumber): int(said[1])
        for segment in file.get("SegmentSequence", ())
        if (said := pattern.fullmatch(text_of(segment, "SegmentDescription")))
    }


def _legend_of(file: pydicom.Dataset, values: Mapping[int, int]) -> Legend:
    from highdicom.color import CIELabColor

    names, colours = {}, {}
    for segment in file.get("SegmentSequence", ()):
        number, name = int(segment.SegmentNumber), str(segment.get("SegmentLabel") or "")
        number = values.get(number, number)
        if name not in ("", placeholder_name(number)):
            names[number] = name
        if lab := segment.get("RecommendedDisplayCIELabValue"):
            colours[number] = hex_of(CIELabColor.from_dicom_value(lab).to_rgb(clip=True))
    if text_of(file, "Manufacturer") != PROGRAM:
        return Legend.of(None, names, colours)
    doubts = str(file.get("ImageComments") or "").splitlines()
    return Legend.of(text_of(file, "ContentLabel").lower(), names, colours, doubts)


def read_seg(frames: Sequence[DicomFrame], name: str) -> ImageData:
    """The segment numbers of a SEG, over the slices from its first frame to its last."""
    first = frames[0]
    kind = text_of(first.file, "SegmentationType")
    if kind == "FRACTIONAL" or not first.placed:
        raise InputError(
            f"{first.path} is a DICOM SEG of fractions, or without positions. "
            "Export it as a binary segmentation or as NIfTI."
        )
    groups = by_position(frames)
    corners = np.array([group[0].position for group in groups])
    heights = (corners - corners[0]) @ first.normal
    gap = np.diff(heights).min(initial=np.inf)
    # The stated spacing counts only where frames were left out between all the others.
    unit = first.step if first.step and gap > _SKIPPED_SLICE * first.step else gap
    # Gap by gap, since rounded positions would add up to a slice too many.
    slots = np.r_[0, np.cumsum(np.round(np.diff(heights) / unit))].astype(int)
    shape = (*first.shape[::-1], int(slots[-1]) + 1)
    check_size(shape, first.path)
    affine = affine_of(first, None)
    if slots[-1]:
        affine = stacked_affine(first, corners, slots)
    ordered = [(slot, frame) for slot, group in zip(slots, groups, strict=True) for frame in group]
    planes = intensities([frame for _, frame in ordered], labels=True)
    with reading(first.path, "DICOM SEG"), referencing.without_warnings():
        values = _renumbered(first.file)
        legend = _legend_of(first.file, values)
    voxels = defaultdict(list)
    for (slot, frame), plane in zip(ordered, planes, strict=True):
        # A label map holds its numbers in one frame, and a binary SEG has a frame for each.
        for value in np.unique(plane[plane > 0]).tolist():
            number = value * frame.segment
            voxels[values.get(number, number)].append(
                slot * plane.size + np.flatnonzero(plane == value)
            )
    labels = labels_from_segments(
        {number: np.concatenate(each) for number, each in voxels.items()}, shape[::-1]
    )
    grid = Grid(shape, affine, True, True, cropped=True)
    return ImageData([labels.T], grid, name, paths=(first.path.absolute(),), legend=legend)
