"""Twofold enlargement by regression on the image's own patches (Simaiya's super rule tree)."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from napari_brainseg.core.arrays import Image, Seed, Spacing
from napari_brainseg.core.ndimage.resampling import in_plane_axes
from napari_brainseg.core.ndimage.smoothing import along_axes, resample
from napari_brainseg.core.progress import announce

_PATCH = 5
_MOST_EXAMPLES = 10_000
_TREE_DEPTH = 4
_LEAST_LEAF = 200
_BACK_PROJECTIONS = 5


def super_resolve(image: Image, *, spacing: Spacing, rng: Seed = 0) -> Image:
    """Double the resolution of each slice.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
        Finite.
    spacing : tuple of float
        Voxel size. Its two finest axes are the slice's.
    rng : int or Generator
        Chooses the patches to learn from.

    Returns
    -------
    enlarged : ndarray of float32
        Twice as large along both in-plane axes. Its block means are the input.
    """
    axes = in_plane_axes(spacing)
    slices = np.moveaxis(np.asarray(image, dtype=np.float32), axes, (-2, -1))
    stack = slices.reshape(-1, *slices.shape[-2:])
    enlarged = RuleTree.learn(stack, rng).enlarge(stack)
    return np.moveaxis(enlarged.reshape(*slices.shape[:-2], *enlarged.shape[1:]), (-2, -1), axes)


@dataclass(frozen=True, eq=False)
class RuleTree:
    """A regression tree whose leaves each predict, linearly, what cubic enlargement misses.

    `rules` has a row of patch weights for each node, and `scale` is the training images' range.
    """

    tree: Any
    rules: Image
    scale: float

    @classmethod
    def learn(cls, stack: Image, rng: Seed) -> "RuleTree":
        """Learn from halving and restoring a (slices, M, N) stack."""
        from sklearn.linear_model import ridge_regression
        from sklearn.tree import DecisionTreeRegressor

        announce("Learning to super-resolve")
        generator, scale = np.random.default_rng(rng), float(np.ptp(stack)) or 1.0
        sharp = np.pad(stack / scale, [(0, 0), *((0, n % 2) for n in stack.shape[1:])], "edge")
        blurred = _cubic(_halved(sharp))
        chosen = generator.choice(sharp.size, min(sharp.size, _MOST_EXAMPLES), replace=False)
        places = np.unravel_index(chosen, sharp.shape)
        patches, missing = _centred(_patches(blurred)[places]), sharp[places] - blurred[places]
        tree = DecisionTreeRegressor(
            max_depth=_TREE_DEPTH, min_samples_leaf=_LEAST_LEAF, random_state=0
        )
        leaves = tree.fit(patches, missing).apply(patches)
        rules = np.zeros((tree.tree_.node_count, _PATCH**2), np.float32)
        for leaf in np.unique(leaves):
            rules[leaf] = ridge_regression(patches[leaves == leaf], missing[leaves == leaf], 1.0)
        return cls(tree, rules, scale)

    def enlarge(self, stack: Image) -> Image:
        """Enlarge a (slices, M, N) stack twofold."""
        out = _cubic(stack)
        for plane, windows in zip(out, _patches(out), strict=True):
            announce("Super-resolving")
            patches = _centred(windows)
            rules = self.rules[self.tree.apply(patches / self.scale, check_input=False)]
            plane += np.einsum("ij,ij->i", patches, rules).reshape(plane.shape)
        # Without this the result can be further from the truth than plain cubic is.
        for _ in range(_BACK_PROJECTIONS):
            out += _cubic(stack - _halved(out))
        return out


def _halved(stack: Image) -> Image:
    return resample(stack, (len(stack), stack.shape[1] // 2, stack.shape[2] // 2))


def _cubic(stack: Image) -> Image:
    return along_axes(stack, [None, *map(_cubic_matrix, stack.shape[1:])])


@lru_cache(maxsize=32)
def _cubic_matrix(size: int) -> Image:
    weights = scipy.ndimage.zoom(np.eye(size), (2, 1), order=3, mode="reflect", grid_mode=True)
    # Zeros are skipped, and subnormal numbers are slow.
    return np.where(np.abs(weights) < 1e-8, 0, weights).astype(np.float32)


def _patches(stack: Image) -> Image:
    padded = np.pad(stack, [(0, 0), *[(_PATCH // 2,) * 2] * 2], "symmetric")
    return sliding_window_view(padded, (_PATCH, _PATCH), axis=(1, 2))


def _centred(windows: Image) -> Image:
    patches = windows.reshape(-1, _PATCH**2)
    return patches - (patches @ np.full(_PATCH**2, _PATCH**-2, np.float32))[:, None]
