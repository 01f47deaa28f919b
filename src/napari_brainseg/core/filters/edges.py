"""Deriche's gradient (1987), and the filters that flatten regions and sharpen their edges."""

from functools import lru_cache, partial
from typing import Annotated

import numpy as np
import scipy

from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.filters.normalise import intensity_range
from napari_brainseg.core.filters.windows import Padded, confined
from napari_brainseg.core.ndimage.smoothing import along_axes
from napari_brainseg.core.options import Option
from napari_brainseg.core.progress import announce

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
        scipy.ndimage.convolve1d(identity, smooth / smooth.sum(), axis=0),
        scipy.ndimage.convolve1d(identity, derivative / np.sum(-x * derivative), axis=0),
    )


def perona_malik(
    image: Image,
    *,
    spacing: Spacing,
    mask: Mask | None = None,
    kappa: Annotated[
        float,
        Option("The slope that counts as an edge, in intensity ranges per mm.", above=0, most=10),
    ] = 0.1,
    steps: Annotated[int, Option("The number of diffusion steps.", least=1, most=500)] = 10,
) -> Image:
    """Perona-Malik diffusion: smooths gentle slopes and stops at steep ones."""

    def apply(part: Image, spacing: Spacing) -> Image:
        edge = kappa * intensity_range(image, mask=mask)[1]
        part = part / edge
        for _ in range(steps):
            padded = Padded.of(part, (1,) * part.ndim)
            part = padded.mapped("Diffusing", partial(_diffused, padded, spacing))
        return part * edge

    return confined(image, spacing, mask, apply)


def _diffused(padded: Padded, spacing: Spacing, start: int, stop: int) -> Image:
    """One explicit step, on an image whose edge slope is 1. Reflection stops flux at the border."""
    flat, length = padded.flat, stop - start
    time_step = 1 / (4 * sum(step**-2 for step in spacing))
    out = flat[start:stop].copy()
    for stride, step in zip(padded.strides, map(float, spacing), strict=True):
        rise = flat[start : stop + stride] - flat[start - stride : stop]
        flux = np.square(rise)
        flux *= -(step**-2)
        np.exp(flux, out=flux)
        flux *= rise
        out += float(time_step / step**2) * (flux[stride:] - flux[:length])
    return out


def toboggan(
    image: Image, *, spacing: Spacing, mask: Mask | None = None, alpha: Alpha = 1.0
) -> Image:
    """Toboggan enhancement: each voxel slides down the gradient and takes the value at the foot."""

    def apply(part: Image, spacing: Spacing) -> Image:
        return slide(part, deriche_gradient(part, spacing=spacing, alpha=alpha))

    return confined(image, spacing, mask, apply)


def slide(image: Image, height: Image) -> Image:
    """Give each voxel the value where its steepest descent through `height`, by faces, ends."""
    padded = Padded.of(height, (1,) * image.ndim)
    flat = padded.flat
    # A margin voxel is as high as the one beside it, so it is never stepped to.
    index_type: type = np.int32 if flat.size < 2**31 else np.int64
    targets: Labels = np.arange(flat.size, dtype=index_type)
    for start, stop in padded.runs("Tobogganing"):
        lowest, step = flat[start:stop], np.zeros(stop - start, targets.dtype)
        for shift in (sign * stride for stride in padded.strides for sign in (-1, 1)):
            neighbour = flat[start + shift : stop + shift]
            step += (neighbour < lowest) * (shift - step)
            lowest = np.minimum(lowest, neighbour)
        targets[start:stop] += step
    while not np.array_equal(further := targets.take(targets), targets):
        announce("Tobogganing")
        targets = further
    return padded.cropped(Padded.of(image, padded.margins).flat.take(targets))
