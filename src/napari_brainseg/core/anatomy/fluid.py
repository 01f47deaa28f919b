"""The fluid in the middle of a head, upright at 1 mm: it shows the ventricles and the midline."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.atlas import STRUCTURES, structures_at
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.morphology import dilate

# The box that holds the lateral ventricles, in template mm.
X, Y, Z = (np.arange(*ends, dtype=np.float32) for ends in ((-48, 49), (-88, 57), (-28, 49)))
SHAPE = (len(X), len(Y), len(Z))
BOX_TO_TEMPLATE = np.array([[1, 0, 0, X[0]], [0, 1, 0, Y[0]], [0, 0, 1, Z[0]], [0, 0, 0, 1.0]])
MM = (1.0, 1.0, 1.0)
# In order of how clearly they show fluid, with the sign that makes it bright.
_SIGNS = {"t1": -1, "flair": -1, "t2": 1, "t1ce": -1, "pd": 1}
_NEAR_MM = 4.0  # Pure fluid is sought this near the atlas's ventricles,
_PURE_PERCENTILE = 97  # at this percentile of brightness.


@dataclass(frozen=True, eq=False)
class Fluid:
    """Two arrays over the box of `X`, `Y` and `Z`.

    Attributes
    ----------
    share : ndarray
        From 0 for tissue or a lesion to 1 for pure fluid.
    seen : ndarray of bool
        Where the scan has voxels.
    contrast : str
        The image that it was taken from.
    """

    share: Image
    seen: Mask
    contrast: str


def usual_ventricles() -> Mask:
    """The atlas's lateral ventricles, as a mask of shape `SHAPE` with 1 mm voxels."""
    return structures_at(*np.ix_(X, Y, Z)) == STRUCTURES.index("lateral ventricle") + 1


def in_box(image: Image | Mask, to_template: Image, *, order: int = 1) -> Image:
    """An image over the box, with NaN where it has no voxels."""
    matrix = np.linalg.solve(to_template, BOX_TO_TEMPLATE)
    return ndi.affine_transform(image, matrix, 0, SHAPE, np.float32, order, cval=np.nan)


def _share_of_fluid(bright: Image, usable: Mask) -> Image:
    """Scale an image over the box, in which fluid is `bright`, between tissue and pure fluid."""
    near = usable & dilate(usual_ventricles(), _NEAR_MM, spacing=MM)
    if not near.any():
        return np.zeros(SHAPE, np.float32)
    tissue, pure = np.median(bright[usable][::7]), np.percentile(bright[near], _PURE_PERCENTILE)
    share = (bright - tissue) / (pure - tissue if pure > tissue else np.inf)
    return np.where(usable, np.clip(share, 0, 1), 0).astype(np.float32)


def fluid_of(head: Head, to_template: Image, lesions: Mask) -> Fluid:
    """The fluid of a volume whose voxel indices the (4, 4) `to_template` takes to template mm.

    The (M, N, P) `lesions` are left out, since necrosis and oedema look like fluid.
    """
    contrast = next(name for name in _SIGNS if name in head.images)
    bright = _SIGNS[contrast] * in_box(head.images[contrast], to_template)
    seen = np.isfinite(bright)
    usable = seen & (in_box(lesions, to_template, order=0) == 0)
    return Fluid(_share_of_fluid(bright, usable), seen, contrast)
