"""Dice against experts' outlines, for the brain mask and tissues. Needs --data.

The fitted pipelines are cross-validated by ``python -m training`` instead.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import napari_brainseg as bs
from benchmarks.clustering_cases import brainweb_volume
from benchmarks.harness import Table, main
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.scans.labels import read_labels


class Score(NamedTuple):
    row: str
    value: float


def _dice(row: str, result: bs.Result, truth: np.ndarray, values: Any = None) -> Score:
    found, truth = (
        each > 0 if values is None else np.isin(each, values) for each in (result.labels, truth)
    )
    both = found.sum() + truth.sum()
    return Score(row, 2 * np.sum(found & truth) / both if both else 1.0)


def _cases(folder: Path) -> Iterator[tuple[bs.Scan, np.ndarray]]:
    for case in sorted(folder.iterdir()):
        files = {name: path for name in CONTRASTS for path in case.glob(f"{name}.*")}
        yield bs.read(**files), read_labels(*case.glob("truth.*"))[0]


def _anatomy(data: Path) -> Iterator[Score]:
    for scan, truth in _cases(data / "skull"):
        yield _dice("Brain mask", bs.brain_mask(scan), truth)
    brainweb = brainweb_volume(data)
    (clean,), truth = brainweb.images, brainweb.truth
    result = bs.segment(bs.read(t1=data / "brainweb" / "t1.nii.gz"), "tissue")
    for label, name in result.names.items():
        yield _dice(f"BrainWeb, with skull: {name}", result, truth, [label])
    for percent in (3, 9):
        sigma = np.median(clean[truth == 3]) * percent / 100
        noise = np.random.default_rng(0).normal(0, sigma, (2, *clean.shape))
        scan = bs.read(t1=np.hypot(clean + noise[0], noise[1]) * brainweb.mask, spacing=(1, 1, 1))
        result = bs.segment(scan, "tissue")
        for label, name in result.names.items():
            yield _dice(f"BrainWeb, {percent}% noise: {name}", result, truth, [label])
    for scan, truth in _cases(data / "tissue"):
        # The truth leaves sulcal CSF unlabelled, so only labelled voxels can be judged.
        result = bs.segment(scan, "tissue")
        result.labels[truth == 0] = 0
        for label in (2, 3):
            yield _dice(f"OASIS: {result.names[label]}", result, truth, [label])


def _by_row(scores: Iterator[Score]) -> dict[str, list[Score]]:
    rows = defaultdict(list)
    for score in scores:
        rows[score.row].append(score)
    return rows


def _spread(scores: list[Score]) -> dict[str, Any]:
    values = [score.value for score in scores]
    figures = {"mean": np.mean(values), "median": np.median(values), "worst": min(values)}
    return {"cases": len(values), **{name: f"{value:.3f}" for name, value in figures.items()}}


def tables(data: Path | None) -> Iterator[Table]:
    if data is None:
        return
    rows = _by_row(_anatomy(data)).items()
    yield Table("Brain and tissue Dice", [{"set": row, **_spread(s)} for row, s in rows])


if __name__ == "__main__":
    main(tables)
