"""Midline shift: how far the septum pellucidum lies from the middle of the cranium.

The ideal midline is halfway between the brain's left and right surfaces, after the A/2 - B method
(https://pmc.ncbi.nlm.nih.gov/articles/PMC9744701/figure/Fig1). The actual one is found by matching
the fluid around it to the template's.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.fluid import Fluid, X, Y, Z, in_box
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.registration.template import read_map

# All lengths are in template mm.
SEPTUM_Y, SEPTUM_Z = np.arange(-10.0, 17.0), 14.0
_MOST_SHIFT = 22  # to either side
_HALF_STRIP = 8  # half the width of the strip of template that is matched
_LEVELS = (Z >= -6) & (Z <= 42)  # the heights at which it is matched
_WINDOW = 5.0  # the sigma of the local correlation
# The bulges that are tried: the y and z of the peak, and the widths along those axes.
_BULGES = tuple(product(range(-45, 31, 15), (8, 24), (22, 36), (24, 40)))
_ADJUSTMENT = 2.0  # how far the septum may lie from the best bulge
_FLAT = 0.01  # The variance of a strip with nothing in it to match.
_LEAST_SEEN = 0.9  # the share of the midline that must be in view
# In 43 gliomas, FLAIR and T1 gave opposite shifts only below the first, and agreed to 2 mm above
# the second.
_LEAST_MATCH, CLEAR_MATCH = 0.12, 0.2
_TISSUE_SHARE = 0.25  # how much the tissue nearest to fluid in brightness counts as fluid


@dataclass(frozen=True, eq=False)
class Midline:
    """Where the hemispheres should meet, and where they do, as x over the template's y and z.

    Attributes
    ----------
    plane : (3,) ndarray
        The ideal midline is at ``x = plane @ (1, y, z)``.
    bulge : ndarray
        The displacement from that plane, over the box of `fluid`.
    match : float
        The mean correlation with the template along the actual midline. It and the bulge are 0
        if the scan does not show the midline's structures.
    """

    plane: Image
    bulge: Image
    match: float

    def ideal(self, y: Image, z: Image) -> Image:
        return self.plane[0] + self.plane[1] * y + self.plane[2] * z

    def actual(self, y: Image, z: Image) -> Image:
        index = np.broadcast_arrays(y - Y[0], z - Z[0])
        return self.ideal(y, z) + ndi.map_coordinates(self.bulge, index, order=1, mode="nearest")

    def at_septum(self) -> Image:
        """The (2, 3) points on the ideal midline and on the septum, where it is furthest off."""
        y, z = SEPTUM_Y, np.full_like(SEPTUM_Y, SEPTUM_Z)
        ideal, actual = self.ideal(y, z), self.actual(y, z)
        at = np.abs(actual - ideal).argmax()
        return np.array([[x[at], y[at], z[at]] for x in (ideal, actual)])


def find_midline(fluid: Fluid, brain: Mask, to_template: Image) -> Midline:
    """Fit the ideal midline to the (M, N, P) `brain`'s outline, and the actual one to its fluid.

    The (4, 4) `to_template` takes the brain's voxel indices to template mm.
    """
    flat = Midline(_halfway_plane(brain, to_template), np.zeros((len(Y), len(Z))), match=0.0)
    if fluid.seen[len(X) // 2][:, _LEVELS].mean() < _LEAST_SEEN:
        return flat
    match, y, z = _local_correlation(fluid), Y[:, None], Z[None, :]
    ideal = flat.ideal(y, z)
    # Every third point is enough to choose by, since the match is smooth.
    rows, levels = np.ix_(np.arange(0, len(Y), 3), np.flatnonzero(_LEVELS)[::3])

    def matches(bulges: Image) -> Image:
        x = ideal[rows, levels] + bulges[:, rows, levels] + _MOST_SHIFT
        return ndi.map_coordinates(match, np.broadcast_arrays(x, rows, levels), order=1)

    # A smooth bulge cannot jump to a ventricle's wall, as the best match at each point would.
    heights = np.arange(-_MOST_SHIFT, _MOST_SHIFT + 1, dtype=np.float32)[:, None, None]
    best, bulge = -np.inf, flat.bulge
    for peak_y, peak_z, along, up in _BULGES:
        shape = np.exp(-0.5 * (((y - peak_y) / along) ** 2 + ((z - peak_z) / up) ** 2))
        scores = matches(heights * shape).mean(axis=(1, 2))
        if scores.max() > best:
            best, bulge = scores.max(), heights[scores.argmax()] * shape
    if best < _LEAST_MATCH:
        return flat
    # The bulge is then adjusted to match best at the septum.
    near = np.exp(-0.5 * (((y - SEPTUM_Y.mean()) / 14) ** 2 + ((z - SEPTUM_Z) / 10) ** 2))
    nudged = bulge + np.linspace(-_ADJUSTMENT, _ADJUSTMENT, 17)[:, None, None] * np.sqrt(near)
    scores = (matches(nudged) * near[rows, levels]).sum(axis=(1, 2))
    return Midline(flat.plane, nudged[scores.argmax()], float(best))


def _halfway_plane(brain: Mask, to_template: Image) -> Image:
    """The plane halfway between the brain's left and right surfaces, which no mass can move.

    The registration's own x = 0 is drawn towards the displaced structures.
    """
    x, y, z = np.arange(-95.0, 96), np.arange(-80.0, 51, 5), np.arange(-5.0, 51, 5)
    points = np.stack(np.meshgrid(x, y, z, [1.0], indexing="ij"))[..., 0]
    index = np.tensordot(np.linalg.inv(to_template)[:3], points, 1)
    inside = ndi.map_coordinates(brain, index, np.float32, order=1, cval=np.nan)
    left, right = (inside > 0.5).argmax(axis=0), len(x) - 1 - (inside[::-1] > 0.5).argmax(axis=0)
    # A line counts only if the scan shows both of its ends.
    beyond = np.clip([left - 2, right + 2], 0, len(x) - 1)
    whole = (np.take_along_axis(inside, beyond, 0) <= 0.5).all(axis=0) & (inside > 0.5).any(axis=0)
    if whole.mean() < 0.5:
        return np.zeros(3)
    terms, middles = points[[3, 1, 2], 0][:, whole].T, (x[left] + x[right])[whole] / 2
    weights = np.ones(len(middles))
    for _ in range(5):  # Reweighting discounts flaws in the mask.
        plane = np.linalg.lstsq(terms * weights[:, None], middles * weights)[0]
        weights = 1 / np.hypot(1, terms @ plane - middles)
    return plane


@cache
def _template_strip(flair: bool) -> Image:
    """The template's fluid on either side of its midline, less its mean across the strip."""
    grey, white = (in_box(*read_map(name))[np.abs(X) <= _HALF_STRIP] / 255 for name in ("gm", "wm"))
    # One tissue looks a little like fluid: on FLAIR it is the white matter.
    strip = 1 - grey - white + _TISSUE_SHARE * (white if flair else grey)
    return strip - strip.mean(axis=0)


def _local_correlation(fluid: Fluid) -> Image:
    """For each x, y and z: the correlation of the fluid around there with the template's."""
    share, expected = fluid.share, _template_strip(fluid.contrast == "flair")
    strips = sliding_window_view(
        share[np.abs(X) <= _MOST_SHIFT + _HALF_STRIP], len(expected), axis=0
    )

    def nearby(values: Image) -> Image:
        return ndi.gaussian_filter(values / len(expected), _WINDOW, axes=(-2, -1), truncate=3)

    squares = np.einsum("xyzk,xyzk->xyz", strips, strips) - strips.sum(axis=-1) ** 2 / len(expected)
    variances = (nearby(squares) + _FLAT) * (nearby((expected**2).sum(axis=0)) + _FLAT)
    return nearby(np.einsum("xyzk,kyz->xyz", strips, expected)) / np.sqrt(variances)
