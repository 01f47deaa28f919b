"""Applying a taught model to a head."""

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
from napari_brainseg.core.detect.captions import BRAIN
from napari_brainseg.core.detect.rules import VERSIONS
from napari_brainseg.core.detect.specks import drop_small_pieces
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.resampling import resample_to
from napari_brainseg.core.progress import announce
from napari_brainseg.core.teach.built_in import run_pipelines
from napari_brainseg.core.teach.decision import expected_dice, gate_probability
from napari_brainseg.core.teach.features import FineCandidates, coarse_features
from napari_brainseg.core.teach.model_input import ModelInput
from napari_brainseg.core.teach.stored import Metadata, TaughtModel

_CHUNK = 32768  # voxels whose features are held at once
# A result is doubted below this confidence, or this far below the held-out Dice. Set by hand.
_LEAST_CONFIDENCE, _SHORTFALL = 0.6, 0.15
_NEVER_SURE = 0.01  # The confidence stays this far from 0 and 1.


def only_contrasts(head: Head, contrasts: Sequence[str]) -> Head:
    """A head in some of its contrasts alone, so that it is registered as in training."""
    if set(head.images) == set(contrasts):
        return head
    images = {name: image for name, image in head.images.items() if name in contrasts}
    return head.remember(("only", *images), lambda: replace(head, images=images))


def apply_model(head: Head, model: TaughtModel, mask: Mask | None = None) -> Segmentation:
    """A model's result for a head that has its contrasts, in any (M, N[, P]) brain `mask`."""
    key = ("taught", model.digest, mask_key(mask))
    reduced = only_contrasts(head, model.meta.contrasts)
    return head.remember(key, partial(_apply, reduced, model, mask))


def _apply(head: Head, model: TaughtModel, mask: Mask | None) -> Segmentation:
    meta, decision, inputs = model.meta, model.decision, ModelInput.of(head, mask)
    rules = VERSIONS[meta.version]
    if meta.pipeline:
        results = run_pipelines(inputs, head, mask, [meta.pipeline], model.detectors, rules)
        inputs = replace(inputs, built_in=results[meta.pipeline])
    if meta.blobs:
        inputs = inputs.with_deformation()
    coarse = coarse_features(inputs)
    proba = gate_probability(coarse, model.networks["gate"], model.prior)
    candidates = FineCandidates.of(inputs, coarse, proba)
    count, probas, blends = len(candidates.index), [], []
    for features in candidates.features(np.array_split(np.arange(count), count // _CHUNK + 1)):
        announce("Applying the taught model")
        odds = model.networks["voxels"](model.prior.added_to(features))
        probas.append(expit(odds[0]))
        blends.append(decision.blended(expit(odds), features))
    blend = np.hstack(blends)
    classes = decision.classes(blend)
    grid, frame = working_grid_of(head, mask), inputs.frame
    window, index = candidates.window, candidates.index
    fine_shape, window_shape = inputs.grid.fine_brain.shape, candidates.proba.shape

    def restored(values: NDArray[Any]) -> NDArray[Any]:
        part, fine = np.zeros(window_shape, values.dtype), np.zeros(fine_shape, values.dtype)
        part.put(index, values)
        fine[window.box] = part
        whole = np.zeros(frame.head_shape, values.dtype)
        if fine_shape != whole[frame.box].shape:
            fine = resample_to(fine, whole[frame.box].shape, labels=values.dtype.kind != "f")
        whole[frame.box] = fine
        return whole

    def probabilities() -> Image:
        if len(blend) == 1 or meta.kind == "tumour":
            return restored(blend[0])[None]
        return np.stack(
            [restored(x) for x in blend[0] * blend[1:] / (blend[1:].sum(axis=0) + 1e-6)]
        )

    values = np.array([0, *decision.values], np.min_scalar_type(max(decision.values)))
    labels, calibration = restored(values[classes]), meta.confidence
    if rules.drops_specks and {meta.kind, meta.pipeline} & {"tumour", "lesions"}:
        part = labels[frame.box]
        drop_small_pieces(part, rules.least_voxels(part.shape, head.spacing))
    confidence = calibration.absence
    if labels.any():
        expected = expected_dice(np.hstack(probas), classes)
        confidence = min(
            max(calibration.intercept + calibration.slope * expected, _NEVER_SURE), 1 - _NEVER_SURE
        )
    notes, doubts = remarks_on_brain(head, mask)
    return Segmentation(
        labels,
        meta.kind,
        meta.names,
        probabilities=probabilities,
        stages={
            "brain": lambda: grid.fine_brain.astype(np.uint8),
            "signal": lambda: grid.upsample(proba),
        },
        captions={
            "brain": BRAIN,
            "signal": "The model gave each voxel a probability of being labelled.",
        },
        notes=notes,
        doubts=(*doubts, *_doubts(meta, confidence, found=bool(labels.any()))),
        confidence=confidence,
    )


def _doubts(meta: Metadata, confidence: float, *, found: bool) -> tuple[str, ...]:
    if (meta.version, meta.ndim, meta.pipeline) == (1, 2, "tumour"):
        return ("The model builds on an older detector for single slices. Teach it again.",)
    usual = meta.scores[0].dice
    if usual is None and meta.unedited:
        return ("The model is untested: no person drew or corrected its labels. Check the result.",)
    if usual is None:
        return ("The model is untested: it was taught on only one patient. Check the result.",)
    if not found:
        missed = "Something may have been missed: few teaching cases were empty. Check it."
        return (missed,) * (confidence < _LEAST_CONFIDENCE)
    if confidence >= max(_LEAST_CONFIDENCE, usual - _SHORTFALL):
        return ()
    cause = "the model is less sure here than it was of its teaching cases"
    if confidence >= usual - _SHORTFALL:
        cause = f"the model's Dice on new patients was only {usual:.2f}"
    return (f"The outline may be wrong: {cause}. Check it.",)
