"""Fitting one model, a network at a time.

Each network is fitted to what the earlier ones made of patients that they had not seen.
"""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.random import Generator

from napari_brainseg.core.arrays import Image, Index, Mask
from napari_brainseg.core.detect import METHOD
from napari_brainseg.core.detect.candidates import Candidates, search
from napari_brainseg.core.detect.detector import outline_of
from napari_brainseg.core.detect.outline import border_of
from napari_brainseg.core.head import CONTRASTS, Head
from napari_brainseg.core.learning.features import rows_of
from napari_brainseg.core.learning.fitting import (
    Hyperparameters,
    Samples,
    component_weights,
    draw_rows,
    fit_network,
)
from napari_brainseg.core.learning.networks import Network, Networks, write_model
from napari_brainseg.core.learning.normalising import normalise
from napari_brainseg.core.ndimage.morphology import dilate, touching
from training.cases import OTHER, PLAQUE, Case
from training.examples import grid_of, targets_of

FINAL, SITE = "final", "without africa"
Fit = int | str  # a fold's number, `FINAL` or `SITE`


@dataclass(frozen=True)
class Example:
    """A varied copy that is stored at `path`, and the sets of its contrasts that are used."""

    path: Path
    set: str
    fold: int
    contrast_sets: tuple[tuple[str, ...], ...]
    grafted: bool
    fine: bool

    def is_seen_by(self, fit: Fit) -> bool:
        return self.set != "africa" if fit == SITE else self.fold != fit


def save_model(model: Networks, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        write_model(model, file)


def store(path: Path, case: Case, *, fine: bool) -> None:
    """Keep a copy with its working grid's contrasts and truths, which every stage needs."""
    grid = grid_of(case)
    contrasts = {name: normalise(grid, image, name) for name, image in case.images.items()}
    shares = {
        int(value): grid.downsample(case.truth == value).astype(np.float16)
        for value in np.flatnonzero(np.bincount(case.truth.ravel())[1:]) + 1
    }
    halves = {name: image.astype(np.float16) for name, image in case.images.items() if fine}
    if not fine:
        contrasts = {name: replace(each, gain=None) for name, each in contrasts.items()}
    with path.open("wb") as file:
        pickle.dump(
            (
                replace(case, images={}),
                grid if case.to_template is None else None,
                contrasts,
                shares,
            ),
            file,
            5,
        )
        pickle.dump(halves, file, 5)


@dataclass(frozen=True, eq=False)
class _InContrasts:
    """An example in one set of contrasts, with its true regions on the working grid."""

    case: Case
    kind: str
    everywhere: Candidates
    targets: Image
    plaques: Image
    known: Mask
    load_images: Callable[[], dict[str, Image]]

    def fine_targets(self) -> list[Image]:
        return targets_of(self.case.truth, self.kind, tuple(self.everywhere.contrasts))


def _in_each_contrast_set(example: Example, kind: str) -> Iterator[_InContrasts]:
    with example.path.open("rb") as file:
        case, grid, contrasts, shares = pickle.load(file)
        place = file.tell()
    grid = grid or grid_of(case)
    whole = Candidates.everywhere(grid, contrasts)
    nothing = np.zeros(grid.share.shape, np.float32)

    def load_images(names: tuple[str, ...]) -> dict[str, Image]:
        with example.path.open("rb") as file:
            file.seek(place)
            return {n: x.astype(np.float32) for n, x in pickle.load(file).items() if n in names}

    for names in example.contrast_sets:
        absent = tuple(f"{name} " for name in CONTRASTS if name not in names)
        features = {key: each for key, each in whole.features.items() if not key.startswith(absent)}
        some = replace(whole, contrasts={n: contrasts[n] for n in names}, features=features)
        values = np.array(list(shares), int)
        targets = [
            sum((shares[value] for value in values[member]), nothing)
            for member in targets_of(values, kind, names)
        ]
        plaques = nothing if names == ("t1ce",) else shares.get(PLAQUE, nothing)
        known = shares.get(OTHER, nothing) < 0.3
        yield _InContrasts(
            case, kind, some, np.stack(targets), plaques, known, partial(load_images, names)
        )


def _voxel_table(
    example: _InContrasts, found: Candidates, rows: Index, regions: Iterable[Image]
) -> Samples:
    rows = rows[example.known.take(found.index[rows])]
    # Less than half a voxel counts, or thin rims and small lesions would never be seen.
    targets = [region.take(found.index[rows]) > 0.4 for region in regions]
    return Samples.compact(rows_of(found.features, rows), np.array(targets))


def _appearance(example: _InContrasts, _: Networks, rng: Generator, count: int) -> Samples:
    """Voxels from all over, from in and around lesions, and from whatever else stands out."""
    found = example.everywhere
    whole, *parts = example.targets
    if example.kind == "tumour":
        # One voxel of a plaque looks like oedema, so this pass finds both and scores each.
        # The choice is left to the piece's shape and place.
        whole, parts = whole + example.plaques, [example.plaques, *parts]
    near = dilate(example.targets[0] > 0.4, 4.5, found.grid.spacing)
    anomaly = sum(np.square(found.features[f"{name} 2"]) for name in found.contrasts)
    weights = [np.ones(len(found.index)), component_weights(near, found.index), anomaly]
    rows = np.concatenate([draw_rows(rng, each, count // 3) for each in weights])
    return _voxel_table(example, found, rows, [whole, *parts])


def _context(example: _InContrasts, model: Networks, rng: Generator, count: int) -> Samples:
    """Mostly candidates that touch a true lesion, so that it learns sharp outlines."""
    found = example.everywhere.narrowed(example.everywhere.scored(model["appearance"]))
    mask = np.zeros(example.known.shape, bool)
    mask.put(found.index, True)
    true, weights = (
        touching(mask, example.targets[0] > 0.4).take(found.index),
        component_weights(mask, found.index),
    )
    shares = {True: 1.0, False: 0.12 if example.kind == "tumour" else 0.7}
    rows = [
        draw_rows(rng, weights * (true == side), share * min(count, np.sum(true == side) / 2))
        for side, share in shares.items()
    ]
    return _voxel_table(example, found, np.concatenate(rows), example.targets)


def _pieces(
    example: _InContrasts, model: Networks, rng: Generator, count: int
) -> tuple[Samples, Samples | None]:
    """Whether each piece is true, and the border of those that are."""
    pieces = search(example.everywhere, model)
    labels, found = pieces.labels.ravel(), pieces.candidates
    sizes = np.bincount(labels)[1:]
    true, known = (
        np.bincount(labels, x.ravel())[1:] / sizes for x in (example.targets[0], example.known)
    )
    rows = np.flatnonzero(known > 0.5)
    # Small pieces are many and matter less, so they are subsampled.
    rows = rows[rng.random(len(rows)) < np.sqrt(sizes[rows] / 30)]
    features = rows_of(pieces.features, rows) if sizes.size else {}
    table = Samples.compact(features, true[None, rows] > 0.2)
    kept = (true > 0.2) | (rng.random(len(true)) < (0.1 if example.kind == "tumour" else 0.5))
    if not count or not kept.any():
        return table, None
    border = border_of(example.load_images(), found, pieces.only(kept), METHOD, 0)
    rows = draw_rows(rng, component_weights(border.regions[0] > 0.01, border.index), count)
    index = border.index[rows]
    rows = rows[border.window.cut(example.case.truth == OTHER).take(index) < 0.5]
    targets = [
        border.window.cut(each).take(border.index[rows]) > 0.5 for each in example.fine_targets()
    ]
    return table, Samples.compact(rows_of(border.features, rows), np.array(targets))


def _quality(
    example: _InContrasts, model: Networks, rng: Generator, count: int
) -> tuple[bool, Samples]:
    """Whether the result is empty, and its Dice, which for an empty one is 1 or 0."""
    head = Head(example.load_images(), example.case.spacing)
    pieces = search(example.everywhere, model)
    kept = pieces.only(pieces.accepted)
    outline = outline_of(head, pieces, kept, model, METHOD, 0)
    found = np.zeros(example.case.truth.shape, bool)
    found[outline.window.box] = outline.nesting > 0
    score = dice(found & (example.case.truth != OTHER), example.fine_targets()[0])
    return not found.any(), Samples(outline.quality, np.array([[score]]))


def dice(found: Mask, truth: Mask) -> float:
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(found & truth) / total if total else 1.0


def _given(table: Samples) -> set[str]:
    return {name for name in table.features if name.endswith("given")}


def _sampled(
    stage: Callable[..., Any], example: Example, kind: str, model: Networks, count: int
) -> list[Any]:
    rng = np.random.default_rng(zlib.crc32(f"{example.path.name} {stage.__name__}".encode()))
    return [stage(each, model, rng, count) for each in _in_each_contrast_set(example, kind)]


@dataclass(frozen=True, eq=False)
class Fitting:
    """The `models` of one kind, one for each fit, which gain a network at each stage."""

    kind: str
    examples: list[Example]
    hyperparameters: dict[str, Hyperparameters]
    rows: int
    models: dict[Fit, dict[str, Network]]

    def sample(
        self, stage: Callable[..., Any], count: Callable[[Example], int | None]
    ) -> list[tuple[Example, Any]]:
        """Run a stage on each example, unless its `count` of rows is None."""
        used = [each for each in self.examples if count(each) is not None]
        made = Parallel()(
            delayed(_sampled)(stage, each, self.kind, self.models[each.fold], count(each))
            for each in used
        )
        return [(each, table) for each, tables in zip(used, made, strict=True) for table in tables]

    def fit(self, name: str, tables: list[tuple[Example, Samples | None]]) -> None:
        # The fits share the tables, and spend their time in BLAS, so threads serve.
        networks = Parallel(prefer="threads")(
            delayed(fit_network)(
                [table for each, table in tables if table and each.is_seen_by(fit)],
                self.hyperparameters[name],
            )
            for fit in self.models
        )
        for model, network in zip(self.models.values(), networks, strict=True):
            model[name] = network

    def run(self) -> None:
        rows = self.rows
        self.fit("appearance", self.sample(_appearance, lambda _: rows))
        tables = self.sample(_context, lambda _: 3 * rows // 2)
        for name in self.hyperparameters:
            if name.startswith("context"):
                given = {f"{contrast} given" for contrast in name.split()[1:]}
                self.fit(name, [x for x in tables if not given or _given(x[1]) == given])
        del tables
        both = self.sample(_pieces, lambda each: 2 * rows * each.fine)
        self.fit("pieces", [(each, tables[0]) for each, tables in both])
        self.fit("outline", [(each, tables[1]) for each, tables in both])
        self.calibrate()

    def calibrate(self) -> None:
        """Fit the confidence to whole results."""
        # Grafts are no guide to how well real tumours are outlined.
        results = self.sample(_quality, lambda each: 0 if each.fine and not each.grafted else None)
        for name, empty in (("dice", False), ("absence", True)):
            self.fit(name, [(each, row[1]) for each, row in results if row[0] == empty])
