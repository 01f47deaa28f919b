"""DICOM SEG, the one output that carries the patient's identity."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import generate_uid

from napari_brainseg import __version__
from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.dicom.frames import Frame, text_of
from napari_brainseg.files.dicom.pixels import intensities
from napari_brainseg.files.dicom.stacks import DicomOrigin, affine_of, by_position
from napari_brainseg.files.stored import Stored, check_size, reading
from napari_brainseg.grid import LPS_TO_RAS, Grid

_PROGRAM = "napari-brainseg"
_SERIES_NUMBER = 900
_MOST_SEGMENTS = 32
# Type 2 attributes: the standard lets them be empty, and anonymisers often remove them.
_MAY_BE_EMPTY = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID",
    "StudyDate", "StudyTime",
)  # fmt: skip


def source_of(grid: Grid, path: object) -> DicomOrigin:
    """The DICOM slices that a SEG on `grid` would refer to."""
    origin = grid.source
    if not isinstance(origin, DicomOrigin) or origin.is_segmentation or not grid.sized:
        raise InputError(
            f"{path} would be a DICOM SEG, which needs a scan that was read from DICOM with its "
            "slice positions and pixel size. End the name in .nii.gz."
        )
    if origin.shape != grid.shape or not np.allclose(origin.affine, grid.affine):
        raise InputError(
            f"{path} would be a DICOM SEG, but the scan has been resampled or rescaled since it "
            "was read. Segment the original, or end the name in .nii.gz."
        )
    return origin


def write_seg(path: Path, labels: Labels, grid: Grid, names: Mapping[int, str]) -> None:
    """Write one binary segment per label, with a frame for every slice of the source."""
    # highdicom's and pydicom's warnings quote the value that they dislike: the patient's name.
    with warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        _segmentation(labels, grid, source_of(grid, path), names).save_as(path)


def _segmentation(
    labels: Labels, grid: Grid, origin: DicomOrigin, names: Mapping[int, str]
) -> pydicom.Dataset:
    import highdicom as hd
    from pydicom.sr.coding import Code

    planes = labels[None] if labels.ndim == 2 else labels.T
    affine = LPS_TO_RAS @ (grid.affine[:, [1, 0, 2, 3]] if labels.ndim == 2 else grid.affine)
    across, down, _ = np.linalg.norm(affine[:3, :3], axis=0)
    directions = affine[:3, :2] / (across, down)
    step = float(abs(np.cross(*directions.T) @ affine[:3, 2]))
    # In the source's own order of frames, each frame of the SEG refers to the one beneath it.
    order = sorted(range(len(planes)), key=lambda at: origin.planes[at][1])
    sources = _headers(list(dict.fromkeys(origin.planes[at][0] for at in order)))
    for source in sources:
        source.SpacingBetweenSlices = f"{step:.6f}"  # The positions know better than the header.

    values = _segment_values(planes, names)
    numbers = np.zeros(max(values) + 1, np.uint8)
    numbers[values] = range(1, len(values) + 1)
    tissue = Code("85756007", "SCT", "Tissue")
    algorithm = hd.AlgorithmIdentificationSequence(
        _PROGRAM, Code("123110", "DCM", "Artificial Intelligence"), __version__
    )
    segments = [
        hd.seg.SegmentDescription(
            number,
            names.get(value, f"label {value}")[:64],
            tissue,
            tissue,
            hd.seg.SegmentAlgorithmTypeValues.SEMIAUTOMATIC,
            algorithm,
        )
        for number, value in enumerate(values, 1)
    ]
    geometry: dict[str, Any] = {}
    if len(planes) != len(sources) or "PerFrameFunctionalGroupsSequence" in sources[0]:
        geometry = {
            "pixel_measures": hd.PixelMeasuresSequence((down, across), step, step),
            "plane_orientation": hd.PlaneOrientationSequence(
                "PATIENT", directions.T.ravel().tolist()
            ),
            "plane_positions": [
                hd.PlanePositionSequence("PATIENT", (affine @ (0, 0, at, 1))[:3].tolist())
                for at in order
            ],
        }
    with reading(origin.planes[0][0], "the source of a DICOM SEG"):
        return hd.seg.Segmentation(
            sources,
            numbers[planes[order]],
            hd.seg.SegmentationTypeValues.BINARY,
            segments,
            series_instance_uid=generate_uid(),
            series_number=_SERIES_NUMBER,
            sop_instance_uid=generate_uid(),
            instance_number=1,
            manufacturer=_PROGRAM,
            manufacturer_model_name=_PROGRAM,
            software_versions=__version__,
            device_serial_number="0",
            series_description="Brain segmentation, for research only",
            omit_empty_frames=False,
            specific_character_set="ISO_IR 192",  # UTF-8
            **geometry,
        )


def _segment_values(planes: Labels, names: Mapping[int, str]) -> list[int]:
    """The label behind each segment. Segments must be numbered from 1 without a gap."""
    top = max(int(planes.max()), *names, 1)
    if top <= _MOST_SEGMENTS:
        return list(range(1, top + 1))
    values = np.union1d(planes[planes > 0], [top]).tolist()
    if len(values) > _MOST_SEGMENTS:
        raise InputError(
            f"There are {len(values)} labels, and a DICOM SEG is written with at most "
            f"{_MOST_SEGMENTS}. End the name in .nii.gz."
        )
    return values


def _headers(paths: Sequence[Path]) -> list[pydicom.Dataset]:
    shared = {key: generate_uid() for key in ("StudyInstanceUID", "FrameOfReferenceUID")}
    headers: list[pydicom.Dataset] = []
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is gone, and a DICOM SEG needs it. Put it back.")
        with reading(path, "DICOM"):
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            header.decode()
        for keyword, value in (dict.fromkeys((*_MAY_BE_EMPTY, "SliceThickness")) | shared).items():
            if not text_of(header, keyword):
                setattr(header, keyword, value)
        # highdicom looks for these among the shared groups only, and Philips states them per frame.
        for keyword in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
            for own in header.get("PerFrameFunctionalGroupsSequence", [])[:1]:
                if not header.get("SharedFunctionalGroupsSequence"):
                    header.SharedFunctionalGroupsSequence = [pydicom.Dataset()]
                if keyword in own:
                    header.SharedFunctionalGroupsSequence[0][keyword] = own[keyword]
        headers.append(header)
    return headers


def read_seg(frames: Sequence[Frame], name: str) -> Stored:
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
    unit = first.step if first.step and gap > 1.9 * first.step else gap
    slots = np.round(heights / unit).astype(int)
    shape = (*first.shape[::-1], int(slots[-1]) + 1)
    check_size(shape, first.path)
    affine = affine_of(groups[0][0], (corners[-1] - corners[0]) / slots[-1] if slots[-1] else None)
    ordered = [(slot, frame) for slot, group in zip(slots, groups, strict=True) for frame in group]
    planes = intensities([frame for _, frame in ordered], labels=True)
    labels = np.zeros(shape[::-1], np.uint16)
    for (slot, frame), plane in zip(ordered, planes, strict=True):
        np.maximum(labels[slot], plane * np.uint16(frame.segment), out=labels[slot])
    grid = Grid(shape, affine, True, True, DicomOrigin((), affine, shape, is_segmentation=True))
    return Stored([labels.T], grid, name, paths=(first.path.absolute(),))
