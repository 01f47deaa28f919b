"""What a series shows, in words that cannot identify the patient."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_brainseg.files.dicom.frames import Frame, number_of, text_of
from napari_brainseg.files.names import contrast_from_name, says_no_agent

# Descriptions are typed by hand and may hold a name, so only these words of one are ever shown.
_SHOWN_WORDS = re.compile(
    r"(?<![a-z0-9])(t[12](w|ce?)?|[23]d|flair|pdw?|[ft]?se|tirm|ir|mprage|f?spgr|[tf]fe|gre|space"
    r"|cube|vista|dwi|dti|adc|swi|tof|bold|mpr|mip|pre|post|gd|gad|ce|contrast|fs|repeat)"
    r"(?![a-z0-9])"
)
_LOCALISER = re.compile(r"locali[sz]er|scout|survey|calibration|\b(3.?pl(ane)?|loc)\b")
_NO_AGENT = ("", "no", "none", "n", "0", "off", "native")
_STATED = {"T1": "t1", "T2": "t2", "FLUID_ATTENUATED": "flair", "PROTON_DENSITY": "pd"}
# In ms. Fluid is nulled near 2,000 at 1.5 T, and T1-weighted inversions stay under 1,300.
_LEAST_FLAIR_INVERSION, _LONG_ECHO, _SHORT_ECHO = 1500, 70, 35
_LONG_REPETITION, _SHORT_REPETITION, _SPOILED_REPETITION = 1800, 900, 35


def _description(frame: Frame) -> str:
    return text_of(frame.file, "SeriesDescription") or text_of(frame.file, "ProtocolName")


def is_localiser(frame: Frame) -> bool:
    words = _description(frame).lower().replace("_", " ")
    return "LOCALIZER" in text_of(frame.file, "ImageType") or bool(_LOCALISER.search(words))


def is_derived(frame: Frame) -> bool:
    return bool(re.search("DERIVED|REFORMATTED|MPR", text_of(frame.file, "ImageType")))


def title_of(frames: Sequence[Frame], number: int, root: Path) -> str:
    """One line that tells a series from the others under the folder `root`."""
    first = frames[0]
    words = [match[1] for match in _SHOWN_WORDS.finditer(_description(first).lower())]
    if first.placed:
        words.insert(0, ("sagittal", "coronal", "axial")[np.abs(first.normal).argmax()])
    size = f"{len(frames)} slice{'s' * (len(frames) > 1)} of {first.shape[0]} × {first.shape[1]}"
    below = first.path.absolute().relative_to(root).parts
    parts = (" ".join(words), size, f"with {Path(*first.path.parts[-max(len(below), 2) :])}")
    return f"series {number} ({', '.join(filter(None, parts))})"


def contrast_by_timing(frame: Frame) -> str | None:
    """The contrast that the sequence's times imply, where they leave no doubt."""
    repetition, echo = number_of(frame.file, "RepetitionTime"), frame.echo
    sequence = text_of(frame.file, "ScanningSequence")
    inversion = number_of(frame.file, "InversionTime") or 0
    if not repetition or not echo or "EP" in sequence:
        return None
    if "GR" in sequence:
        spoiled = re.search("SP|MP", text_of(frame.file, "SequenceVariant"))
        quick = repetition < _SPOILED_REPETITION or inversion
        return "t1" if spoiled and quick and echo < _SHORT_ECHO / 4 else None
    if inversion:
        return "flair" if inversion >= _LEAST_FLAIR_INVERSION and echo >= _LONG_ECHO else None
    if repetition >= _LONG_REPETITION and "IR" not in sequence:
        return "t2" if echo >= _LONG_ECHO else "pd" if echo <= _SHORT_ECHO else None
    return "t1" if repetition <= _SHORT_REPETITION and echo <= _SHORT_ECHO else None


def contrast_of(frame: Frame, folder: str) -> str | None:
    """A series' contrast by its description, else its own folder's name, else its sequence."""
    file, description = frame.file, _description(frame)
    if text_of(file, "Modality") not in ("MR", "OT", "") or is_localiser(frame):
        return None
    if re.search(
        r"\\(P|PHASE|ADC|DIFFUSION|MIP\w*|PROJECTION.*|SUB\w*)(\\|$)", text_of(file, "ImageType")
    ):
        return None
    timed = contrast_by_timing(frame)
    contrast = (
        contrast_from_name(description)
        or contrast_from_name(folder)
        or _STATED.get(text_of(file, "AcquisitionContrast"))
        or timed
    )
    if contrast == "t2" and timed == "flair":  # A FLAIR is often described only as a T2.
        return timed
    agent = text_of(file, "ContrastBolusAgent").lower() not in _NO_AGENT
    if contrast == "t1" and not says_no_agent(description):
        enhanced = agent or "ContrastBolusAgentSequence" in file
        return "t1ce" if enhanced else contrast_from_name(f"t1 {description}") or contrast
    return contrast
