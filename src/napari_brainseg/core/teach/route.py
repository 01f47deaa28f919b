"""From a head to a taught model's labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from napari_brainseg.core.anatomy.brain import remarks_on_brain, working_grid_of
from napari_brainseg.core.anatomy.volume import mask_key
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.resampling import resample_to
from napari_brainseg.core.progress import announce
from napari_brainseg.core.teach.features import Shortlist, coarse_features
from napari_brainseg.core.teach.rule import chance_of, expected_dice
from napari_brainseg.core.teach.start import answers_of, without_specks
from napari_brainseg.core.teach.stored import About, Taught
from napari_brainseg.core.teach.view import View
from napari_brainseg.core.teach.warping import warped

_PART = 32768  # voxels whose features are held at once
_TRUSTED, _SHORTFALL = 0.6, 0.15


def restricted(head: Head, contrasts: Sequence[str]) -> Head:
    """A head in some of its contrasts alone, so that it is registered as the lessons were."""
    if set(head.images) == set(contrasts):
        return head
    images = {name: image for name, image in head.images.items() if name in contrasts}
    return head.remember(("only", *images), lambda: replace(head, images=images))


def taught(head: Head, model: Taught, mask: Mask | None = None) -> Segmentation:
    """A model's answer for a head that has its contrasts. The head remembers it."""
    key = ("taught", model.digest, mask_key(mask))
    return head.remember(key, partial(_label, restricted(head, model.about.contrasts), model, mask))


def _label(head: Head, model: Taught, mask: Mask | None) -> Segmentation:
    about, decision, view = model.about, model.decision, View.of(head, mask)
    specks = about.version == 1
    if about.pipeline:
        answers = answers_of(view, head, mask, [about.pipeline], model.detectors, specks=specks)
        view = replace(view, built_in=answers[about.pipeline])
    if about.blobs:
        view = warped(view)
    coarse = coarse_features(view)
    chance = chance_of(coarse, model.networks["gate"], model.prior)
    listed = Shortlist.of(view, coarse, chance)
    count, chances, blends = len(listed.index), [], []
    for features in listed.features(np.array_split(np.arange(count), count // _PART + 1)):
        announce("Applying the taught model")
        odds = model.networks["voxels"](model.prior.added_to(features))
        chances.append(expit(odds[0]))
        blends.append(decision.blended(expit(odds), features))
    blend = np.hstack(blends)
    numbers = decision.numbers(blend)
    grid, frame = working_grid_of(head, mask), view.frame
    window, index = listed.window, listed.index
    fine_shape, window_shape = view.grid.fine_brain.shape, listed.chance.shape

    def placed(values: NDArray[Any]) -> NDArray[Any]:
        """The shortlist's values on the head's grid."""
        part, fine = np.zeros(window_shape, values.dtype), np.zeros(fine_shape, values.dtype)
        part.put(index, values)
        fine[window.box] = part
        whole = np.zeros(frame.head_shape, values.dtype)
        if fine_shape != whole[frame.box].shape:
            fine = resample_to(fine, whole[frame.box].shape, labels=values.dtype.kind != "f")
        whole[frame.box] = fine
        return whole

    def probabilities() -> Image:
        if len(blend) == 1 or about.kind == "tumour":
            return placed(blend[0])[None]
        return np.stack([placed(x) for x in blend[0] * blend[1:] / (blend[1:].sum(axis=0) + 1e-6)])

    values = np.array([0, *decision.values], np.min_scalar_type(max(decision.values)))
    labels, line = placed(values[numbers]), about.confidence
    if not specks and {about.kind, about.pipeline} & {"tumour", "lesions"}:
        labels[frame.box] = without_specks(labels[frame.box], head.spacing)
    confidence = line.absence
    if labels.any():
        promised = expected_dice(np.hstack(chances), numbers)
        confidence = min(max(line.intercept + line.slope * promised, 0.01), 0.99)
    notes, doubts = remarks_on_brain(head, mask)
    return Segmentation(
        labels,
        about.kind,
        about.names,
        probabilities=probabilities,
        stages={
            "brain": lambda: grid.fine_brain.astype(np.uint8),
            "signal": lambda: grid.enlarged(chance),
        },
        notes=notes,
        doubts=(*doubts, *_doubts(about, confidence, found=bool(labels.any()))),
        confidence=confidence,
    )


def _doubts(about: About, confidence: float, *, found: bool) -> tuple[str, ...]:
    if (about.version, about.ndim, about.pipeline) == (1, 2, "tumour"):
        return ("The model started from rules for slices that have been replaced. Teach it again.",)
    usual = about.scores[0].dice
    if usual is None and about.unedited:
        return ("The model was tested on no outline that a person drew or corrected. Check it.",)
    if usual is None:
        return ("The model was taught by one patient, so it was tested on none. Check it.",)
    if not found:
        missed = "Something may have been missed: few teaching cases were empty. Check it."
        return (missed,) * (confidence < _TRUSTED)
    if confidence >= max(_TRUSTED, usual - _SHORTFALL):
        return ()
    cause = "the model is less sure here than it was of its teaching cases"
    if confidence >= usual - _SHORTFALL:
        cause = f"the model's Dice on new patients was only {usual:.2f}"
    return (f"The outline may be wrong: {cause}. Check it.",)
