"""A brain of three concentric tissues with a bright round tumour, whose truth is exact."""

from typing import NamedTuple

import numpy as np


class Phantom(NamedTuple):
    image: np.ndarray
    mask: np.ndarray
    tumour: np.ndarray
    spacing: tuple


def ball(shape, centre, radius, spacing=None):
    """The voxels within `radius` of `centre`, both in the units of `spacing`."""
    axes = zip(np.indices(shape, sparse=True), spacing or (1,) * len(shape), centre, strict=True)
    return sum((index * step - middle) ** 2 for index, step, middle in axes) <= radius**2


def phantom(*, radius=10, noise=0.03, spacing=(1.0, 1.0), rng=0):
    """A 128 mm square, or a cube if `spacing` has three values. Radius 0 leaves the tumour out."""
    shape = tuple(round(128 / step) for step in spacing)
    middle = (64,) * len(shape)
    mask = ball(shape, middle, 56, spacing)
    tumour = ball(shape, (50, 85, 64)[: len(shape)], radius, spacing) & (radius > 0)
    regions = [tumour, ball(shape, middle, 8, spacing), ball(shape, middle, 44, spacing), mask]
    image = np.select(regions, [0.9, 0.15, 0.4, 0.5])
    image += np.random.default_rng(rng).normal(0, noise, shape) * mask
    return Phantom(image.astype(np.float32), mask, tumour, tuple(spacing))


def dice(found, truth):
    found, truth = np.asarray(found) > 0, np.asarray(truth) > 0
    return 2 * np.sum(found & truth) / (found.sum() + truth.sum())
