"""Labels that were drawn on a few slices only."""

import numpy as np

from napari_brainseg.core.arrays import Mask, Spacing
from napari_brainseg.core.ndimage.morphology import bounding_box

# Labels look sparse in slices up to this thick, above this area, and if this share of them has no
# label in an adjacent slice. Set by hand.
_THICKEST_MM, _LEAST_MM2, _ISOLATED_SHARE = 3.5, 150.0, 0.9


def drawn_slices(outlined: Mask) -> Mask:
    """The fewest whole slices of an (M, N, P) mask that hold all of it, in one plane on a tie."""
    voxels = np.array(np.nonzero(outlined))
    # On a tie the last axis wins, which is the axial one.
    covers = [[(axis, at) for at in np.unique(voxels[axis])] for axis in (2, 1, 0)]
    mixed: list[tuple[int, int]] = []
    while voxels.size and 2 * len(mixed) < min(map(len, covers)):
        counts = [np.bincount(each) for each in voxels]
        axis = max((2, 1, 0), key=lambda axis: counts[axis].max())
        mixed.append((axis, int(counts[axis].argmax())))
        voxels = voxels[:, voxels[axis] != mixed[-1][1]]
    annotated = np.zeros(outlined.shape, bool)
    for axis, at in min(covers, key=len) if voxels.size else min([*covers, mixed], key=len):
        annotated.swapaxes(0, axis)[at] = True
    return annotated


def looks_sparse(outlined: Mask, spacing: Spacing) -> bool:
    """Whether an (M, N, P) mask, with `spacing` in mm, is broad sheets that are one slice thick."""
    part = outlined[bounding_box(outlined, 0, spacing)]
    total = np.count_nonzero(part)
    for axis, step in enumerate(spacing):
        slices = part.swapaxes(0, axis)
        joined = np.count_nonzero(slices[1:] & slices[:-1])
        broad = total * np.prod(spacing) / step > _LEAST_MM2
        if step <= _THICKEST_MM and broad and joined < (1 - _ISOLATED_SHARE) * total / 2:
            return True
    return False
