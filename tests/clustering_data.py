"""Small data sets whose clusters are known."""

import numpy as np

from napari_brainseg.core.cluster.fitting import needs_known
from napari_brainseg.core.cluster.problem import Problem

X = np.array([0.0, 1, 2, 7, 10, 12])[:, None]
SPLIT = np.array([0, 0, 0, 1, 1, 1])
BLOB_CENTRES = np.array([[0.2, 0.8, 0.5], [0.5, 0.2, 0.8], [0.8, 0.5, 0.2]])


def blobs(channels=3, count=20_000, seed=0):
    """Points around three centres, and each one's centre from 0."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=count)
    return rng.normal(BLOB_CENTRES[truth, :channels], 0.03), truth


def slabs(shape=(15, 16, 16), noise=0.0):
    """Equal slabs of 100, 200 and 300 along the first axis, and their labels from 1."""
    truth = np.broadcast_to(np.arange(shape[0]) * 3 // shape[0] + 1, shape[::-1]).T
    image = 100 * truth + np.random.default_rng(0).normal(0, noise, shape)
    return image.astype(np.float32), truth


def revealed(truth, share=0.1):
    """A seeded share of the labels, with 0 for the rest."""
    return truth * (np.random.default_rng(1).random(truth.shape) < share)


def examples_for(method, truth):
    """Some of the labels, if the method cannot do without."""
    return revealed(truth) if needs_known(method) else None


def problem(points, k, **extras):
    """An unscaled problem with `k` clusters."""
    return Problem(np.reshape(points, (len(points), -1)).astype(float), range(k, k + 1), **extras)
