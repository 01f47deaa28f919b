"""Clustering a scan's voxels."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np

from napari_brainseg.api.brain_mask import brain_mask
from napari_brainseg.api.preparation import mask_on, result_of, seed_of, spacing_of, strokes_on
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Seed
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.options import Option, options_of
from napari_brainseg.core.threads import one_blas_thread

# No picture of a head is this narrow, or this many times as tall as it is wide. Set by hand.
_NARROW, _NARROW_RATIO, _WIDE_RATIO = 16, 3, 8
_TABLE = (
    "The array of {} × {} was clustered as a picture, value by value, but it looks like a table of "
    "samples. To cluster its rows, use napari_brainseg.estimators. If it is a picture, give its "
    "spacing."
)


@one_blas_thread()
def cluster(
    scan: Any,
    method: Any = "fcm",
    n_clusters: int | Literal["auto"] | None = None,
    *,
    mask: Any = None,
    strokes: Any = None,
    smoothing: Annotated[
        float,
        Option("Smooth the memberships by this many mm, against speckle.", 0, most=10),
    ] = 0.0,
    within: Annotated[
        Literal["image", "brain"], Option("Without a mask, cluster the whole image or the brain.")
    ] = "image",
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
    method : str, scikit-learn clusterer or function
        One of the 14 methods, such as ``fcm``, ``kmeans`` or ``em``; one that another package
        registered; an object such as ``BisectingKMeans(3)``; or ``function(points, n_clusters)``.
    n_clusters : int or "auto", optional
        By default the strokes' number of classes, or else the method's own default.
    mask : path, array, layer or Result, optional
        The voxels to cluster. By default all but the constant background around the head.
    strokes : path, array or layer, optional
        Examples, with one value per class.
    smoothing : float
        The Gaussian width in mm by which the memberships are smoothed.
    within : {"image", "brain"}
        With "brain" and no mask, only the brain is clustered, as `brain_mask` finds it.
    spacing, channel_axis, rng
        As in `segment`.
    **options
        The method's own, such as ``m=`` for ``fcm``.

    Returns
    -------
    Result
        Clusters are numbered from 1 by rising intensity, and 0 is outside the mask.

    Notes
    -----
    ``"auto"`` takes the number from 2 to 8 with the lowest Xie-Beni index, unless the method finds
    its own. The strokes' means are the starting centres; only ``semi-mrimoo`` keeps them as an
    objective, and it wants the classes painted in similar amounts. NaN voxels get label 0, and
    extreme outliers are labelled but not fitted. A 2D array is a picture; for a table of samples,
    use `napari_brainseg.estimators`.

    **Your own method** may be a clusterer with ``fit_predict``, ``function(points)``,
    ``function(points, n_clusters)``, or ``function(problem)`` as ours are. Without ``predict``,
    it sees 2,000 points, and every other voxel takes the nearest one's label. Points labelled -1
    join the nearest cluster, and surplus clusters are merged. `rng` seeds its ``random_state``.
    Keywords annotated with `napari_brainseg.core.options.Option` become flags and fields once the
    method is registered. Only a registered method can be saved in a recipe. `batch` notices a
    changed object, but not an edit to a module that it imports.

    References
    ----------
    Kumar, Suwalka, Anandaram and Joshi (2025). An Automatic Simulation of MRI using Adaptive
    Unsupervised Mapping. doi:10.13005/bpj/3074

    Rao, Parikh, Parikh and Nemade (2016). Implementation of Clustering Techniques For Brain
    Tumor Detection. IRJET, 517–521.

    Saha, Alok and Ekbal (2016). Brain image segmentation using semi-supervised clustering.
    doi:10.1016/j.eswa.2016.01.005

    Simaiya, Lilhore, Prasad and Verma (2021). MRI Brain Tumour Detection & Image Segmentation
    by Hybrid Hierarchical K-means clustering with FCM based Machine Learning Model.

    Examples
    --------
    >>> import numpy as np
    >>> stripes = np.repeat([[90.0, 10, 50]], 8, axis=0).repeat(2, axis=1)
    >>> bs.cluster(stripes, "kmeans", 3).labels[0].tolist()
    [3, 3, 1, 1, 2, 2]
    """
    from napari_brainseg.core.cluster.images import cluster_image

    smoothing = options_of(cluster)["smoothing"].check(smoothing)
    method = METHODS.name_of(method)
    settings = {"smoothing": smoothing, **METHODS.settings(method, options), "rng": seed_of(rng)}
    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    images = [scan.grid.to_core(image) for image in scan.images.values()]
    if isinstance(n_clusters, np.integer):
        n_clusters = int(n_clusters)
    within, inside = options_of(cluster)["within"].check(within), mask
    if within == "brain" and mask is None:
        inside = brain_mask(scan, insist=True)
    found = cluster_image(
        images,
        method,
        n_clusters,
        mask=mask_on(scan.grid, inside),
        strokes=strokes_on(scan.grid, strokes),
        spacing=spacing_of(scan, np.nan_to_num(images[0])) if smoothing else scan.grid.core_spacing,
        **settings,
    )
    if _looks_like_a_table(scan):
        doubt = _TABLE.format(*scan.grid.shape)
        warnings.warn(doubt, stacklevel=3)
        found = replace(found, doubts=(*found.doubts, doubt))
    recorded = {"method": method, "n_clusters": n_clusters, **settings}
    recorded |= {"within": within} if within == "brain" else {}
    return result_of(found, scan, "cluster", recorded, {"mask": mask, "strokes": strokes})


def _looks_like_a_table(scan: Scan) -> bool:
    """Whether a bare array has many more rows than any picture of its width."""
    grid = scan.grid
    if len(grid.shape) != 2 or len(scan.images) > 1 or scan.paths or grid.sized or grid.placement:
        return False
    rows, columns = grid.shape
    return rows >= columns * (_NARROW_RATIO if columns <= _NARROW else _WIDE_RATIO)
