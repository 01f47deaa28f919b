"""A case's labels when the user gives them, and nothing is segmented."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort.batch.records import Job
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.truth_numbering import marking_of
from napari_brainseg.core.evaluate.regions import kind_spoken_of, numbering_in
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.renumbering import kind_of, renumbered


def given_result(case: Case, scan: Scan, job: Job) -> Result:
    """The labels on the scan's grid, in our numbering. Its `details` hold their ``marking``."""
    options: Mapping[str, Any] = job.steps[-1]["options"]
    source = case.labels if len(case.labels) > 1 else case.labels[0]
    labelling = Labelling.on(source, scan.grid).numbered(options["numbering"])
    kind = options["kind"]
    if job.given == "truth" and case.truth_names and not labelling.stated:
        kind = kind or labelling.kind or kind_spoken_of(case.truth_names) or "taught"
        labelling = labelling.numbered(numbering_in(case.truth_names, kind))
    # The truths that a data set names say what another tool's labels of it outline.
    kind = kind or kind_of(replace(labelling, names=labelling.names or case.truth_names))
    ours = renumbered(labelling, kind, scan.images)
    note = f"The labels were read from {', '.join(file.name for file in case.labels)}."
    if kind is None:
        kind, note = (
            "tumour",
            f"{note} They do not say what they outline, and were taken as a tumour's.",
        )
    return Result(
        ours.labels,
        ours.grid,
        kind,
        ours.names,
        scan.name,
        notes=(note, *scan.notes),
        doubts=scan.doubts,
        details={"marking": marking_of(labelling, kind, scan.images)},
        history=tuple(job.steps),
        paths=tuple(case.paths),
    )
