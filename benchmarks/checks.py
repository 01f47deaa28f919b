"""The checks of contrast, modality and voxel size: their share of `segment`, and their verdicts."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_brainseg as bs
from benchmarks.harness import Table, main
from napari_brainseg.api.input_checks import checked
from napari_brainseg.api.preparation import prepare
from napari_brainseg.core.anatomy.brain import brain_of
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.core.threads import one_blas_thread


@one_blas_thread()
def _seconds(scan: bs.Scan) -> tuple[float, float]:
    """The processor time of the checks, and of the rest of `segment`, which needs the brain too."""
    scan, marks = replace(scan), [time.process_time()]
    for step in (lambda scan: brain_of(prepare(scan).head), checked, bs.segment):
        step(scan)
        marks.append(time.process_time())
    finding, checking, outlining = np.diff(marks)
    return checking, finding + outlining


def _share(title: str, scans: list[bs.Scan]) -> dict[str, object]:
    checks, rest = np.transpose([np.min([_seconds(s) for _ in range(2)], axis=0) for s in scans])
    return {
        "scans": title,
        "checks, ms": 1000 * np.median(checks),
        "the rest of segment, ms": 1000 * np.median(rest),
        "added in all, %": 100 * checks.sum() / rest.sum(),
        "added at most, %": 100 * (checks / rest).max(),
    }


def _inputs(scan: bs.Scan) -> dict[str, bs.Scan]:
    flair, t2, t1ce, t1 = (scan.images[name] for name in CONTRASTS[:4])
    given = {
        "right": scan.images,
        "FLAIR as T1": {"t1": flair},
        "FLAIR as T2": {"t2": flair},
        "T1 as FLAIR": {"flair": t1},
        "T2 as FLAIR": {"flair": t2},
        "T1 and T1ce swapped": {**scan.images, "t1": t1ce, "t1ce": t1},
    }
    inputs = {title: replace(scan, images=images) for title, images in given.items()}
    step = round(4 / scan.grid.spacing[2])
    thick = bs.read(flair=flair[..., ::step], spacing=(*scan.grid.spacing[:2], 1))
    return inputs | {"4 mm slices as 1 mm": thick}


def _verdict(scan: bs.Scan) -> str:
    try:
        return "doubted" if checked(scan).doubts else "passed"
    except bs.InputError:
        return "refused"


def tables(data: Path | None) -> Iterator[Table]:
    sample = bs.sample().scan
    rows, scans = [_share("the sample, four contrasts at 1 mm", [sample])], [sample]
    if data:
        cases = sorted((data / "glioma").iterdir())
        scans = [bs.read(**{n: case / f"{n}.nii.gz" for n in CONTRASTS[:4]}) for case in cases]
        fine = [scan for scan in scans if max(scan.grid.spacing) < 1.1]
        rows.append(_share(f"{len(fine)} gliomas, four contrasts at 1 mm", fine))
    yield Table("The checks' share of segment", rows)
    verdicts: dict[str, Counter[str]] = {}
    for scan in scans:
        for title, given in _inputs(scan).items():
            verdicts.setdefault(title, Counter())[_verdict(given)] += 1
    yield Table(
        "Verdicts. The network may have been fitted to these scans",
        [
            {"input": title, **{each: counts[each] for each in ("refused", "doubted", "passed")}}
            for title, counts in verdicts.items()
        ],
    )


if __name__ == "__main__":
    main(tables)
