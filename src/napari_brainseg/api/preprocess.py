"""Cleaning a scan."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from napari_brainseg.api import preparation
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.cluster.images import foreground
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.core.filters import super_resolve as super_resolution
from napari_brainseg.core.filters.bias import correct_bias
from napari_brainseg.core.filters.normalise import rescale, zscore
from napari_brainseg.core.ndimage.resampling import in_plane_axes, resample_to
from napari_brainseg.core.options import Option, options_of
from napari_brainseg.core.progress import announce
from napari_brainseg.core.threads import one_blas_thread
from napari_brainseg.files.loading import check_size
from napari_brainseg.files.scans.assembling import read_only
from napari_brainseg.files.scans.maps import with_maps_of

_NORMALISERS = {"zscore": zscore, "rescale": rescale}


@one_blas_thread()
def preprocess(
    scan: Any,
    *,
    strip: Annotated[bool, Option("Remove the skull: set all but the brain to 0.")] = False,
    bias: Annotated[bool, Option("Correct the bias field, the scanner's uneven shading.")] = False,
    denoise: Annotated[str | None, Option("The filter to apply.", choices=FILTERS)] = None,
    normalise: Annotated[
        str | None, Option("Scale to z-scores, or to about 0 to 1.", choices=_NORMALISERS)
    ] = None,
    resample: Annotated[
        float | None, Option("Resample to voxels of this many mm a side.", least=0.1, most=10)
    ] = None,
    resize: Annotated[
        int | None, Option("Resize each slice to this many pixels a side.", least=8, most=2048)
    ] = None,
    super_resolve: Annotated[
        bool, Option("Double each slice's resolution with rules learnt from the image itself.")
    ] = False,
    mask: Any = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    **options: Any,
) -> Scan:
    """Apply the chosen steps to every contrast, in the order of the parameters.

    `segment` needs none of this: it prepares a scan by itself.

    Parameters
    ----------
    scan : Scan, path, array or napari layer
    strip, bias : bool
        Remove the skull; correct the bias field.
    denoise : str, optional
        ``mean``, ``median``, ``gaussian``, ``nl-means``, ``snn``, ``perona-malik`` or ``toboggan``.
    normalise : {"zscore", "rescale"}, optional
    resample : float, optional
        The new voxel size in mm.
    resize : int, optional
        The new height and width of a slice in pixels.
    super_resolve : bool
        Double the in-plane resolution. At most one of the last three may be chosen.
    mask : path, array, layer or Result, optional
        Trusted as the brain. Statistics come from inside it, and filters stay inside it.
    spacing, channel_axis
        As in `segment`.
    **options
        The filter's own.

    Returns
    -------
    Scan
        A new scan of float32 images.

    Examples
    --------
    >>> clean = bs.preprocess(bs.sample(spacing=4).scan, strip=True, denoise="median")
    >>> float(clean.images["flair"][0, 0, 0]), clean.history[-1]["step"]
    (0.0, 'preprocess')
    """
    given = locals()
    steps = {name: option.check(given[name]) for name, option in options_of(preprocess).items()}
    if options and not denoise:
        raise InputError(
            f"preprocess has no option {next(iter(options))!r}. Its options are "
            f"{', '.join(steps)}, and those of the filter that denoise chooses."
        )
    settings = FILTERS.settings(denoise, options) if denoise else {}
    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    if scan.legend and any(steps.values()):
        raise InputError(
            f"{scan.name!r} holds labels, whose values these steps would blend or change. "
            "Preprocess the scan that they were drawn on, and outline that."
        )
    voxels = preparation.float_images(scan)
    lead = next(iter(voxels.images.values()))
    voxel_size = preparation.spacing_of(scan, lead)
    shape = _new_shape(scan, lead.shape, steps)
    grid = scan.grid
    if shape != lead.shape:
        grid = grid.resampled(grid.from_core(np.broadcast_to(0, shape)).shape)

    brain = preparation.mask_on(scan.grid, mask)
    if brain is None and steps["strip"]:
        brain = _brain(scan)
    head = brain
    if head is None and (steps["bias"] or steps["normalise"]):
        head = foreground(list(voxels.images.values()))
    shaded = head
    if brain is None and steps["bias"]:
        # The field is best fitted to the brain, but a phantom has shading too.
        with suppress(InputError):
            shaded = _brain(scan)
    brain, head, shaded = (_usable(each, voxels.unusable) for each in (brain, head, shaded))

    images = {}
    for name, image in voxels.images.items():
        if steps["strip"] and brain is not None:
            image = np.where(brain, image, np.float32(0))
        if steps["bias"]:
            fitted = np.ones_like(image, bool) if shaded is None else shaded
            image = correct_bias(image, mask=fitted, spacing=voxel_size)
        if denoise:
            announce(f"Applying the {denoise} filter")
            image = FILTERS[denoise](image, spacing=voxel_size, mask=brain, **settings)
        if normalise:
            image = _NORMALISERS[normalise](image, mask=head)
        if steps["super_resolve"]:
            image = super_resolution.super_resolve(image, spacing=scan.grid.core_spacing)
        images[name] = read_only(grid.from_core(resample_to(image, shape)))
    done = replace(
        scan,
        images=images,
        grid=grid,
        notes=(*scan.notes, *(f"{note} They are 0 in the new scan." for note in voxels.notes)),
        history=preparation.history_with(scan, "preprocess", steps | settings, {"mask": mask}),
        paths=preparation.paths_with(scan, {"mask": mask}),
    )
    return done if grid is scan.grid else with_maps_of(replace(done, maps={}), scan)


def _brain(scan: Scan) -> Mask:
    from napari_brainseg.core.anatomy.brain import brain_of
    from napari_brainseg.core.anatomy.volume import NO_HEAD, anatomy_of

    head = preparation.prepare(scan).head
    if head.lead.ndim == 3 and not anatomy_of(head).headlike:
        raise InputError(f"{NO_HEAD} Check that it is the right file, or give a brain mask.")
    return brain_of(head)


def _usable(region: Mask | None, unusable: Mask | None) -> Mask | None:
    if unusable is None:
        return region
    return ~unusable if region is None else region & ~unusable


def _new_shape(scan: Scan, shape: tuple[int, ...], steps: Mapping[str, Any]) -> tuple[int, ...]:
    """The result's shape along the core's axes, refused at once if it is too large."""
    chosen = [name for name in ("resample", "resize", "super_resolve") if steps[name]]
    if len(chosen) > 1:
        raise InputError(f"{' and '.join(chosen)} each set the size. Choose one of them.")
    spacing, sides = scan.grid.core_spacing, list(shape)
    if steps["resample"]:
        if not scan.grid.sized:
            raise InputError(
                "The scan states no voxel size, so it cannot be resampled in mm. "
                "Give its spacing, or use resize."
            )
        lengths = np.multiply(shape, spacing)
        sides = [max(1, round(length / steps["resample"])) for length in lengths]
    elif chosen:
        for axis in in_plane_axes(spacing):
            sides[axis] = steps["resize"] or 2 * shape[axis]
    check_size(sides, "The resampled scan", len(scan.images))
    return tuple(sides)
