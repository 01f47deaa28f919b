"""Pictures of labels over their scan."""

from io import BytesIO
from typing import Any

import numpy as np
import skimage
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.grid import Grid
from napari_brainseg.render.colours import label_colours
from napari_brainseg.render.planes import Plane, largest_slice

# Clusters cover the whole head, where outlines would hide everything.
_FILLED_ONLY = ("clusters", "tissue")
_OUTLINED_OPACITY, _FILLED_OPACITY = 0.35, 0.6


def overlay_png(
    image: NDArray[Any],
    labels: Labels,
    grid: Grid,
    *,
    kind: str | None = None,
    size: int = 384,
    truth: Labels | None = None,
) -> bytes:
    """A PNG of the slice with the most labels: axial if that is known, or else the thickest.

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
    arrays = [grid.to_core(each) for each in (truth, labels) if each is not None]
    axis = 2 if grid.oriented or grid.slice_shape else int(np.argmax(grid.core_spacing))
    plane = Plane(grid, axis, largest_slice(axis, *arrays), grid.oriented)
    true = None if truth is None else arrays[0]
    rgb = overlay(plane, grid.to_core(image), arrays[-1], kind=kind, size=size, truth=true)
    file = BytesIO()
    Image.fromarray(rgb).save(file, "PNG", compress_level=3)
    return file.getvalue()


def overlay(
    plane: Plane,
    image: NDArray[Any],
    labels: Labels,
    *,
    size: int,
    kind: str | None = None,
    truth: Labels | None = None,
    window: tuple[float, float] | None = None,
) -> NDArray[np.uint8]:
    """The (rows, columns, 3) pixels of any plane, for arrays that have the core's axes."""
    colours, outlined = label_colours(kind, values_in(plane.cut(labels))), kind not in _FILLED_ONLY
    opacity = _OUTLINED_OPACITY if outlined else _FILLED_OPACITY
    rgb = plane.draw(
        image, labels, colours, size=size, opacity=opacity, outlined=outlined, window=window
    )
    if truth is not None:
        inside = plane.resized(plane.cut(truth), size) != 0
        rgb[skimage.segmentation.find_boundaries(inside, mode="outer")] = 255

    picture = Image.fromarray(rgb)
    if plane.upright:
        pen = ImageDraw.Draw(picture)
        for letter, x, anchor in zip(
            plane.sides, (3, picture.width - 3), ("lt", "rt"), strict=True
        ):
            pen.text((x, 3), letter, "white", anchor=anchor, font_size=max(size // 24, 10))
    return np.asarray(picture)
