"""The three tissues' intensities and the bias field, fitted in turn on a sample of the brain."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.filters.bias import BiasField
from napari_brainseg.core.ndimage.histogram import no_signal
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.progress import announce

CSF, GREY, WHITE = range(3)
# The tissues from darkest to brightest.
ORDER = {
    "t1": (CSF, GREY, WHITE),
    "t1ce": (CSF, GREY, WHITE),
    "t2": (WHITE, GREY, CSF),
    "pd": (WHITE, GREY, CSF),
    "flair": (CSF, WHITE, GREY),
}
# CSF starts small and grows: in a tightly stripped young brain there is hardly any.
_FIRST_SHARES = np.array([0.02, 0.58, 0.4])
# How much of each tissue is free of the others. CSF lies mostly in narrow sulci.
_PURE_SHARES = (0.25, 0.35, 0.35)
# Grey matter differs from place to place more than white does, and could pass for shading.
_SHADING_WEIGHTS = np.array([0, 0.5, 1], np.float32)
_CLEAREST_FLUID = 0.3  # the share of the CSF class that is least like grey matter
_SAMPLES = 60_000
_DEGREES = (1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3)  # of the bias field's polynomial, in each round
_OUTLYING = 0.75  # of the range from the darkest tissue to the brightest
_INTERIOR = 0.9  # the local share of brain below which a voxel is on its edge


@dataclass(frozen=True, eq=False)
class TissueClasses:
    """What the fit found.

    Attributes
    ----------
    pure : list of three (n, D) ndarray
        Corrected voxels that hold only CSF, grey or white matter, less `zeros` and over `scales`.
    shading : BiasField
    coefficients : (D, terms) ndarray
        Each contrast's log bias field.
    zeros : (D,) ndarray
        Each contrast's intensity of no signal.
    scales : (D,) ndarray
        Divisors that make distances in the contrasts comparable, and the tissues' range about 1.
    """

    pure: list[Image]
    shading: BiasField
    coefficients: Image
    zeros: Image
    scales: Image


def _sample(mask: Mask) -> tuple[NDArray[np.intp], ...]:
    flat = np.flatnonzero(mask)
    chosen = np.linspace(0, len(flat) - 1, min(len(flat), _SAMPLES)).astype(int)
    return np.unravel_index(flat[chosen], mask.shape)


def _local_variance(image: Image, mask: Mask, spacing: Spacing, index: tuple[Labels, ...]) -> Image:
    """The local variance, which is low only where a voxel's neighbours are of its own tissue."""
    centred = (image - np.median(image[index])) * mask
    sigma = 0.8 * min(spacing)
    share, mean, square = (
        gaussian(each, sigma, spacing)[index] for each in (mask, centred, centred**2)
    )
    # The brain's edge is mixed with what was cut away.
    variance = np.maximum(square / share - (mean / share) ** 2, 0) / centred[index].var()
    return variance + (share < _INTERIOR)


def _first_classes(values: Image, contrast: str) -> Labels:
    order = np.array(ORDER[contrast])
    cuts = np.quantile(values, np.cumsum(_FIRST_SHARES[order])[:2])
    return order[(values > cuts[0]).astype(int) + (values >= cuts[1])]


def _purest(classes: Labels, usable: Mask) -> list[Labels]:
    """The first of each class, since the samples are sorted by their local variance."""
    members = [np.flatnonzero((classes == tissue) & usable) for tissue in range(3)]
    return [
        rows[: max(5, int(share * len(rows)))]
        for rows, share in zip(members, _PURE_SHARES, strict=True)
    ]


def fit_classes(images: Mapping[str, Image], mask: Mask, spacing: Spacing) -> TissueClasses:
    """Fit the tissues to denoised images, of which the first sets their order."""
    index = _sample(mask)
    if any(np.ptp(image[index]) == 0 for image in images.values()):
        raise _too_uniform()
    ranks = np.argsort(
        sum(_local_variance(image, mask, spacing, index) for image in images.values()),
        kind="stable",
    )
    index = tuple(axis[ranks] for axis in index)
    raw = np.stack([image[index] for image in images.values()])
    zeros = np.array([no_signal(each) for each in raw], np.float32)
    signal = raw - zeros[:, None]
    logs = np.log(np.maximum(signal, 1e-3 * signal.std(axis=1, keepdims=True)))
    shading = BiasField(index, mask.shape, max(_DEGREES) if mask.ndim == 3 else 2)

    corrected, usable = signal, np.ones(len(ranks), bool)
    classes = _first_classes(signal[0], next(iter(images)))
    pure = _purest(classes, usable)
    if not all(len(rows) for rows in pure):
        raise _too_uniform()
    for degree in _DEGREES:
        announce("Fitting tissues and bias")
        centres = np.stack([np.median(corrected[:, rows], axis=1) for rows in pure], axis=1)
        spreads = np.mean([corrected[:, rows].std(axis=1) for rows in pure[GREY:]], axis=0)
        scales = np.maximum(spreads, 0.02 * signal.std(axis=1))
        gaps = (corrected[:, None] - centres[..., None]) / scales[:, None, None]
        distances = np.square(gaps).sum(axis=0)
        classes = distances.argmin(axis=0)
        reach = _OUTLYING * np.linalg.norm(np.ptp(centres, axis=1) / scales)
        usable = distances.min(axis=0) < reach**2
        # Where CSF is scarce, its class would otherwise drift to uniform, dim grey matter.
        if (fluid := usable & (classes == CSF)).any():
            usable &= ~fluid | (
                distances[GREY] >= np.quantile(distances[GREY, fluid], 1 - _CLEAREST_FLUID)
            )
        purer = _purest(classes, usable)
        pure = [new if len(new) else old for new, old in zip(purer, pure, strict=True)]

        weights = np.zeros(len(ranks), np.float32)
        for tissue, rows in enumerate(pure):
            weights[rows] = _SHADING_WEIGHTS[tissue]
        weights /= 1 + distances.min(axis=0) / 4
        expected = np.log(np.maximum(centres, 1e-3 * scales[:, None]))[:, classes]
        coefficients = np.stack([shading.fit(each, weights, degree) for each in logs - expected])
        coefficients[:, 0] -= (coefficients @ shading.design).mean(axis=1)
        corrected = signal * np.exp(-coefficients @ shading.design)
    scales = scales * np.ptp(centres / scales[:, None], axis=1).max()
    samples = [corrected[:, rows].T / scales for rows in pure]
    return TissueClasses(samples, shading, coefficients, zeros, scales)


def _too_uniform() -> InputError:
    return InputError(
        "The brain has too few distinct intensities to hold three tissues. "
        "Check that the image and the mask are the right ones."
    )
