"""The slice network on patients that it was not fitted to: its confidence, and its scores."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import napari_brainseg as bs
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.detect.slices import outline_slice
from napari_brainseg.core.head import Head
from napari_brainseg.core.learning.fitting import Hyperparameters, Samples, fit_network
from napari_brainseg.core.learning.networks import Networks
from training.cases import Source
from training.slices.batches import IMAGE, TUMOUR
from training.slices.pictures import SIDE, Picture
from training.stages import dice

_HEAD_MM = 200
_MOST_OF_A_SORT = 150  # pictures of one set, with or without a tumour
_LOGISTIC = Hyperparameters((), 3e5, 3e-3, 64)


def _sample_of(pictures: Sequence[Picture]) -> Iterator[Picture]:
    for sort in sorted({(each.set, each.has_tumour) for each in pictures}):
        own = [each for each in pictures if (each.set, each.has_tumour) == sort]
        yield from own[:: -(-len(own) // _MOST_OF_A_SORT)]


def fit_confidence(pictures: Sequence[Picture]) -> Networks:
    """Logistic regressions for an outline's Dice, and for an empty answer being right."""
    tables: dict[str, list[Samples]] = {"dice": [], "absence": []}
    for picture in _sample_of(pictures):
        image = picture.planes[IMAGE].astype(np.float32)
        head = Head({picture.contrast: image}, (_HEAD_MM / SIDE,) * 2)
        found = outline_slice(head, np.ones(image.shape, bool))
        score = dice(found.nesting > 0, picture.planes[TUMOUR] > 127)
        name = "dice" if found.nesting.any() else "absence"
        tables[name].append(Samples(found.quality, np.array([[score]])))
    return {name: fit_network(rows, _LOGISTIC) for name, rows in tables.items()}


def _pictures(
    data: Path, unseen: Sequence[Source]
) -> Iterator[tuple[str, np.ndarray, Mask | bool]]:
    """Each picture's title, its pixels, and its outline or whether it shows a tumour."""

    def grey(path: Path) -> np.ndarray:
        return np.array(Image.open(path).convert("L"))

    for source in unseen:
        if source.set in ("slice", "head"):
            head, truth = source.read()
            largest = (..., truth.sum(axis=(0, 1)).argmax()) if truth.ndim == 3 else ...
            title = "T1ce slices" if truth.ndim == 2 else "FLAIR slices of lower-grade gliomas"
            yield title, head.lead[largest], truth[largest] > 0
    for case in sorted(data.glob("outlined/*")):
        yield "Web pictures with outlines", grey(case / "image.jpg"), grey(case / "truth.png") > 127
    for case in sorted(data.glob("detect/*")):
        yield "Web pictures, tumour or not", grey(*case.glob("image.*")), case.name[:3] == "yes"


def validate(data: Path, unseen: Sequence[Source]) -> pd.DataFrame:
    """Score the package's network on pictures whose contrast is not stated."""
    rows = []
    for title, image, truth in _pictures(data, unseen):
        result = bs.segment(image)
        found, doubted = result.labels > 0, bool(result.doubts)
        score = float(found.any() == truth) if isinstance(truth, bool) else dice(found, truth)
        rows.append((title, score, doubted, score < 0.5 and not doubted, score >= 0.8 and doubted))
    flags = ["doubted", "bad and quiet", "good and doubted"]
    table = pd.DataFrame(rows, columns=["pictures", "score", *flags])
    groups = table.groupby("pictures", sort=False)
    return groups["score"].agg(["size", "mean", "median"]).join(groups[flags].sum()).reset_index()
