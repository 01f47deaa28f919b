"""Teaching from a review: the checked cases teach a model, which labels the unseen ones anew."""

from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

from napari_brainseg import __version__
from napari_brainseg.api.model import Model
from napari_brainseg.api.recipe import Recipe, steps_under
from napari_brainseg.api.teach import teach
from napari_brainseg.cohort.batch.one_case import run_case
from napari_brainseg.cohort.batch.outcomes import outcome_of
from napari_brainseg.cohort.batch.records import Index, IndexEntry, Record
from napari_brainseg.cohort.batch.table import write_tables
from napari_brainseg.cohort.digests import digest_of_file
from napari_brainseg.cohort.layouts.search import absolute
from napari_brainseg.cohort.manifest import locked
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import listening, within

_LOCK_TIMEOUT_SECONDS = 20  # A review holds the folder while it rewrites the table.


@dataclass(frozen=True)
class Relabelling:
    """The result of `teach_and_relabel`.

    Attributes
    ----------
    model : Model
        Its `path` is in the batch's folder.
    order : list of str
        The cases that were labelled anew. The least sure comes first, since it would teach most.
    kept : dict of str to str
        The unseen cases that keep their earlier labels, and why.
    """

    model: Model
    order: list[str]
    kept: dict[str, str]


def teach_and_relabel(output: str | PathLike[str]) -> Relabelling:
    """Teach from a batch's accepted and corrected cases, and label its unseen ones with that.

    No case that has a verdict or a correction is touched, and replaced labels are copied first.
    It announces its progress, and may be cancelled between any two steps.
    """
    folder = absolute(output)
    options = Index.required(folder).job.steps[-1]["options"]
    # A batch labels every slice, so labels that look sparse after a correction are complete.
    model = teach(folder, sparse=False, insist=options.get("insist", False))
    path = folder / f"taught-{model.hash[:8]}.model"
    if digest_of_file(path) != model.hash:
        model.save(path)
    model = replace(model, path=path)

    done, kept = [], {}
    with locked(folder, timeout=_LOCK_TIMEOUT_SECONDS):
        index = Index.required(folder)
        unseen = [entry for entry in index.entries if _is_unseen(entry, folder)]
        try:
            for number, entry in enumerate(unseen, 1):
                try:
                    with within(f"Labelling case {number} of {len(unseen)}"):
                        _relabel(entry, folder, model)
                    done.append(entry)
                except InputError as error:
                    kept[entry.name] = str(error)
        finally:
            with listening(lambda stage: None):  # The table must be right after a cancel too.
                write_tables(index, folder)
    outcomes = sorted(
        (outcome_of(entry, folder)[0] for entry in done), key=lambda x: x.review_order
    )
    return Relabelling(model, [each.name for each in outcomes if each.review == "unseen"], kept)


def _is_unseen(entry: IndexEntry, folder: Path) -> bool:
    outcome = outcome_of(entry, folder)[0]
    return outcome.review == "unseen" and outcome.status == "ok" and not outcome.draft


def _relabel(entry: IndexEntry, folder: Path, model: Model) -> None:
    if (record := Record.load(folder / entry.folder)) is None:
        return
    if record.job.given:
        raise InputError("Its labels were given, and a model does not replace them.")
    last = record.job.steps[-1]["options"]
    options = {"model": model} | ({"insist": True} if last.get("insist") else {})
    steps = [*steps_under(record.job.steps), {"step": "segment", "options": options}]
    job = replace(record.job, steps=list(Recipe.from_history(steps).steps), software=__version__)
    run_case(
        record.case,
        job=job,
        output=folder,
        overwrite=False,
        redo=(),
        keep=tuple(record.run.kept),
        still_wanted=partial(_is_unseen, entry, folder),
    )
