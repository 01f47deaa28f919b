"""What a model is taught from: a cohort's truths, or a batch's reviewed cases."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from napari_brainseg.api.scan import Scan
from napari_brainseg.api.teach.training_set import Example
from napari_brainseg.cohort.batch.one_case import labelled_case
from napari_brainseg.cohort.batch.outcomes import outcome_of
from napari_brainseg.cohort.batch.records import LABELS, Index, Record
from napari_brainseg.cohort.cases import Case, abridged_list
from napari_brainseg.cohort.layouts.search import absolute, find_cases
from napari_brainseg.cohort.reading import read_case, with_mask_settled
from napari_brainseg.core.errors import InputError

CHECKED = ("accepted", "corrected")


def examples_in(source: str | PathLike[str], **reading: Any) -> tuple[list[Example], list[str]]:
    """The examples in a folder or sheet, and notes on what was left out."""
    path = absolute(source)
    if path.is_dir() and (index := Index.load(path)):
        return _reviewed(path, index)
    cases = find_cases(source).cases

    def read(found: Case) -> tuple[Scan, Any, Any]:
        if found.problem:
            raise InputError(found.problem)
        scan = read_case(found, reading)
        case = with_mask_settled(found, scan, segments=True)
        if case.truth is None:
            raise InputError(
                f"{found.truth} outlines the whole brain, so it is taken as a mask and no truth. "
                "If it is what should be learned, call it truth."
            )
        return scan, case.true_labels, case.mask

    examples = [
        Example(case.name, case.patient, partial(read, case), case.truth_names)
        for case in cases
        if case.truth
    ]
    if not examples:
        raise InputError(
            f"No case in {source} has labels to learn from. Put a truth or seg file beside each "
            "scan, or give a sheet with the column truth."
        )
    return examples, _left_out([case.name for case in cases if not case.truth], "no truth")


def _reviewed(output: Path, index: Index) -> tuple[list[Example], list[str]]:
    """Only labels that a person has accepted or corrected, since the others may be wrong."""

    def read(record: Record, folder: Path) -> tuple[Scan, Any, Any]:
        scan, result = labelled_case(record, folder)
        labels = replace(result, paths=(*result.paths, folder / LABELS))
        return scan, labels, record.case.mask

    examples, others = [], []
    for entry in index.entries:
        folder = output / entry.folder
        review = outcome_of(entry, output)[0].review
        if review in CHECKED and (record := Record.load(folder)):
            patient, reader = entry.patient, partial(read, record, folder)
            unedited = review == "accepted" and not record.job.given
            examples.append(Example(entry.name, patient, reader, unedited=unedited))
        else:
            others.append(entry.name)
    if not examples:
        raise InputError(
            f"No case in {output} has been accepted or corrected, and only those are taught from. "
            "Review some first or, to learn from the truths, give the cases' own folder."
        )
    return examples, _left_out(others, "neither accepted nor corrected")


def _left_out(names: Sequence[str], why: str) -> list[str]:
    return [f"Left out ({why}): {abridged_list(names)}."] if names else []
