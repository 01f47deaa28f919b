"""Registering one scan to another."""

from dataclasses import replace
from typing import Any

from napari_brainseg.api.preparation import history_with
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.labels import could_be_labels
from napari_brainseg.files.scans.assembling import read_only
from napari_brainseg.files.scans.maps import with_maps_of

_MOST_LABELS = 12  # No scan has so few values. Set by hand.


def align(scan: Any, to: Any) -> Scan:
    """Register a scan rigidly to another of the same head, and put it on that one's grid.

    Parameters
    ----------
    scan, to : Scan, path, array or napari layer

    Returns
    -------
    Scan
        Images that were aligned already keep their values.

    Examples
    --------
    >>> coarse, fine = bs.sample(spacing=5).scan, bs.sample(spacing=3).scan
    >>> bs.align(coarse, fine).grid.shape == fine.grid.shape
    True
    """
    from napari_brainseg.files.scans.aligning import aligned

    moving, fixed = as_scan(scan), as_scan(to)
    for each in (moving, fixed):
        if each.legend or all(
            could_be_labels(image, _MOST_LABELS) for image in each.images.values()
        ):
            raise InputError(
                f"{each.name!r} holds labels, which show too little of a head to be registered. "
                "Align the scan that they were drawn on, and outline the aligned scan."
            )
    reference = next(iter(fixed.images.values()))
    grids = [fixed.grid, *[moving.grid] * len(moving.images)]
    images, notes, _ = aligned(
        [fixed.name, *moving.images], [reference, *moving.images.values()], grids
    )
    moved = replace(
        moving,
        maps={},
        images=dict(zip(moving.images, map(read_only, images[1:]), strict=True)),
        grid=fixed.grid,
        notes=(*moving.notes, *notes),
        history=history_with(moving, "align", {}, {"to": to}),
        paths=(*moving.paths, *fixed.paths),
    )
    return with_maps_of(moved, moving)
