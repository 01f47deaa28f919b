"""The confidence in a tumour's core and enhancing part."""

from dataclasses import replace

import numpy as np
import pytest
from visits import visit

import napari_brainseg as bs
from napari_brainseg.cohort.batch.outcomes import Outcome
from napari_brainseg.core.detect.confidence import part_confidences
from napari_brainseg.core.doubts import PART_DOUBTS, Doubt


def test_it_is_the_mean_dice_against_truths_drawn_from_the_probabilities():
    rng = np.random.default_rng(0)
    enhancing = rng.random((60, 60, 60)) ** 2
    core = np.sqrt(enhancing)
    nesting = 1 + (core > 0.5) + (enhancing > 0.5)
    found = part_confidences([core, enhancing], nesting, (2.0,) * 3)
    for name, proba in {"core": core, "enhancing": enhancing}.items():
        truth, inside = rng.random(proba.shape) < proba, proba > 0.5
        dice = 2 * np.sum(truth & inside) / (truth.sum() + inside.sum())
        assert found[name] == pytest.approx(dice, abs=0.005)


def test_faint_enhancement_is_doubted_by_name_and_the_whole_is_not():
    scan, truth = visit()
    plain = bs.segment(scan)
    assert list(plain.confidences) == ["whole", "core", "enhancing"]
    assert min(plain.confidences.values()) > 0.75
    assert not plain.doubts

    t1ce, rim = scan.images["t1ce"], truth.labels == 3
    around = np.median(t1ce[truth.labels == 2])
    faded = np.where(rim, around + 0.15 * (t1ce - around), t1ce)
    faint = bs.segment(replace(scan, images={**scan.images, "t1ce": faded}))
    assert PART_DOUBTS["enhancing"] in faint.doubts
    assert faint.confidences["enhancing"] < 0.7 < faint.confidences["whole"] == faint.confidence


def test_a_mask_has_only_the_whole_and_another_doubt_lowers_every_part():
    scan, _ = visit()
    assert list(bs.segment(bs.read(flair=scan.images["flair"])).confidences) == ["whole"]
    doubted = replace(bs.segment(scan), doubts=(Doubt("The sides may be swapped."),))
    assert set(doubted.confidences.values()) == {0.6}


def test_a_review_starts_with_the_least_confident_part():
    def outcome(name, whole, **parts):
        return Outcome(
            name=name,
            folder=name,
            status="ok",
            summary="9 mL",
            confidence=whole,
            part_confidences=parts,
        )

    cases = [outcome("b", 0.8, enhancing=0.85), outcome("a", 0.95, enhancing=0.72)]
    assert [each.name for each in sorted(cases, key=lambda each: each.review_order)] == ["a", "b"]
