"""The head in a picture, without its frames and text, or why it shows no head."""

from dataclasses import dataclass

import numpy as np
import skimage
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.slice_view import lead_on_dark
from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.morphology import (
    closing,
    erode,
    fill_holes,
    largest_component,
    opening,
)
from napari_brainseg.core.ndimage.smoothing import gaussian, resample

# Lengths in this module are in pixels of a preview of this size, as the true size may be unknown.
PREVIEW_PIXELS = 200
PIXEL = (1.0, 1.0)
WHITE = 0.9
# Bars: how far out they lie, their least brightness, and their 10th percentile over their 90th.
_BAR_PLACE, _BAR_LEVEL, _BAR_EVENNESS = 0.4, 0.15, 0.93
_BORDER_PLACE, _BORDER_EVENNESS = 0.85, 0.7
_FOREGROUND = 0.25  # of the way from air to tissue
_LEAST_SMOOTH_VARIANCE = 0.3  # the share of the variance that is left after a blur
_FAINT, _LEAST_SOLID = 0.15, 0.1  # of the tissue's level; the share of the head that is brighter
# Each pair is the share of the outline that the frame cuts off, and the outline's solidity.
_NO_BACKGROUND, _NOT_ROUND = (0.7, 0.87), (0.42, 0.9)
_GREY_CORNER, _DARK_CORNER = 0.45, 0.25  # of the tissue's level, and of white
# Edge strength over the tissue's level. The folds and skull of real slices reach 0.12 or more.
_LEAST_EDGES, _LEAST_EDGES_IF_CUT, _CUT = 0.025, 0.08, 0.2


@dataclass(frozen=True, eq=False)
class HeadOutline:
    """The head on the slice's grid, the grey level of air, and what shows that it is no head."""

    inside: Mask
    air: float
    fault: str | None


def outline_of_head(head: Head) -> HeadOutline:
    """`head_outline` of the lead contrast, found once per head."""
    return head.remember("head outline", lambda: head_outline(lead_on_dark(head), head.spacing))


def check_is_head(head: Head) -> None:
    """Raise `InputError` if a picture is plainly no head."""
    if fault := outline_of_head(head).fault:
        raise InputError(
            f"The image does not look like a slice of a head: {fault}. Check that it is "
            "the right file, or give a brain mask."
        )


def head_outline(image: Image, spacing: Spacing) -> HeadOutline:
    """Find the largest solid object. Of `spacing`, only the pixels' proportions matter."""
    extent = np.multiply(image.shape, spacing)
    shape = np.maximum(np.rint(extent * PREVIEW_PIXELS / extent.max()), 4).astype(int)
    preview = resample(image - image.min(), shape.tolist())
    top = np.percentile(preview, 99) or preview.max() or 1
    preview = preview / top
    bars = _bars(preview)
    picture = ~ndi.binary_dilation(bars | _paper(preview))
    smooth = gaussian(preview, 0.7, PIXEL)
    values = smooth[picture] if picture.any() else smooth.ravel()
    air = float(np.percentile(values, 5))
    middle = smooth[tuple(slice(size // 4, -size // 4) for size in smooth.shape)]
    tissue = max(_bright_median(values), min(_bright_median(middle), 2 * _bright_median(values)))
    # Some scanners amplify the noise towards the corners.
    noise = min(1.3 * _corners(smooth * picture)[1], 0.5 * tissue)
    solid = picture & (smooth > max(air + _FOREGROUND * (tissue - air), noise))
    filled = fill_holes(closing(np.pad(solid, 4), 2, PIXEL))
    inside = largest_component(opening(filled, 5, PIXEL))[4:-4, 4:-4]
    return HeadOutline(
        inside=resample(inside, image.shape) > 0.5,
        air=float(air * top + image.min()),
        fault=_fault(preview, tissue, inside, bars),
    )


def _bars(preview: Image) -> Mask:
    """Uniform stripes that run along a whole side of the picture."""
    bars = np.zeros(preview.shape, bool)
    for lines, marked in ((preview, bars), (preview.T, bars.T)):
        low, high = np.percentile(lines, (10, 90), axis=1)
        outwards = np.abs(np.linspace(-1, 1, len(lines)))
        # Away from the very edge, a line through a tightly cropped brain is fairly uniform too.
        evenness = np.where(outwards > _BORDER_PLACE, _BORDER_EVENNESS, _BAR_EVENNESS)
        marked[(outwards > _BAR_PLACE) & (low > _BAR_LEVEL) & (low > evenness * high)] = True
    return bars


def _paper(preview: Image) -> Mask:
    """The white background of a head that was cut out for print."""
    white, _ = ndi.label(preview > WHITE)
    corners = white[[1, 1, -2, -2], [1, -2, 1, -2]]
    return np.isin(white, corners[corners > 0]) & (np.count_nonzero(corners) >= 3)


def _fault(preview: Image, tissue: float, inside: Mask, bars: Mask) -> str | None:
    """Why this is no head. The tests are lenient, as real slices are often cropped or framed."""
    if not inside.any():
        return "it holds no solid object"
    if gaussian(preview, 2, PIXEL).var() < _LEAST_SMOOTH_VARIANCE * preview.var():
        return "it holds only noise or fine texture"
    if opening(inside & (preview > _FAINT * tissue), 3, PIXEL).sum() < _LEAST_SOLID * inside.sum():
        return "it holds only thin lines"
    edge = inside & ~ndi.binary_erosion(inside)
    cut_off = np.mean(~ndi.binary_erosion(~bars, iterations=3)[edge])
    solidity = inside.sum() / skimage.morphology.convex_hull_image(inside).sum()
    corner = _corners(preview)[1]
    grey = max(_GREY_CORNER * tissue, _DARK_CORNER) < corner < WHITE
    if grey and (cut_off > _NO_BACKGROUND[0] or solidity < _NO_BACKGROUND[1]):
        return "it has no dark background"
    if cut_off > _NOT_ROUND[0] and solidity < _NOT_ROUND[1]:
        return "it holds no rounded object"
    edges = np.abs(gaussian(preview, 1.5, PIXEL) - gaussian(preview, 4, PIXEL))
    within = edges[erode(inside, 10, PIXEL)]
    least = _LEAST_EDGES_IF_CUT if cut_off > _CUT else _LEAST_EDGES
    if within.size and np.percentile(within, 97) < least * tissue:
        return "it has no inner structure"
    return None


def _corners(preview: Image) -> list[float]:
    """The grey levels of the four corners, darkest first."""
    ends = (slice(None, PREVIEW_PIXELS // 12), slice(-PREVIEW_PIXELS // 12, None))
    return sorted(float(np.median(preview[rows, columns])) for rows in ends for columns in ends)


def _bright_median(values: Image) -> float:
    return float(np.median(values[values >= min(values.mean(), values.max())]))
