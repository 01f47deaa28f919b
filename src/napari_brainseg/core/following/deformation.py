"""The smooth deformation between two visits, as a lesion grows and pushes tissue aside.

A flow is a (3, M, N, P) array in voxels. The tissue that is at ``x`` halfway between the visits is
at ``x - flow / 2`` in the first and at ``x + flow / 2`` in the second.
"""

from itertools import combinations_with_replacement

import numpy as np

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.following.sampling import linear
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.progress import announce

_DAMPING = 0.1  # of a typical window's squared slope
_LONGEST_STEP = 1.0  # voxels
_STIFFNESS = 0.3  # the blur of the flow after each step, in voxels


def warped(images: Image, flow: Image) -> Image:
    """Both visits' (2, C, M, N, P) images, halfway between them."""
    images = np.ascontiguousarray(images)
    points, half = np.indices(flow.shape[1:], np.float32).reshape(3, -1), flow.reshape(3, -1) / 2
    both = [linear(images[0], points - half), linear(images[1], points + half)]
    return np.reshape(both, images.shape)


def flow_between(images: Image, inside: Mask, window: float, steps: int) -> Image:
    """The flow that matches (2, C, M, N, P) images `inside` a mask. They must be on one scale.

    It is about constant over a Gaussian `window` of so many voxels.
    """
    flow = np.zeros((3, *inside.shape), np.float32)
    for step in range(steps):
        flow = _improved(flow, warped(images, flow) if step else images, inside, window)
    return flow


def _improved(flow: Image, images: Image, inside: Mask, window: float) -> Image:
    """One step of Lucas and Kanade's method: a least-squares shift in a window at each place."""
    announce("Following the tissue")
    difference, slopes = images[1] - images[0], np.gradient(images.mean(axis=0), axis=(1, 2, 3))
    # A difference that no small shift could explain is new tissue, and gets a low weight.
    squares = np.square(difference).sum(axis=0)
    steepness = sum(np.square(each).sum(axis=0) for each in slopes)
    noise = np.median(squares[inside]) + 1e-6 if inside.any() else 1
    weights = inside / (4 * np.float32(noise) + squares + 0.25 * steepness)
    # The windows are wide, so every other voxel is enough.
    shape = [(size + 1) // 2 for size in inside.shape]

    def summed(one: Image, other: Image) -> Image:
        products = np.einsum("c...,c...->...", one, other) * weights
        return gaussian(resample(products, shape), window / 2, (1, 1, 1))

    normal = np.empty((*shape, 3, 3))
    for row, column in combinations_with_replacement(range(3), 2):
        normal[..., row, column] = normal[..., column, row] = summed(slopes[row], slopes[column])
    pull = np.stack([summed(each, difference) for each in slopes], axis=-1)
    trace = np.trace(normal, axis1=-2, axis2=-1)
    normal += np.eye(3) * (_DAMPING * trace.mean() / 3 + 1e-12)
    steps = -np.linalg.solve(normal, pull[..., None])[..., 0].clip(-_LONGEST_STEP, _LONGEST_STEP)
    return np.array(
        [
            gaussian(old + resample(steps[..., axis], old.shape), _STIFFNESS, (1, 1, 1))
            for axis, old in enumerate(flow)
        ]
    )
