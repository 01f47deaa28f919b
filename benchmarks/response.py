"""With --data: the response in real gliomas that have not changed, and in treated patients."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import napari_brainseg as bs
from benchmarks.following import read_case, rescanned, upright
from benchmarks.harness import Table, main
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.measures.visit_labels import FollowedVisit


def _row(name: str, change: bs.Change) -> dict[str, str]:
    row = {"Patient": name}
    for criteria in ("rano", "rano-volume"):
        last = change.reassess(criteria=criteria).response.iloc[-1]
        percent = f"{last['baseline_percent']:+.0f}% ± {last['error_percent']:.0f}"
        row[criteria] = f"{last['imaging_response'] or 'None'}, {percent}"
        row[f"{criteria}: reason"] = last["reason"]
    return row


def unchanged(data: Path) -> Table:
    """The second visit is a moved copy with new noise and shading, so the truth is SD."""
    rows, rng = [], np.random.default_rng(0)
    for case in sorted((data / "glioma").iterdir())[1::3]:
        scan = upright(read_case(case))
        rows.append(_row(case.name, bs.follow(scan, rescanned(scan, rng)[0])))
    return Table("Response in a glioma that has not changed", rows)


def _enhancement_dice(visit: FollowedVisit, truth: Path) -> str:
    """Of the outline without its necrosis, which is what the diameters are measured in."""
    grid = visit.scan.grid
    true, found = (
        grid.to_core(x) > 0 for x in (labels_on(truth, grid), visit.labels.result.labels)
    )
    if visit.necrosis is not None:
        found &= ~visit.necrosis
    return f"{2 * np.sum(true & found) / (true.sum() + found.sum()):.2f}"


def treated(data: Path) -> Table:
    rows = []
    for case in sorted((data / "treated").iterdir()):
        visits = [case / visit for visit in ("before", "after")]
        scans, truths = [*map(read_case, visits)], [visit / "truth.nii.gz" for visit in visits]
        change = bs.follow(*scans)
        dices = map(_enhancement_dice, change.followed, truths)
        rows.append(_row(case.name, change) | {"Dice of the enhancement": ", ".join(dices)})
        rows.append(_row(f"{case.name}, experts' labels", bs.follow(*scans, labels=truths)))
    return Table("Response in treated glioblastoma", rows)


def tables(data: Path | None) -> Iterator[Table]:
    if data is not None:
        yield unchanged(data)
        yield treated(data)


if __name__ == "__main__":
    main(tables)
