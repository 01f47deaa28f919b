import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from medpy.metric import binary as medpy
from scipy import ndimage as ndi
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import confusion_matrix, pair_confusion_matrix

import napari_brainseg as bs
from napari_brainseg.core.evaluate.distance import Surfaces, longest_diameter
from napari_brainseg.core.evaluate.overlap import Confusion, Contingency, image_level, minkowski
from napari_brainseg.core.evaluate.validity import mse, psnr

seeds = st.integers(0, 10_000)


def hd95(found, truth, *, spacing):
    return Surfaces.of(found, truth, spacing=spacing).hd95


def blobs(rng, shape, share):
    field = ndi.gaussian_filter(rng.normal(size=shape), rng.uniform(0.5, 4))
    return field > np.quantile(field, 1 - share)


def test_dice_and_jaccard_oracle():
    row = bs.evaluate(np.array([[1, 1], [1, 0]]), np.array([[0, 1], [1, 1]])).iloc[0]
    assert (row["dice"], row["jaccard"]) == pytest.approx((2 / 3, 1 / 2))


def test_scores_from_counts_oracle():
    scores = Confusion(tp=504, fp=111, fn=63, tn=843).scores()
    names = "accuracy", "precision", "sensitivity", "specificity", "dice"
    expected = [0.8856, 0.8195, 0.8889, 0.8836, 0.8528]
    assert [scores[name] for name in names] == pytest.approx(expected, abs=5e-5)


def test_image_level_counts():
    row = image_level([1, 0, 1, 0], [1, 0, 0, 1])
    assert [row[key] for key in ("tp", "tn", "fp", "fn")] == [1] * 4
    assert row["accuracy"] == row["f1"] == 0.5


def test_minkowski_oracle():
    truth = np.array([[0, 0, 0], [1, 1, 1]])
    found = np.array([[0, 0, 1], [1, 1, 1]])
    assert bs.evaluate(found, truth)["minkowski"][0] == pytest.approx(0.9129, abs=5e-5)
    assert bs.evaluate(7 - 2 * truth, truth)["minkowski"][0] == 0


def test_mse_and_psnr_oracles():
    values, split = np.array([0.0, 1, 2, 7, 10, 12]), np.repeat([0, 1], 3)
    assert mse(values, split) == pytest.approx(2.4444, abs=5e-5)
    assert psnr(2.88) == pytest.approx(43.54, abs=5e-3)
    assert psnr(0) == np.inf


@given(seeds)
def test_counts_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    found, truth = rng.choice([0, -3, 2, 70_000], (2, 9, 8, 7))
    table = Contingency.of(np.asfortranarray(found), truth)
    expected = confusion_matrix(found.ravel(), truth.ravel(), labels=table.found)
    np.testing.assert_array_equal(table.counts, expected)
    (_, n01), (n10, n11) = pair_confusion_matrix(truth.ravel(), found.ravel())
    assert minkowski(table.counts) == pytest.approx(np.sqrt((n01 + n10) / (n11 + n10)))


@settings(max_examples=60)
@given(seeds, st.sampled_from([2, 3]), st.sampled_from(["near", "apart", "inside"]))
def test_dice_and_hd95_equal_medpy(seed, ndim, how):
    rng = np.random.default_rng(seed)
    shape, spacing = rng.integers(12, 36, ndim), rng.choice([0.5, 1, 1, 1.3, 5], ndim)
    truth = blobs(rng, shape, rng.uniform(0.01, 0.5))
    found = {
        "near": np.roll(truth, rng.integers(5), 0),
        "apart": blobs(rng, shape, rng.uniform(0.005, 0.3)),
        "inside": truth | blobs(rng, shape, 0.01),
    }[how]
    row = bs.evaluate(np.asfortranarray(found), truth, spacing=spacing).iloc[0]
    assert row["dice"] == pytest.approx(medpy.dc(found, truth))
    assert row["specificity"] == pytest.approx(medpy.specificity(found, truth))
    assert row["hd95_mm"] == pytest.approx(medpy.hd95(found, truth, spacing))


def test_hd95_on_a_sheared_grid_is_measured_in_the_world():
    rng = np.random.default_rng(0)
    steps = np.array([[1, 0, 0], [0, 1, 0], [0, 1.5, 2]])
    masks = [blobs(rng, (14, 14, 14), share) for share in (0.1, 0.3)]
    apart = cdist(*(np.argwhere(mask & ~ndi.binary_erosion(mask)) @ steps for mask in masks))
    expected = np.percentile([*apart.min(axis=0), *apart.min(axis=1)], 95)
    assert hd95(*masks, spacing=steps) == pytest.approx(expected)


@given(seeds, st.sampled_from([2, 3]))
def test_longest_diameter_equals_a_search_of_all_pairs(seed, ndim):
    rng = np.random.default_rng(seed)
    mask, spacing = blobs(rng, (10,) * ndim, 0.15), rng.uniform(0.5, 4, ndim)
    faces = [np.argwhere(mask) + sign * step for step in np.eye(ndim) for sign in (0.5, -0.5)]
    expected = pdist(np.vstack(faces) * spacing).max()
    assert longest_diameter(mask, spacing=spacing) == pytest.approx(expected)
