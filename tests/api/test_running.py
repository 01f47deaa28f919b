import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from phantoms import dice

import napari_brainseg as bs


@pytest.fixture(scope="module")
def flair(sample):
    return sample.scan.images["flair"]


def test_saved_labels_lie_on_a_turned_files_own_grid(sample, flair, tmp_path):
    upright = nib.Nifti1Image(flair, sample.scan.grid.affine)
    turned = upright.as_reoriented(np.array([[2, -1], [0, -1], [1, 1]]))
    nib.save(turned, tmp_path / "flair.nii")
    bs.segment(tmp_path / "flair.nii").save(tmp_path / "labels.nii.gz")
    saved = nib.load(tmp_path / "labels.nii.gz")
    np.testing.assert_allclose(saved.affine, turned.affine)
    assert dice(nib.as_closest_canonical(saved).get_fdata(), sample.truth.labels) > 0.9


def test_a_bare_array_is_sized_and_its_contrast_judged(sample, flair):
    result = bs.segment(flair)
    assert dice(result.labels, sample.truth.labels) > 0.9
    assert any("looks like FLAIR" in note for note in result.notes)
    assert any("pixels" in note for note in result.notes)


def test_non_finite_voxels_are_left_out_and_counted(sample, flair):
    image = flair.copy()
    holes = np.flatnonzero(sample.truth.labels == 3)[::200][:5]
    image.flat[holes] = np.nan
    result = bs.segment(bs.read(flair=image, spacing=(2, 2, 2)))
    assert not result.labels.flat[holes].any()
    assert dice(result.labels, sample.truth.labels) > 0.9
    assert any(note.startswith("5 non-finite") for note in result.notes)


def test_a_generator_is_recorded_as_a_seed_that_repeats_the_run(flair):
    first = bs.cluster(flair, "som", np.int64(4), rng=np.random.default_rng(5))
    (step,) = json.loads(json.dumps(first.history))
    np.testing.assert_array_equal(bs.cluster(flair, **step["options"]).labels, first.labels)


def test_tumor_is_the_same_pipeline(sample):
    assert bs.segment(sample.scan, "tumor").history == bs.segment(sample.scan).history


def test_no_input_is_replaced(flair, tmp_path):
    mask = tmp_path / "mask.nii"
    nib.save(nib.Nifti1Image((flair > flair.mean()).astype(np.uint8), np.eye(4)), mask)
    with pytest.raises(bs.InputError, match="input"):
        bs.cluster(flair, mask=mask).save(mask, overwrite=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pipeline": "glioma"}, "Choose from tumour"),
        ({"method": "magic"}, "one of kmeans"),
        ({"colour": 1}, "no option 'colour'"),
        ({"rng": -1}, "at least 0"),
        ({"mask": np.zeros((8, 8, 8))}, "mask is empty"),
        ({"strokes": np.full((8, 8, 8), 3)}, "1 for lesion"),
        ({}, "constant"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.segment(np.ones((8, 8, 8)), **options)


def modules_after(code):
    script = f"import sys, napari_brainseg as bs\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_the_package_loads_no_numerical_library():
    assert "numpy" not in modules_after("")


def test_a_script_loads_neither_napari_nor_qt():
    loaded = modules_after("bs.segment(bs.sample(spacing=3.0).scan)")
    assert not loaded & {"napari", "qtpy", "nilearn"}
