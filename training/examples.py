"""The augmented copies that the networks are fitted to. Their rates were set by hand."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from napari_brainseg.core.anatomy.contrast import judge_contrast
from napari_brainseg.core.anatomy.slice_skull import with_masses_beside
from napari_brainseg.core.anatomy.working_grid import WorkingGrid, slice_grid, volume_grid
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS, Head
from napari_brainseg.core.ndimage.morphology import dilate, erode
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from training import disease, scanning
from training.cases import CORE, ENHANCING, OEDEMA, OTHER, PLAQUE, Case
from training.disease import Landmarks
from training.scanning import level_of, log_uniform

_PICTURED = {"flair": 3, "t2": 3, "t1ce": 3, "t1": 1}
_LEAST_SEEN_MM2 = 120  # a slice through less of a tumour is left out


def grid_of(case: Case) -> WorkingGrid:
    if case.to_template is None:
        return slice_grid(Head(case.images, case.spacing), case.brain)
    return volume_grid(case.brain, case.to_template)


def targets_of(truth: np.ndarray, kind: str, contrasts: tuple[str, ...]) -> list[Mask]:
    """The regions that a model should find in these contrasts, each within the one before."""
    if kind == "lesions":
        return [truth == PLAQUE]
    whole, enhancing = (truth > 0) & (truth <= ENHANCING), truth == ENHANCING
    core = enhancing | (truth == CORE)
    if "t1ce" not in contrasts:
        return [whole, np.zeros_like(whole), np.zeros_like(whole)]
    # In T1ce alone, oedema cannot be told from grey matter.
    return [core if contrasts == ("t1ce",) else whole, core, enhancing]


def _only(case: Case, *names: str) -> Case:
    return replace(case, images={name: case.images[name] for name in CONTRASTS if name in names})


def _as_proton_density(case: Case, rng: Generator) -> Case:
    """PD shows fluid about as bright as cortex, between FLAIR's and T2's."""
    share = np.float32(rng.uniform(0.25, 0.55))
    flair, t2 = (case.images[name] / level_of(case, name) for name in ("flair", "t2"))
    mixed = ((1 - share) * flair + share * t2 + rng.uniform(0, 1)) * case.brain
    return replace(case, images={"t2": mixed.astype(np.float32)})


def with_bright_spots_as(label: int, case: Case, marks: Landmarks) -> Case:
    """Mark what is bright on FLAIR in deep white matter, in a case whose truth has no plaques."""
    if "flair" not in case.images:
        return case
    flair = gaussian(case.images["flair"], 1, case.spacing)
    bright = (resample(marks.white, flair.shape) > 0.55) & (flair > 1.25 * level_of(case, "flair"))
    spots = dilate(bright, 1.5, case.spacing) & (case.truth == 0)
    return replace(case, truth=np.where(spots, label, case.truth))


def with_tumours(
    case: Case, marks: Landmarks, donors: list[Case], rng: Generator, *, grafts: bool
) -> Case:
    """A copy for the tumour model. With `grafts`, it gains tumours that are not its own."""
    case = scanning.resampled(case, rng)
    own = case.tumour.any()
    if list(case.images) == ["t1"] and rng.random() < 0.5:
        case = replace(case, images={"t1ce": case.images["t1"]})
        disease.add_vessels(case, marks, rng)
    elif "t1ce" in case.images and rng.random() < 0.25:
        disease.add_vessels(case, marks, rng)
    if rng.random() < (0.15 if own else 0.3):
        marks = disease.widen_ventricles(case, marks, rng)
    if rng.random() < (0.2 if own else 0.55):
        disease.add_plaques(case, marks, log_uniform(rng, 4, 30 if own else 170), rng)
    suited = [donor for donor in donors if donor.images.keys() >= case.images.keys()]
    if grafts and suited:
        many = own or rng.random() < 0.25
        least = 7 if "t1ce" in case.images else 14
        for _ in range(rng.integers(2, 9) if many and least == 7 else 1):
            width = log_uniform(rng, least, 28) if many else rng.uniform(22, 70)
            disease.transplant(case, marks, suited[rng.integers(len(suited))], width, rng)
    if case.tumour.any() and rng.random() < 0.5:
        disease.fade(case, rng)
    if case.tumour.any() and not (grafts and own) and rng.random() < 0.22:
        if "t1ce" not in case.images:
            case.truth[erode(case.tumour, rng.uniform(2, 6), case.spacing)] = CORE
        disease.resect(case, rng)
    if len(case.images) == 4 and rng.random() < 0.06:
        case = _as_proton_density(case, rng)
    return case


def with_plaques(case: Case, marks: Landmarks, rng: Generator, *, labelled: bool) -> Case:
    """A copy for the lesion model. Most gain plaques unless theirs are `labelled`."""
    case = scanning.resampled(case, rng)
    if len(case.images) == 4:
        case = _only(case, "flair", *rng.choice(["t2", "t1"], rng.integers(3), replace=False))
    oedema = case.truth == OEDEMA
    case.truth[dilate(case.tumour, 8, case.spacing)] = OTHER
    case.truth[oedema & labelled] = PLAQUE
    if rng.random() < 0.25:
        marks = disease.widen_ventricles(case, marks, rng)
    if rng.random() < (0.25 if labelled else 0.85):
        ignored = case.truth == OTHER
        disease.add_plaques(case, marks, log_uniform(rng, 1, 150), rng)
        case.truth[ignored] = OTHER
    return case


def as_volume(case: Case, rng: Generator) -> Case:
    """Scan a copy anew."""
    if rng.random() < 0.2:
        case = scanning.slab(case, rng)
    case = scanning.rescanned(scanning.misregistered(case, rng), rng)
    return scanning.with_gap(case, rng) if len(case.images) > 2 and rng.random() < 0.15 else case


def contrast_sets(names: tuple[str, ...], rng: Generator) -> list[tuple[str, ...]]:
    """All of a copy's contrasts, and some of the subsets that a user may have instead."""
    if len(names) == 1:
        return [names]
    if len(names) < 4:
        return [names, (rng.choice(names).item(),)]
    alone = rng.choice(["flair", "t2", "t1ce", "t1"], p=(0.05, 0.35, 0.42, 0.18)).item()
    some = rng.choice(names, rng.choice((1, 2, 3), p=(0.3, 0.4, 0.3)), replace=False)
    some = ["flair"] if rng.random() < 0.45 else some
    return list(dict.fromkeys([names, (alone,), tuple(name for name in names if name in some)]))


def slices_of(case: Case, kind: str, count: int, rng: Generator) -> Iterator[Case]:
    """Slices of a copy as pictures: most in one contrast, which may have been misjudged."""
    for _ in range(count):
        picture = case if case.truth.ndim == 2 else _cut(case, kind, rng)
        if len(picture.images) > 1 and rng.random() < 0.85:
            shares = np.array([_PICTURED[name] for name in picture.images])
            picture = _only(picture, rng.choice(list(picture.images), p=shares / shares.sum()))
        if not picture.brain.any():
            continue
        spacing = tuple(np.multiply(picture.spacing, rng.uniform(0.85, 1.1)).tolist())
        head = Head(scanning.rescanned(picture, rng).images, spacing)
        truth = picture.truth
        if kind == "tumour":
            target = targets_of(truth, kind, tuple(head.images))[0]
            if len(head.images) == 1 and rng.random() < 0.4:
                head = Head({judge_contrast(head.lead, spacing): head.lead}, spacing)
            if head.images.keys() != picture.images.keys():
                truth = np.where(target, ENHANCING, truth * (truth > ENHANCING))
            if 0 < target.sum() * np.prod(spacing) < _LEAST_SEEN_MM2:
                continue
        with suppress(InputError):
            yield Case(dict(head.images), truth, with_masses_beside(head), None, spacing, False)


def _cut(case: Case, kind: str, rng: Generator) -> Case:
    """A slice through the disease or anywhere else, in a plane that is sharp."""
    axis = (
        int(np.argmax(case.spacing)) if max(case.spacing) > 2.5 else rng.choice((0, 1, 2, 2, 2, 2))
    )
    disease_in = case.tumour if kind == "tumour" else case.truth == PLAQUE
    wanted = disease_in if disease_in.any() and rng.random() < 0.65 else case.brain
    areas = wanted.sum(axis=tuple({0, 1, 2} - {axis})).astype(float) ** 3
    index = rng.choice(len(areas), p=areas / areas.sum())

    def cut(array: np.ndarray) -> np.ndarray:
        return np.pad(np.moveaxis(array, axis, 0)[index], 8)

    images = {name: cut(image) for name, image in case.images.items()}
    spacing = (*case.spacing[:axis], *case.spacing[axis + 1 :])
    return Case(images, cut(case.truth), cut(case.brain), None, spacing, case.stripped)
