"""A mask's connected pieces, found from its runs of voxels along the last axis.

A tumour has a few thousand runs, so this is many times faster than labelling every voxel.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Mask


def runs_of(mask: Mask) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The flat index at which each run starts, and that after its end. The border must be empty."""
    flat = mask.ravel()
    changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    return changes[::2], changes[1::2]


@dataclass(frozen=True, eq=False)
class RunComponents:
    """The pieces of a mask, from 0. Touching corners are enough, as in `pieces_of`.

    Attributes
    ----------
    starts, components : (runs,) ndarray of int
        Each run's first flat index, and its piece.
    sizes : (pieces,) ndarray of int
    """

    starts: NDArray[np.intp]
    components: NDArray[Any]
    sizes: NDArray[np.intp]

    @classmethod
    def of(cls, mask: Mask) -> "RunComponents":
        """The pieces of a C-ordered mask with an empty border."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        starts, stops = runs_of(mask)
        count = len(starts)
        rows = np.array(list(product((-1, 0, 1), repeat=mask.ndim - 1))) @ mask.strides[:-1]
        shifts = rows[rows > 0, None]
        # In each neighbouring row, the runs that a run touches follow one another.
        first = np.searchsorted(stops, starts + shifts).T.ravel()
        touched = np.searchsorted(starts, stops + shifts, "right").T.ravel() - first
        ends = np.concatenate([[0], touched.cumsum()])
        others = np.arange(ends[-1]) + np.repeat(first - ends[:-1], touched)
        indices = others.astype(np.int32), ends[:: len(shifts)].astype(np.int32)
        links = csr_array((np.ones(len(others)), *indices), shape=(count, count))
        components = connected_components(links, directed=False)[1]
        return cls(starts, components, np.bincount(components, stops - starts).astype(np.intp))

    def at(self, voxels: NDArray[np.intp]) -> NDArray[Any]:
        """The piece of each of these flat indices, which lie in the mask."""
        return self.components[np.searchsorted(self.starts, voxels, "right") - 1]

    def split(self, voxels: NDArray[np.intp], wanted: NDArray[Any]) -> list[NDArray[np.intp]]:
        """Those of the flat indices that lie in each `wanted` piece."""
        if len(self.sizes) == 1:
            return [voxels] * len(wanted)
        components = self.at(voxels)
        order = np.argsort(components, kind="stable")
        ends = np.searchsorted(components[order], np.stack([wanted, wanted + 1], axis=1))
        return [voxels[order[begin:end]] for begin, end in ends]
