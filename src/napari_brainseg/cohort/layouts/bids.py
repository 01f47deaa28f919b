"""Cases in a BIDS data set: one for each subject and session."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from napari_brainseg.cohort.cases import Case, LeftOut
from napari_brainseg.cohort.layouts.listing import Folder
from napari_brainseg.cohort.layouts.sheet import read_text_file
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.acquisition import Acquisition, acquisition_from_sidecars
from napari_brainseg.files.formats import is_image_path
from napari_brainseg.files.names import stem

_SUFFIXES = {"flair", "t1w", "t2w", "pdw", "pd", "pdt2", "t1ce"}
# Other derivatives are some program's output, and no truth.
_DRAWN = re.compile(r"(?i)manual|label|truth|expert|consensus")

SubjectSession = tuple[str, str]


def _anatomical(root: Folder) -> Iterator[tuple[SubjectSession, Folder]]:
    """Each ``sub-X[/ses-Y]/anat`` folder, with its subject and session."""
    for subject in _named(root, "sub-"):
        for session in (subject, *_named(subject, "ses-")):
            visit = subject.path.name, "" if session is subject else session.path.name
            yield from ((visit, each) for each in session.folders if each.path.name == "anat")


def _named(folder: Folder, start: str) -> list[Folder]:
    return [each for each in folder.folders if each.path.name.startswith(start)]


def is_bids(root: Folder) -> bool:
    """Whether any subject has an ``anat`` folder."""
    return any(_anatomical(root))


def cases_in_bids(root: Folder, left_out: list[LeftOut]) -> Iterator[tuple[Case, list[Path]]]:
    """Each case with the files that may be its truth."""
    anatomical = list(_anatomical(root))
    derived = [each for folder in _named(root, "derivatives") for each in (folder, *folder.folders)]
    drawn = [each for folder in derived if _is_drawn(folder) for each in _anatomical(folder)]
    truths: dict[SubjectSession, list[Path]] = defaultdict(list)
    for visit, folder in anatomical + drawn:
        truths[visit] += folder.truths
        left_out += (each for each in folder.explain_others() if is_image_path(each.what))
    used = {folder for _, folder in anatomical + drawn}
    for folder in root.walk():
        if folder not in used and (folder.scans or folder.truths or folder.dicom):
            left_out.append(LeftOut(str(folder.path), "not a subject's anat folder"))

    subjects = _rows_by("participant_id", root.path / "participants.tsv")
    for (subject, session), folder in anatomical:
        scans, problem = _scans_in(folder, subject, session, left_out)
        sessions = _rows_by("session_id", root.path / subject / f"{subject}_sessions.tsv")
        # A truth in a template's space does not lie over the scans.
        offered = truths.pop((subject, session), [])
        native = [file for file in offered if "space" not in _entities(file)] or offered
        left_out += [LeftOut(str(f), "it is in another space") for f in offered if f not in native]
        if scans:
            name = "_".join(filter(None, (subject, session)))
            columns = subjects.get(subject, {}) | sessions.get(session, {})
            case = Case(
                name, scans, problem=problem, subject=subject, visit=session, columns=columns
            )
            yield case, native
    left_out += [LeftOut(str(f), "no scan goes with it") for own in truths.values() for f in own]


def _scans_in(
    folder: Folder, subject: str, session: str, left_out: list[LeftOut]
) -> tuple[dict[str, Path], str]:
    """One file for each contrast, and why the case cannot be run, if it cannot."""
    scans: dict[str, Path] = {}
    problem = ""
    # Of several runs or acquisitions, the plainest name comes first, then the lowest number.
    for file in sorted(folder.scans, key=lambda file: file.name.count("_")):
        try:
            contrast = _contrast(file, acquisition_from_sidecars(file))
        except InputError as error:
            contrast = _contrast(file, Acquisition())
            problem = str(error) if contrast else problem
        if any(
            place and _entities(file).get(place[:3], place[4:]).casefold() != place[4:].casefold()
            for place in (subject, session)
        ):
            left_out.append(LeftOut(str(file), "it names another subject or session"))
        elif not contrast:
            left_out.append(LeftOut(str(file), "not a FLAIR, T1w, T2w or PDw magnitude image"))
        elif scans.setdefault(contrast, file) != file:
            left_out.append(LeftOut(str(file), f"{scans[contrast].name} was taken instead"))
    return scans, problem


def _entities(file: Path) -> dict[str, str]:
    return dict(pair.partition("-")[::2] for pair in stem(file).casefold().split("_")[:-1])


def _contrast(file: Path, acquisition: Acquisition) -> str | None:
    entities, suffix = _entities(file), stem(file).casefold().rpartition("_")[2]
    if suffix not in _SUFFIXES or entities.get("part", "mag") != "mag":
        return None
    return acquisition.contrast(stem(file), name_first=True)


def _is_drawn(derived: Folder) -> bool:
    """The specification marks what was made by hand with the pipeline name "Manual"."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        description = json.loads((derived.path / "dataset_description.json").read_bytes())
        if any(each["Name"] == "Manual" for each in description["GeneratedBy"]):
            return True
    return bool(_DRAWN.search(derived.path.name))


def _rows_by(column: str, path: Path) -> dict[str, dict[str, str]]:
    if not path.is_file():
        return {}
    rows = csv.DictReader(read_text_file(path).splitlines(), delimiter="\t")
    return {
        row[column]: {
            title: "" if cell in ("n/a", None) else cell
            for title, cell in row.items()
            if title and title != column
        }
        for row in rows
        if column in row
    }
