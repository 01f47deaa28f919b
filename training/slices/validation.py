"""The slice network on patients that it was not fitted to: its confidence, and its scores."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import napari_brainseg as bs
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.detect.slices import search_slice
from napari_brainseg.core.head import Head
from napari_brainseg.core.learning.fitting import Hyperparameters, Samples, fit_network
from napari_brainseg.core.learning.networks import Networks
from training.cases import Source
from training.slices.batches import IMAGE, TUMOUR
from training.slices.pictures import Picture
from training.stages import dice

_MOST_OF_A_SORT = 150  # pictures of one set, with or without a tumour
_LOGISTIC = Hyperparameters((), 3e5, 3e-3, 64)


def _sample_of(pictures: Sequence[Picture]) -> Iterator[Picture]:
    for sort in sorted({(each.set, each.has_tumour) for each in pictures}):
        own = [each for each in pictures if (each.set, each.has_tumour) == sort]
        yield from own[:: -(-len(own) // _MOST_OF_A_SORT)]


def fit_confidence(pictures: Sequence[Picture]) -> Networks:
    """Logistic regressions for there being no tumour and, where there is one, for the Dice."""
    absences, scores = [], []
    for picture in _sample_of(pictures):
        image = picture.planes[IMAGE].astype(np.float32)
        (whole, *_), quality = search_slice(Head({picture.contrast: image}, (1.0, 1.0)))
        score = dice(whole >= whole.max() / 2, picture.planes[TUMOUR] > 127)
        absences.append(Samples(quality, np.array([[float(not picture.has_tumour)]])))
        if picture.has_tumour:
            scores.append(Samples(quality, np.array([[score]])))
    return {"absence": fit_network(absences, _LOGISTIC), "dice": fit_network(scores, _LOGISTIC)}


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
