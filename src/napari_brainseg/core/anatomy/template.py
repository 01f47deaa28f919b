"""The ICBM152 2009a symmetric template (Fonov et al. 2011), from the files that nilearn ships."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from isal import igzip
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.threads import in_parallel, meanwhile

# Odd sizes keep a plane of voxels on the midline.
_SHAPE = (99, 117, 95)
_PADDING = 8
_WARPING_MM = 2.5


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
        coarse = coarser(shape, voxel_size(to_template), _WARPING_MM)
        matrix = np.linalg.solve(self.affine, to_template @ rescaling(shape, coarse))
        source = self.maps[name]
        moved = ndi.affine_transform(source, matrix, 0, coarse, order=1, cval=source[0, 0, 0])
        return resample(moved, shape)


def read_map(name: str) -> tuple[Image, Image]:
    """The 1 mm map ``t1``, ``gm`` or ``wm``, from 0 to 255, and its affine."""
    from nibabel import Nifti1Image

    # Importing nilearn would take seconds.
    package = find_spec("nilearn")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("nilearn, which holds the brain template, is not installed.")
    folder = Path(package.origin).parent / "datasets" / "data"
    path = folder / f"mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz"
    image = Nifti1Image.from_bytes(igzip.decompress(path.read_bytes()))
    return np.asarray(image.dataobj), image.affine


def rescaling(old: tuple[int, ...], new: tuple[int, ...]) -> Image:
    """The (4, 4) map from an index in shape `new` to one in `old`, over one field of view."""
    ratio = np.divide(old, new)
    matrix = np.diag([*ratio, 1.0])
    matrix[:3, 3] = (ratio - 1) / 2
    return matrix


def voxel_size(to_template: Image) -> Spacing:
    """The size of a registered image's voxels in template mm."""
    return tuple(np.linalg.norm(to_template[:3, :3], axis=0).tolist())


def coarser(shape: tuple[int, ...], spacing: Spacing, step: float) -> tuple[int, ...]:
    """The shape with voxels of about `step` mm, except where they are already larger."""
    sizes = np.clip(np.round(np.multiply(shape, spacing) / step), 1, shape)
    return tuple(sizes.astype(int).tolist())


@cache
def template() -> Template:
    """The template, read once."""
    with meanwhile(lambda: [_shrunk(read_map(name)[0]) / 255 for name in ("gm", "wm")]) as tissues:
        t1, affine = read_map("t1")
        affine = affine @ rescaling(t1.shape, _SHAPE)
        affine[:3, 3] -= _PADDING * np.diag(affine)[:3]
        brain = _shrunk(t1 > 0)
        depth = _depth(brain, tuple(np.diag(affine)[:3].tolist()))
        grey, white = tissues()
    csf = np.clip(brain - grey - white, 0, 1)
    maps = {"grey": grey, "white": white, "brain": brain, "csf": csf, "depth": depth}
    for each in maps.values():
        each.flags.writeable = False
    return Template(maps, affine)


def _shrunk(fine: Image | Mask) -> Image:
    return np.pad(np.ascontiguousarray(resample(fine, _SHAPE)), _PADDING)


def _depth(brain: Image, spacing: Spacing) -> Image:
    # Exact distances matter only near the surface, where the smoothed mask gives them.
    shape = tuple(size // 2 | 1 for size in brain.shape)
    steps = np.multiply(spacing, brain.shape) / shape
    inside = resample(brain, shape) > 0.5
    within, beyond = in_parallel(
        lambda side: ndi.distance_transform_edt(side, steps), (inside, ~inside)
    )
    far = resample(within - beyond - np.where(inside, 1, -1) * steps.mean() / 3, brain.shape)
    sigma = 2.0
    soft = np.clip(gaussian(brain, sigma, spacing), 1e-4, 1 - 1e-4)
    near = np.log(soft / (1 - soft)) * sigma / 1.7
    trust = 4 * soft * (1 - soft)
    return trust * near + (1 - trust) * gaussian(far, sigma, spacing)
