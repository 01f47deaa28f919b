"""Correcting labels with strokes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_brainseg.api.preparation import Prepared, mask_on, result_of, strokes_on
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.label_names import CAVITY
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.evaluate.regions import check_kind, set_apart
from napari_brainseg.core.head import Kind, Segmentation
from napari_brainseg.core.threads import one_blas_thread
from napari_brainseg.files.legend import Legend
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.measures.labelling import Labelling

_MOST_LABELS = 1000  # An image with more values is taken for a scan. Set by hand.


@one_blas_thread()
def refine(
    labels: Any,
    scan: Any,
    strokes: Any,
    *,
    keep: Any = None,
    kind: str | None = None,
    numbering: str | Mapping[Any, Any] | None = None,
    model: Any = None,
    mask: Any = None,
    spacing: Sequence[float] | None = None,
) -> Result:
    """Correct labels around each stroke, in 3D, by what the image shows there.

    A stroke on one slice spreads through what looks like it and is joined to it. Other lesions
    stay as they are, and so do the parts of what is not added or removed.

    Parameters
    ----------
    labels : Result, path, array or napari layer
        Automatic, hand-drawn, another tool's or empty. Not modified.
    scan : Scan, path, array or napari layer
        Give the same `Scan` each time: only the first call computes its features.
    strokes : path, array or layer
        1 adds, and the image decides the part. 2 removes. 10 + k stands for the label k, so 13
        makes what it lies on enhancing tumour. Painted voxels always obey.
    keep : path, array or layer, optional
        Hand work, which changes only where a stroke covers it. A `Result` brings its `by_hand`.
    kind : {"tumour", "lesions", "tissue", "clusters", "mask", "taught"}, optional
        What the labels show. By default what they say, or else a tumour.
    numbering : str or mapping, optional
        As in `evaluate`.
    model : path or Model, optional
        A taught model, whose answer then guides the strokes in place of the built-in one's.
    mask : path, array, layer or Result, optional
        Trusted as the brain, beyond which a stroke does not spread.
    spacing : sequence of float, optional
        An array's voxel size in mm.

    Returns
    -------
    Result
        In the numbering of `labels`.

    Examples
    --------
    One short line outlines a tumour from nothing.

    >>> import numpy as np
    >>> sample = bs.sample(spacing=2)
    >>> nothing, strokes = np.zeros((2, *sample.truth.labels.shape), np.uint8)
    >>> i, j, k = np.argwhere(sample.truth.labels).mean(axis=0).astype(int)
    >>> strokes[i - 4 : i + 4, j, k] = 1
    >>> result = bs.refine(nothing, sample.scan, strokes)
    >>> int(result.lesions.max())
    1
    """
    from napari_brainseg.api.refiners import assumed_names, refiner_for
    from napari_brainseg.core.refine.refiner import correct_beside_cavity
    from napari_brainseg.core.refine.strokes import REMOVE

    scan = as_scan(scan, spacing=spacing)
    grid, given = scan.grid, Labelling.on(labels, scan.grid, "labels").numbered(numbering)
    before = grid.to_core(given.labels)
    values = _values_in(given.labels)
    brain, painted = mask_on(grid, mask), strokes_on(grid, strokes)
    model, prepared = _taught(model), _prepared(scan, brain)
    head, by_hand = prepared.head, _hand_work(labels, keep, scan)
    if not (kind or model or given.kind):
        given.check_size(scan.images)
    kind = check_kind(kind) or given.kind or (model.kind if model else "tumour")
    names = dict(given.names or (model.names if model else {}))
    if given.stated:
        names = given.meanings(kind, {*values, *given.stated})
    names = names or assumed_names(before, values, head, kind, brain)
    if painted is None:
        after = before.copy(order="K")
    else:
        known = given.known(kind) if kind in ("tumour", "lesions") else {}
        cavities = [value for value, part in known.items() if part == CAVITY]
        cavities += set_apart(given.kind, given.names) if known else []
        parts = {v: known.get(v, name) for v, name in names.items() if v not in cavities}
        correct = refiner_for(head, kind, parts, brain, model)
        if cavities and ({*cavities} & {*values} or painted.max() > REMOVE):
            after = correct_beside_cavity(correct, before, painted, by_hand, cavities)
        else:
            after = correct(before, painted, by_hand)
        by_hand = painted != 0 if by_hand is None else by_hand | (painted != 0)
    if names:
        names = dict(Legend(kind, names).covering(values_in(after)).names)
    found = Segmentation(after, kind, names, notes=prepared.notes, doubts=prepared.doubts)
    inputs = {"labels": labels, "strokes": strokes, "keep": keep, "mask": mask}
    result = result_of(found, scan, "refine", {"model": model.hash} if model else {}, inputs)
    if isinstance(labels, Result):
        result = replace(result, history=(*labels.history, result.history[-1]))
    return replace(result, by_hand=None if by_hand is None else grid.from_core(by_hand))


@one_blas_thread()
def prepare_refining(scan: Scan, kind: Kind | None = None, *, model: Any = None) -> None:
    """Compute a scan's features ahead of its first stroke, which is then as quick as the rest."""
    from napari_brainseg.api.refiners import guide_for

    guide_for(_prepared(scan, None).head, kind or "tumour", None, _taught(model))


def _taught(model: Any) -> Any:
    if model is None:
        return None
    from napari_brainseg.api.model import as_model

    return as_model(model)


def _prepared(scan: Scan, brain: Mask | None) -> Prepared:
    """The head that `segment` sees. A person who is drawing on it is warned, and not refused."""
    from napari_brainseg.api.input_checks import checked

    try:
        return checked(scan, mask=brain)
    except InputError:
        if scan.legend:
            raise
        return checked(scan, mask=brain, insist=True)


def _hand_work(labels: Any, keep: Any, scan: Scan) -> Mask | None:
    earlier = getattr(labels, "by_hand", None)
    sources = [keep, None if earlier is None else replace(labels, labels=earlier.view(np.uint8))]
    masks = [labels_on(each, scan.grid, "hand work") != 0 for each in sources if each is not None]
    return scan.grid.to_core(masks[0] | masks[1] if masks[1:] else masks[0]) if masks else None


def _values_in(labels: Labels) -> list[int]:
    if len(values := values_in(labels)) > _MOST_LABELS:
        raise InputError(
            f"The labels hold {len(values):,} different values, which suggests a scan. "
            "Give the labels first, then the scan, then the strokes."
        )
    return values
