"""Random changes of the kind that scanners and protocols make. The ranges were set by hand."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.ndimage.resampling import resample_to
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.phantom.materials import random_field
from napari_brainseg.core.registration.transforms import rescaling
from training.cases import Case


def log_uniform(rng: Generator, least: float, most: float) -> float:
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def level_of(case: Case, name: str) -> float:
    """The typical intensity of healthy brain."""
    some = (slice(None, None, 3),) * case.truth.ndim
    values = case.images[name][some][(case.brain & (case.truth == 0))[some]]
    return float(np.median(values[values > values.mean() / 2])) if values.any() else 1.0


@cache
def _noise_pool() -> Image:
    return np.random.default_rng(0).standard_normal(2**24, dtype=np.float32)


def noise_like(image: Image, rng: Generator) -> Image:
    """White noise. A stretch of one long draw costs nothing, where a new draw is slow."""
    pool = np.resize(_noise_pool(), 2 * image.size) if image.size >= 2**24 else _noise_pool()
    start = rng.integers(len(pool) - image.size)
    return pool[start : start + image.size].reshape(image.shape)


def resampled(case: Case, rng: Generator) -> Case:
    """Thicker slices, usually axial, or larger voxels all round."""
    steps, draw = np.array(case.spacing), rng.random()
    if draw < 0.45:
        steps[rng.choice(3, p=(0.08, 0.07, 0.85)) if steps.max() < 2.5 else steps.argmax()] = (
            rng.uniform(2.5, 8.5)
        )
    elif draw < 0.55:
        steps[:] = rng.uniform(1.3, 2.3)
    old = case.truth.shape
    shape = np.clip(np.rint(np.multiply(old, case.spacing) / steps), 1, old).astype(int).tolist()
    return replace(
        case,
        images={name: resample(image, shape).copy() for name, image in case.images.items()},
        truth=resample_to(case.truth, shape, labels=True).copy(),
        brain=resample_to(case.brain, shape, labels=True).copy(),
        to_template=case.to_template @ rescaling(old, shape),
        spacing=tuple((np.multiply(old, case.spacing) / shape).tolist()),
    )


def slab(case: Case, rng: Generator) -> Case:
    """Only some slices. They may miss the disease."""
    wanted = case.truth > 0 if case.truth.any() and rng.random() < 0.55 else case.brain
    areas = wanted.sum(axis=(0, 1)).astype(float) ** 2
    middle = rng.choice(len(areas), p=areas / areas.sum())
    half = max(2, round(rng.uniform(18, 50) / case.spacing[2]))
    sides = [slice(0, size) for size in case.truth.shape[:2]]
    return case.cropped((*sides, slice(max(middle - half, 0), middle + half)))


def misregistered(case: Case, rng: Generator) -> Case:
    """The template a little out of place, and a whole head's brain mask a little out too."""
    size = 3 if rng.random() < 0.12 else 1
    error = np.eye(4)
    turn = Rotation.from_rotvec(rng.normal(0, size, 3) * (3, 1.3, 1.3), degrees=True)
    error[:3, :3] = turn.as_matrix() * np.exp(rng.normal(0, 0.025 * size**0.5, 3))
    error[:3, 3] = rng.normal(0, size, 3) * (0.8, 1.5, 1.5)
    brain = case.brain
    if not case.stripped and rng.random() < 0.3:
        slack = 0.17 * random_field(brain.shape, case.spacing, 35, rng) - rng.uniform(0, 0.15)
        brain = gaussian(brain, 3.5, case.spacing) > np.clip(0.5 + slack, 0.12, 0.7)
    return replace(case, to_template=error @ case.to_template, brain=brain)


def rescanned(case: Case, rng: Generator) -> Case:
    """Another contrast curve, blur, motion, coil and noise in each image."""
    shape, spacing = case.truth.shape, case.spacing
    shading, images = _shading(case, rng), {}
    for name, image in case.images.items():
        image = np.maximum(image, 0) / np.float32(level_of(case, name))
        if rng.random() < 0.7:
            image **= np.float32(log_uniform(rng, 0.65, 1.5))
        if rng.random() < 0.25:
            image = gaussian(image, rng.uniform(0.4, 1.2), spacing)
        if rng.random() < 0.15:
            axis = rng.integers(2)
            ghost = np.roll(image, int(shape[axis] * rng.uniform(0.1, 0.5)), axis)
            image += np.float32(rng.uniform(0.04, 0.25)) * ghost
        if len(case.images) > 1 and rng.random() < 0.1:
            image = np.roll(image, rng.choice((-1, 1)), rng.integers(2))
        image *= shading if rng.random() < 0.7 else _shading(case, rng)
        if rng.random() < 0.5:
            image = np.abs(image + np.float32(rng.uniform(0.01, 0.08)) * noise_like(image, rng))
        if rng.random() < 0.15:
            image = np.minimum(image, np.float32(rng.uniform(1.45, 2.4)))
        images[name] = image * case.brain if case.stripped else image
    return replace(case, images=images)


def _shading(case: Case, rng: Generator) -> Image:
    """A broad field, and at times the bright or dark patch of one coil element."""
    shape = np.maximum(np.rint(np.multiply(case.truth.shape, case.spacing) / 6), 2).astype(int)
    steps = np.multiply(case.truth.shape, case.spacing) / shape
    log_field = rng.uniform(0, 0.1) * random_field(shape, tuple(steps), 80, rng)
    if rng.random() < 0.3:
        offsets = (np.indices(shape).T - shape * rng.uniform(0, 1, len(shape))) * steps
        nearness = np.exp(-0.5 * np.square(offsets / rng.uniform(28, 60)).sum(axis=-1)).T
        log_field += rng.uniform(-0.35, 0.7) * nearness
    return resample(np.exp(log_field), case.truth.shape)


def with_gap(case: Case, rng: Generator) -> Case:
    """One of several contrasts stops short."""
    name, axis = rng.choice(list(case.images)), rng.integers(3)
    image = case.images[name].copy()
    layers = np.moveaxis(image, axis, 0)[:: rng.choice((-1, 1))]
    layers[: int(len(layers) * rng.uniform(0.2, 0.55))] = 0
    return replace(case, images=case.images | {name: image})
