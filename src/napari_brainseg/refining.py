"""What some labels of a head mean to its strokes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.core.head import Head, Kind
from napari_brainseg.core.refining.guide import Guide, guide_from, guide_of
from napari_brainseg.core.refining.route import Refiner
from napari_brainseg.files.legend import parts_named

_UNDIVIDED = {"tumour": "tumour", "lesions": "lesion", "mask": "brain"}
_FROM_OUTSIDE_IN = ("oedema", "necrotic", "enhancing")


def guide_for(head: Head, kind: Kind, mask: Mask | None, model: Any = None) -> Guide:
    """The guide of a taught `Model`, or else the built-in one. The head remembers it."""
    if model is None:
        return guide_of(head, kind, mask)
    from napari_brainseg.core.anatomy.volume import mask_key

    key = ("guide", model.hash, mask_key(mask))
    return head.remember(key, lambda: guide_from(head, model.segmentation(head, mask), mask))


def refiner_for(
    head: Head, kind: Kind, names: Mapping[int, str], mask: Mask | None, model: Any = None
) -> Refiner:
    """What corrects labels of this kind, whose values have these names."""
    values = {part: value for value, part in parts_named(names).items()}
    parts = {
        depth: values[part] for depth, part in enumerate(_FROM_OUTSIDE_IN, 1) if part in values
    }
    return Refiner(
        head,
        partial(guide_for, head, kind, mask, model),
        parts if len(parts) == len(_FROM_OUTSIDE_IN) else {},
        default=min(names, default=1),
        traces=kind == "tumour" and head.lead.ndim == 2 and model is None,
    )


def usual_names(labels: Labels, values: Sequence[int], kind: Kind, guide: Guide) -> dict[int, str]:
    """What the `values` of labels without names are taken to mean.

    They are BraTS's parts only if the automatic parts bear that out, since tools differ.
    """
    if guide.splits and guide.depth is not None and list(values) != [1]:
        enhancing = 4 if 4 in values else 3
        names = {1: TUMOUR_PARTS[1], 2: TUMOUR_PARTS[2], enhancing: TUMOUR_PARTS[3]}
        some = (slice(None, None, 2),) * labels.ndim
        both = (labels[some] != 0) & (guide.depth[some] != 0)
        agrees = np.array([0, 2, 1, enhancing])[guide.depth[some][both]] == labels[some][both]
        if not values or (names.keys() >= set(values) and 2 * agrees.sum() > len(agrees)):
            return names
    if kind in _UNDIVIDED and len(values) < 2:
        return {values[0] if values else 1: _UNDIVIDED[kind]}
    return {}
