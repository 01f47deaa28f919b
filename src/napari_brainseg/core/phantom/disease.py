"""Tumours and white-matter lesions, drawn on (3, n) points in template mm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.phantom.materials import Material, ripple

_HELD_MM = 12  # Within this depth of the skull, tissue is displaced less.
_LESION_RADII_MM = (2.5, 6.0)
_DEEP_WHITE = 0.97  # the share of white matter at a lesion's centre
# No lobe or fringe reaches beyond this multiple of a tumour's radius with oedema, and so many mm.
_REACH, _REACH_MM = 1.6, 4


@dataclass(frozen=True)
class Tumour:
    """One generated tumour.

    Attributes
    ----------
    centre : (x, y, z)
        In template mm: to the right of the midline, to the front, and up.
    radius : float
        The core's mean radius in mm.
    oedema : float
        The oedema's mean width in mm.
    enhancing : bool
        Whether the core has a rim that takes up contrast agent.
    """

    centre: tuple[float, float, float] = (31.0, -14.0, 27.0)
    radius: float = 15.0
    oedema: float = 9.0
    enhancing: bool = True

    def offsets(self, points: Image) -> Image:
        """The vectors from the centre to the points."""
        return points - np.array(self.centre, dtype=np.float32)[:, None]


def mobility(depth: Image) -> Image:
    """How freely the brain moves at each depth, from 0 against the skull to 1."""
    return np.clip(depth / _HELD_MM, 0, 1)


def push_aside(points: Image, depth: Image, tumours: Sequence[Tumour]) -> Image:
    """Where the tissue at each point lay before the tumours displaced it."""
    origins = points.copy()
    for tumour in tumours:
        offsets = tumour.offsets(points)
        nearness = np.exp(np.einsum("ij,ij->j", offsets, offsets) / (-3 * tumour.radius**2))
        origins -= offsets * (0.4 * nearness * mobility(depth))
    return origins


def _ramp(inside_by: Image, width: float) -> Image:
    return np.clip(0.5 + inside_by / width, 0, 1)


def _blend_in(shares: Image, where: NDArray[Any], material: Material, amount: Image) -> None:
    shares[:, where] *= 1 - amount
    shares[material, where] += amount


def grow_tumour(
    shares: Image, labels: NDArray[Any], points: Image, tumour: Tumour, rng: np.random.Generator
) -> None:
    """Add a tumour to the (materials, n) `shares`, and its parts to `labels`, in place."""
    offsets = tumour.offsets(points)
    distance = np.sqrt(np.einsum("ij,ij->j", offsets, offsets))
    near = np.flatnonzero(distance < _REACH * (tumour.radius + tumour.oedema) + _REACH_MM)
    offsets, radius = offsets[:, near], tumour.radius
    lobes, fringe, lining, mottle = (
        ripple(offsets, wave, rng) for wave in (1.0 * radius, 11.0, 5.0, 3.5)
    )
    in_core = radius * (1 + 0.13 * lobes) + 0.4 * lining - distance[near]
    # Oedema spreads along white matter, spares most of the cortex, and stops at fluid.
    reach = tumour.oedema * (0.45 + 0.75 * shares[Material.WHITE, near] + 0.15 * fringe)
    solid = 1 - shares[Material.CSF, near]
    oedema = _ramp(in_core + reach, 3.0) * _ramp(solid - 0.5, 0.4)
    core = _ramp(in_core, 1.2)
    rim = 0.3 * radius * (1 + 0.3 * lining + 0.2 * fringe) if tumour.enhancing else 0
    necrosis = _ramp(in_core - rim, 1.5)

    fullness = np.clip(0.85 + 0.06 * mottle + 0.012 * in_core, 0, 1)
    _blend_in(shares, near, Material.OEDEMA, oedema * fullness)
    if tumour.enhancing:
        _blend_in(shares, near, Material.ENHANCING, core * np.clip(0.88 + 0.1 * mottle, 0, 1))
    _blend_in(shares, near, Material.NECROSIS, necrosis * np.clip(0.92 + 0.06 * mottle, 0, 1))
    labels[near[(oedema > 0.5) & (labels[near] == 0)]] = 2
    labels[near[core > 0.5]] = 3 if tumour.enhancing else 1
    labels[near[necrosis > 0.5]] = 1


def scatter_lesions(
    shares: Image, labels: NDArray[Any], points: Image, count: int, rng: np.random.Generator
) -> None:
    """Add `count` ovoid lesions to the deep white matter, and mark them in `labels`, in place."""
    white = np.flatnonzero(shares[Material.WHITE] > 0.5)
    sites = points[:, white]
    deep = sites[:, shares[Material.WHITE, white] > _DEEP_WHITE]
    for _ in range(count):
        # Sites beside and above the ventricles, as in multiple sclerosis.
        target = rng.uniform((14, -65, 10), (36, 30, 42)) * (rng.choice((-1, 1)), 1, 1)
        centre = deep[:, np.abs(deep - target[:, None].astype(np.float32)).sum(axis=0).argmin()]
        radii = rng.uniform(*_LESION_RADII_MM) * rng.uniform(0.8, 1.25, (3, 1))
        near = np.flatnonzero(np.abs(sites[1] - centre[1]) < 2 * radii.max())
        distance = np.linalg.norm((sites[:, near] - centre[:, None]) / radii, axis=0)
        amount = _ramp(1 - distance, 0.4).astype(np.float32)
        _blend_in(shares, white[near], Material.LESION, amount)
        labels[white[near[amount > 0.5]]] = 1
