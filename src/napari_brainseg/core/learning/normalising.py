"""Each contrast on one scale, whatever the scanner's gain, offset and shading."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from napari_brainseg.core.anatomy.working_grid import STEP_MM, Window, WorkingGrid
from napari_brainseg.core.arrays import Image, Index, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.filters.bias import fit_bias_field
from napari_brainseg.core.ndimage.histogram import median_and_spread
from napari_brainseg.core.ndimage.morphology import dilate, opening, touching
from napari_brainseg.core.ndimage.resampling import resample_to
from napari_brainseg.core.ndimage.smoothing import gaussian

# These values were set by hand and must not change: see `known_features`.
_FEWEST_SAMPLES = 100
_USUAL_SPREAD, _LEAST_SPREAD = 0.12, 0.05  # of white matter's signal
_CEILING = 6.0
_FLUID = 1.8  # how many times brighter or darker than tissue it is, at the least
_SYMMETRIC = 0.7  # of the brain
_LEAST_GAP, _GAP_MM = 0.02, 6.0  # a blank part's least share of the brain, and radius
_OUTLIER_SPREADS = 2.5
_NOISE_Z = 3  # Below this z-score of neighbours' correlation, an image is noise.


@dataclass(frozen=True, eq=False)
class Normalised:
    """One contrast on the working grid, with white matter at 0 and healthy tissue within ±2.

    `image` is ``(original - zero) * gain - offset``, levelling off towards ±6. It is 0 outside the
    brain, and outside `covered` if the contrast shows only that part.
    """

    image: Image
    covered: Mask | None
    zero: float
    gain: Image
    offset: float

    def at(self, index: Index, original: Image) -> Image:
        """The same scale for some voxels' values, which lie at a flat `index` of the grid."""
        return _soft_clipped((original - self.zero) * self.gain.take(index) - self.offset)

    def within(self, window: Window, original: Image) -> Image:
        """The same scale at the head's own resolution."""
        gain = window.upsample(self.gain)
        return _soft_clipped((window.cut(original) - self.zero) * gain - self.offset)


def by_role(images: Mapping[str, Image]) -> dict[str, Image]:
    """The images that the models use. PD is much like T2, and stands in if there is none."""
    roles = {name: image for name, image in images.items() if name != "pd"}
    return roles if "t2" in roles or "pd" not in images else roles | {"t2": images["pd"]}


def normalise(grid: WorkingGrid, original: Image, contrast: str) -> Normalised:
    """Bring a contrast from the head's grid to the working grid, on the scale of `Normalised`.

    The shading and scale are fitted to the brain's commonest tissue, which a tumour hardly moves.
    """
    zero = float(np.percentile(original[(slice(None, None, 5),) * original.ndim], 0.5))
    covered = _covered(grid, original, zero)
    image = grid.downsample(original) - zero
    shown = grid.brain if covered is None else covered
    usable = shown & (image > 0)
    if not usable.any():
        raise InputError(
            f"The {contrast} has next to no signal inside the brain. "
            "Check that it is the right file, and that any mask covers the brain."
        )
    flat = grid.sample(usable)
    flat = _tissue(image, flat[_narrowed(grid.place["csf"].take(flat) < 0.5)], contrast)
    white = flat[_narrowed(grid.place["white"].take(flat) > 0.5)]
    # Except on FLAIR, grey and white matter have a peak each, and the fit must keep to one.
    gain, healthy = _gain(grid, image * shown, flat if contrast == "flair" else white, contrast)
    image *= gain
    level, upper = np.percentile(image.take(healthy), [50, 84]).tolist()
    # The spread follows the sequence's contrast, but also noise and disease, so it counts in part.
    # On FLAIR, a lesion must be brighter than the cortex.
    spread, exponent = median_and_spread(image.take(flat))[1], 0.5
    if contrast == "flair":
        spread, exponent = upper - level, 0.8
    unit = max(spread / level, _LEAST_SPREAD) ** exponent * _USUAL_SPREAD ** (1 - exponent)
    scaled = _soft_clipped((image - level) / (level * unit)) * shown
    scaled *= not _is_noise(grid, original)
    return Normalised(scaled, covered, zero, gain / (level * unit), 1 / unit)


def _is_noise(grid: WorkingGrid, original: Image) -> bool:
    """Whether neighbouring voxels share nothing, so that any blob in them is chance."""
    some = (grid.box[0], *(slice(side.start, side.stop, 5) for side in grid.box[1:]))
    inside = grid.fine_brain[some]
    values = (original[some] - np.mean(original[some][inside] if inside.any() else 0)) * inside
    return bool(
        np.vdot(values[1:], values[:-1]) * inside.sum() ** 0.5 < _NOISE_Z * np.vdot(values, values)
    )


def _tissue(image: Image, flat: Index, contrast: str) -> Index:
    """The samples that are neither fluid nor far from the rest, as in enlarged ventricles."""
    values = image.take(flat)
    lower, upper = np.percentile(values, [25, 75])
    flat = flat[_narrowed(values < _FLUID * lower if contrast == "t2" else values > upper / _FLUID)]
    median, spread = median_and_spread(image.take(flat))
    return flat[np.abs(image.take(flat) - median) <= _OUTLIER_SPREADS * spread]


def _gain(grid: WorkingGrid, image: Image, flat: Index, contrast: str) -> tuple[Image, Index]:
    """What undoes the shading, and the samples that it was fitted to.

    A curved field could flatten a large tumour, so the places that a flat one leaves most unlike
    their mirror images are left out.
    """

    def fitted(samples: Index, degrees: tuple[int, ...]) -> Image:
        index = np.unravel_index(samples, image.shape)
        shading, terms = fit_bias_field(np.log(image.take(samples)), index, image.shape, degrees)
        return np.exp(-shading.field(terms, image.shape).clip(-1, 1))

    even = image * fitted(flat, (1, 1, 1))
    excess: Image = even / np.median(even.take(flat)) - 1
    excess = excess.clip(0, 0.5) if contrast in ("flair", "t2") else np.abs(excess).clip(0, 0.3)
    excess = gaussian(excess * (image > 0), 8, grid.spacing)
    asymmetry = excess.take(flat) - excess.take(grid.opposite.take(flat))
    healthy = flat[asymmetry <= np.quantile(asymmetry, _SYMMETRIC)]
    return fitted(healthy, (1, 1, 2, 2, 2)), healthy


def _soft_clipped(image: Image) -> Image:
    return image / np.sqrt(1 + np.square(image / _CEILING))


def unclipped(scaled: Image) -> Image:
    """Values of a `Normalised` image as they were before they levelled off."""
    scaled = scaled.clip(-0.98 * _CEILING, 0.98 * _CEILING)
    return scaled / np.sqrt(1 - np.square(scaled / _CEILING))


def _narrowed(wanted: Mask) -> Mask:
    """The wanted samples, or all if a thin slab or a small mask holds too few of them."""
    return wanted | (np.count_nonzero(wanted) < _FEWEST_SAMPLES)


def _covered(grid: WorkingGrid, original: Image, zero: float) -> Mask | None:
    """The brain less a blank part of it that is open to the outside, if there is one."""
    sampled = resample_to(original[grid.box], grid.share.shape, labels=True)
    blank = (sampled == 0) | (sampled <= zero)
    if blank[grid.brain].mean() < _LEAST_GAP:
        return None
    gap = touching(opening(blank, _GAP_MM, grid.spacing), ~grid.brain)
    if gap[grid.brain].mean() < _LEAST_GAP:
        return None
    return grid.brain & ~dilate(gap & grid.brain, 2 * STEP_MM, grid.spacing)
