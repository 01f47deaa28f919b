"""Writing DICOM RT Structure Sets (PS3.3 A.19), which carry the patient's identity."""

from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from scipy import ndimage as ndi

from napari_brainseg import __version__
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.grid import Grid
from napari_brainseg.files.dicom import referencing
from napari_brainseg.files.legend import PROGRAM, Legend, rgb_of

_DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"
# Right, down, left and up, as (row, column). Each is a right turn from the one before.
_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))


def write_rtstruct(path: Path, labels: Labels, grid: Grid, legend: Legend) -> None:
    """Write one region per label, whose contours enclose exactly its voxels."""
    with referencing.without_warnings():
        file = _structure_set(labels, grid, legend.covering([] if legend.names else [1]), path)
        file.file_meta = FileMetaDataset()
        # With explicit types, a contour could hold at most 64 kB.
        file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
        file.save_as(path, enforce_file_format=True)


def _item(**elements: Any) -> Dataset:
    item = Dataset()
    for keyword, value in elements.items():
        setattr(item, keyword, value)
    return item


def _image(source: Dataset, frame: int) -> Dataset:
    several = int(source.get("NumberOfFrames", 1)) > 1
    return _item(
        ReferencedSOPClassUID=source.SOPClassUID,
        ReferencedSOPInstanceUID=source.SOPInstanceUID,
        **({"ReferencedFrameNumber": frame + 1} if several else {}),
    )


def _contours(planes: Labels, value: int, affine: Any, images: list[Dataset]) -> list[Dataset]:
    contours = []
    for index, (plane, image) in enumerate(zip(planes, images, strict=True)):
        for corners in polygons_of(plane == value) if value in plane else ():
            points = corners[:, ::-1] @ affine[:3, :2].T + affine[:3, 2] * index + affine[:3, 3]
            contours.append(
                _item(
                    ContourImageSequence=[image],
                    ContourGeometricType="CLOSED_PLANAR",
                    NumberOfContourPoints=len(points),
                    ContourData=[f"{mm:.4f}" for mm in np.ravel(points)],
                )
            )
    return contours


def _structure_set(labels: Labels, grid: Grid, legend: Legend, path: Path) -> Dataset:
    origin = referencing.source_of(grid, path)
    planes, affine = referencing.planes_of(labels, grid)
    paths = list(dict.fromkeys(file for file, _ in origin.planes))
    sources = dict(zip(paths, referencing.references_to(paths), strict=True))
    images = [_image(sources[file], frame) for file, frame in origin.planes]
    first, now = sources[paths[0]], datetime.now()
    series = _item(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=images)
    study = _item(
        ReferencedSOPClassUID=_DETACHED_STUDY,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    frame_uid = first.FrameOfReferenceUID
    kept = (*referencing.IDENTITY, *referencing.OPTIONAL_IDENTITY, "StudyInstanceUID")
    file = _item(
        SpecificCharacterSet="ISO_IR 192",  # UTF-8
        **{keyword: first[keyword].value for keyword in kept if keyword in first},
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        SeriesInstanceUID=uid.generate_uid(),
        SeriesNumber=referencing.SERIES_NUMBER,
        SeriesDescription=referencing.DESCRIPTION,
        OperatorsName=None,
        Manufacturer=PROGRAM,
        SoftwareVersions=__version__,
        FrameOfReferenceUID=frame_uid,
        StructureSetLabel=legend.kind or "labels",
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            _item(FrameOfReferenceUID=frame_uid, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
    )
    if legend.doubts:
        file.StructureSetDescription = referencing.short_text(legend.doubts)
    for value, name in legend.names.items():
        contours = _contours(planes, value, affine, images)
        file.StructureSetROISequence.append(
            _item(
                ROINumber=value,
                ReferencedFrameOfReferenceUID=frame_uid,
                ROIName=referencing.long_string(name),
                ROIGenerationAlgorithm="SEMIAUTOMATIC",
            )
        )
        file.ROIContourSequence.append(
            _item(
                ReferencedROINumber=value,
                ROIDisplayColor=list(rgb_of(legend.colours[value])),
                **({"ContourSequence": contours} if contours else {}),
            )
        )
        file.RTROIObservationsSequence.append(
            _item(
                ObservationNumber=value,
                ReferencedROINumber=value,
                RTROIInterpretedType=None,
                ROIInterpreter=None,
            )
        )
    return file


def polygons_of(mask: Mask) -> list[NDArray[np.float64]]:
    """One polygon of (row, column) corners per piece, along the edges of its pixels.

    Programs disagree on what a contour inside another means. So each hole is joined to the
    outside by a slit of no width: the keyhole technique of DICOM PS3.3 C.8.8.6.3.
    """
    inside = np.pad(mask, 1)
    # At the top left corner of each pixel of `inside[1:, 1:]`, the four pixels that meet there.
    above_left, above = inside[:-1, :-1], inside[:-1, 1:]
    left, own = inside[1:, :-1], inside[1:, 1:]
    # The edges that leave each corner with the mask on their right.
    leaving = np.stack([own & ~above, left & ~own, above_left & ~left, above & ~above_left])
    holes, _ = ndi.label(~inside, np.ones((3, 3)))
    for number, (rows, _) in enumerate(ndi.find_objects(holes)[1:], 2):
        row, column = rows.start - 1, int(np.argmax(holes[rows.start] == number)) - 1
        while above_left[row, column] and above[row, column]:
            leaving[3, row, column] = leaving[1, row - 1, column] = True
            row -= 1
    edges = set(map(tuple, np.argwhere(leaving).tolist()))
    polygons, unused = [], set(edges)
    for edge in sorted(edges):
        corners = []
        while edge in unused:
            unused.remove(edge)
            way, row, column = edge
            row, column = row + _STEPS[way][0], column + _STEPS[way][1]
            onward = (((way + turn) % 4, row, column) for turn in (1, 0, 3))
            edge = next(each for each in onward if each in edges)
            if edge[0] != way:
                corners.append((row, column))
        if corners:
            polygons.append(np.array(corners) - 0.5)
    return polygons
