"""What a series shows, in words that cannot identify the patient."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_brainseg.files.acquisition import Acquisition, terms_in
from napari_brainseg.files.dicom.frames import DicomFrame, number_of, text_of
from napari_brainseg.files.names import is_truth_name, names_an_agent

# Descriptions are typed by hand and may hold a name, so only these words of one are ever shown.
_SHOWN_WORDS = re.compile(
    r"(?<![a-z0-9])(t[12](w|ce?)?|[23]d|flair|pdw?|[ft]?se|tirm|ir|mprage|f?spgr|[tf]fe|gre|space"
    r"|cube|vista|dwi|dti|adc|swi|tof|bold|mpr|mip|pre|post|gd|gad|ce|contrast|fs|repeat)"
    r"(?![a-z0-9])"
)
_LOCALISER = re.compile(r"locali[sz]er|scout|survey|calibration|\b(3.?pl(ane)?|loc)\b")
_ECHOES = {"SPIN": "SE", "GRADIENT": "GR"}


def _description(frame: DicomFrame) -> str:
    return text_of(frame.file, "SeriesDescription") or text_of(frame.file, "ProtocolName")


def is_localiser(frame: DicomFrame) -> bool:
    words = _description(frame).lower().replace("_", " ")
    return "LOCALIZER" in text_of(frame.file, "ImageType") or bool(_LOCALISER.search(words))


def is_derived(frame: DicomFrame) -> bool:
    return bool(re.search("DERIVED|REFORMATTED|MPR", text_of(frame.file, "ImageType")))


def series_title(frames: Sequence[DicomFrame], number: int, root: Path) -> str:
    """One line that tells a series from the others under the folder `root`."""
    first = frames[0]
    words = [match[1] for match in _SHOWN_WORDS.finditer(_description(first).lower())]
    if first.placed:
        words.insert(0, ("sagittal", "coronal", "axial")[np.abs(first.normal).argmax()])
    size = f"{len(frames)} slice{'s' * (len(frames) > 1)} of {first.shape[0]} × {first.shape[1]}"
    below = first.path.absolute().relative_to(root).parts
    parts = (" ".join(words), size, f"with {Path(*first.path.parts[-max(len(below), 2) :])}")
    return f"series {number} ({', '.join(filter(None, parts))})"


def is_outline(frame: DicomFrame) -> bool:
    """Whether a series says that it holds labels: a SEG, or a mask that was saved as images."""
    return text_of(frame.file, "Modality") == "SEG" or is_truth_name(_description(frame))


def acquisition_from_header(frame: DicomFrame) -> Acquisition:
    """How a frame was acquired. An enhanced image says most of it in its functional groups."""
    file, timing = frame.file, frame.macro("MRTimingAndRelatedParametersSequence")
    modifier, kind = frame.macro("MRModifierSequence"), frame.macro("MRImageFrameTypeSequence")
    inversions = np.ravel(modifier.get("InversionTimes") or 0)
    sequence = terms_in(
        text_of(file, "ScanningSequence"),
        text_of(file, "SequenceVariant"),
        _ECHOES.get(text_of(file, "EchoPulseSequence"), ""),
        "EP" * (text_of(file, "EchoPlanarPulseSequence") == "YES"),
        "IR" * (text_of(modifier, "InversionRecovery") == "YES"),
        "SP" * (text_of(modifier, "Spoiling") not in ("", "NONE")),
    )
    angio = text_of(file, "AngioFlag") == "Y" or text_of(file, "TimeOfFlightContrast") == "YES"
    agent = names_an_agent(text_of(file, "ContrastBolusAgent"))
    return Acquisition(
        modality=text_of(file, "Modality"),
        description=_description(frame),
        image_type=terms_in(text_of(file, "ImageType"), frame.component, "ANGIO" * angio),
        sequence=sequence,
        repetition=number_of(timing, "RepetitionTime") or number_of(file, "RepetitionTime") or 0,
        echo=frame.echo or 0,
        inversion=number_of(file, "InversionTime") or float(inversions[0]),
        flip=number_of(timing, "FlipAngle") or 0,
        weighting=text_of(kind, "AcquisitionContrast") or text_of(file, "AcquisitionContrast"),
        agent=agent or "ContrastBolusAgentSequence" in file,
    )
