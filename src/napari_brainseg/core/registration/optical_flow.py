"""The smooth deformation between two volumes on one grid, by Lucas and Kanade's method.

A flow is a (3, M, N, P) array in voxels. The tissue that is at ``x`` halfway between the volumes is
at ``x - flow / 2`` in the first and at ``x + flow / 2`` in the second.
"""

from itertools import combinations_with_replacement

import numpy as np

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.sampling import sample_linear

_DAMPING = 0.1  # of a typical window's squared gradient
_LONGEST_STEP = 1.0  # voxels
_SMOOTHING = 0.3  # the sigma of the flow's blur after each step, in voxels


def warp_halfway(images: Image, flow: Image) -> Image:
    """Move both of the (2, C, M, N, P) images halfway towards each other."""
    points, half = np.indices(flow.shape[1:], np.float32), flow / 2
    return np.array(
        [sample_linear(images[0], points - half), sample_linear(images[1], points + half)]
    )


def flow_between(images: Image, inside: Mask, window: float, steps: int) -> Image:
    """The flow that matches (2, C, M, N, P) images `inside` a mask. They must be on one scale.

    It is about constant over a Gaussian `window` of so many voxels.
    """
    flow = np.zeros((3, *inside.shape), np.float32)
    for step in range(steps):
        announce("Following the tissue")
        update = _local_shifts(warp_halfway(images, flow) if step else images, inside, window)
        for axis, old in enumerate(flow):
            old[:] = gaussian(old + resample(update[..., axis], old.shape), _SMOOTHING, (1, 1, 1))
    return flow


def _local_shifts(images: Image, inside: Mask, window: float) -> Image:
    """The least-squares shift in a window around every other voxel, as (M/2, N/2, P/2, 3)."""
    difference, gradient = images[1] - images[0], np.gradient(images.mean(axis=0), axis=(1, 2, 3))
    # A difference that no small shift could explain is new tissue, and gets a low weight.
    squares = np.square(difference).sum(axis=0)
    steepness = sum(np.square(each).sum(axis=0) for each in gradient)
    noise = np.median(squares[inside]) + 1e-6 if inside.any() else 1
    weights = inside / (4 * np.float32(noise) + squares + 0.25 * steepness)
    shape = [(size + 1) // 2 for size in inside.shape]

    def summed(one: Image, other: Image) -> Image:
        products = np.einsum("c...,c...->...", one, other) * weights
        return gaussian(resample(products, shape), window / 2, (1, 1, 1))

    normal = np.empty((*shape, 3, 3))
    for i, j in combinations_with_replacement(range(3), 2):
        normal[..., i, j] = normal[..., j, i] = summed(gradient[i], gradient[j])
    rhs = np.stack([summed(each, difference) for each in gradient], axis=-1)
    trace = np.trace(normal, axis1=-2, axis2=-1)
    normal += np.eye(3) * (_DAMPING * trace.mean() / 3 + 1e-12)
    return -np.linalg.solve(normal, rhs[..., None])[..., 0].clip(-_LONGEST_STEP, _LONGEST_STEP)
