"""Several methods, or one method at several k, on one scan."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import pandas as pd

from napari_brainseg.api.heads import paths_with
from napari_brainseg.api.reading import as_scan
from napari_brainseg.api.recipes import Recipe
from napari_brainseg.api.trials import Trial
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.segment import PIPELINES
from napari_brainseg.files.atomic import check_destination
from napari_brainseg.report.comparison import write_comparison

DEFAULT_METHODS = ("kmeans", "fcm", "em")


def compare(
    scan: Any,
    truth: Any = None,
    methods: Iterable[str | tuple[str, Mapping[str, Any]]] | str | None = None,
    *,
    n_clusters: int | str | None = None,
    mask: Any = None,
    strokes: Any = None,
    kind: str | None = None,
    truth_labels: Mapping[Any, Any] | str | None = None,
    report: str | PathLike[str] | None = None,
    overwrite: bool = False,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    rng: int = 0,
) -> pd.DataFrame:
    """Run clustering methods and pipelines on one scan, and set them side by side.

    Parameters
    ----------
    scan : Scan, path, array or napari layer
    truth : Result, path, array or napari layer, optional
    methods : list of str or of (str, dict), optional
        Names of methods and pipelines, each alone or with its options:
        ``["kmeans", ("fcm", {"m": 1.5}), "tumour"]``. By default ``kmeans``, ``fcm`` and ``em``,
        with the pipeline of the truth's `kind` if that is known, or ``tumour`` with no truth.
    n_clusters : int or "auto", optional
        For every clustering method that is not given its own.
    mask, strokes : optional
        Given to every entry. Only voxels inside the mask are scored.
    kind : str, optional
        What the truth shows. By default what the truth knows of itself, or else what the first
        pipeline finds.
    truth_labels : mapping or str, optional
        As in `evaluate`.
    report : path, optional
        Where to write one self-contained HTML page with overlays, metrics, times and plots.
    overwrite : bool
        Whether that page may replace an existing file.
    spacing, channel_axis, rng
        As in `segment`.

    Returns
    -------
    DataFrame
        One row per entry. One that failed has the `status` "failed" and its `error`.

    Raises
    ------
    InputError
        If an input, name or option is wrong, which is checked first, or if every entry fails.
    """
    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    trial = Trial.of(scan, truth, mask, strokes, kind, truth_labels)
    if methods is None:
        pipeline = trial.kind or ("tumour" if truth is None else "")
        methods = [*DEFAULT_METHODS, pipeline] if pipeline in PIPELINES else DEFAULT_METHODS
    elif isinstance(methods, str):
        methods = methods.replace(",", " ").split()
    recipes = [_entry(entry, n_clusters, rng) for entry in methods]
    inputs = paths_with(scan, {"truth": truth, "mask": mask, "strokes": strokes})
    if report is not None:
        check_destination(report, overwrite=overwrite, inputs=inputs)
    runs, frame = trial.run_all(recipes)
    if report is not None:
        write_comparison(report, scan, runs, frame, trial.truth, overwrite=overwrite, inputs=inputs)
    return frame


def sweep(
    scan: Any,
    truth: Any = None,
    method: str = "fcm",
    n_clusters: Iterable[int] = range(2, 11),
    *,
    mask: Any = None,
    kind: str | None = None,
    truth_labels: Mapping[Any, Any] | str | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Run one clustering method at each k, to choose the number of clusters.

    Parameters
    ----------
    scan, truth, mask, kind, truth_labels, spacing, channel_axis
        As in `compare`.
    method : str
    n_clusters : iterable of int
        The values of k.
    **options
        The method's own, and ``rng``.

    Returns
    -------
    DataFrame
        One row per `k`, with the columns of `compare`. Each equals a single run of `cluster`.
    """
    if isinstance(n_clusters, str) or not isinstance(n_clusters, Iterable):
        raise InputError(f"A sweep needs several k, such as range(2, 11), not {n_clusters!r}.")
    ks = list(n_clusters)
    steps = [
        {"step": "cluster", "options": {"method": method, "n_clusters": k, **options}} for k in ks
    ]
    recipes = [(f"{method}, k={k}", Recipe((step,))) for k, step in zip(ks, steps, strict=True)]
    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    _, frame = Trial.of(scan, truth, mask, None, kind, truth_labels).run_all(recipes)
    frame.insert(0, "k", ks)
    return frame.drop(columns="method")


def _entry(entry: Any, n_clusters: int | str | None, rng: int) -> tuple[str, Recipe]:
    """An entry's title, and the checked recipe that runs it."""
    match (entry, {}) if isinstance(entry, str) else entry:
        case (str(name), Mapping() as options):
            said = ", ".join(f"{key}={value}" for key, value in options.items())
        case _:
            raise InputError(f'{entry!r} is no method. Write "fcm", or ("fcm", {{"m": 1.5}}).')
    if name in METHODS:
        step, chosen = "cluster", {"method": name, "n_clusters": n_clusters}
    elif name in PIPELINES or name == "tumor":
        step, chosen = "segment", {"pipeline": name}
    else:
        names = ", ".join([*METHODS, *PIPELINES])
        raise InputError(f"There is no method or pipeline {name!r}. Choose from {names}.")
    recipe = Recipe(({"step": step, "options": {**chosen, "rng": rng, **options}},))
    return f"{name} ({said})" if said else name, recipe
