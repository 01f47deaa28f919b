"""The line about which a slice of brain is most nearly symmetric."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.slice_view import MM
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.ndimage.smoothing import gaussian

_ANGLES = np.radians(np.arange(0, 180, 5))
_SQUARE_WEIGHT, _WIDTH_WEIGHT = 0.1, 0.5
_SHIFTS_MM = np.arange(-8, 9)
_FINE_ANGLES = np.radians(np.arange(-3, 4, 1.5))


@dataclass(frozen=True, eq=False)
class SymmetryAxis:
    """A line, as its unit normal and its distance from the origin.

    `agreement` is the correlation of the two sides, which is low in a sagittal slice.
    """

    normal: NDArray[np.floating[Any]]
    offset: float
    agreement: float


def find_symmetry_axis(image: Image, brain: Mask) -> SymmetryAxis:
    """Search every direction, in an (M, N) image of 1 mm pixels with normal brain at 1."""
    tissue = np.clip(image, 0, 1.5)
    detail = gaussian(tissue, 1.5, MM) - gaussian(tissue, 6, MM)
    # Local contrast normalisation keeps a tumour's strong edges from dominating.
    strength = gaussian(np.abs(detail), 6, MM)
    detail /= strength + strength[brain].mean() / 2 + 1e-6
    places = np.argwhere(brain)
    centre, spread = places.mean(axis=0), np.cov(places.T, bias=True) + np.eye(2)

    def score(angle: float) -> float:
        mirror = _best_shift(detail, centre, angle)
        # Heads are seldom far from square to the picture, and a brain is longer than it is wide.
        width = mirror.normal @ spread @ mirror.normal / np.trace(spread)
        return float(
            mirror.agreement + _SQUARE_WEIGHT * np.cos(2 * angle) ** 2 - _WIDTH_WEIGHT * width
        )

    rough = max(_ANGLES, key=score)
    return _best_shift(detail, centre, max(rough + _FINE_ANGLES, key=score))


def _best_shift(detail: Image, centre: NDArray[np.floating[Any]], angle: float) -> SymmetryAxis:
    along = np.array([np.sin(angle), np.cos(angle)])
    normal = np.array([np.cos(angle), -np.sin(angle)])
    steps = np.arange(-96, 97, 2.0)
    places = (
        centre[:, None, None]
        + along[:, None, None] * steps[::2, None]
        + normal[:, None, None] * steps
    )
    upright = ndi.map_coordinates(detail, places, order=1)
    pairs = np.fliplr(upright.T @ upright)
    # Each diagonal sums the products of columns that one shift of the line would pair.
    scores = np.array([np.trace(pairs, -shift) for shift in _SHIFTS_MM])
    scores /= np.square(upright).sum() or 1
    offset = float(normal @ centre + _SHIFTS_MM[scores.argmax()])
    return SymmetryAxis(normal, offset, float(scores.max()))
