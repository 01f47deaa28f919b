"""Making a cohort's map, and putting it in the report."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from napari_brainseg.api.to_template import NO_SIDES
from napari_brainseg.cohort.batch.in_template import MapPicture, MapPictures, cohort_key
from napari_brainseg.cohort.batch.placing import place_all
from napari_brainseg.cohort.batch.records import AUTOMATIC, LABELS, Index
from napari_brainseg.cohort.batch.table import read_cases, write_tables
from napari_brainseg.cohort.cases import abridged_list
from napari_brainseg.cohort.layouts.search import absolute
from napari_brainseg.cohort.maps import voxels
from napari_brainseg.cohort.maps.result import LesionMap
from napari_brainseg.cohort.maps.selection import (
    Design,
    MapCase,
    fill_values,
    mapped,
    one_for_each_subject,
)
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce

_COLUMNS = ("case", "subject", "visit", "status", "cause", "doubts")


def run_map(
    output: Path,
    runner: CohortRunner,
    by: str | None,
    region: str | None,
    visit: str | None,
    **shuffling: int,
) -> LesionMap:
    """As `lesion_map`, for a batch's folder that is locked."""
    index = Index.required(output)
    outcomes, table = read_cases(index, output)
    key = cohort_key(index, outcomes, output)
    cases = one_for_each_subject(index, outcomes, output, visit)
    if by is not None:
        fill_values(cases, table, by)
        Design.of(mapped(cases), by)  # A wrong column is refused before the long work.
    del outcomes, table

    _place(mapped(cases), output, runner)
    counts, empty = voxels.count_lesions(mapped(cases), output, region)
    used = mapped(cases)
    if region and not counts.any():
        raise InputError(f"No subject's labels hold any {region}. Choose another region.")
    title = (region or "lesions").capitalize() + (f" at visit {visit}" if visit else "")
    said = f"The map counts {_subjects(len(used))}, and at most {counts.max()} share a voxel."
    said += f" The region is empty in {empty} of them." if empty else ""
    rows = [(x.name, x.entry.patient, x.entry.visit, x.status, x.cause, x.doubts) for x in cases]
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    share = np.divide(counts, len(used), dtype=np.float32)
    found = LesionMap(title, share, frame, (said,), tuple(_notes(frame)), own_files(output))
    if by is not None:
        design = Design.of(used, by)
        tests = voxels.compare_lesions(used, output, region, counts, design, **shuffling)
        found = _compared(found, design, tests, shuffling["permutations"])
    del counts

    announce("Writing the report")
    _keep_picture(found, key, output)
    write_tables(index, output)
    return found


def own_files(output: Path) -> tuple[Path, ...]:
    """A batch's labels and tables, which no map may replace."""
    index = Index.required(output := absolute(output))
    labels = (f"{each.folder}/{name}" for each in index.entries for name in (LABELS, AUTOMATIC))
    return tuple(output / name for name in (*index.tables, *labels))


def _place(cases: Sequence[MapCase], output: Path, runner: CohortRunner) -> None:
    """Put the cases in the template, and mark those that cannot be counted there."""
    doubts, causes = place_all([case.entry for case in cases], output, runner)
    for case in cases:
        if case.name in causes:
            case.status, case.cause = "failed", causes[case.name]
            continue
        new = (doubt for doubt in doubts[case.name] if doubt not in case.doubts)
        case.doubts = " ".join([case.doubts, *new]).strip()
        if NO_SIDES in doubts[case.name]:
            case.leave_out(NO_SIDES)


def _subjects(count: int) -> str:
    return f"{count:,} subject{'s' * (count != 1)}"


def _notes(cases: pd.DataFrame) -> Iterator[str]:
    used = cases["status"] == "mapped"
    for (status, cause), names in cases[~used].groupby(["status", "cause"])["case"]:
        yield f"{status.capitalize()}: {abridged_list(list(names))}. {cause}"
    if doubted := list(cases["case"][used & (cases["doubts"] != "")]):
        yield f"Mapped, though they have doubts: {abridged_list(doubted)}."


def _compared(
    found: LesionMap, design: Design, tests: voxels.Tests, permutations: int
) -> LesionMap:
    clusters, enough = voxels.clusters_of(tests), _subjects(tests.fewest)
    said = f"Nothing was tested: no voxel has {enough} with a lesion and as many without."
    if tests.tested:
        said = (
            f"{tests.tested / 1000:.1f} mL were tested, where at least {enough} have a lesion and "
            f"as many have none. Of those, {clusters['volume_ml'].sum():g} mL are significant at "
            f"p ≤ {voxels.ALPHA}, corrected for all voxels by {permutations:,} permutations."
        )
    return replace(
        found,
        title=f"{found.title} by {design.by}",
        summary=(*found.summary, design.meaning, said),
        z=tests.z,
        p=tests.p,
        group_shares=tests.group_shares,
        clusters=clusters,
    )


def _keep_picture(found: LesionMap, key: str, output: Path) -> None:
    """Beside the other maps of the cohort as it is now."""
    stored = MapPictures.load(output, damaged_ok=True)
    earlier = stored.pictures if stored and stored.key == key else []
    others = [each for each in earlier if each.title != found.title]
    png = b64encode(found.picture()).decode()
    new = MapPicture(found.title, [*found.summary, *found.notes], png)
    MapPictures(key, [*others, new]).save(output)
