"""One numbering for all of a cohort's tumour truths.

BraTS marked enhancing tumour as 4 until 2021, and as 3 since 2023. Since 2024, its 4 is a resection
cavity. So in a cohort that has a 3 anywhere, a 4 counts as enhancing only if the scans show it.
"""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.head import Kind
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.measures.labelling import Labelling

# Which of 3 and 4 an unnamed truth holds, and the contrast in which its 4 looks enhancing.
Marking: TypeAlias = Literal["", "3", "3 and 4", "4", "4 in flair", "4 in t1ce"]

_MIXED = (
    "a 4 and others hold a 3, and the scans do not show that the 4 enhances. If it is a resection "
    "cavity, as in BraTS 2024, state the numbering as brats2024. If both are enhancing tumour, "
    "state it as brats. The option is"
)
MIXED_NUMBERING = f"This truth holds {_MIXED} truth_labels= (--truth-labels)."
MIXED_LABELS = f"These labels hold {_MIXED} numbering= (--numbering)."
# The 4's median over that of the tissue around the tumour. In 26 experts' outlines from BraTS, it
# was at least 0.85 in T1ce and 1.14 in FLAIR. Fluid has about 0.5.
_LEAST_RATIO: dict[Marking, float] = {"4 in t1ce": 0.8, "4 in flair": 1.05}


def marking_of(truth: Labelling, kind: Kind | None, images: Mapping[str, NDArray[Any]]) -> Marking:
    """How a truth marks enhancing tumour. Empty if it has none, or its numbering is known."""
    values = values_in(truth.labels) if kind == "tumour" and not truth.known(kind) else []
    if 4 not in values:
        return "3" if 3 in values else ""
    if 3 in values:
        return "3 and 4"
    marking: Marking = "4 in t1ce" if "t1ce" in images else "4 in flair"
    if (image := images.get("t1ce", images.get("flair"))) is None:
        return "4"
    box = bounding_box(truth.labels != 0, 2)
    # Black is below 0 in a standardised scan, and is no tissue.
    labels, image = truth.labels[box], image[box] - min(float(np.nanmin(image)), 0.0)
    inside, around = image[(labels == 4) & (image >= 0)], image[(labels == 0) & (image > 0)]
    if inside.size and around.size:
        return marking if np.median(inside) >= _LEAST_RATIO[marking] * np.median(around) else "4"
    return "4"


def ambiguous_truths(markings: Mapping[str, str]) -> set[str]:
    """The cases that cannot be scored until the numbering is stated, from each case's marking."""
    seen = set(markings.values())
    if not seen & {"3", "3 and 4"} or not seen & {"4", "3 and 4"}:
        return set()
    # A cavity can be bright in FLAIR, so once any 4 may be one, only a T1ce rules that out.
    return {name for name, marking in markings.items() if marking in ("4", "4 in flair")}
