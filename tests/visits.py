"""Visits of generated patients, whose change is known."""

from functools import cache

import numpy as np

from napari_brainseg.api.sample import sample_of
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head

SECOND = Tumour(centre=(-30, 20, 20), radius=9, oedema=4)


@cache
def visit(radius=15, tilt=(0, 0, 0), *, second=False, spacing=2.5, bias=0.15):
    """A scan and its truth. It is always the same person."""
    tumours = (Tumour(radius=radius), *[SECOND] * second)
    shift = np.multiply(tilt, 0.7)
    options = {"tumours": tumours, "tilt": tilt, "shift": shift, "bias": bias}
    return sample_of(generate_head(spacing=spacing, contrasts=("flair", "t1ce"), **options))


def three_visits():
    """The tumour shrinks, and then grows as a second one appears."""
    return visit(), visit(10, (6, -4, 5)), visit(17, (-5, 3, -6), second=True, bias=0.3)


def totals(change, region):
    return change.table.query("lesion == 'all' and region == @region").set_index("visit")
