"""Fitting a model's networks, once without each fold of patients and once to them all."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from napari_brainseg.core.anatomy.working_grid import STEP_MM
from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.evaluate.regions import Values
from napari_brainseg.core.learning.features import Features, rows_of
from napari_brainseg.core.learning.fitting import (
    Hyperparameters,
    Samples,
    component_weights,
    draw_rows,
    fit_network,
)
from napari_brainseg.core.learning.networks import Network
from napari_brainseg.core.ndimage.morphology import dilate
from napari_brainseg.core.progress import announce, within
from napari_brainseg.core.teach.decision import Decision, gate_probability
from napari_brainseg.core.teach.features import FineCandidates, coarse_features
from napari_brainseg.core.teach.presets import STRUCTURE, Preset
from napari_brainseg.core.teach.prior import SpatialPrior
from napari_brainseg.core.teach.training_case import TrainingCase
from napari_brainseg.core.threads import in_parallel

T = TypeVar("T")

FOLDS = 3
# These values were set by hand. Rows to sample: at most per case, in all, and at least per case.
_GATE_ROWS, _ROWS = (8000, 40_000, 1000), (30_000, 140_000, 4000)
_JITTER_MM = 1.3  # how far a structure lies from where other patients have it
_NOISE = 0.3  # in each coarse feature's standard deviations
_MOST_EPOCHS = 40  # limits overfitting to a small table
# A coarse voxel is a positive for the gate from this share of label, and usable from this share
# of annotated voxels.
_LABEL_SHARE, _ANNOTATED_SHARE = 0.25, 0.1
_LABEL_MARGIN_MM = 1.5
_LEAST_SAMPLING_PROBABILITY = 0.04


@dataclass(frozen=True, eq=False)
class TaughtNetworks:
    """What was learned from some cases."""

    prior: SpatialPrior
    gate: Network
    voxels: Network


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A sample of a case's candidates, scored by networks that have not seen its patient.

    Each row stands for `sample_weight` voxels. `classes` index the true label values, from 1.
    """

    case: TrainingCase
    features: Features
    probabilities: Image
    classes: Labels
    sample_weight: Image

    def predicted(self, decision: Decision) -> Labels:
        return decision.classes(decision.blended(self.probabilities, self.features))


def cross_validate(
    cases: Sequence[TrainingCase], values: Values, pipeline: str | None, preset: Preset, seed: int
) -> tuple[TaughtNetworks, list[HeldOut]]:
    """The networks fitted to every case, and each case's held-out scores.

    There are no scores if fewer than two patients have labels. The cases' images are released.
    """
    rng, folds = np.random.default_rng(seed), _folds(cases)
    # The last fit leaves nobody out.
    splits = [[fold != out for fold in folds] for out in range(max(folds) + 1) if max(folds)]
    splits.append([True] * len(cases))
    clouds = [case.clouds if preset is STRUCTURE else {} for case in cases]
    priors = [SpatialPrior.of(list(compress(clouds, each)), rng) for each in splits]

    def fitted(tables: list[Samples], hyper: Hyperparameters) -> list[Network]:
        def fit(at: int, rng: Generator) -> Network:
            augmented = _augmented(list(compress(tables, splits[at])), priors[at], hyper, rng)
            rows = sum(table.targets.shape[1] for table in augmented)
            samples_seen = min(hyper.samples_seen, _MOST_EPOCHS * max(rows, hyper.batch))
            return fit_network(augmented, replace(hyper, samples_seen=samples_seen), seed)

        return _in_pairs("Fitting", fit, len(splits), rng)

    def gate_samples(at: int, rng: Generator) -> Samples:
        return _gate_samples(cases[at], pipeline, _rows_per_case(_GATE_ROWS, len(cases)), rng)

    def sample(at: int, rng: Generator) -> tuple[Samples, Labels, Image]:
        gate, prior, count = gates[folds[at]], priors[folds[at]], _rows_per_case(_ROWS, len(cases))
        return _voxel_samples(cases[at], pipeline, values, gate, prior, count, rng)

    with within("Training the first network"):
        gates = fitted(_in_pairs("Sampling", gate_samples, len(cases), rng), preset.gate)
    with within("Learning the labels"):
        samples = _in_pairs("Sampling", sample, len(cases), rng)
        networks = fitted([table for table, _, _ in samples], preset.voxels)
    held_out = []
    for case, fold, (table, classes, sample_weight) in zip(cases, folds, samples, strict=True):
        announce("Testing")
        probabilities = expit(networks[fold](priors[fold].added_to(table.features)))
        held_out.append(HeldOut(case, table.features, probabilities, classes, sample_weight))
    return TaughtNetworks(priors[-1], gates[-1], networks[-1]), held_out if max(folds) else []


def _in_pairs(
    stage: str, work: Callable[[int, Generator], T], count: int, rng: Generator
) -> list[T]:
    """Two at a time, since more would take too much memory. Each has random numbers of its own."""
    jobs, done = list(enumerate(rng.spawn(count))), []
    for start in range(0, count, 2):
        with within(f"{stage} {start + 1} of {count}"):
            done += in_parallel(lambda job: work(*job), jobs[start : start + 2])
    return done


def _rows_per_case(rows: tuple[int, int, int], cases: int) -> int:
    most, total, least = rows
    return min(most, max(total // cases, least))


def _folds(cases: Sequence[TrainingCase]) -> list[int]:
    """Each case's fold. Patients are assigned by label volume, so that every fit sees labels."""
    sizes: Counter[int] = Counter()
    for case in cases:
        sizes[case.patient] += case.voxels_in_brain
    count = min(FOLDS, len(+sizes))
    folds = {patient: at % count for at, (patient, _) in enumerate(sizes.most_common())}
    return [folds[case.patient] for case in cases]


def _gate_samples(case: TrainingCase, pipeline: str | None, count: int, rng: Generator) -> Samples:
    """Voxels from all over, from in and around the labels, and from whatever else stands out."""
    inputs, labels, annotated = case.load(pipeline)
    found, grid = coarse_features(inputs), inputs.grid
    outlined = grid.downsample(annotated)
    share = grid.downsample(labels > 0) / outlined.clip(_ANNOTATED_SHARE)
    inside = share > min(_LABEL_SHARE, share.max() / 2)
    anomaly = sum(np.square(found.features[f"{name} 2"]) for name in inputs.contrasts)
    weights: dict[float, Any] = {
        0.45: np.ones(len(found.index)),
        0.3: component_weights(dilate(inside, 2 * STEP_MM, grid.spacing), found.index),
        0.1: component_weights(inside, found.index),
        0.15: anomaly,
    }
    usable = outlined.take(found.index) > _ANNOTATED_SHARE
    rows = np.concatenate([draw_rows(rng, x * usable, count * k) for k, x in weights.items()])
    return Samples.compact(rows_of(found.features, rows), inside.take(found.index[rows])[None])


def _voxel_samples(
    case: TrainingCase,
    pipeline: str | None,
    values: Values,
    gate: Network,
    prior: SpatialPrior,
    count: int,
    rng: Generator,
) -> tuple[Samples, Labels, Image]:
    """A sample of the candidates and of labels that they miss, with a `HeldOut`'s columns."""
    inputs, labels, annotated = case.load(pipeline)
    case.release()
    coarse = coarse_features(inputs)
    near = dilate(labels > 0, _LABEL_MARGIN_MM, inputs.grid.fine_spacing)
    candidates = FineCandidates.of(inputs, coarse, gate_probability(coarse, gate, prior), near)
    probability = candidates.proba.take(candidates.index).clip(_LEAST_SAMPLING_PROBABILITY)
    weights = np.sqrt(probability) * candidates.at(annotated)
    rows = draw_rows(rng, weights, count)
    sample_weight = np.maximum(weights.sum() / (count * weights[rows]), 1)
    sample_weight = sample_weight * candidates.passes_gate[rows]
    classes = np.searchsorted([0, *values], candidates.at(labels)[rows])
    parts = [classes == number for number in range(1, len(values) + 1)] * (len(values) > 1)
    (features,) = candidates.features([rows])
    return Samples.compact(features, np.array([classes > 0, *parts])), classes, sample_weight


def _augmented(
    tables: list[Samples], prior: SpatialPrior, hyper: Hyperparameters, rng: Generator
) -> list[Samples]:
    """The tables with noise in place and in the coarse features, which neighbours share."""
    augmented = []
    for table in tables * (2 if len(tables) < 3 else 1):
        features, count = dict(table.features), table.targets.shape[1]
        for name, column in features.items():
            if not count or not np.ndim(column):
                continue
            if prior.blobs and name.startswith("place"):
                spread = _JITTER_MM
            elif re.fullmatch(hyper.features, name) and not name.startswith(("fine", "built-in")):
                spread = _NOISE * float(np.std(column, dtype=np.float32))
            else:
                continue
            features[name] = column + spread * rng.standard_normal(count, np.float32)
        augmented.append(Samples(prior.added_to(features), table.targets))
    return augmented
