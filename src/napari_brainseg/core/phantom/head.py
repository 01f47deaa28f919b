"""A whole head, as a scanner would show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.eulerangles import euler2mat
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels, Mask, Seed, Spacing
from napari_brainseg.core.head import CONTRASTS, Head
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.phantom import anatomy
from napari_brainseg.core.phantom.disease import (
    Tumour,
    grow_tumour,
    mobility,
    push_aside,
    scatter_lesions,
)
from napari_brainseg.core.phantom.materials import Material, brightness, random_field
from napari_brainseg.core.progress import announce
from napari_brainseg.core.threads import one_blas_thread

_FIELD_OF_VIEW_MM = (180, 220, 176)
_CENTRE_MM = (0, -13, 10)
# The template is larger than a typical brain.
_SCALE = 0.94
# Smooth fields are computed on a lattice this coarse, and interpolated.
_COARSE_MM = 4
# Each deformation's (width, size) in mm.
_HEAD_WARP_MM = (60, 1.3)
_LOBE_WARP_MM = (14, 1.0)
_BLUR_MM = 0.5


@dataclass(frozen=True, eq=False)
class GeneratedHead:
    """Images and their truths, with axes to the right, front and top.

    Attributes
    ----------
    images : dict of str to (M, N, P) ndarray of float32
    spacing : tuple of float
    affine : (4, 4) ndarray
        Voxel index to scanner mm.
    brain : (M, N, P) ndarray of bool
    tissue : (M, N, P) ndarray of uint8
        1 CSF, 2 grey and 3 white matter, as they would be without disease.
    tumour : (M, N, P) ndarray of uint8
        1 necrotic or non-enhancing core, 2 oedema, 3 enhancing.
    lesions : (M, N, P) ndarray of uint8
    """

    images: dict[str, Image]
    spacing: Spacing
    affine: NDArray[np.float64]
    brain: Mask
    tissue: Labels
    tumour: Labels
    lesions: Labels

    @property
    def head(self) -> Head:
        """The images as a pipeline takes them."""
        return Head(self.images, self.spacing, oriented=True)


@one_blas_thread()
def generate_head(
    *,
    spacing: float | Sequence[float] = 2.0,
    contrasts: Sequence[str] = ("flair", "t2", "t1ce", "t1"),
    tumours: Sequence[Tumour] = (Tumour(),),
    lesions: int = 0,
    noise: float = 0.03,
    bias: float = 0.15,
    tilt: Sequence[float] = (0, 0, 0),
    shift: Sequence[float] = (0, 0, 0),
    scalp: bool = True,
    rng: Seed = 0,
) -> GeneratedHead:
    """Generate a head from the ICBM152 template's anatomy, randomly deformed.

    Parameters
    ----------
    spacing : float or sequence of three
        The voxel size in mm. Thick slices average what lies within them.
    contrasts : sequence of str
        Any of ``flair``, ``t2``, ``t1ce``, ``t1`` and ``pd``.
    tumours : sequence of Tumour
        Empty for a head without one.
    lesions : int
        The number of white-matter lesions. Some may run together.
    noise : float
        The noise's standard deviation, as a share of the brighter of grey and white matter.
    bias : float
        The bias field's range over the brain: 0.2 runs from about 0.9 to 1.1.
    tilt : sequence of three floats
        Degrees about the right, front and top axes.
    shift : sequence of three floats
        In mm along those axes.
    scalp : bool
        False gives a head whose skull has been removed.
    rng : int or Generator
        One seed gives the same person at any spacing and in any contrasts.
    """
    announce("Generating a head")
    streams = np.random.default_rng(rng).spawn(3 + len(CONTRASTS))
    anatomy_rng, tumour_rng, lesion_rng, *noise_rngs = streams
    steps = np.broadcast_to(spacing, 3).astype(float)
    shape = tuple(np.rint(_FIELD_OF_VIEW_MM / steps).astype(int).tolist())
    # An odd number of layers to a thick slice leaves a middle one for the truth.
    layers = np.where(steps >= 2 * steps.min(), 3, 1)
    fine_shape, fine_steps = tuple(shape * layers), tuple(steps / layers)

    lattice, coarse_steps = _lattice(steps * shape, tilt, shift, anatomy_rng)
    coarse = anatomy.surfaces(lattice, coarse_steps)
    lattice += _warp(coarse.brain.shape, *_LOBE_WARP_MM, anatomy_rng) * mobility(-coarse.brain)
    heights = anatomy.HeadSurfaces(*(resample(each, fine_shape) for each in coarse))
    materials = anatomy.coverings(heights, random_field(fine_shape, fine_steps, 7, anatomy_rng))
    in_skull = heights.brain < anatomy.FLUID_MM
    depth = -heights.brain[in_skull]
    del heights
    points = np.stack([resample(axis, fine_shape)[in_skull] for axis in lattice])

    shares = anatomy.tissue_shares(push_aside(points, depth, tumours))
    tissue = shares[Material.CSF : Material.WHITE + 1].argmax(axis=0).astype(np.uint8) + 1
    tumour, lesion = np.zeros_like(tissue), np.zeros_like(tissue)
    scatter_lesions(shares, lesion, points, lesions, lesion_rng)
    for each in tumours:
        grow_tumour(shares, tumour, points, each, tumour_rng)
    in_brain = (depth > 0) | (tissue > Material.CSF)

    def truth(values: NDArray[Any]) -> NDArray[Any]:
        volume = np.zeros(fine_shape, dtype=values.dtype)
        volume[in_skull] = values * in_brain
        return np.ascontiguousarray(volume[tuple(slice(n // 2, None, n) for n in layers)])

    brain, images = truth(in_brain), {}
    for name in sorted(contrasts, key=CONTRASTS.index):
        announce("Generating a head")
        levels = brightness(name)
        clean = levels[materials]
        clean[in_skull] = levels[: len(shares)] @ shares
        clean = resample(gaussian(clean, _BLUR_MM, fine_steps), shape)
        sigma = noise * float(levels[[Material.GREY, Material.WHITE]].max())
        image = _scanned(clean, sigma, bias, noise_rngs[CONTRASTS.index(name)])
        images[name] = image if scalp else image * brain

    affine = np.diag([*steps, 1.0])
    affine[:3, 3] = _CENTRE_MM - (np.array(shape) - 1) / 2 * steps
    truths = truth(tissue), truth(tumour), truth(lesion * (tumour == 0))
    return GeneratedHead(images, tuple(steps.tolist()), affine, brain, *truths)


def _lattice(
    extent: Image, tilt: Sequence[float], shift: Sequence[float], rng: np.random.Generator
) -> tuple[Image, Spacing]:
    """The template position that each voxel of a coarse grid shows, and that grid's spacing."""
    shape = np.array(_FIELD_OF_VIEW_MM) // _COARSE_MM
    steps = extent / shape
    offsets = (np.indices(shape).T - (shape - 1) / 2) * steps - shift
    turn = euler2mat(*np.radians(tilt)[::-1])
    points = np.ascontiguousarray((offsets @ turn / _SCALE + _CENTRE_MM).T, dtype=np.float32)
    return points + _warp(shape, *_HEAD_WARP_MM, rng), tuple(steps)


def _warp(shape: Sequence[int], width: float, size: float, rng: np.random.Generator) -> Image:
    return size * np.stack([random_field(shape, (_COARSE_MM,) * 3, width, rng) for _ in shape])


def _scanned(clean: Image, sigma: float, bias: float, rng: np.random.Generator) -> Image:
    """Add a coil's uneven sensitivity and a magnitude image's noise."""
    across = np.ix_(*(np.linspace(-1, 1, size, dtype=np.float32) for size in clean.shape))
    slopes = rng.normal(size=3)
    slopes *= 0.6 * bias / np.linalg.norm(slopes)
    for position, slope in zip(across, slopes.tolist(), strict=True):
        clean *= np.exp(slope * position + rng.uniform(-0.4, 0.4) * bias * position**2)
    noise = rng.standard_normal(clean.shape, dtype=np.float32)
    noise *= sigma
    clean += noise
    # The imaginary part's noise is the same draw, moved: a second draw would double the time.
    return np.sqrt(np.square(clean) + np.square(np.roll(noise, noise.size // 3)))
