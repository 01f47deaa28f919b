"""Segmenting and clustering a scan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np

from napari_brainseg.api.heads import Prepared, mask_on, prepare, result_of, spacing_of, strokes_on
from napari_brainseg.api.reading import as_scan
from napari_brainseg.core.arrays import Seed
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Segmentation
from napari_brainseg.core.options import Option, options_of
from napari_brainseg.core.segment import PIPELINES
from napari_brainseg.core.threads import one_blas_thread
from napari_brainseg.result import Result

SEED = Option("The seed of every random choice.", least=0, name="rng", kind=int, default=0)


@one_blas_thread()
def segment(
    scan: Any,
    pipeline: str = "tumour",
    *,
    mask: Any = None,
    strokes: Any = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    rng: Seed | None = 0,
    **options: Any,
) -> Result:
    """Outline a tumour, the tissues or lesions, with all the preparation that this needs.

    Parameters
    ----------
    scan : Scan, path, array or napari layer
        A second run on the same `Scan` reuses its registration and bias field.
    pipeline : str
        ``tumour``, ``tissue``, ``lesions``, or a paper's: ``amsom-texture``,
        ``cluster-contour``, ``hkmfsrt`` or ``gradient-growing``.
    mask : path, array, layer or Result, optional
        Trusted as the brain. By default the brain is found.
    strokes : path, array or layer, optional
        1 marks lesion and 2 marks not lesion. Painted voxels keep their value.
    spacing : sequence of float, optional
        An array's voxel size in mm.
    channel_axis : int, optional
        An array's axis of contrasts.
    rng : int or Generator
        The same seed gives the same labels.
    **options
        The pipeline's own, such as ``method=`` for its clustering engine.

    Returns
    -------
    Result
        All zero if nothing was found.

    Examples
    --------
    >>> result = bs.segment(bs.read(flair="flair.nii.gz"))  # doctest: +SKIP
    """
    pipeline = "tumour" if pipeline == "tumor" else pipeline
    settings = PIPELINES.settings(pipeline, options) | {"rng": _seed(rng)}
    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    brain, painted = mask_on(scan.grid, mask), strokes_on(scan.grid, strokes)
    if painted is not None and (painted.min() < 0 or painted.max() > 2):
        raise InputError(
            f"The strokes hold the values {np.unique(painted).tolist()}. "
            "Paint 1 for lesion and 2 for not lesion, and leave the rest 0."
        )
    prepared = prepare(scan)
    found = PIPELINES[pipeline](prepared.head, mask=brain, strokes=painted, **settings)
    inputs = {"mask": mask, "strokes": strokes}
    return result_of(
        _completed(found, prepared), scan, "segment", {"pipeline": pipeline, **settings}, inputs
    )


@one_blas_thread()
def cluster(
    scan: Any,
    method: str = "fcm",
    n_clusters: int | Literal["auto"] | None = None,
    *,
    mask: Any = None,
    strokes: Any = None,
    smoothing: Annotated[
        float,
        Option("Smooth the memberships by this many mm, against speckle.", 0, most=10),
    ] = 0.0,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    rng: Seed | None = 0,
    **options: Any,
) -> Result:
    """Cluster a scan's voxels by intensity, and do nothing else to them.

    Parameters
    ----------
    scan : Scan, path, array or napari layer
        Every contrast is a channel.
    method : str
        One of the 14 methods, such as ``fcm``, ``kmeans`` or ``em``.
    n_clusters : int or "auto", optional
        By default the strokes' number of classes, or else the method's own default.
    mask : path, array, layer or Result, optional
        The voxels to cluster. By default all but the constant background around the head.
    strokes : path, array or layer, optional
        Examples, with one value per class.
    smoothing : float
        The Gaussian width in mm by which the memberships are smoothed.
    spacing, channel_axis, rng
        As in `segment`.
    **options
        The method's own, such as ``m=`` for ``fcm``.

    Returns
    -------
    Result
        Clusters are numbered from 1 by rising intensity, and 0 is outside the mask.
    """
    from napari_brainseg.core.cluster.images import cluster_image

    smoothing = options_of(cluster)["smoothing"].check(smoothing)
    settings = {"smoothing": smoothing, **METHODS.settings(method, options), "rng": _seed(rng)}
    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    images = [scan.grid.to_core(image) for image in scan.images.values()]
    if isinstance(n_clusters, np.integer):
        n_clusters = int(n_clusters)
    found = cluster_image(
        images,
        method,
        n_clusters,
        mask=mask_on(scan.grid, mask),
        strokes=strokes_on(scan.grid, strokes),
        spacing=spacing_of(scan, np.nan_to_num(images[0])) if smoothing else scan.grid.core_spacing,
        **settings,
    )
    recorded = {"method": method, "n_clusters": n_clusters, **settings}
    return result_of(found, scan, "cluster", recorded, {"mask": mask, "strokes": strokes})


@one_blas_thread()
def brain_mask(
    scan: Any, *, spacing: Sequence[float] | None = None, channel_axis: int | None = None
) -> Result:
    """Find the brain in a head. A scan whose skull is already gone is left whole.

    Parameters
    ----------
    scan, spacing, channel_axis
        As in `segment`.

    Returns
    -------
    Result
        1 in the brain and 0 elsewhere.
    """
    from napari_brainseg.core.preprocess.skull import brain_of, remarks_on_brain

    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    prepared = prepare(scan)
    brain = brain_of(prepared.head).astype(np.uint8)
    notes, doubts = remarks_on_brain(prepared.head, None)
    found = Segmentation(brain, "mask", {1: "brain"}, notes=notes, doubts=doubts)
    return result_of(_completed(found, prepared), scan, "brain_mask", {}, {})


def _seed(rng: Seed | None) -> int:
    """A plain number, so that the history can repeat the run."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**31))
    return SEED.check(rng)


def _completed(found: Segmentation, prepared: Prepared) -> Segmentation:
    """Leave out the unusable voxels, and add what was assumed about the scan."""
    labels = found.labels if prepared.unusable is None else found.labels * ~prepared.unusable
    return replace(
        found,
        labels=labels,
        notes=(*prepared.notes, *found.notes),
        doubts=(*prepared.doubts, *found.doubts),
    )
