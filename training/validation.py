"""The cross-validated table: each real scan, from its files, by models that have not seen it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from napari_brainseg.core.detect import METHOD
from napari_brainseg.core.detect.detector import detect
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.learning.networks import Networks
from napari_brainseg.core.ndimage.morphology import fill_holes
from napari_brainseg.core.threads import one_blas_thread
from napari_brainseg.files.names import SPELLING
from training.cases import OTHER, Source, sources_in
from training.examples import targets_of
from training.stages import FINAL, SITE, Fit, dice

Models = dict[tuple[str, int], dict[Fit, Networks]]
Row = dict[str, Any]
_BINS = np.array([0.02, 0.2, 0.4, 0.6, 0.8, 0.98])
_SMALL_INFARCT = 1000  # voxels


def _found(head: Head, kind: str, models: Models, fit: Fit) -> Segmentation:
    model = models[kind, head.lead.ndim][fit]
    with one_blas_thread():
        return detect(head, kind, model, mask=None, method=METHOD, rng=0)


def _rows(title: str, found: Segmentation, truths: list[np.ndarray]) -> Iterator[Row]:
    """One row for each region. The whole lesion's also has its confidence."""
    regions = ["whole", "core", "enhancing"] if len(truths) > 1 else [""]
    for depth, (region, truth) in enumerate(zip(regions, truths, strict=True)):
        row: Row = {"scans": f"{title}: {region}" if region else title}
        row["score"] = dice(found.labels > depth, truth)
        if depth == 0:
            row |= {"confidence": found.confidence, "doubted": bool(found.doubts)}
        yield row


def _reliability(found: Segmentation, truth: np.ndarray) -> Row:
    """In each band of probability: the voxels, their summed probability, and the true ones."""
    proba = found.probabilities()[0]
    likely = proba > _BINS[0]
    band = np.digitize(proba[likely], _BINS) - 1
    sums = [np.bincount(band, x, len(_BINS)) for x in (None, proba[likely], truth[likely])]
    return {"reliability": np.array(sums)}


def _scored(source: Source, fit: Fit, models: Models) -> list[Row]:
    head, truth = source.read()

    def run(title: str, head: Head, kind: str = "tumour", fit: Fit = fit) -> list[Row]:
        found, truths = _found(head, kind, models, fit), targets_of(truth, kind, tuple(head.images))
        rows = list(_rows(title, found, truths if len(head.images) == 4 else truths[:1]))
        if len(head.images) == 4 and fit != SITE:
            rows[0] |= _reliability(found, truths[0])
        return rows

    match source.set:
        case "glioma":
            rows = run("Glioma", head)
            for name, image in head.images.items():
                alone = Head({name: image}, head.spacing, head.oriented)
                rows += run(f"Glioma, {SPELLING[name]} alone", alone)
            return rows
        case "africa":
            return run("Africa", head) + run("Africa, site left out", head, fit=SITE)
        case "head":
            return run("Whole-head FLAIR", head)
        case "treated":
            # Our labels hold what enhancement encloses, and this truth does not.
            truth = truth.max() * np.stack([fill_holes(x) for x in (truth > 0).T]).T
            return run("After surgery, T1ce alone", head)
        case "lesions":
            rows = run("Lesions, FLAIR", head, "lesions")
        case "ageing":
            rows = run("Lesions, T1 alone", head, "lesions")
        case _:
            rows = []
    return rows + (run("No tumour", head) if np.sum(truth == OTHER) < _SMALL_INFARCT else [])


def validate(data: Path, sources: list[Source], folds: dict[Source, int], models: Models) -> str:
    """The tables, in Markdown. A scan that may not be fitted to is given the shipped model."""
    sources = [each for each in sources if each.set != "slice"] + sources_in(data, "treated")
    jobs = [delayed(_scored)(each, folds.get(each, FINAL), models) for each in sources]
    rows = pd.DataFrame([row for some in Parallel()(jobs) for row in some])
    rows["error"] = (rows["confidence"] - rows["score"]).abs()
    rows["doubted"] = rows["doubted"].astype(float)
    rows["bad and quiet"] = ((rows["score"] < 0.6) & (rows["doubted"] == 0)).where(
        rows["error"] >= 0
    )
    rows["good and doubted"] = (rows["score"] >= 0.8) * rows["doubted"]
    table = rows.groupby("scans", sort=False).agg(
        cases=("score", "size"),
        mean=("score", "mean"),
        median=("score", "median"),
        worst=("score", "min"),
        **{"confidence's error": ("error", "mean")},
        **{name: (name, _count) for name in ("doubted", "bad and quiet", "good and doubted")},
    )
    voxels, expected, true = rows["reliability"].dropna().sum()
    bands = pd.DataFrame({"mean probability": expected / voxels, "share true": true / voxels})
    return f"{markdown(table.reset_index())}\n\n{markdown(bands)}"


def _count(flags: pd.Series) -> str:
    return "" if flags.isna().all() else str(int(flags.sum()))


def markdown(table: pd.DataFrame) -> str:
    cells = table.map(lambda x: f"{x:.3f}".replace("nan", "") if isinstance(x, float) else str(x))
    lines = [table.columns, ["---"] * table.shape[1], *cells.to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
