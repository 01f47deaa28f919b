"""The table with one row per case, and the dictionary of its columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from napari_brainseg.cohort.batch.case_rows import holds_lesions
from napari_brainseg.cohort.batch.outcomes import Outcome
from napari_brainseg.cohort.batch.records import Index, IndexEntry
from napari_brainseg.cohort.cases import CASES, CASES_BESIDE_SHEET, CASES_DICTIONARY
from napari_brainseg.core.anatomy.atlas import LOBES
from napari_brainseg.measures.places import UNKNOWN

Row = Mapping[str, Any]


class Column(NamedTuple):
    meaning: str
    unit: str = ""


_NAMES = {
    "case": Column("The case: one subject at one visit."),
    "subject": Column("The person. Their visits are not independent observations."),
    "visit": Column("The visit's name, if the layout gives one."),
}
_STATE = {
    "status": Column("ok, corrected by hand, failed or pending."),
    "review": Column("unseen, accepted, corrected or rejected. A rejected case has no measures."),
    "confidence": Column("The Dice to expect of automatic labels against an expert's.", "0 to 1"),
    "core_confidence": Column("The same for the tumour's core.", "0 to 1"),
    "enhancing_confidence": Column("The same for the enhancing tumour.", "0 to 1"),
    "reviewer": Column("Who gave the verdict."),
    "reviewed_at": Column("When the verdict was given.", "ISO 8601"),
    "review_note": Column("Why the case was rejected, or that its review is in progress."),
    "review_seconds": Column("How long its review took. A pause counts for a minute at most.", "s"),
    "correction_ml": Column("The volume that a correction changed.", "mL"),
    "correction_dice": Column("The Dice of the corrected labels against the first.", "0 to 1"),
    "doubts": Column("Why a person should check the case."),
    "cause": Column("Why the case failed."),
}
_REGIONS = {
    "whole": "the whole tumour with its oedema",
    "core": "the tumour's core (enhancing and non-enhancing)",
    "enhancing": "the enhancing tumour",
    "necrotic": "the necrotic or non-enhancing core",
    "oedema": "the oedema",
    "cavity": "the resection cavity, where one is outlined",
    "lesions": "all lesions together",
    "csf": "the CSF",
    "grey": "the grey matter",
    "white": "the white matter",
    "foreground": "all that is labelled",
}
# By the column of `measure` or `evaluate`: the ending of ours, and its meaning for a region.
_OF_REGION = {
    "volume_ml": ("ml", Column("The volume of {}.", "mL")),
    "area_mm2": ("mm2", Column("The area of {} in the slice.", "mm^2")),
    "volume_px": ("voxels", Column("The size of {}, in a scan with no voxel size.", "voxels")),
    "area_px": ("pixels", Column("The size of {}, in a picture with no pixel size.", "pixels")),
    "dice": ("dice", Column("The Dice of {} against the truth.", "0 to 1")),
    "hd95_mm": ("hd95_mm", Column("The 95% Hausdorff distance of {} to the truth.", "mm")),
}
_OF_MAP = {
    "mean": Column("The mean of the {map} map in {region}.", "the map's own"),
    "median": Column("The median of the {map} map in {region}.", "the map's own"),
    "coverage": Column("The share of {region} in which the {map} map has values.", "0 to 1"),
}
_OF_HEAD = {
    "intracranial_ml": Column("The volume within the skull.", "mL"),
    "brain_ml": Column("The volume of grey and white matter.", "mL"),
    "normalised_brain_ml": Column("The brain's volume in a skull of standard size.", "mL"),
    "ventricles_ml": Column("The volume of the ventricles.", "mL"),
}
_COUNT = Column("The number of separate lesions, without specks.")
_OF_LARGEST = {
    "side": Column("The side of the largest lesion."),
    "lobe": Column("The lobe that holds most of the largest lesion."),
    "long_mm": Column("The largest lesion's longest axial diameter, of any enhancing part.", "mm"),
    "perpendicular_mm": Column("The longest diameter at right angles to long_mm.", "mm"),
    "ventricle_mm": Column("The largest lesion's distance from the ventricles.", "mm"),
    "mni_x": Column("The largest lesion's centre in ICBM152, to the right.", "mm"),
    "mni_y": Column("The largest lesion's centre in ICBM152, to the front.", "mm"),
    "mni_z": Column("The largest lesion's centre in ICBM152, upwards.", "mm"),
    "midline_shift_mm": Column("How far the midline is displaced.", "mm"),
}
_USERS = Column("Copied from your sheet.")


def case_table_name(index: Index, output: Path) -> str:
    """`CASES`, unless a file of that name in the folder is the user's own."""
    path = output / CASES
    if CASES_BESIDE_SHEET in index.tables:
        return CASES_BESIDE_SHEET
    if CASES in index.tables or not path.exists():
        return CASES
    # An index that was damaged has lost its list of our files, but the dictionary shows them.
    lost = not index.tables and (output / CASES_DICTIONARY).exists()
    ours = lost and not (output / CASES_BESIDE_SHEET).exists() and index.source != str(path)
    return CASES if ours else CASES_BESIDE_SHEET


class CaseTable:
    """Makes each case's row, and learns on the way what the columns mean."""

    def __init__(self) -> None:
        self._measures: dict[str, Column] = {}
        self._of_lesions: dict[str, Column] = {}

    def row(self, entry: IndexEntry, outcome: Outcome, regions: Sequence[Row]) -> dict[str, Any]:
        """From a case's rows of the table of measures, and the outcome's lesions."""
        row: dict[str, Any] = {"case": entry.name, "subject": entry.patient, "visit": entry.visit}
        row |= {"status": outcome.status, "review": outcome.review}
        row |= {"confidence": outcome.confidence}
        row |= {f"{k}_confidence": x for k, x in outcome.confidences.items() if k != "whole"}
        row |= {"reviewer": outcome.reviewer, "reviewed_at": outcome.reviewed_at}
        row |= outcome.review_columns
        row |= {"doubts": " ".join(_doubts(outcome)), "cause": outcome.cause}
        measures = _measures(regions, clustered=outcome.kind == "clusters")
        parts = (self._measures, measures), (self._of_lesions, _lesions(outcome))
        for known, cells in parts if regions else ():
            for name, column, value in cells:
                known.setdefault(name, column)
                row[name] = None if outcome.review == "rejected" else value
        return row

    def arranged(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The names, the user's columns, the measures, and last how far to trust them."""
        ours = [*self._measures, *self._of_lesions, *_STATE]
        theirs = frame.columns.drop([*_NAMES, *ours], errors="ignore")
        frame = frame[[*_NAMES, *theirs, *(name for name in ours if name in frame)]]
        return frame.astype({"lesions": "Int64"}) if "lesions" in self._of_lesions else frame

    def dictionary(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Each column's meaning and unit."""
        known = _NAMES | self._measures | self._of_lesions | _STATE
        rows = [(name, *known.get(name, _USERS)) for name in frame]
        return pd.DataFrame(rows, columns=["column", *Column._fields])


def _doubts(outcome: Outcome) -> list[str]:
    """With those about the lesions' sides and places."""
    said = " ".join(outcome.doubts)
    places = outcome.lesions[0].get("doubts", "") if outcome.lesions else ""
    return [*outcome.doubts, *(x for x in re.split(r"(?<=\.) ", places) if x not in said)]


def _measures(regions: Sequence[Row], *, clustered: bool) -> Iterator[tuple[str, Column, Any]]:
    shown = [row for row in regions if not re.fullmatch(r"lesion \d+", row["region"])]
    # Elsewhere, the foreground repeats a region.
    if any(row["region"] in ("whole", "lesions", "brain") for row in shown):
        shown = [row for row in shown if row["region"] != "foreground"]
    # Once clusters are scored, a bare number is the truth's.
    if clustered:
        shown = [
            {**row, "region": f"cluster {row['region']}"}
            if row["region"].isdigit() and "tp" not in row
            else row
            for row in shown
        ]
    named = list(zip(_column_words([row["region"] for row in shown]), shown, strict=True))
    for theirs, (ending, column) in _OF_REGION.items():
        for word, row in (each for each in named if theirs in each[1]):
            meaning = column.meaning.format(_in_words(row["region"]))
            yield f"{word}_{ending}", Column(meaning, column.unit), row[theirs]
    for word, row in named:
        for name in (key.removeprefix("coverage_") for key in row if key.startswith("coverage_")):
            for statistic, column in _OF_MAP.items():
                meaning = column.meaning.format(map=name, region=_in_words(row["region"]))
                value = row[f"{statistic}_{name}"]
                yield f"{word}_{statistic}_{name}", Column(meaning, column.unit), value
    for word, row in (each for each in named if each[0] in ("grey", "white")):
        for lobe in LOBES:
            if (key := f"{lobe.replace(' ', '_')}_ml") in row:
                meaning = f"The volume of {_in_words(word)} in the atlas's region {lobe}."
                yield f"{word}_{key}", Column(meaning, "mL"), row[key]
    yield from ((key, each, regions[0][key]) for key, each in _OF_HEAD.items() if key in regions[0])


def _column_words(regions: Sequence[str]) -> list[str]:
    """Each region's name as R and formulas take it: letters, digits and _, a letter first."""
    words: list[str] = []
    for region in regions:
        word = "_".join(re.findall(r"[^\W_]+", region.casefold()))
        word = word if word[:1].isalpha() else f"label_{word}".rstrip("_")
        while word in words:
            word += "_"
        words.append(word)
    return words


def _in_words(region: str) -> str:
    return _REGIONS.get(region, f"the region {region}")


def _lesions(outcome: Outcome) -> Iterator[tuple[str, Column, Any]]:
    if outcome.lesions is None or not holds_lesions(outcome.kind, outcome.names):
        return
    yield "lesions", _COUNT, len(outcome.lesions)
    largest = outcome.lesions[0] if outcome.lesions else {}
    for name, column in _OF_LARGEST.items():
        yield name, column, None if largest.get(name) == UNKNOWN else largest.get(name)
