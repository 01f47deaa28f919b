"""Each filter against the fastest of SciPy, scikit-image and SimpleITK that offers it."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage as ndi
from skimage import filters, restoration, transform

from benchmarks.harness import Table, main, peak_mb, timed
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.core.filters.edges import deriche_gradient
from napari_brainseg.core.filters.noise import noise_level
from napari_brainseg.core.filters.normalise import intensity_range, rescale, zscore
from napari_brainseg.core.filters.super_resolve import super_resolve
from napari_brainseg.core.ndimage.resampling import resample_to
from napari_brainseg.core.phantom.head import generate_head

Calls = dict[str, Callable[[], np.ndarray]]


def _itk(function: Callable[..., Any], image: np.ndarray, *arguments: Any) -> Callable[[], Any]:
    """The conversion to SimpleITK's own type is not timed."""
    converted = sitk.GetImageFromArray(image)
    return lambda: sitk.GetArrayFromImage(function(converted, *arguments))


def _itk_resize(image: sitk.Image, shape: tuple[int, ...]) -> sitk.Image:
    steps = np.divide(image.GetSize(), shape[::-1])
    return sitk.Resample(
        image,
        size=shape[::-1],
        outputOrigin=((steps - 1) / 2).tolist(),
        outputSpacing=steps.tolist(),
        useNearestNeighborExtrapolator=True,
    )


def _ours(image: np.ndarray, shape: tuple[int, ...]) -> Calls:
    spacing = (1.0,) * image.ndim
    steps = {**FILTERS, "Deriche gradient": deriche_gradient, "super-resolve": super_resolve}
    return {name: partial(step, image, spacing=spacing) for name, step in steps.items()} | {
        "resize": partial(resample_to, image, shape),
        "zscore": partial(zscore, image),
        "rescale": partial(rescale, image),
    }


def _peers(image: np.ndarray, shape: tuple[int, ...]) -> dict[str, Calls]:
    ones, sigma = [1] * image.ndim, noise_level(image, (1.0,) * image.ndim, order=1)
    # ITK's conductance is in units of the root-mean-square gradient, and has a 2 under it.
    slope = np.sqrt(sum(np.mean(part**2) for part in np.gradient(image)))
    conductance = float(0.1 * intensity_range(image)[1] / slope / np.sqrt(2))
    time_step = 0.5 ** (image.ndim + 1)  # the largest that ITK accepts
    diffusion = (time_step, conductance, 10, 10)
    zoom = np.divide(shape, image.shape)
    return {
        "mean": {
            "SciPy": partial(ndi.uniform_filter, image, 3),
            "SimpleITK Mean": _itk(sitk.Mean, image, ones),
            "SimpleITK BoxMean": _itk(sitk.BoxMean, image, ones),
        },
        # scikit-image's median calls SciPy's.
        "median": {
            "SciPy": partial(ndi.median_filter, image, 3),
            "SimpleITK": _itk(sitk.Median, image, ones),
        },
        "gaussian": {
            "SciPy": partial(ndi.gaussian_filter, image, 1),
            "scikit-image": partial(filters.gaussian, image, 1, mode="reflect"),
            "SimpleITK": _itk(sitk.SmoothingRecursiveGaussian, image, 1.0),
        },
        "nl-means": {
            "scikit-image": partial(
                restoration.denoise_nl_means, image, 3, 3, h=0.8 * sigma, sigma=sigma
            )
        },
        "perona-malik": {"SimpleITK": _itk(sitk.GradientAnisotropicDiffusion, image, *diffusion)},
        "resize": {
            "SciPy": partial(ndi.zoom, image, zoom, order=1, mode="nearest", grid_mode=True),
            "scikit-image": partial(transform.resize, image, shape, order=1, mode="edge"),
            "SimpleITK": _itk(_itk_resize, image, shape),
        },
    }


def _rows(image: np.ndarray) -> Iterator[dict[str, Any]]:
    shape = (256, 256, *image.shape[2:])
    peers = _peers(image, shape)
    repeats = 20 if image.ndim == 2 else 3
    for name, call in _ours(image, shape).items():
        ours = timed(call, repeats=repeats, budget=1.0)
        row = {"filter": name, "first ms": 1e3 * ours.first, "best ms": 1e3 * ours.best}
        row["peak MB"] = peak_mb(call)
        rivals = {
            peer: timed(rival, repeats=repeats, budget=1.0)
            for peer, rival in peers.get(name, {}).items()
        }
        if rivals:
            peer = min(rivals, key=lambda peer: rivals[peer].best)
            difference = np.sqrt(np.mean((ours.value - rivals[peer].value) ** 2))
            row["fastest peer"] = peer
            row["peer ms"] = 1e3 * rivals[peer].best
            row["times faster"] = rivals[peer].best / ours.best
            row["RMS difference, % of range"] = float(100 * difference / np.ptp(image))
        yield row


def tables(data: Path | None) -> Iterator[Table]:
    volume = np.ascontiguousarray(generate_head(spacing=1.0, contrasts=("flair",)).images["flair"])
    for image in (volume[..., volume.shape[2] // 2].copy(), volume):
        yield Table(f"Filters on {' × '.join(map(str, image.shape))} at 1 mm", list(_rows(image)))


if __name__ == "__main__":
    main(tables)
