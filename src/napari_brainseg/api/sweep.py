"""One method or pipeline at several k, on one scan."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from napari_brainseg.api.comparison.entries import entry_of
from napari_brainseg.api.comparison.one_scan import ScanSetup
from napari_brainseg.api.read import as_scan
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.errors import InputError


def sweep(
    scan: Any,
    truth: Any = None,
    method: Any = None,
    n_clusters: Iterable[int] = range(2, 11),
    *,
    pipeline: str | None = None,
    mask: Any = None,
    kind: str | None = None,
    truth_labels: Mapping[Any, Any] | str | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Run one clustering method or pipeline at each k, to choose the number of clusters.

    Parameters
    ----------
    scan, truth, mask, kind, truth_labels, spacing, channel_axis
        As in `compare`.
    method : str, scikit-learn clusterer or function, optional
        By default ``fcm``. With `pipeline`, that pipeline's engine.
    n_clusters : iterable of int
        The values of k.
    pipeline : str, optional
        One that takes ``n_clusters``, such as ``cluster-contour``.
    **options
        The method's or pipeline's own, and ``rng``.

    Returns
    -------
    DataFrame
        One row per `k`, with the columns of `compare`. Each equals a single run of `cluster` or
        `segment`.

    Examples
    --------
    >>> scan, truth = bs.sample(spacing=4)
    >>> bs.sweep(scan, truth, "kmeans", [3, 5])["clusters"].tolist()
    [3, 5]
    """
    if isinstance(n_clusters, str) or not isinstance(n_clusters, Iterable):
        raise InputError(f"A sweep needs several k, such as range(2, 11), not {n_clusters!r}.")
    if not (ks := list(n_clusters)):
        raise InputError("There is nothing to compare. Give at least one k.")
    swept = METHODS.name_of("fcm" if method is None else method)
    if pipeline is not None:
        options |= {} if method is None else {"method": swept}
        swept = pipeline
    entries = [
        entry_of((swept, options | {"n_clusters": k, "name": f"{swept}, k={k}"})) for k in ks
    ]
    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    _, frame = ScanSetup.of(scan, truth, mask, None, kind, truth_labels).run_all(entries, 0)
    frame.insert(0, "k", ks)
    return frame.drop(columns="method")
