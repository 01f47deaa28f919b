"""Pictures of labels over their scan."""

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw
from skimage.segmentation import find_boundaries

from napari_brainseg.colours import label_colours
from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.grid import Grid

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


def _fullest(*stacks: NDArray[Any]) -> int:
    """The slice with the most labels in the first stack that has any, or else the middle one."""
    for stack in stacks:
        if (areas := np.count_nonzero(stack, axis=(1, 2))).any():
            ties = np.flatnonzero(areas == areas.max())
            return int(ties[len(ties) // 2])
    return len(stacks[0]) // 2


def _grey(picture: NDArray[Any]) -> NDArray[np.float32]:
    finite = picture[np.isfinite(picture)].astype(float)
    black, white = np.percentile(finite, [0, _WHITE_PERCENTILE]) if finite.size else (0, 1)
    scaled = np.nan_to_num((picture.astype(float) - black) / (white - black or 1))
    return (255 * np.clip(scaled, 0, 1)).astype(np.float32)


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
    at = _fullest(*stacks)
    extent = np.multiply(images.shape[1:], pixel)
    height, width = np.maximum(np.rint(size * extent / extent.max()), 1).astype(int).tolist()

    def scaled(picture: NDArray[Any], how: Image.Resampling) -> NDArray[Any]:
        return np.asarray(Image.fromarray(picture).resize((width, height), how))

    grey = scaled(_grey(images[at]), Image.Resampling.BILINEAR)
    *true, drawn = (scaled(each[at].astype(np.int32), Image.Resampling.NEAREST) for each in stacks)
    rgb = np.stack([grey] * 3, axis=-1)
    opacity = np.where(find_boundaries(drawn, mode="inner"), 1, _FILL_OPACITY)
    if kind in _FILLED_ONLY:
        opacity[:] = _FILLED_ONLY_OPACITY
    for value, colour in label_colours(kind, values_in(drawn)).items():
        here = drawn == value
        rgb[here] += opacity[here, None] * (ImageColor.getrgb(colour) - rgb[here])
    for outline in true:
        rgb[find_boundaries(outline != 0, mode="outer")] = 255

    picture = Image.fromarray(rgb.round().astype(np.uint8))
    if grid.oriented and not grid.slice_shape:
        pen = ImageDraw.Draw(picture)
        for side, x, anchor in (("R", 3, "lt"), ("L", width - 3, "rt")):
            pen.text((x, 3), side, "white", anchor=anchor, font_size=max(size // 24, 10))
    file = BytesIO()
    picture.save(file, "PNG", compress_level=3)
    return file.getvalue()
