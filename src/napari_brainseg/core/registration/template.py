"""The ICBM152 2009a symmetric template (Fonov et al. 2011).

``atlas/build_template.py`` makes the 2 mm file from the 1 mm maps that nilearn ships.
"""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from isal import igzip
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Spacing
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.core.registration.pyramid import coarse_shape
from napari_brainseg.core.registration.transforms import rescaling, voxel_size

FILE = Path(__file__).with_name("template.npz")
# The file holds the midline and the right half, in so many whole steps to a share of 1 or a mm.
STEPS = {"grey": 2**13, "white": 2**13, "brain": 2**13, "depth": 240}
_WARPING_MM = 2.5  # the voxel size at which a map is interpolated obliquely


@dataclass(frozen=True, eq=False)
class Template:
    """An average brain at about 2 mm, with axes to the right, front and top.

    Attributes
    ----------
    maps : dict of str to ndarray
        ``brain``, ``grey``, ``white`` and ``csf`` are shares of each voxel, and ``depth`` is
        the distance in mm below the brain's surface, negative outside.
    affine : (4, 4) ndarray
        Voxel index to template mm.
    """

    maps: dict[str, Image]
    affine: Image

    @property
    def spacing(self) -> Spacing:
        return tuple(np.diag(self.affine)[:3].tolist())

    def warped(self, name: str, to_template: Image, shape: tuple[int, ...]) -> Image:
        """A map on a grid of `shape`, whose voxel indices `to_template` takes to template mm."""
        # Interpolating along the axes is far cheaper than doing so obliquely, so a fine grid is
        # reached by way of one as coarse as the template.
        coarse = coarse_shape(shape, voxel_size(to_template), _WARPING_MM)
        matrix = np.linalg.solve(self.affine, to_template @ rescaling(shape, coarse))
        source = self.maps[name]
        moved = ndi.affine_transform(source, matrix, 0, coarse, order=1, cval=source[0, 0, 0])
        return resample(moved, shape)


def read_map(name: str) -> tuple[Image, Image]:
    """The (197, 233, 189) map ``t1``, ``gm`` or ``wm`` at 1 mm, from 0 to 255, and its affine."""
    from nibabel import Nifti1Image

    # Importing nilearn would take seconds.
    package = find_spec("nilearn")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("nilearn, which holds the brain template, is not installed.")
    folder = Path(package.origin).parent / "datasets" / "data"
    path = folder / f"mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz"
    image = Nifti1Image.from_bytes(igzip.decompress(path.read_bytes()))
    return np.asarray(image.dataobj), image.affine


@cache
def template() -> Template:
    """The template, read once."""
    with np.load(FILE) as stored:
        halves = {name: stored[name] / np.float32(steps) for name, steps in STEPS.items()}
        affine = stored["affine"]
    halves["csf"] = np.clip(halves["brain"] - halves["grey"] - halves["white"], 0, 1)
    maps = {name: np.concatenate([half[:0:-1], half]) for name, half in halves.items()}
    for each in maps.values():
        each.flags.writeable = False
    return Template(maps, affine)
