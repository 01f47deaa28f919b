"""Lobes and deep structures in template space. ``atlas/build_atlas.py`` makes the file."""

from functools import cache
from pathlib import Path

import numpy as np

from napari_brainseg.core.arrays import Image, Labels

FILE = Path(__file__).with_name("atlas.npz")
# The atlas is symmetric, so the file holds one hemisphere. Its 1 mm voxels start here.
CORNER = (0, -115, -80)
LOBES = (
    "frontal",
    "parietal",
    "temporal",
    "occipital",
    "insula",
    "deep nuclei",
    "cerebellum",
    "brainstem",
)
STRUCTURES = (
    "thalamus",
    "caudate",
    "putamen",
    "pallidum",
    "hippocampus",
    "amygdala",
    "corpus callosum",
    "lateral ventricle",
)


@cache
def _maps() -> dict[str, Labels]:
    with np.load(FILE) as stored:
        return dict(stored)


def _look_up(name: str, x: Image, y: Image, z: Image) -> Labels:
    labels = _maps()[name]
    sides = zip((np.abs(x), y, z), CORNER, labels.shape, strict=True)
    return labels[tuple(np.clip(np.rint(mm - at), 0, n - 1).astype(int) for mm, at, n in sides)]


@cache
def structure_volumes() -> Labels:
    """The (n,) volumes in mm³ of the `STRUCTURES` in one hemisphere."""
    return np.bincount(_maps()["structures"].ravel())[1:]


def lobes_at(x: Image, y: Image, z: Image) -> Labels:
    """The number in `LOBES`, from 1, of the nearest lobe to each point.

    The coordinates are in template mm, and the result has the shape that they broadcast to.
    """
    return _look_up("lobes", x, y, z)


def structures_at(x: Image, y: Image, z: Image) -> Labels:
    """As `lobes_at`, the number in `STRUCTURES` at each point, or 0. It has the same shape."""
    return _look_up("structures", x, y, z)
