"""Taking specks out of an automatic tumour outline, by their size and the evidence for them."""

import numpy as np

from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.evaluate.lesions import SPECK_MM3, volume_in_voxels
from napari_brainseg.core.evaluate.overlap import pieces_of

# A piece as large as a ball 8 mm wide needs no other evidence. Twice this lost true enhancement.
_EVIDENT_MM3 = 250.0
# In 45 gliomas, most pieces below these shares, and below this peak probability, were false.
_SHARE_OF_LARGEST, _SHARE_OF_LESION, _CERTAIN = 0.1, 0.02, 0.98


def without_specks(depth: Labels, enhancing: Image | None, spacing: Spacing) -> Labels:
    """Drop each small piece of a region, unless it is evidently real.

    A small metastasis stays because much of it enhances, and a nodule within oedema because its
    enhancement is certain.

    Parameters
    ----------
    depth : (M, N[, P]) ndarray of uint8
        How many of the nested regions (whole, core, enhancing) hold each voxel.
    enhancing : (M, N[, P]) ndarray, optional
        The probability of enhancing tumour.
    spacing : tuple of float
        The voxel size in mm.

    Returns
    -------
    (M, N[, P]) ndarray of uint8
        A dropped piece becomes part of the region around it.
    """
    depth, tumour = depth.copy(), depth > 0
    lesions = pieces_of(tumour)[0][tumour]
    lesion_sizes = np.bincount(lesions, minlength=1)[lesions]
    large = volume_in_voxels(_EVIDENT_MM3, depth.shape, spacing)
    least = max(volume_in_voxels(SPECK_MM3, depth.shape, spacing), 2)
    levels = depth[tumour]
    # The tumour's voxels that vouch for their piece. A kept piece vouches for the one around it.
    evident: Mask = np.zeros(len(levels), bool)
    if enhancing is not None:
        evident = (enhancing[tumour] > _CERTAIN) & (levels == 3)
    for level in range(int(levels.max(initial=0)), 0, -1):
        pieces = pieces_of(depth >= level)[0][tumour] if level > 1 else lesions
        sizes = np.bincount(pieces)[pieces]
        enough = _SHARE_OF_LESION * lesion_sizes if level > 1 else _SHARE_OF_LARGEST * sizes.max()
        vouched = (np.bincount(pieces, evident) > 0)[pieces]
        evident = vouched | (sizes >= np.minimum(enough, large))
        evident &= (sizes >= least) & (pieces > 0)
        levels[(pieces > 0) & ~evident] = level - 1
    depth[tumour] = levels
    return depth
