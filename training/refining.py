"""Fitting the networks that spread a stroke, to simulated corrections of each fold's results."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.random import Generator, default_rng

from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.detect import METHOD
from napari_brainseg.core.detect.candidates import Candidates, search
from napari_brainseg.core.detect.detector import outline_of
from napari_brainseg.core.head import Head
from napari_brainseg.core.learning.features import Features, rows_of
from napari_brainseg.core.learning.fitting import Hyperparameters, Samples, fit_network
from napari_brainseg.core.learning.networks import Networks
from napari_brainseg.core.learning.normalising import by_role, normalise
from napari_brainseg.core.ndimage.morphology import bounding_box, depth_of, dilate, touching
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.phantom.materials import random_field
from napari_brainseg.core.refine.guide import Guide
from napari_brainseg.core.refine.parts import part_features
from napari_brainseg.core.refine.refiner import Refiner
from napari_brainseg.core.refine.spreading import edge_of, error_probability, two_pass_error
from napari_brainseg.core.refine.surroundings import StrokeRequest, Surroundings, has_values
from training import scanning
from training.cases import FOLDS, Case
from training.examples import grid_of, targets_of
from training.plans import Original
from training.stages import FINAL, Fit, dice

_STAGES = {
    "": Hyperparameters((48, 24), 2e6, 3e-4),
    " context": Hyperparameters((48, 24), 2e6, 3e-4),
    " edge": Hyperparameters((24, 12), 1e6, 1e-4),
}
_PARTS = Hyperparameters((16,), 5e5, 3e-4)
_FEWER = ("flair", "flair", "t2", "t1ce", "flair t1ce", "t1ce t1", "t1")
_ROWS = 300  # of each stroke
# How many copies are made of each case of a set. The first is the case as it is.
_COPIES = {"glioma": 2, "africa": 2, "head": 3, "lesions": 2, "generated": 1}


@dataclass(frozen=True, eq=False)
class Correction:
    """A stroke, the `labels` that it was drawn on, and the `truth`, both within `box`."""

    stroke: StrokeRequest
    box: tuple[slice, ...]
    labels: Labels
    truth: Labels
    guided: bool

    def unpacked(self, guide: Guide) -> tuple[Surroundings | None, Mask]:
        """The stroke's surroundings, and the voxels that ought to change."""
        labels, truth = np.zeros((2, *guide.grid.fine_brain.shape), np.uint8)
        labels[self.box], truth[self.box] = self.labels, self.truth
        if not self.guided or self.stroke.inner:
            guide = guide.of_part(self.stroke.inner[0] if self.guided else None)
        wrong = has_values(truth, self.stroke.inner) == self.stroke.adds
        wrong &= has_values(labels, self.stroke.editable)
        return Surroundings.of(guide, labels, self.stroke), wrong


def _guide(case: Case, model: Networks) -> Guide:
    grid, images = grid_of(case), by_role(case.images)
    contrasts = {name: normalise(grid, image, name) for name, image in images.items()}
    pieces = search(Candidates.everywhere(grid, contrasts), model)
    kept = pieces.only(pieces.accepted)
    outline = outline_of(Head(images, case.spacing), pieces, kept, model, METHOD, 0)
    return Guide(grid, images, contrasts, pieces.regions, outline.labels())


def _drawn(thickness: Image, spacing: Spacing, rng: Generator, care: float = 0.7) -> Labels:
    """A line in one slice through an error: often its thickest place, and otherwise anywhere."""
    if careful := rng.random() < care:
        middle = (thickness * (1 + 0.1 * random_field(thickness.shape, spacing, 15, rng))).argmax()
    else:
        weights = np.cumsum(np.square(np.square(thickness)).ravel(), dtype=float)
        middle = np.searchsorted(weights, rng.random() * weights[-1])
    middle = np.array(np.unravel_index(middle, thickness.shape))
    way = rng.normal(size=3)
    way[2 if rng.random() < 0.7 else rng.integers(3)] = 0
    way /= np.linalg.norm(way)
    half = rng.uniform(7, 14) if careful else rng.uniform(1, 18)
    level, points = thickness[*middle] * rng.uniform(0.3, 0.7), [middle]
    for sign in (-1, 1):
        for mm in np.arange(0.5, half, 0.5):
            point = np.rint(middle + sign * mm * way / spacing).astype(int)
            if (point < 0).any() or (point >= thickness.shape).any() or thickness[*point] < level:
                break
            points.append(point)
    return np.unique(points, axis=0)


def _spoiled(truth: Mask, intensity: np.ndarray, spacing: Spacing, rng: Generator) -> Mask:
    """As another tool or a hasty hand might have drawn it: with lobes missing, and leaks."""
    field = random_field(truth.shape, spacing, rng.uniform(15, 40), rng) * rng.uniform(0.1, 0.35)
    wide = gaussian(truth, rng.uniform(4, 9), spacing)
    return (wide > 0.02) & (
        0.2 * truth + 0.6 * wide + field + intensity * rng.uniform(0, 0.25) > 0.45
    )


def _session(
    labels: Mask, truth: Mask, brain: Mask, count: int, spacing: Spacing, rng: Generator
) -> Iterator[tuple[Labels, bool, Labels]]:
    """Each stroke's voxels, whether it adds, and the labels before it.

    After each one the error nearby is mended, at times too far, as a stroke's spread does it.
    """
    labels = labels.copy()
    for _ in range(count):
        errors = [truth & ~labels & brain, labels & ~truth & brain]
        depths = [depth_of(each, spacing) if each.any() else each for each in errors]
        sizes = np.array([each.max() for each in depths], float) ** 4
        if not sizes.any():
            return
        adds = bool(rng.random() < sizes[0] / sizes.sum())
        points, marks = _drawn(depths[not adds], spacing, rng), np.zeros_like(truth)
        yield points, adds, labels.astype(np.uint8)
        marks[*points.T] = True
        near = dilate(marks, rng.uniform(1.5, 3.5) * depths[not adds][marks].max(), spacing)
        mended = touching(errors[not adds] & near, marks)
        if rng.random() < 0.45:
            slack = 0.12 * random_field(truth.shape, spacing, 20, rng)
            wider = gaussian(mended, rng.uniform(3, 7), spacing) > 0.2 + slack.clip(-0.15)
            mended |= wider & brain
        labels[mended] = adds


def corrections_of(guide: Guide, truth: Labels, rng: Generator) -> Iterator[Correction]:
    """Strokes on the automatic outline, on nothing, on spoiled truths and on a tumour's parts."""
    spacing, whole = guide.grid.fine_spacing, guide.nesting
    box = bounding_box((truth > 0) | (whole > 0), 12, spacing)
    truth, brain, start = truth[box], guide.grid.fine_brain[box], [side.start for side in box]
    intensity = np.tanh(guide.grid.upsample(next(iter(guide.contrasts.values())).image)[box] / 2)
    automatic, lesion, nothing = whole[box] > 0, truth > 0, np.zeros(truth.shape, bool)
    spoiled, opinion = (_spoiled(lesion, intensity, spacing, rng) & brain for _ in range(2))
    sessions = [
        (automatic, lesion, 6, True),
        (nothing, lesion, 2, False),
        (spoiled, lesion, 3, rng.random() < 0.7),
        # People also disagree with what the image shows, and their strokes must still act.
        (automatic, opinion, 3, True),
    ]
    for first, wanted, count, guided in sessions:
        for points, adds, labels in _session(first, wanted, brain, count, spacing, rng):
            stroke = StrokeRequest(points + start, adds, editable=(0,) if adds else None)
            yield Correction(stroke, box, labels, truth if wanted is lesion else wanted, guided)
    if truth.max() > 1:
        for part in rng.permutation([1, 2, 3])[:2].tolist():
            labels = np.where(truth > 0, np.maximum(whole[box], 1), 0).astype(np.uint8)
            if rng.random() < 0.5:
                labels[labels == part] = 1 + (part == 1)
            if (error := (truth == part) & (labels != part) & brain).any():
                points = _drawn(depth_of(error, spacing), spacing, rng)
                taken = tuple(np.unique(labels[*points.T]).tolist())
                stroke = StrokeRequest(points + [s.start for s in box], True, (part,), taken)
                yield Correction(stroke, box, labels, truth, rng.random() < 0.6)


def _simulate(host: Original, number: int, models: Mapping[str, Networks]) -> Path | None:
    """Store one copy's guide and corrections. `models` have not seen the patient."""
    path = host.path.with_name(f"{host.path.name}-strokes-{number}")
    rng = default_rng(zlib.crc32(path.name.encode()))
    case = joblib.load(host.path, mmap_mode="r")[0]
    kind = "tumour" if host.has_tumour else "lesions"
    if number and len(case.images) > 1:
        names = _FEWER[rng.integers(len(_FEWER))].split()
        fewer = {name: case.images[name] for name in names if name in case.images}
        case = replace(case, images=fewer or case.images)
    if number and rng.random() < 0.8:
        case = scanning.rescanned(scanning.resampled(case, rng), rng)
    case = replace(case, images={n: np.asarray(x, np.float32) for n, x in case.images.items()})
    regions = targets_of(case.truth, kind, tuple(case.images))
    truth = np.sum(regions if len(case.images) > 1 else regions[:1], axis=0, dtype=np.uint8)
    if not truth.any():
        return None
    guide = _guide(case, models[kind])
    joblib.dump((guide, list(corrections_of(guide, truth, rng))), path)
    return path


def _sampled(
    features: Features, shares: np.ndarray, weights: np.ndarray, rng: Generator
) -> Samples:
    rows = rng.choice(len(weights), _ROWS, p=weights / weights.sum(dtype=float))
    return Samples.compact(rows_of(features, rows), (rng.random(_ROWS) < shares[rows])[None])


def _tables(path: Path, stage: str, model: Networks) -> list[tuple[str, Samples]]:
    """Rows for one stage, from the passes of `model` before it."""
    guide, corrections = joblib.load(path, mmap_mode="r")
    rng, tables = default_rng(0), []
    for correction in corrections:
        around, wrong = correction.unpacked(guide)
        if around is None:
            continue
        action = "add" if correction.stroke.adds else "remove"
        if stage == " edge":
            edge = edge_of(around, two_pass_error(around, model))
            features, weights = edge.features, np.ones(len(edge.index))
            shares = edge.window.cut(wrong).take(edge.index)
        else:
            features = around.features()
            shares = around.share_of(wrong[around.fine_box]) / (around.editable + 1e-6)
            shares = shares.take(around.index)
            # Rows are drawn by what the networks see, which leaves their odds true.
            interest = 1 / (1 + (around.distance / 10) ** 3) + 0.15 * around.proba + 0.004
            if stage:
                first = error_probability(around, features, model[action])
                features |= around.context(first)
                interest = interest / 2 + np.sqrt(first) / 2
            weights = (interest * (around.editable + 0.05)).take(around.index).astype(float)
        if len(weights):
            tables.append((action + stage, _sampled(features, shares, weights, rng)))
    if not stage and guide.splits:
        first = corrections[0]
        points = np.argwhere(first.truth)[rng.choice(np.count_nonzero(first.truth), 3 * _ROWS)]
        depth = first.truth[*points.T]
        features = part_features(guide, points + [side.start for side in first.box])
        for share in (1, 0):  # A stroke often adds what the detector did not see.
            seen = {n: v * (share if n.startswith("region") else 1) for n, v in features.items()}
            tables.append(("parts", Samples.compact(seen, np.stack([depth > 1, depth > 2]))))
    return tables


def simulated(
    originals: list[Original], detectors: Mapping[str, Mapping[Fit, Networks]]
) -> dict[Path, int]:
    """Store the corrections of every copy, and give each one's fold."""
    jobs = [(host, number) for host in originals for number in range(_COPIES.get(host.set, 0))]
    paths = Parallel()(
        delayed(_simulate)(
            host, number, {kind: each[host.fold] for kind, each in detectors.items()}
        )
        for host, number in jobs
    )
    return {path: host.fold for path, (host, _) in zip(paths, jobs, strict=True) if path}


def fit_strokes(folds: Mapping[Path, int]) -> dict[Fit, Networks]:
    """The networks of each fold's complement, and of everything."""
    models: dict[Fit, dict] = {fit: {} for fit in [*range(FOLDS), FINAL]}
    for stage, hyperparameters in _STAGES.items():
        made = Parallel()(delayed(_tables)(path, stage, models[f]) for path, f in folds.items())
        rows = [
            (fold, *each) for fold, some in zip(folds.values(), made, strict=True) for each in some
        ]
        jobs = [(fit, name) for fit in models for name in sorted({name for _, name, _ in rows})]
        networks = Parallel()(
            delayed(fit_network)(
                [table for fold, own, table in rows if own == name and fold != fit],
                _PARTS if name == "parts" else hyperparameters,
            )
            for fit, name in jobs
        )
        for (fit, name), network in zip(jobs, networks, strict=True):
            models[fit][name] = network
    return dict(models)


def _corrected(path: Path, model: Networks) -> dict[str, object]:
    """The Dice of one case as five lines are drawn, each through the thickest error."""
    guide, corrections = joblib.load(path, mmap_mode="r")
    box, truth, spacing = corrections[0].box, corrections[0].truth > 0, guide.grid.fine_spacing
    refiner = Refiner(Head(guide.images, spacing), lambda: guide, networks=model)
    rng = default_rng(0)

    def after_a_stroke(labels: Labels) -> Labels:
        found, strokes = labels[box] > 0, np.zeros_like(labels)
        depths = [depth_of(each, spacing) for each in (truth & ~found, found & ~truth)]
        removes = int(depths[1].max() > depths[0].max())
        strokes[box][*_drawn(depths[removes], spacing, rng, care=1).T] = 1 + removes
        return refiner(labels, strokes)

    steps = [(guide.nesting > 0).astype(np.uint8)]
    for _ in range(5):
        steps.append(after_a_stroke(steps[-1]))
    *scores, afresh = (dice(x[box] > 0, truth) for x in (*steps, after_a_stroke(0 * steps[0])))
    return {
        "scans": path.name.partition("-")[0],
        "automatic": scores[0],
        "one stroke": scores[1],
        "five strokes": scores[5],
        "harmless strokes": np.mean(np.diff(scores) > -0.01),
        "one stroke on nothing": afresh,
    }


def validate_strokes(folds: Mapping[Path, int], models: Mapping[Fit, Networks]) -> pd.DataFrame:
    """Each real set's mean scores, by networks that have not seen the patient."""
    real = [p for p in folds if p.name.endswith("-0") and not p.name.startswith("generated")]
    rows = Parallel()(delayed(_corrected)(path, models[folds[path]]) for path in real)
    return pd.DataFrame(rows).groupby("scans", sort=False).mean().reset_index()
