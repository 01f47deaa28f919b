"""Cases in a BIDS data set: one for each subject and session."""

import re
from collections.abc import Iterator
from pathlib import Path

from napari_brainseg.cohort.cases import Case, LeftOut
from napari_brainseg.cohort.tree import Folder
from napari_brainseg.files.names import contrast_from_name, stem

_SUFFIXES = {"flair": "flair", "t1w": "t1", "t2w": "t2", "pdw": "pd", "pd": "pd"}
# Other derivatives are some program's output, and no truth.
_DRAWN = re.compile(r"(?i)manual|label|truth|expert|consensus")


def _anatomical(root: Folder) -> Iterator[tuple[str, Folder]]:
    """Each ``sub-X[/ses-Y]/anat`` folder, with its case's name."""
    for folder in root.walk():
        relative = folder.path.relative_to(root.path).as_posix()
        if re.fullmatch(r"sub-[^/]+/(ses-[^/]+/)?anat", relative):
            yield "_".join(relative.split("/")[:-1]), folder


def is_bids(root: Folder) -> bool:
    """Whether any subject has an ``anat`` folder."""
    return any(_anatomical(root))


def cases_in_bids(root: Folder, left_out: list[LeftOut]) -> Iterator[tuple[Case, list[Path]]]:
    """Each case with the files that may be its truth."""
    anatomical = dict(_anatomical(root))
    truths = {name: list(folder.truths) for name, folder in anatomical.items()}
    used = set(anatomical.values())
    derivatives = [folder for folder in root.folders if folder.path.name == "derivatives"]
    for derived in (each for folder in derivatives for each in folder.folders):
        for name, folder in _anatomical(derived) if _DRAWN.search(derived.path.name) else ():
            truths.setdefault(name, []).extend(folder.truths)
            used.add(folder)
    for folder in root.walk():
        if folder not in used and (folder.scans or folder.truths or folder.dicom):
            left_out.append(LeftOut(str(folder.path), "not a subject's anat folder"))

    for name, folder in anatomical.items():
        scans: dict[str, Path] = {}
        # Of several runs or acquisitions, the plainest name comes first, then the lowest number.
        for file in sorted(folder.scans, key=lambda file: file.name.count("_")):
            if not (contrast := _contrast(file)):
                left_out.append(LeftOut(str(file), "not a FLAIR, T1w, T2w or PDw magnitude image"))
            elif scans.setdefault(contrast, file) != file:
                left_out.append(LeftOut(str(file), f"{scans[contrast].name} was taken instead"))
        if scans:
            yield Case(name, scans), truths[name]


def _contrast(file: Path) -> str | None:
    *pairs, suffix = stem(file).casefold().split("_")
    entities = dict(pair.partition("-")[::2] for pair in pairs)
    if entities.get("part", "mag") != "mag":
        return None
    contrast = _SUFFIXES.get(suffix) or (suffix if suffix == "t1ce" else None)
    agent = f"t1 ce {entities['ce']}" if "ce" in entities else f"t1 {entities.get('acq', '')}"
    return "t1ce" if contrast == "t1" and contrast_from_name(agent) == "t1ce" else contrast
