"""The papers' pipelines, their baselines and `tumour`: time, Dice on slices, and detection."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import napari_brainseg as bs
from benchmarks.clustering_cases import voxels_of
from benchmarks.harness import Table, main, peak_mb, timed
from napari_brainseg import regions
from napari_brainseg.api.preparation import prepare
from napari_brainseg.core.evaluate.overlap import image_level
from napari_brainseg.core.papers.brain import Brain
from napari_brainseg.core.papers.regions.rule import LEAST_DIAMETER_MM, LEAST_EVIDENCE
from napari_brainseg.core.phantom.head import generate_head

PAPERS = ("amsom-texture", "cluster-contour", "hkmfsrt", "gradient-growing")
PIPELINES = (*PAPERS, "tumour")


def _segmented(pipeline: str, scan: bs.Scan, **options: Any) -> np.ndarray:
    return bs.segment(scan, pipeline, **options).labels > 0


def _by_rule(scan: bs.Scan) -> np.ndarray:
    """A median filter and what the papers share, on the whole brain with no clusters."""
    head = prepare(scan).head
    brain = Brain.of(head, None)
    z = brain.z(brain.filtered("median")[0])
    tumour = brain.select_tumour(brain.mask, z, LEAST_EVIDENCE, LEAST_DIAMETER_MM)
    return scan.grid.from_core(brain.result(head, tumour, {}).labels > 0)


def _thresholded(scan: bs.Scan) -> np.ndarray:
    (image,) = scan.images.values()
    return regions.direct_threshold(image, mask=bs.brain_mask(scan).labels > 0)


CONTENDERS: dict[str, Callable[[bs.Scan], np.ndarray]] = {
    **{name: partial(_segmented, name) for name in PIPELINES},
    "the rule alone": _by_rule,
    "direct threshold": _thresholded,
}


def _afresh(pipeline: str, scan: bs.Scan, **options: Any) -> np.ndarray:
    """A copy of the scan remembers no skull removal."""
    return _segmented(pipeline, replace(scan), **options)


def _speeds() -> Iterator[dict[str, Any]]:
    head = generate_head(spacing=1.0, contrasts=("flair",))
    index = np.count_nonzero(head.tumour, axis=(0, 1)).argmax()
    for name, where in (("slice", np.s_[..., index]), ("1 mm volume", ...)):
        image = head.images["flair"][where]
        scan = bs.read(flair=image, spacing=(1,) * image.ndim)
        calls = {pipeline: partial(_afresh, pipeline, scan) for pipeline in PIPELINES}
        for paper in PAPERS if image.ndim == 2 else ():
            calls[f"{paper}, as published"] = partial(calls[paper], as_published=True)
        for pipeline, call in calls.items():
            timing = timed(call, budget=1.0)
            seconds = {"first s": timing.first, "best s": timing.best}
            yield {"pipeline": pipeline, "on": name, **seconds, "peak MB": peak_mb(call)}


def _outlines(scan: bs.Scan) -> dict[str, np.ndarray]:
    """Each contender's outline. A picture that is refused as no head reports no tumour."""
    try:
        bs.brain_mask(scan)
    except bs.InputError:
        return dict.fromkeys(CONTENDERS, np.zeros(scan.grid.shape, bool))
    return {name: contender(scan) for name, contender in CONTENDERS.items()}


def _dice_on_slices(folder: Path) -> Iterator[dict[str, Any]]:
    scores: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    for case in sorted(folder.iterdir()):
        flair, truth = voxels_of(case / "flair.nii.gz"), voxels_of(case / "truth.nii.gz") > 0
        index = truth.sum(axis=(0, 1)).argmax()
        picture, truth = np.rot90(flair[..., index].round()), np.rot90(truth[..., index])
        for name, found in _outlines(bs.read(picture)).items():
            scores[name].append(2 * np.sum(found & truth) / (found.sum() + truth.sum()))
    for name, dice in scores.items():
        yield {
            "pipeline": name,
            "mean Dice": float(np.mean(dice)),
            "standard error": float(np.std(dice, ddof=1) / np.sqrt(len(dice))),
            "median": float(np.median(dice)),
            "missed": f"{dice.count(0)} of {len(dice)}",
        }


def _detection(folder: Path) -> Iterator[dict[str, Any]]:
    cases = sorted(folder.iterdir())
    reports = [
        {name: found.any() for name, found in _outlines(bs.read(*case.glob("image.*"))).items()}
        for case in cases
    ]
    present = [case.name.startswith("yes") for case in cases]
    for name in CONTENDERS:
        yield {"pipeline": name, **image_level([report[name] for report in reports], present)}


def tables(data: Path | None) -> Iterator[Table]:
    yield Table("Tumour pipelines on a generated FLAIR, skull removal included", list(_speeds()))
    if data is not None:
        yield Table("Dice on each head's largest slice", list(_dice_on_slices(data / "head")))
        yield Table("Tumour or no tumour, by picture", list(_detection(data / "detect")))


if __name__ == "__main__":
    main(tables)
