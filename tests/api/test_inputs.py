"""Awkward inputs, through the public functions alone."""

import pickle

import nibabel as nib
import numpy as np
import pytest
from napari.layers import Image, Labels

import napari_brainseg as bs

CLASSES = np.broadcast_to(np.repeat(np.uint8([1, 2, 3]), 4), (8, 10, 12))
SLABS = 100.0 * CLASSES


@pytest.mark.parametrize("kind", [">i2", "u8", "f2", ">f4", np.longdouble])
def test_any_real_type_is_clustered_and_saved(tmp_path, kind):
    scan = bs.read(SLABS.astype(kind))
    np.testing.assert_array_equal(bs.cluster(scan).labels, CLASSES)
    scan.save(tmp_path / "a.nii")
    np.testing.assert_array_equal(nib.load(tmp_path / "a.nii").dataobj, SLABS)


def test_arrays_may_have_a_fourth_axis_of_one():
    found = bs.cluster(SLABS[..., None], n_clusters=2, mask=CLASSES[..., None] > 1)
    np.testing.assert_array_equal(found.labels, CLASSES - 1)


@pytest.mark.parametrize("method", ["kmeans", "fcm"])
def test_no_seed_changes_the_labels_of_slabs(method):
    for seed in range(10):
        np.testing.assert_array_equal(bs.cluster(SLABS, method, 3, rng=seed).labels, CLASSES)


def test_fuzziness_near_one():
    for m in (0.8, 1.0):
        with pytest.raises(bs.InputError, match="m must be a number above 1"):
            bs.cluster(SLABS, m=m)
    found = bs.cluster(SLABS, m=1.0001)
    np.testing.assert_allclose(found.details["centres"].ravel(), [100, 200, 300])
    np.testing.assert_allclose(found.probabilities, [k == CLASSES for k in (1, 2, 3)], atol=1e-6)


def test_two_intensities_do_not_make_three_classes():
    with pytest.raises(bs.InputError, match="2 distinct intensities, fewer than the 3"):
        bs.cluster(100 * (CLASSES > 1), n_clusters=3)


def test_float_labels_are_rounded_and_saved_as_integers(tmp_path):
    whole = np.arange(64).reshape(4, 4, 4) % 4
    nearly = nib.Nifti1Image(np.float32([0, 0.9882, 2.0235, 2.99995])[whole], np.eye(4))
    assert bs.evaluate(nearly, whole).dice.tolist() == [1, 1, 1, 1]
    bs.cluster(whole, mask=nearly).save(tmp_path / "a.nii")
    saved = nib.load(tmp_path / "a.nii").dataobj
    assert (saved.dtype, saved.slope, saved.inter) == (np.uint8, 1, 0)
    np.testing.assert_array_equal(saved, whole)
    with pytest.raises(bs.InputError, match="not whole-number labels"):
        bs.evaluate(nib.Nifti1Image(np.float32(whole % 3 / 2), np.eye(4)), whole)


@pytest.mark.parametrize(
    ("shape", "volumes"),
    [((64, 64, 3), 1), ((3, 64, 64), 1), ((64, 64, 4), 1), ((64, 64, 8, 3), 3)],
)
def test_short_axes_of_a_file_are_not_colour(tmp_path, shape, volumes):
    voxels = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    nib.save(nib.Nifti1Image(voxels, np.eye(4)), tmp_path / "a.nii")
    images = np.stack(list(bs.read(tmp_path / "a.nii").images.values()), axis=-1)
    np.testing.assert_array_equal(images, voxels.reshape(*shape[:3], volumes))


def test_a_missed_region_has_no_distance_and_two_empty_ones_agree():
    truth, empty = np.pad(np.ones((4, 4), int), 6), np.zeros((16, 16), int)
    missed, absent = (bs.evaluate(empty, each).iloc[0] for each in (truth, empty))
    assert (missed.dice, missed.outcome) == (0, "missed")
    assert np.isnan(missed.hd95_px)
    assert (absent.dice, absent.hd95_px) == (1, 0)


def test_a_mirrored_layer_has_a_positive_volume():
    ten = np.zeros((8, 16, 16), np.uint8)
    ten[1, 2, :10] = 1
    layer = Labels(ten, scale=(3, -1, 0.5), translate=(10, 20, 30))
    assert bs.measure(layer).volume_ml[0] == pytest.approx(0.015)
    scan = Image(SLABS, scale=layer.scale, translate=layer.translate)
    assert bs.measure(bs.cluster(bs.preprocess(scan))).volume_ml[0] == pytest.approx(1.44)


@pytest.mark.parametrize(
    ("slices", "column", "size"), [(slice(None), "volume_ml", 23.04), (slice(1), "area_mm2", 480)]
)
def test_an_array_takes_its_voxels_from_the_file_beside_it(slices, column, size):
    affine = np.diag([2.0, 3, 4, 1])
    affine[0, 2] = 3  # Shear lengthens an edge and leaves the volume as it is.
    file, array = nib.Nifti1Image(CLASSES[..., slices], affine), CLASSES[..., slices].squeeze()
    assert bs.evaluate(array, file)[column][0] == pytest.approx(size)
    assert bs.measure(file, array)[column][0] == pytest.approx(size)


def test_a_picture_loaded_in_colour_is_one_contrast(sample):
    inside = sample.truth.labels > 0
    grey = sample.scan.images["flair"][..., inside.sum(axis=(0, 1)).argmax()]
    rgba, plain = np.dstack([grey, grey, grey, np.ones_like(grey)]), bs.segment(grey)
    for colours in (rgba, rgba[..., :3]):
        found = bs.segment(colours, channel_axis=-1)
        np.testing.assert_array_equal(found.labels, plain.labels)
        assert found.notes == plain.notes
        with pytest.raises(bs.InputError, match="channel_axis=-1"):
            bs.segment(colours)


def test_what_cannot_be_used_is_not_ignored(tmp_path):
    with pytest.raises(bs.InputError, match="channel_axis is for"):
        bs.read(flair=SLABS, channel_axis=-1)
    with pytest.raises(bs.InputError, match="not a method"):
        bs.cluster(SLABS, ["fcm"])
    (tmp_path / "study.zip").write_bytes(b"PK")
    with pytest.raises(bs.InputError, match="Unpack"):
        bs.read(tmp_path / "study.zip")


def test_scans_and_results_can_be_pickled(sample):
    result = bs.segment(pickle.loads(pickle.dumps(sample.scan)), "tissue")
    copy = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(copy.labels, result.labels)
    np.testing.assert_array_equal(copy.probabilities, result.probabilities)
    np.testing.assert_array_equal(copy.stages["brain"], result.stages["brain"])
    assert copy.history == result.history
