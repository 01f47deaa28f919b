"""The regions of a DICOM RT Structure Set (PS3.3 A.19) as labels on a scan's grid."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from nibabel.affines import apply_affine
from skimage.draw import polygon

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import LPS_TO_RAS, Grid
from napari_brainseg.files.dicom import referencing
from napari_brainseg.files.dicom.frames import numbers_of, read_header, text_of
from napari_brainseg.files.dicom.stacks import DicomSource
from napari_brainseg.files.dicom.study import open_dicom
from napari_brainseg.files.formats import files_in, is_dicom
from napari_brainseg.files.labels import labels_from_masks, structure_values, tumour_part
from napari_brainseg.files.legend import PROGRAM, Legend, hex_of
from napari_brainseg.files.loading import ImageData, reading
from napari_brainseg.files.names import stem

_OFF_PLANE = 0.25  # voxels; as far as a label file's corners may lie from its scan's
# What a treatment plan holds beside the tumour: by PS3.3 C.8.8.8.1, and by the usual names.
_PLANNING_TYPES = ("EXTERNAL", "PTV", "CTV", "ORGAN", "AVOIDANCE", "SUPPORT", "FIXATION", "BOLUS")
_PLANNING_NAMES = re.compile(
    r"(?i)[cpi]tv|prv|\boar|body|external|skin|skull|couch|^brain$|brain.?stem|chiasm|optic|eye"
    r"|lens|retina|cochlea|hippocamp|pituitary$|lacrimal|spinal|cord"
)


def read_rtstruct(path: Path, grids: Sequence[Grid] = ()) -> ImageData:
    """Fill the contours on the one of `grids` that they were drawn on.

    With no grid, their series is looked for beside the file. Where there is a tumour, a plan's
    margins and organs at risk are left out.
    """
    with reading(path, "an RT Structure Set"), referencing.without_warnings():
        file = pydicom.dcmread(path, force=True)
        regions = {int(roi.ROINumber): roi for roi in file.StructureSetROISequence}
        drawn = {int(each.ReferencedROINumber): each for each in file.ROIContourSequence}
        contours = {number: _closed_contours(drawn.get(number, {})) for number in regions}
        names = {number: str(roi.get("ROIName") or "") for number, roi in regions.items()}
        ours = file.get("Manufacturer") == PROGRAM
        kept = list(names) if ours else _without_planning_regions(file, names, contours)
        numbered = kept if ours else structure_values([names[number] for number in kept])
        values = dict(zip(kept, numbered, strict=True))
        colours = {n: drawn[n].get("ROIDisplayColor") for n in kept if n in drawn}
        legend = Legend.of(
            file.get("StructureSetLabel") if ours else None,
            {values[number]: names[number] for number in kept if names[number]},
            {values[number]: hex_of(rgb) for number, rgb in colours.items() if rgb},
            str(file.get("StructureSetDescription") or "").splitlines() if ours else (),
        )
        frames = {str(roi.get("ReferencedFrameOfReferenceUID") or "") for roi in regions.values()}
        series = {
            str(each.SeriesInstanceUID): len(each.get("ContourImageSequence", ()))
            for frame in file.get("ReferencedFrameOfReferenceSequence", ())
            for study in frame.get("RTReferencedStudySequence", ())
            for each in study.get("RTReferencedSeriesSequence", ())
        }
    every = [points for number in kept for points in contours[number]]
    grid, axis = _matching_grid(
        path, every, grids or [_series_beside(path, series)], frames, series
    )
    # Contours of a series with thicker slices each stand for several of this grid's.
    own_slices = (*grid.shape, 1)[axis] in series.values()
    heights = np.unique([_indices(each, grid)[:, axis].mean().round(2) for each in every])
    gaps = np.diff(heights)[np.diff(heights) > _OFF_PLANE]
    step = 1.0 if own_slices or len(gaps) < 2 else max(float(gaps.min()), 1.0)
    masks = {values[number]: _filled(contours[number], grid, axis, step) for number in kept}
    labels = labels_from_masks(masks, grid.shape)
    if every and not labels.any():
        raise InputError(f"The contours of {path} lie outside the image. Choose their own scan.")
    return ImageData([labels], grid, stem(path), paths=(path.absolute(),), legend=legend)


def _closed_contours(region: Any) -> list[Image]:
    """A region's polygons, in RAS. Points and lines enclose nothing."""
    return [
        apply_affine(LPS_TO_RAS, np.reshape(numbers_of(each, "ContourData"), (-1, 3)))
        for each in region.get("ContourSequence") or ()
        if text_of(each, "ContourGeometricType").startswith("CLOSED")
    ]


def _without_planning_regions(
    file: Any, names: dict[int, str], contours: dict[int, list[Image]]
) -> list[int]:
    types = {
        int(each.ReferencedROINumber): each.get("RTROIInterpretedType")
        for each in file.get("RTROIObservationsSequence", ())
    }
    drawn = [number for number in names if contours[number]]
    # Some programs call every region an organ, so a name outranks a type.
    others = [number for number in drawn if not _PLANNING_NAMES.search(names[number])]
    if not any(tumour_part(names[number]) for number in others):
        return drawn
    typed = any(types.get(number) == "GTV" for number in others)
    return [
        number
        for number in others
        if tumour_part(names[number]) or not (typed and types.get(number) in _PLANNING_TYPES)
    ]


def _series_beside(path: Path, series: dict[str, int]) -> Grid:
    """The grid of the series that was drawn on, if it lies in the file's folder or the next up."""
    for folder in path.absolute().parents[:2]:
        for file in filter(is_dicom, files_in(folder)):
            with suppress(InputError), reading(file, "DICOM"):
                if text_of(read_header(file), "SeriesInstanceUID") in series:
                    return open_dicom([file])[0].load().grid
    raise InputError(
        f"{path} holds contours and no voxels, and the series that they were drawn on does not "
        "lie beside it. Give the scan too, or put the file in the study's folder."
    )


def _indices(points: Image, grid: Grid) -> Image:
    return np.asarray(apply_affine(np.linalg.inv(grid.affine), points))


def _matching_grid(
    path: Path,
    contours: list[Image],
    grids: Sequence[Grid],
    frames: set[str],
    series: dict[str, int],
) -> tuple[Grid, int]:
    """The grid whose slices fit the contours best, and the axis across those slices."""
    fits = []
    for rank, grid in enumerate(grids):
        own_series = False
        if isinstance(grid.source, DicomSource):
            with reading(first := grid.source.planes[0][0], "DICOM"):
                header = read_header(first)
            own_series = text_of(header, "SeriesInstanceUID") in series
            own_frame = not any(frames) or text_of(header, "FrameOfReferenceUID") in frames
            if not (own_series or own_frame):
                continue
        indices = [_indices(points, grid) for points in contours] or [np.zeros((1, 3))]
        slant = np.max([np.ptp(each, axis=0) for each in indices], axis=0)
        axis = 2 - int(np.argmin(slant[::-1]))
        if grid.oriented and slant[axis] <= 2 * _OFF_PLANE:
            heights = np.array([each[:, axis].mean() for each in indices])
            between = np.abs(heights - heights.round()).max() > _OFF_PLANE
            other_count = (*grid.shape, 1)[axis] not in series.values()
            fits.append((not own_series, between, other_count, rank, axis))
    if not fits:
        raise InputError(
            f"{path} was drawn on another scan: its frame of reference or its planes are not those "
            "of this one. Give the series that it was drawn on."
        )
    *_, rank, axis = min(fits)
    return grids[rank], axis


def _filled(contours: list[Image], grid: Grid, axis: int, step: float) -> Mask:
    """The voxels whose centres are enclosed. A contour within another is a hole."""
    mask = np.zeros((*grid.shape, 1)[:3], bool)
    slices, planes = np.moveaxis(mask, axis, 0), defaultdict(list)
    for points in contours:
        at = _indices(points, grid)
        planes[round(float(at[:, axis].mean()), 1)].append(np.delete(at, axis, axis=1))
    for height, polygons in planes.items():
        plane = np.zeros(slices.shape[1:], bool)
        for corners in polygons:
            plane[polygon(corners[:, 0], corners[:, 1], plane.shape)] ^= True
        first, stop = (max(int(np.ceil(height + side * step / 2)), 0) for side in (-1, 1))
        slices[first:stop] |= plane
    return mask.reshape(grid.shape)
