"""One slice of a layer, as a layer that lies where the slice does."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_brainseg.layers.placement import TRANSFORM_KEYS, matrix_of
from napari_brainseg.layers.reading import grid_of


def one_slice(layer: Any, axis: int, index: int) -> Any:
    """Cut a slice out of a 3D Image or Labels layer. The result is in no viewer.

    Parameters
    ----------
    layer : napari.layers.Image or napari.layers.Labels
    axis, index : int
        The slice is ``layer.data.take([index], axis)``, so it keeps three axes.
    """
    grid = grid_of(layer)
    data = layer.data[0] if layer.multiscale else layer.data
    data = np.array(data[(*[slice(None)] * axis, slice(index, index + 1))])
    step = np.eye(4)
    step[axis, 3] = index
    placement = dict(grid.placement or {})
    corner = (matrix_of({**placement, "affine": None}) @ step)[:3, 3]
    placement |= {"shape": data.shape[:3], "translate": tuple(corner)}
    grid = replace(
        grid,
        shape=data.shape[:3],
        affine=grid.affine @ step,
        source=None,
        placement=placement,
        stored=None,
    )
    colour = {"rgb": layer.rgb} if hasattr(layer, "rgb") else {}
    return type(layer)(
        data,
        name=layer.name,
        metadata={**layer.metadata, "grid": grid},
        **{key: placement[key] for key in TRANSFORM_KEYS},
        **colour,
    )
