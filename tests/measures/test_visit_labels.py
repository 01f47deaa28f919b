from dataclasses import replace

import numpy as np
import pytest

import napari_brainseg as bs
from napari_brainseg.measures.visit_labels import VisitLabels


@pytest.fixture(scope="module")
def lesions():
    return bs.segment(bs.sample(spacing=3).scan, "lesions")


@pytest.mark.parametrize("recorded", [False, True])
def test_new_labels_lose_the_old_count_and_no_other_note(lesions, recorded):
    count = lesions.details["count"]
    (said,) = (note for note in lesions.notes if note.startswith(f"{count} lesion"))
    other = f"{count} voxels were not finite."
    # A batch's record keeps the notes, but not the details.
    result = replace(lesions, notes=(said, other), details={} if recorded else lesions.details)
    labels = VisitLabels.of(result, "lesions", {}, given=False)
    redrawn = labels.redrawn(labels.outline((3.0, 3.0, 3.0))).result
    assert redrawn.notes == (other,)
    np.testing.assert_array_equal(redrawn.labels, lesions.labels)
