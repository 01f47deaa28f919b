from functools import cache

import numpy as np
import pytest
from cohorts import AFFINE
from hypothesis import given
from hypothesis import strategies as st
from nibabel import Nifti1Image
from phantoms import dice, phantom

import napari_brainseg as bs
from napari_brainseg.api.comparison.entries import entry_of
from napari_brainseg.api.comparison.one_scan import ScanSetup
from napari_brainseg.core.evaluate.truths import revealed

TRUTH = np.tile(np.repeat([1, 2, 3], [10, 20, 30]), (50, 1))
IMAGE = np.random.default_rng(0).normal(TRUTH, 0.3)
SEMI = ("semi-mrimoo", {"steps": 1})


def test_a_tenth_of_each_class_is_revealed():
    strokes = revealed(TRUTH, 0.1, rng=1)
    assert np.bincount(strokes.ravel()).tolist() == [2700, 50, 100, 150]
    assert (strokes == TRUTH)[strokes > 0].all()
    assert (strokes != revealed(TRUTH, 0.1, rng=2)).any()


def test_it_is_scored_on_what_it_was_not_shown():
    setup = ScanSetup.of(bs.read(IMAGE), TRUTH, None, None, None, None)
    run = setup.scored(setup.run(entry_of(SEMI), 0))
    row, found, rest = setup.row(run), run.result.labels, ~run.revealed
    assert row["revealed_voxels"] == 300
    unseen = [dice(found[rest] == value, TRUTH[rest] == value) for value in (1, 2, 3)]
    assert row["dice"] == pytest.approx(np.mean(unseen))
    assert row["hd95_px"] == bs.evaluate(run.result, TRUTH)["hd95_px"][1:].mean()


def test_the_rest_of_the_brain_is_a_tumours_second_class():
    image, mask, tumour, _ = phantom()
    table = bs.compare(image, tumour, [SEMI], mask=mask, kind="tumour")
    assert table[["status", "clusters"]].values.tolist() == [["ok", 2]]
    assert table["dice"][0] > 0.95


@cache
def dice_as_stored(axes, flips):
    image, truth = (
        Nifti1Image(each.reshape(5, 10, 60), AFFINE).as_reoriented(np.transpose([axes, flips]))
        for each in (IMAGE, TRUTH.astype(np.uint8))
    )
    return bs.compare(image, truth, [("kmeans", {"reveal": 0.2})], within="image")["dice"][0]


@given(st.permutations(range(3)).map(tuple), st.tuples(*[st.sampled_from([1, -1])] * 3))
def test_the_way_that_a_file_is_stored_changes_nothing(axes, flips):
    assert dice_as_stored(axes, flips) == pytest.approx(dice_as_stored((0, 1, 2), (1, 1, 1)))
