"""The detector's answers on generated heads are pinned, so that none changes unnoticed.

The figures are the detector's own and no truth. Refitting a model changes them.
"""

from functools import cache

import numpy as np
import pytest

import napari_brainseg as bs
from napari_brainseg.core.detect.detector import detect
from napari_brainseg.core.detect.shipped import shipped_model
from napari_brainseg.core.learning.networks import Network
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head

DISEASES = {
    "tumour": {"tumours": [Tumour(), Tumour((-35, 25, 10), 9, 5)]},
    "lesions": {"tumours": [], "lesions": 20},
}


@cache
def generated(kind):
    return generate_head(scalp=False, noise=0.05, **DISEASES[kind])


@pytest.mark.parametrize(
    ("kind", "contrasts", "voxels", "expected_voxels", "confidence"),
    [
        ("tumour", "flair", [7090], 7640, 0.944),
        ("tumour", "flair t2 t1ce t1", [863, 5290, 1370], 7535, 0.955),
        ("lesions", "flair", [1094], 995, 0.817),
    ],
)
def test_the_answer_is_the_pinned_one(kind, contrasts, voxels, expected_voxels, confidence):
    head = generated(kind)
    scan = bs.read(**{name: head.images[name] for name in contrasts.split()}, spacing=head.spacing)
    result = bs.segment(scan, kind)
    # A change in rounding can pick other samples, which moves a count by up to 0.5%.
    assert np.bincount(result.labels.ravel())[1:] == pytest.approx(voxels, rel=0.015)
    assert result.probabilities.sum() == pytest.approx(expected_voxels, rel=0.015)
    assert result.confidence == pytest.approx(confidence, abs=0.008)


@pytest.mark.parametrize(("kind", "trusted"), [("tumour", 0.75), ("lesions", 0.6)])
def test_an_outline_is_doubted_below_the_confidence_that_is_usual_for_its_kind(kind, trusted):
    head, model = generated(kind).head, dict(shipped_model(kind, 3))
    for confidence in (trusted - 0.01, trusted + 0.01):
        odds = np.log(confidence / (1 - confidence))
        model["dice"] = Network(("edge",), np.zeros(1), (np.array([[0, odds]]),))
        found = detect(head, kind, model, mask=None, method="kmeans", rng=0)
        assert found.confidence == pytest.approx(confidence)
        assert any("may be wrong" in doubt for doubt in found.doubts) == (confidence < trusted)
