import numpy as np
import pytest
from cohorts import save
from driving import PLUGIN

from napari_brainseg.cohort.layouts.search import find_cases
from napari_brainseg.plugin.default_layers import (
    guess_contrasts,
    guess_image,
    guess_labels,
    guess_truth,
    opened_from,
)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["p/flair", "p/t1", "p/t1ce", "p/truth"], {"flair": 0, "t1": 1, "t1ce": 2}),
        (["flair/p", "p/X-t2f", "p/X-t1c"], {"flair": 1, "t1ce": 2}),
        (["p/FLAIR/flair", "p/T2/t2"], {"flair": 0, "t2": 1}),
        (["p/scan", "p/other"], {"image": 1}),
        # Two patients are never mixed, whether folders or names tell them apart.
        (["a/flair", "a/t2", "b/flair"], {"flair": 2}),
        (["a/t1", "a/t2", "b/flair"], {"flair": 2}),
        (["a/flair", "b/t2"], {"t2": 1}),
        (["p1/t2", "p2/flair"], {"flair": 1}),
        (["all/sub-01_T2w", "all/sub-02_FLAIR"], {"flair": 1}),
        (["p/3_flair", "p/5_t2", "p/head_t1_6"], {"flair": 0, "t2": 1, "t1": 2}),
        (["all/p1_flair", "all/p1_t2", "all/p2_flair"], {"flair": 2}),
        (["all/p1_flair", "all/p1_t2", "all/p2_t2", "all/p2_flair"], {"flair": 3, "t2": 2}),
    ],
)
def test_contrasts_are_guessed_for_the_topmost_patient(viewer, tmp_path, files, expected):
    for name in files:
        viewer.open(save(np.ones((2, 2, 2), np.uint8), tmp_path / f"{name}.nii"), plugin=PLUGIN)
    guessed = guess_contrasts(viewer.layers)
    assert guessed == {role: viewer.layers[at] for role, at in expected.items()}


@pytest.mark.parametrize(
    "files",
    [
        "site/P1_flair site/P2_t1ce",
        "site/anna_t2 site/bob_flair site/bob_t1",
        "site/flair_P1 site/t2_P1 site/t1_P2",
        "p/3_Ax_FLAIR p/5_t2_tse p/CT1 p/T1",
        "p/flair p/t1 p/flair_followup",
        "p/flair p/flair_bias p/t1 p/t1_bias",
        "p/T1/t1 p/T2/t2 p/T3/flair",
        "p/T1/p_T1_flair p/T1/p_T1_t2 p/T2/p_T2_flair p/T2/p_T2_t1",
        "p/T1/0 p/T2/0 p/FLAIR/0 q/T1/0",
        "sub-1/anat/sub-1_run-2_FLAIR sub-1/anat/sub-1_acq-fast_T2w sub-2/anat/sub-2_T1w",
    ],
)
def test_the_widgets_and_a_batch_see_the_same_cases(viewer, tmp_path, files):
    for name in files.split():
        viewer.open(save(np.ones((2, 2, 2), np.uint8), tmp_path / f"{name}.nii"), plugin=PLUGIN)
    layers = {opened_from(layer): layer for layer in viewer.layers}
    cases = find_cases(tmp_path).cases
    assert cases
    for case in cases:
        for top in case.images:
            stacked = sorted(layers.values(), key=lambda layer: layer is layers[top])
            assert guess_contrasts(stacked) == {k: layers[path] for k, path in case.scans.items()}


def test_the_truth_is_told_from_the_labels(viewer):
    voxels = np.ones((2, 2), np.uint8)
    found = viewer.add_labels(voxels, name="Labels")
    truth = viewer.add_image(voxels * 255.0, name="case_seg")
    viewer.add_image(voxels, name="flair")
    assert guess_truth(viewer.layers) is truth
    assert guess_labels(viewer.layers) is found


@pytest.mark.parametrize(
    ("found", "truth"),
    [("segmentation", "truth"), ("prediction", "reference"), ("Labels", "case_mask")],
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_plainer_name_is_the_truth(viewer, found, truth, order):
    for name in [found, truth, "brain_mask"][::order]:
        add = viewer.add_image if name == "brain_mask" else viewer.add_labels
        add(np.ones((2, 2), np.uint8), name=name)
    assert (guess_labels(viewer.layers).name, guess_truth(viewer.layers).name) == (found, truth)


def test_a_slice_is_not_guessed_to_go_with_a_volume(viewer):
    volume = viewer.add_image(np.ones((2, 3, 4)), name="flair")
    picture = viewer.add_image(np.ones((5, 5)), name="t2")
    assert guess_contrasts(viewer.layers) == {"t2": picture}
    assert guess_image(viewer.layers, viewer.add_labels(np.ones((2, 3, 4), int))) is volume
