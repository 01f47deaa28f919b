"""Fitting a rule to some lessons, once without each fold of patients and once to them all."""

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
from napari_brainseg.core.learning.fitting import Design, Table, drawn_rows, evening, fit_network
from napari_brainseg.core.learning.networks import Network
from napari_brainseg.core.ndimage.morphology import dilate
from napari_brainseg.core.progress import announce, within
from napari_brainseg.core.teach.designs import STRUCTURE, Designs
from napari_brainseg.core.teach.features import Shortlist, coarse_features
from napari_brainseg.core.teach.lesson import Lesson
from napari_brainseg.core.teach.prior import Prior
from napari_brainseg.core.teach.rule import chance_of
from napari_brainseg.core.threads import in_parallel

T = TypeVar("T")

FOLDS = 3
# Rows from each lesson: at most, in all, and at least.
_GATE_ROWS, _ROWS = (8000, 40_000, 1000), (30_000, 140_000, 4000)
_JITTER_MM = 1.3  # how far a structure lies from where other patients have it
_NOISE = 0.3  # in each coarse feature's standard deviations
_MOST_PASSES = 40  # over a small table


@dataclass(frozen=True, eq=False)
class Fit:
    """What was learned from some lessons."""

    prior: Prior
    gate: Network
    voxels: Network


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A sample of a lesson's shortlist, as networks that have not seen its patient judge it.

    Each row stands for `counts` voxels, whose true label is its place among the values, from 1.
    """

    lesson: Lesson
    features: Features
    chances: Image
    numbers: Labels
    counts: Image


def learn(
    lessons: Sequence[Lesson], values: Values, pipeline: str | None, designs: Designs, seed: int
) -> tuple[Fit, list[HeldOut]]:
    """The fit to every lesson, and a trial of each unless too few patients have labels.

    The lessons are closed on the way.
    """
    rng, folds = np.random.default_rng(seed), _folds(lessons)
    # The last fit leaves nobody out.
    seen = [[fold != out for fold in folds] for out in range(max(folds) + 1) if max(folds)]
    seen.append([True] * len(lessons))
    clouds = [lesson.clouds if designs is STRUCTURE else {} for lesson in lessons]
    priors = [Prior.of(list(compress(clouds, each)), rng) for each in seen]

    def fitted(tables: list[Table], design: Design) -> list[Network]:
        def fit(at: int, rng: Generator) -> Network:
            varied = _varied(list(compress(tables, seen[at])), priors[at], design, rng)
            rows = sum(table.targets.shape[1] for table in varied)
            rows_seen = min(design.rows_seen, _MOST_PASSES * max(rows, design.batch))
            return fit_network(varied, replace(design, rows_seen=rows_seen), seed)

        return _in_pairs("Fitting", fit, len(seen), rng)

    def gate_table(at: int, rng: Generator) -> Table:
        return _gate_table(lessons[at], pipeline, _share_of(_GATE_ROWS, len(lessons)), rng)

    def sample(at: int, rng: Generator) -> tuple[Table, Labels, Image]:
        gate, prior, count = gates[folds[at]], priors[folds[at]], _share_of(_ROWS, len(lessons))
        return _voxel_table(lessons[at], pipeline, values, gate, prior, count, rng)

    with within("Learning where to look"):
        gates = fitted(_in_pairs("Sampling", gate_table, len(lessons), rng), designs.gate)
    with within("Learning the labels"):
        samples = _in_pairs("Sampling", sample, len(lessons), rng)
        networks = fitted([table for table, _, _ in samples], designs.voxels)
    trials = []
    for lesson, fold, (table, numbers, counts) in zip(lessons, folds, samples, strict=True):
        announce("Testing")
        chances = expit(networks[fold](priors[fold].added_to(table.features)))
        trials.append(HeldOut(lesson, table.features, chances, numbers, counts))
    return Fit(priors[-1], gates[-1], networks[-1]), trials if max(folds) else []


def _in_pairs(
    stage: str, work: Callable[[int, Generator], T], count: int, rng: Generator
) -> list[T]:
    """Two at a time, since more would take too much memory. Each has random numbers of its own."""
    jobs, done = list(enumerate(rng.spawn(count))), []
    for start in range(0, count, 2):
        with within(f"{stage} {start + 1} of {count}"):
            done += in_parallel(lambda job: work(*job), jobs[start : start + 2])
    return done


def _share_of(rows: tuple[int, int, int], lessons: int) -> int:
    most, total, least = rows
    return min(most, max(total // lessons, least))


def _folds(lessons: Sequence[Lesson]) -> list[int]:
    """Deal the patients out by the size of their labels, so that every fit sees some."""
    sizes: Counter[int] = Counter()
    for lesson in lessons:
        sizes[lesson.patient] += lesson.inside
    count = min(FOLDS, len(+sizes))
    folds = {patient: at % count for at, (patient, _) in enumerate(sizes.most_common())}
    return [folds[lesson.patient] for lesson in lessons]


def _gate_table(lesson: Lesson, pipeline: str | None, count: int, rng: Generator) -> Table:
    """Voxels from all over, from in and around the labels, and from whatever else stands out."""
    view, labels, known = lesson.opened(pipeline)
    found, grid = coarse_features(view), view.grid
    outlined = grid.shrunk(known)
    share = grid.shrunk(labels > 0) / outlined.clip(0.1)
    inside = share > min(0.25, share.max() / 2)
    odd = sum(np.square(found.features[f"{name} 2"]) for name in view.contrasts)
    weights: dict[float, Any] = {
        0.45: np.ones(len(found.index)),
        0.3: evening(dilate(inside, 2 * STEP_MM, grid.spacing), found.index),
        0.1: evening(inside, found.index),
        0.15: odd,
    }
    usable = outlined.take(found.index) > 0.1
    rows = np.concatenate([drawn_rows(rng, x * usable, count * k) for k, x in weights.items()])
    return Table.compact(rows_of(found.features, rows), inside.take(found.index[rows])[None])


def _voxel_table(
    lesson: Lesson,
    pipeline: str | None,
    values: Values,
    gate: Network,
    prior: Prior,
    count: int,
    rng: Generator,
) -> tuple[Table, Labels, Image]:
    """A sample of the shortlist and of any labels that it misses, with a `HeldOut`'s columns."""
    view, labels, known = lesson.opened(pipeline)
    lesson.close()
    coarse = coarse_features(view)
    near = dilate(labels > 0, 1.5, view.grid.fine_spacing)
    listed = Shortlist.of(view, coarse, chance_of(coarse, gate, prior), near)
    weights = np.sqrt(listed.chance.take(listed.index).clip(0.04)) * listed.at(known)
    rows = drawn_rows(rng, weights, count)
    counts = np.maximum(weights.sum() / (count * weights[rows]), 1) * listed.is_likely[rows]
    numbers = np.searchsorted([0, *values], listed.at(labels)[rows])
    parts = [numbers == number for number in range(1, len(values) + 1)] * (len(values) > 1)
    (features,) = listed.features([rows])
    return Table.compact(features, np.array([numbers > 0, *parts])), numbers, counts


def _varied(tables: list[Table], prior: Prior, design: Design, rng: Generator) -> list[Table]:
    """The tables with noise in place and in the coarse features, which neighbours share."""
    varied = []
    for table in tables * (2 if len(tables) < 3 else 1):
        features, count = dict(table.features), table.targets.shape[1]
        for name, column in features.items():
            if not count or not np.ndim(column):
                continue
            if prior.blobs and name.startswith("place"):
                spread = _JITTER_MM
            elif re.fullmatch(design.features, name) and not name.startswith(("fine", "built-in")):
                spread = _NOISE * float(np.std(column, dtype=np.float32))
            else:
                continue
            features[name] = column + spread * rng.standard_normal(count, np.float32)
        varied.append(Table(prior.added_to(features), table.targets))
    return varied
