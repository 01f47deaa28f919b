"""The source series of a DICOM SEG or RTSTRUCT, and the identity that they take from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.multival import MultiValue
from pydicom.uid import generate_uid
from pydicom.valuerep import validate_value

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import LPS_TO_RAS, Grid
from napari_brainseg.core.quiet import ignoring
from napari_brainseg.files.dicom.frames import read_header, text_of
from napari_brainseg.files.dicom.stacks import DicomSource
from napari_brainseg.files.loading import reading

# pydicom's settings are global, so only one thread at a time may change and restore them.
_settings_lock = RLock()
SERIES_NUMBER, DESCRIPTION = 900, "Brain segmentation, for research only"
# Type 2 attributes: the standard lets them be empty, and anonymisers often remove them.
IDENTITY = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID",
    "StudyDate", "StudyTime", "ReferringPhysicianName", "PositionReferenceIndicator",
)  # fmt: skip
OPTIONAL_IDENTITY = (
    "IssuerOfPatientID", "StudyDescription", "PatientAge", "PatientSize", "PatientWeight",
)  # fmt: skip
_UIDS = ("StudyInstanceUID", "FrameOfReferenceUID", "SeriesInstanceUID")


def source_of(grid: Grid, path: object) -> DicomSource:
    """The DICOM slices that an outline on `grid` would refer to."""
    origin = grid.source
    if not isinstance(origin, DicomSource) or not grid.sized:
        raise InputError(
            f"{path} would be DICOM, which needs a scan that was read from DICOM with its "
            "slice positions and pixel size. End the name in .nii.gz."
        )
    if origin.shape != grid.shape or not np.allclose(origin.affine, grid.affine):
        raise InputError(
            f"{path} would be DICOM, but the scan has been resampled or rescaled since it "
            "was read. Segment the original, or end the name in .nii.gz."
        )
    return origin


def study_identity(grid: Grid) -> tuple[str, ...] | None:
    """The study UID, patient ID and name behind a grid, or None if it is not from DICOM."""
    origin = (grid.stored[0] if grid.stored else grid).source
    if not isinstance(origin, DicomSource):
        return None
    with reading(origin.planes[0][0], "DICOM"):
        header = read_header(origin.planes[0][0])
    return tuple(text_of(header, key) for key in ("StudyInstanceUID", "PatientID", "PatientName"))


def planes_of(labels: Labels, grid: Grid) -> tuple[Labels, NDArray[np.float64]]:
    """The labels as (slice, row, column), and the affine from (column, row, slice) to LPS."""
    if labels.ndim == 2:
        return labels[None], LPS_TO_RAS @ grid.affine[:, [1, 0, 2, 3]]
    return labels.T, LPS_TO_RAS @ grid.affine


@contextmanager
def without_warnings() -> Iterator[None]:
    """Silence highdicom and pydicom, whose warnings may quote the patient's name."""
    with _settings_lock, ignoring(), pydicom.config.disable_value_validation():
        yield


def references_to(paths: Sequence[Path]) -> list[pydicom.Dataset]:
    """For each file, a header that holds only its identifiers and the patient's, all valid."""
    made_up = {keyword: generate_uid() for keyword in _UIDS}
    references = []
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is gone, and an outline in DICOM needs it. Put it back.")
        with reading(path, "DICOM"):
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        reference = pydicom.Dataset()
        for keyword in IDENTITY:
            setattr(reference, keyword, _valid(header, keyword))
        for keyword in OPTIONAL_IDENTITY:
            if value := _valid(header, keyword):
                setattr(reference, keyword, value)
        for keyword in _UIDS:
            setattr(reference, keyword, text_of(header, keyword) or made_up[keyword])
        for keyword, spare in (("SOPClass", pydicom.uid.MRImageStorage), ("SOPInstance", None)):
            stored = text_of(header.file_meta, f"MediaStorage{keyword}UID")
            uid = text_of(header, f"{keyword}UID") or stored or spare or generate_uid()
            setattr(reference, f"{keyword}UID", uid)
        for keyword in ("NumberOfFrames", "LossyImageCompression"):
            if text := text_of(header, keyword):
                setattr(reference, keyword, text)
        references.append(reference)
    return references


def _valid(header: pydicom.Dataset, keyword: str) -> str | None:
    """An element's text, or None if it is absent or breaks the rules of its type."""
    try:
        value = header.get(keyword)
        text = "" if value is None or isinstance(value, MultiValue) else str(value).strip()
        validate_value(pydicom.datadict.dictionary_VR(keyword), text, pydicom.config.RAISE)
    except ValueError:
        return None
    if keyword == "PatientSex":
        return text.upper() if text.upper() in ("M", "F", "O") else None
    # pydicom lets a range pass, which only a query may hold.
    return None if keyword.endswith(("Date", "Time")) and "-" in text else text or None


def long_string(name: str) -> str:
    """A name as DICOM's type LO can hold it."""
    return " ".join(name.replace("\\", "/").split()).encode()[:64].decode(errors="ignore")


def short_text(lines: Sequence[str]) -> str:
    """Lines as DICOM's type ST can hold them."""
    return "\r\n".join(lines).encode()[:1024].decode(errors="ignore")
