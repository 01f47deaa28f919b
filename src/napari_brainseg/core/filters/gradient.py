"""Deriche's gradient (1987), which smooths as it differentiates and so resists noise."""

from functools import lru_cache
from typing import Annotated

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Spacing
from napari_brainseg.core.ndimage.smoothing import along_axes
from napari_brainseg.core.options import Option

Alpha = Annotated[
    float, Option("The gradient's sharpness per mm. Lower smooths more.", least=0.1, most=10)
]

_KERNEL_REACH = 15  # in units of 1 / alpha


def deriche_gradient(image: Image, *, spacing: Spacing, alpha: Alpha = 1.0) -> Image:
    """The magnitude of the Deriche gradient.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
        Finite. Its edges are reflected.
    spacing : tuple of float
        Voxel size in mm.
    alpha : float
        The kernels decay as ``exp(-alpha * distance)``.

    Returns
    -------
    magnitude : (M, N[, P]) ndarray of float32
        In units of intensity per mm.

    Examples
    --------
    >>> import numpy as np
    >>> ramp = np.tile(3.0 * np.arange(40), (5, 1))
    >>> round(float(bs.regions.deriche_gradient(ramp, spacing=(2, 2))[2, 20]), 1)
    1.5
    """
    pairs = [_matrices(size, step, alpha) for size, step in zip(image.shape, spacing, strict=True)]
    total = np.zeros_like(image, dtype=np.float32)
    for axis in range(image.ndim):
        slope = along_axes(image, [pair[other == axis] for other, pair in enumerate(pairs)])
        total += np.square(slope, out=slope)
    return np.sqrt(total, out=total)


@lru_cache(maxsize=32)
def _matrices(size: int, step: float, alpha: float) -> tuple[Image, Image]:
    """Smoothing, which keeps a constant, and differentiation, which gives 1 on a unit ramp."""
    reach = max(round(_KERNEL_REACH / (alpha * step)), 1)
    x = np.arange(-reach, reach + 1) * step
    decay = np.exp(-alpha * np.abs(x))
    smooth, derivative = (1 + alpha * np.abs(x)) * decay, -x * decay
    identity = np.eye(size, dtype=np.float32)
    return (
        ndi.convolve1d(identity, smooth / smooth.sum(), axis=0),
        ndi.convolve1d(identity, derivative / np.sum(-x * derivative), axis=0),
    )
