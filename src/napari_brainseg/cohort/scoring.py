"""A case's rows of the table: its measures and, against a truth, its scores."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from napari_brainseg.api.evaluate import evaluate
from napari_brainseg.cohort.cases import Case
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.evaluate.regions import BACKGROUND, check_kind
from napari_brainseg.core.head import Kind
from napari_brainseg.files.legend import Legend
from napari_brainseg.measures.labelling import IGNORE, Labelling
from napari_brainseg.report.origin import is_copy, is_unedited
from napari_brainseg.result import Result
from napari_brainseg.scan import Scan

Row = dict[str, Any]

_NOTHING = r"^(background|empty|unused)$"
# By kind, what a data set may call each part. The first that fits counts.
_PARTS = {
    "tumour": {
        # BraTS leaves the cavity out of the whole tumour.
        BACKGROUND: rf"{_NOTHING}|cavity|^rc$",
        "oedema": r"edema|^ed$|snfh|flair|peritum|infiltrat|^rest of .*(whole|\bwt\b)",
        "necrotic": r"non.?enh|necro|^(ncr|netc?|ncr.net|core)$|^rest of .*(core|\btc\b)",
        "enhancing": r"enhanc|^et$",
        "tumour": r"tumou?r|glio|mening|metasta|lesion|^(gtv|wt|whole)$",
    },
    "tissue": {
        BACKGROUND: rf"{_NOTHING}|skull|scalp|bone",
        "csf": r"csf|fluid|ventric",
        "grey": r"gr[ae]y|^gm$|cortex|basal",
        "white": r"white|^wm$",
    },
    "lesions": {BACKGROUND: rf"{_NOTHING}|other", "lesions": r"lesion|wmh|hyperint|plaque"},
}


def rows_of(frame: Any) -> list[Row]:
    """A table's rows, with None for what is missing."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def numbering_of(names: Mapping[int, str], kind: str) -> dict[int, str]:
    """A data set's names as `truth_labels`. `evaluate` refuses one that fits no part."""
    used = [value for value, name in names.items() if name != IGNORE]
    if kind == "mask" or (len(used) == 1 and kind in ("tumour", "lesions")):
        return {}
    return {value: _part(name, kind) for value, name in names.items()}


def _part(name: str, kind: str) -> str:
    text = re.sub(r"[\W_]+", " ", name).strip().casefold()
    fitting = (part for part, words in _PARTS.get(kind, {}).items() if re.search(words, text))
    return BACKGROUND if name == IGNORE else next(fitting, name.removeprefix("rest of "))


def kind_named_in(names: Mapping[int, str]) -> Kind | None:
    """The kind whose parts a data set's names are, if they are."""
    for kind in ("lesions", "tumour", "tissue"):
        parts = {_part(name, kind) for name in names.values()} - {BACKGROUND}
        if parts and parts <= _PARTS[kind].keys():
            return check_kind(kind)
    return None


def judged_in(truth: Labels, case: Case) -> Mask | None:
    """The voxels that count, if the data set says that some do not."""
    ignored = [value for value, name in case.truth_names.items() if name == IGNORE]
    return ~unjudged if ignored and (unjudged := np.isin(truth, ignored)).any() else None


def scored(
    result: Result, measured: list[Row], case: Case, truth: Labelling, scoring: Mapping[str, Any]
) -> list[Row]:
    """The `measured` rows with their scores. The user's `scoring` outranks the data set's names."""
    kind = scoring.get("kind") or result.kind
    numbering = scoring.get("truth_labels") or numbering_of(case.truth_names, kind)
    options = {**scoring, "truth_labels": numbering or None}
    opened = Scan({"truth": truth.labels}, truth.grid, legend=Legend(truth.kind, truth.names))
    scores = evaluate(result, opened, mask=judged_in(truth.labels, case), **options)
    if is_unedited(case.truth) or is_copy(truth.labels, result):
        scores["unedited_truth"] = True
    return _joined(rows_of(scores), measured, clustered=result.kind == "clusters")


def _joined(scores: list[Row], measured: list[Row], *, clustered: bool) -> list[Row]:
    """One row per region. The scores may group the labels in another way under the same name."""
    own = {row["region"]: row for row in measured}
    rest, rows = dict(own), []
    for row in scores:
        # A region is named after the truth's value, and a cluster after its own.
        name = row["labels"] if clustered and row["region"] != "foreground" else row["region"]
        twin = own.get(name, {})
        rest.pop(name, None)
        rows.append(
            row | twin | {"region": row["region"]}
            if twin.get("voxels") == row["tp"] + row["fp"]
            else row
        )
    return rows + list(rest.values())
