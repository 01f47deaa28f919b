"""Pictures of labels over their scan."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw
from skimage.segmentation import find_boundaries

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.grid import Grid
from napari_brainseg.render.colours import label_colours

_FILL_OPACITY = 0.35
# Clusters cover the whole head, where outlines would hide everything.
_FILLED_ONLY, _FILLED_ONLY_OPACITY = ("clusters", "tissue"), 0.6
_WHITE_PERCENTILE = 99.7


def _slices(array: NDArray[Any], grid: Grid) -> tuple[NDArray[Any], list[float]]:
    """An array as a stack of pictures, axial if that is known, and their pixel size."""
    turned, spacing = grid.to_core(array), list(grid.core_spacing)
    if turned.ndim == 2:
        return turned[None], spacing
    if grid.oriented:
        # As radiologists view it: the front at the top, and the patient's right on the left.
        return turned.T[:, ::-1, ::-1], spacing[1::-1]
    across = int(np.argmax(spacing))
    return np.moveaxis(turned, across, 0), spacing[:across] + spacing[across + 1 :]


def fullest_slice(*stacks: NDArray[Any]) -> int:
    """The slice with the most labels in the first stack that has any, or else the middle one."""
    for stack in stacks:
        if (areas := np.count_nonzero(stack, axis=(1, 2))).any():
            ties = np.flatnonzero(areas == areas.max())
            return int(ties[len(ties) // 2])
    return len(stacks[0]) // 2


def grey_range(image: NDArray[Any]) -> tuple[float, float]:
    """The values to show as black and as white."""
    finite = image[np.isfinite(image)].astype(float)
    black, white = np.percentile(finite, [0, _WHITE_PERCENTILE]) if finite.size else (0, 1)
    return float(black), float(white)


def _scaled(picture: NDArray[Any], extent: NDArray[Any], size: int) -> NDArray[Any]:
    """A picture with square pixels. Whole numbers are labels, and are not blended."""
    height, width = np.maximum(np.rint(size * extent / extent.max()), 1).astype(int).tolist()
    if picture.dtype.kind == "f":
        resized = Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR)
    else:
        labels = Image.fromarray(picture.astype(np.int32))
        resized = labels.resize((width, height), Image.Resampling.NEAREST)
    return np.asarray(resized)


def painted(
    image: NDArray[Any],
    labels: Labels,
    extent: NDArray[Any],
    size: int,
    colours: Mapping[int, str],
    fill: float,
    grey: tuple[float, float],
    *,
    outlined: bool = True,
) -> NDArray[np.uint8]:
    """RGB pixels of a slice of this (height, width) `extent`, `size` along its longer side."""
    black, white = grey
    shade = np.nan_to_num((image.astype(float) - black) / (white - black or 1))
    shade = _scaled((255 * np.clip(shade, 0, 1)).astype(np.float32), extent, size)
    rgb, drawn = np.stack([shade] * 3, axis=-1), _scaled(labels, extent, size)
    opacity = np.where(find_boundaries(drawn, mode="inner") & outlined, 1, fill)
    for value in values_in(drawn):
        here = drawn == value
        rgb[here] += opacity[here, None] * (ImageColor.getrgb(colours[value]) - rgb[here])
    return rgb.round().astype(np.uint8)


def overlay_png(
    image: NDArray[Any],
    labels: Labels,
    grid: Grid,
    *,
    kind: str | None = None,
    size: int = 384,
    truth: Labels | None = None,
) -> bytes:
    """A PNG of the slice with the most labels.

    Parameters
    ----------
    image, labels : ndarray
        Both on `grid`.
    kind : str, optional
        Chooses the colours.
    size : int
        The picture's longer side in pixels. Its proportions are the head's own.
    truth : ndarray, optional
        Outlined in white. It then chooses the slice, so that pictures can be compared.
    """
    images, pixel = _slices(image, grid)
    stacks = [_slices(each, grid)[0] for each in (truth, labels) if each is not None]
    at = fullest_slice(*stacks)
    extent = np.multiply(images.shape[1:], pixel)
    *true, drawn = (each[at] for each in stacks)
    colours, outlined = label_colours(kind, values_in(drawn)), kind not in _FILLED_ONLY
    fill, grey = _FILL_OPACITY if outlined else _FILLED_ONLY_OPACITY, grey_range(images[at])
    rgb = painted(images[at], drawn, extent, size, colours, fill, grey, outlined=outlined)
    for outline in true:
        rgb[find_boundaries(_scaled(outline, extent, size) != 0, mode="outer")] = 255

    picture = Image.fromarray(rgb)
    if grid.oriented and not grid.slice_shape:
        pen = ImageDraw.Draw(picture)
        for side, x, anchor in (("R", 3, "lt"), ("L", picture.width - 3, "rt")):
            pen.text(
                (x, 3), grid.marked(side), "white", anchor=anchor, font_size=max(size // 24, 10)
            )
    file = BytesIO()
    picture.save(file, "PNG", compress_level=3)
    return file.getvalue()
