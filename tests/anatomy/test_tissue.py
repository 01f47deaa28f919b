"""The tissue pipeline."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import dice
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.api.result import Stages
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.phantom.head import generate_head

SLICE = np.s_[..., 50]


@cache
def head():
    return generate_head(contrasts=("t1", "t2", "pd"), tumours=(), noise=0.04, bias=0.35, rng=4)


def tissue(where=..., images=None, **options):
    images = {"t1": head().images["t1"]} if images is None else images
    brain = head().brain[where]
    scan = bs.read(
        **{name: each[where] for name, each in images.items()}, spacing=(2,) * brain.ndim
    )
    return bs.segment(scan, "tissue", **{"mask": brain, "exclude_lesions": False, **options})


def worst_dice(labels, truth):
    return min(dice(labels == k, truth == k) for k in (1, 2, 3))


@pytest.mark.parametrize("where", [..., SLICE])
@pytest.mark.parametrize("contrasts", [["t1"], ["t2"], ["t2", "pd"], ["t1", "t2", "pd"]])
def test_the_tissues_are_found(contrasts, where):
    result = tissue(where, {name: head().images[name] for name in contrasts})
    assert worst_dice(result.labels, head().tissue[where]) > 0.88
    assert not result.doubts


def test_the_skull_is_removed_first():
    labels = tissue(mask=None).labels
    assert min(dice(labels == k, head().tissue == k) for k in (2, 3)) > 0.92


@pytest.mark.parametrize("method", METHODS)
def test_every_method_can_be_the_engine(method):
    result = tissue(SLICE, method=method)
    assert worst_dice(result.labels, head().tissue[SLICE]) > 0.8
    np.testing.assert_allclose(result.probabilities.sum(axis=0), head().brain[SLICE], atol=1e-4)


def test_the_probabilities_are_in_the_order_of_the_labels():
    result, brain = tissue(images={"t2": head().images["t2"]}), head().brain
    assert np.mean(result.probabilities.argmax(axis=0)[brain] + 1 == result.labels[brain]) > 0.999


def test_bone_at_the_edge_of_a_t2_is_not_white_matter():
    brain = head().brain
    rim = ndi.binary_dilation(brain) & ~brain
    result = tissue(images={"t2": np.where(rim, 30, head().images["t2"])}, mask=brain | rim)
    assert not (result.labels[rim] == 3).any()


def test_the_corrected_image_is_flatter():
    white = head().tissue == 3
    before, after = head().images["t1"][white], tissue().stages["corrected t1"][white]
    assert after.std() / after.mean() < 0.8 * before.std() / before.mean()


def test_bright_outliers_do_not_collapse_it():
    image = head().images["t1"].copy()
    image[np.random.default_rng(0).random(image.shape) < 0.005] *= 20
    image[30:38, 40:48, 50:58] = 5000
    assert worst_dice(tissue(images={"t1": image}).labels, head().tissue) > 0.87


def test_a_brain_with_hardly_any_csf_keeps_its_grey_matter():
    truth = head().tissue
    tight = (truth > 1) | (head().brain & (np.indices(truth.shape)[0] == 39))
    assert dice(tissue(mask=tight).labels == 2, truth == 2) > 0.9


@settings(max_examples=5)
@given(st.booleans(), st.sampled_from([1e-4, 1, 1e4]))
def test_flips_and_intensity_scale_change_next_to_nothing(transposed, scale):
    def turned(array):
        return (array.T if transposed else array)[::-1]

    scan = bs.read(t1=turned(head().images["t1"][SLICE]) * scale, spacing=(2, 2))
    labels = bs.segment(scan, "tissue", mask=turned(head().brain[SLICE])).labels
    assert worst_dice(labels, turned(tissue(SLICE).labels)) > 0.995


def test_a_z_scored_scan():
    image, brain = head().images["t1"], head().brain
    centred = (image - image[brain].mean()) / image[brain].std()
    assert worst_dice(tissue(images={"t1": centred}).labels, head().tissue) > 0.88


@pytest.mark.parametrize("levels", [1, 2])
def test_too_few_intensities_are_refused(levels):
    image = np.minimum(head().tissue, levels) * 100.0
    with pytest.raises(bs.InputError, match="distinct intensities"):
        tissue(images={"t1": image})


def test_asking_whether_there_is_a_stage_does_not_build_it():
    stages = Stages({"ventricles": lambda: pytest.fail("It was built.")}, Grid((2, 2)))
    assert "ventricles" in stages
    assert "hemispheres" not in stages
