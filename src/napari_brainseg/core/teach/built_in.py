"""The built-in result that a taught model starts from.

It depends only on the networks that the model carries and on the detector's rules of its version,
so the model's labels do not follow later changes to the pipelines.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.detect.detector import detect
from napari_brainseg.core.detect.lesions import drop_small_plaques
from napari_brainseg.core.detect.rules import Rules
from napari_brainseg.core.detect.shipped import shipped_model
from napari_brainseg.core.detect.tumour import with_tumour_labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head, Kind, Segmentation
from napari_brainseg.core.learning.networks import Networks
from napari_brainseg.core.teach.model_input import BuiltInResult, ModelInput
from napari_brainseg.core.tissue.disease import disease_among
from napari_brainseg.core.tissue.pipeline import tissue_around

# The detectors that each pipeline runs.
DETECTORS: dict[str | None, tuple[Kind, ...]] = {
    None: (),
    "tumour": ("tumour",),
    "lesions": ("lesions",),
    "tissue": ("tumour", "lesions"),
}
# The pipelines' default options in the first release. They must not change.
_METHOD, _TISSUE_METHOD, _SEED, _PLAQUE_DIAMETER_MM = "adaptive-kmeans", "fcm", 0, 3.0


def shipped_detectors(pipeline: str | None, ndim: int) -> dict[str, Networks]:
    """The networks that a model which is taught now takes with it."""
    return {kind: shipped_model(kind, ndim) for kind in DETECTORS[pipeline]}


def run_pipelines(
    inputs: ModelInput,
    head: Head,
    mask: Mask | None,
    pipelines: Sequence[str],
    detectors: Mapping[str, Networks],
    rules: Rules,
) -> dict[str, BuiltInResult]:
    """Each pipeline's result on the fine grid, with these `detectors` and `rules`.

    Any brain `mask` has the shape of the head.
    """

    @cache
    def run(kind: Kind) -> Segmentation:
        if kind == "tissue":
            disease = partial(disease_among, head, run)
            return tissue_around(disease, head, mask, _TISSUE_METHOD, _SEED)
        networks = detectors[kind]
        found = detect(head, kind, networks, mask=mask, method=_METHOD, rng=_SEED, rules=rules)
        if kind == "tumour":
            return with_tumour_labels(found, head.images)
        drop_small_plaques(found.labels, head.spacing, _PLAQUE_DIAMETER_MM, rules)
        return found

    return {name: run_pipeline(inputs, head, partial(run, name)) for name in pipelines}


def run_pipeline(inputs: ModelInput, head: Head, run: Callable[[], Segmentation]) -> BuiltInResult:
    """The result of `run` on the fine grid. It is empty if the head is refused."""
    found = Segmentation(np.zeros(head.lead.shape, np.uint8), "mask", {})
    with suppress(InputError):
        found = run()
    return inputs.result_of(found)
