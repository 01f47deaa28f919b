"""Pictures of labels over their scan."""

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from skimage.segmentation import find_boundaries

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
    colours, outlined = (
        label_colours(kind, values_in(plane.cut(arrays[-1]))),
        kind not in _FILLED_ONLY,
    )
    opacity = _OUTLINED_OPACITY if outlined else _FILLED_OPACITY
    rgb = plane.draw(
        grid.to_core(image), arrays[-1], colours, size=size, opacity=opacity, outlined=outlined
    )
    if truth is not None:
        rgb[find_boundaries(plane.resized(plane.cut(arrays[0]), size) != 0, mode="outer")] = 255

    picture = Image.fromarray(rgb)
    if plane.upright:
        pen = ImageDraw.Draw(picture)
        for letter, x, anchor in zip(
            plane.sides, (3, picture.width - 3), ("lt", "rt"), strict=True
        ):
            pen.text((x, 3), letter, "white", anchor=anchor, font_size=max(size // 24, 10))
    file = BytesIO()
    picture.save(file, "PNG", compress_level=3)
    return file.getvalue()
