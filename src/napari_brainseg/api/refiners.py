"""From labels of some kind, or a pipeline, to the core's correction by strokes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_brainseg.core.anatomy.brain import brain_of
from napari_brainseg.core.anatomy.volume import mask_key
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.detect import METHOD, shows_parts
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS, parts_named
from napari_brainseg.core.head import Head, Kind, Segmentation
from napari_brainseg.core.refine.guide import Guide, guide_from, guide_of
from napari_brainseg.core.refine.refiner import Refiner, corrected_segmentation
from napari_brainseg.core.refine.strokes import ADD

_UNDIVIDED = {"tumour": "tumour", "lesions": "lesion", "mask": "brain"}
_FROM_OUTSIDE_IN = ("oedema", "necrotic", "enhancing")


def guide_for(head: Head, kind: Kind, mask: Mask | None, model: Any = None) -> Guide:
    """The guide of a taught `Model`, or else the built-in one. The head caches it."""
    if model is None:
        return guide_of(head, kind, mask)
    key = ("guide", model.hash, mask_key(mask))
    return head.remember(key, lambda: guide_from(head, model.segmentation(head, mask), mask))


def refiner_for(
    head: Head, kind: Kind, names: Mapping[int, str], mask: Mask | None, model: Any = None
) -> Refiner:
    """What corrects labels of this kind, whose values have these names."""
    values = {part: value for value, part in reversed(parts_named(names).items())}
    parts = {
        nesting: values[part] for nesting, part in enumerate(_FROM_OUTSIDE_IN, 1) if part in values
    }
    return Refiner(
        head,
        partial(guide_for, head, kind, mask, model),
        parts if len(parts) == len(_FROM_OUTSIDE_IN) else {},
        default=min(names, default=1),
        is_slice_tumour=kind == "tumour" and head.lead.ndim == 2 and model is None,
    )


def assumed_names(
    labels: Labels, values: Sequence[int], head: Head, kind: Kind, mask: Mask | None
) -> dict[int, str]:
    """What the `values` of labels without names are taken to mean.

    They are BraTS's parts only if the automatic parts agree with them, since tools differ.
    """
    divided = kind == "tumour" and shows_parts(head.images) and list(values) != [1]
    if divided and (nesting := guide_of(head, kind, mask).nesting) is not None:
        enhancing = 4 if 4 in values else 3
        names = {1: TUMOUR_PARTS[1], 2: TUMOUR_PARTS[2], enhancing: TUMOUR_PARTS[3]}
        some = (slice(None, None, 2),) * labels.ndim
        both = (labels[some] != 0) & (nesting[some] != 0)
        agrees = np.array([0, 2, 1, enhancing])[nesting[some][both]] == labels[some][both]
        if not values or (names.keys() >= set(values) and 2 * agrees.sum() > len(agrees)):
            return names
    if kind in _UNDIVIDED and len(values) < 2:
        return {values[0] if values else 1: _UNDIVIDED[kind]}
    return {}


def with_strokes(
    run: Callable[..., Segmentation],
    head: Head,
    mask: Mask | None,
    strokes: Labels,
    model: Any,
    settings: Mapping[str, Any],
) -> Segmentation:
    """The result of a pipeline or taught `model`, corrected by strokes."""
    if model is None and strokes.ndim == 2 and ADD in strokes and not _is_head(head, mask):
        note = "No head was recognised, so only the marked lesion was outlined."
        nothing = np.zeros(strokes.shape, np.uint8)
        found = Segmentation(nothing, "tumour", {1: "tumour"}, notes=(note,))
    else:
        found = run(head, mask=mask)
    if found.kind == "tissue" and model is None:
        note = "The strokes were not used: they mark lesions. To correct tissues, use refine."
        return replace(found, notes=(*found.notes, note))
    refiner = refiner_for(head, found.kind, found.names, mask, model)
    refiner = replace(refiner, method=settings.get("method") or METHOD, rng=settings["rng"])
    return corrected_segmentation(found, strokes, refiner, mask)


def _is_head(head: Head, mask: Mask | None) -> bool:
    try:
        brain_of(head, mask)
    except InputError:
        return False
    return True
