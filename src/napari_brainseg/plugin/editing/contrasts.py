"""The images under an outline, shown as they were segmented."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.api.scan import Scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.files.names import SPELLING
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.layers.adding import LayerData, image_layer, refill
from napari_brainseg.layers.placement import coincide, keywords_of, placement_of, to_viewer
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.layers.windows import first_window
from napari_brainseg.plugin.default_layers import AID
from napari_brainseg.plugin.inputs import Sources

ALIGNED = "aligned"
_SAMPLES_ALONG = 48
_BACKGROUND = 0.15  # The share of the window below which a voxel is outside the head. Not tuned.


def contrast_title(role: str, layer: Any) -> str:
    return SPELLING[role] if role in CONTRASTS else layer.name


def aligned_layers(scan: Scan, sources: Sources) -> dict[str, LayerData]:
    """A layer for each source that reading moved or resampled."""
    lead = placement_of(scan.grid)
    # An image of unstated contrast may have been given a contrast's key.
    spare = (key for key in scan.images if key not in sources)
    moved = {}
    for role, layer in sources.items():
        image = scan.images.get(role if role in scan.images else next(spare, ""))
        if image is None or layer.multiscale or layer.rgb or layer.ndim > 3 or len(sources) == 1:
            continue
        in_place = coincide(placement_of(grid_of(layer)), lead)
        if not (
            in_place and np.array_equal(to_viewer(scan.grid, image), layer.data, equal_nan=True)
        ):
            moved[role] = image_layer(image, scan.grid, f"{layer.name} {ALIGNED}", **{AID: ALIGNED})
    return moved


def fit_onto(labels: Any, image: Any) -> bool:
    """Give a Labels layer the voxels of an image that it lies on, as a cropped one lacks some.

    False if it does not lie on them.
    """
    grid = grid_of(image)
    if coincide(placement_of(grid_of(labels)), placement_of(grid)):
        return True
    try:
        data = np.array(labels_on(labels, grid), labels.data.dtype, order="C")
    except InputError:
        return False
    if data.shape == labels.data.shape or data.ndim != labels.ndim:
        return data.ndim == labels.ndim
    keywords = keywords_of(grid) | {"metadata": {"grid": grid}}
    refill(labels, LayerData(data, keywords, "labels"))
    return True


def head_box(image: Any) -> NDArray[np.intp]:
    """The first and last corner of a box around all in an Image layer that is not black."""
    shape = np.array(image.data.shape[: image.ndim])
    strides = np.maximum(shape // _SAMPLES_ALONG, 1)
    some = np.asarray(image.data[tuple(slice(None, None, stride) for stride in strides)])
    black, white = image.contrast_limits
    lit = (
        (some > black + _BACKGROUND * (white - black))
        .reshape(*some.shape[: image.ndim], -1)
        .any(-1)
    )
    box = bounding_box(lit, 2, (1.0,) * lit.ndim)
    return np.minimum(np.transpose([(side.start, side.stop) for side in box]) * strides, shape)


def dragged_window(limits: tuple[float, float], right: float, down: float) -> tuple[float, float]:
    """Black and white after a drag. A step right doubles the width; one down darkens by it."""
    width, level = limits[1] - limits[0], (limits[0] + limits[1]) / 2
    level += down * width
    # OpenGL's single precision must still tell black from white.
    half = max(width * 2**right / 2, abs(level) * 1e-4)
    return level - half, level + half


def reset_window(image: Any, contrast: str | None) -> None:
    """Give an Image layer the window that it would first be shown in."""
    if isinstance(image.data, np.ndarray) and not image.rgb:
        image.contrast_limits = first_window(image.data, contrast)
    else:
        image.reset_contrast_limits()


def show_only(shown: Any, images: Iterable[Any]) -> None:
    """Setting a layer's visibility redraws it, so only what differs is set."""
    for image in sorted(images, key=lambda image: image is not shown):
        if image.visible != (image is shown):
            image.visible = image is shown
