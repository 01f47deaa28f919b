"""Masks, backgrounds, smoothing and awkward input."""

import numpy as np
import pytest
from clustering_data import slabs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage as ndi

from napari_brainseg import InputError
from napari_brainseg.core.cluster.images import cluster_image

IMAGE, TRUTH = slabs()


@pytest.mark.parametrize("method", ["kmeans", "fcm"])
def test_every_seed_gives_the_same_numbering(method):
    for seed in range(10):
        assert_array_equal(cluster_image([IMAGE], method, 3, rng=seed).labels, TRUTH)


@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "u2", "i8", "f2", ">f4", "f8"])
@pytest.mark.parametrize("channels", [1, 2])
def test_any_numeric_type(dtype, channels):
    _, truth = slabs((33, 32, 32))
    values = np.array([0, -120, 0, 120] if "i" in dtype else [0, 0, 120, 250], dtype)
    assert_array_equal(cluster_image([values[truth]] * channels, "kmeans").labels, truth)


def test_small_differences_on_a_large_offset():
    image, truth = slabs((33, 32, 32))
    assert_array_equal(cluster_image([image.astype(float) + 1e12]).labels, truth)


def test_a_constant_channel_is_harmless():
    assert_array_equal(cluster_image([IMAGE, np.ones_like(IMAGE)], "em").labels, TRUTH)


def test_views_of_any_layout():
    image, _ = slabs(noise=40)
    mask = image > 50
    options = {"smoothing": 1.0, "method": "fcm"}
    plain = cluster_image([image], mask=mask, spacing=(1, 2, 3), **options)

    def turn(array):
        return array[::-1].transpose(1, 2, 0)

    turned = cluster_image([turn(image)], mask=turn(mask).copy(), spacing=(2, 3, 1), **options)
    assert_array_equal(turned.labels, turn(plain.labels))
    assert_allclose(turned.probabilities()[0], turn(plain.probabilities()[0]))


def test_non_finite_voxels_are_left_out_and_counted():
    image, expected = IMAGE.copy(), TRUTH.copy()
    image[1, 2, 3], image[9, 9, 9] = np.nan, np.inf
    expected[~np.isfinite(image)] = 0
    found = cluster_image([IMAGE, image])
    assert_array_equal(found.labels, expected)
    assert found.notes == ("2 non-finite voxels (NaN or infinite) were left out.",)
    assert_allclose(found.probabilities().sum(axis=0), expected > 0, atol=1e-6)


@pytest.mark.parametrize("background", [0, -1024, 255])
def test_the_background_is_left_out(background):
    image = np.pad(IMAGE, 2, constant_values=background)
    assert_array_equal(cluster_image([image]).labels, np.pad(TRUTH, 2))


@pytest.mark.parametrize("shape", [(20, 20), (20, 20, 1)])
def test_enclosed_voxels_of_the_backgrounds_value_are_clustered(shape):
    truth = np.pad(
        np.pad(np.pad(np.ones((4, 4), int), 3, constant_values=2), 3, constant_values=3), 2
    )
    image = np.array([0, 0, 50, 100])[truth].reshape(shape)
    assert_array_equal(cluster_image([image]).labels, truth.reshape(shape))


def test_a_band_at_one_side_is_no_background():
    image = np.repeat([0, 120, 200], [24, 4, 4])[:, None].repeat(32, axis=1)
    assert cluster_image([image], n_clusters=2).labels.min() == 1


def test_the_background_is_a_class_if_it_must_be():
    square = np.pad(np.ones((4, 4), bool), 4)
    found = cluster_image([square], n_clusters=2)
    assert_array_equal(found.labels, square + 1)
    assert "background was clustered" in found.notes[0]


def test_the_background_is_a_class_if_it_is_painted():
    image, strokes = np.pad(IMAGE, 2), np.zeros((19, 20, 20), int)
    strokes[[0, 3, 9, 15], 9, 9] = [1, 2, 3, 4]
    assert_array_equal(cluster_image([image], strokes=strokes).labels, np.pad(TRUTH, 2) + 1)


def test_a_rare_value_still_gets_its_cluster():
    image = np.ones((300, 300))
    image[:150], image[200, 200] = 0, 2
    assert_array_equal(cluster_image([image], "kmeans", 3).labels, image + 1)


def test_a_small_lesion_is_no_outlier():
    lesion = np.pad(np.ones((7, 7), bool), 46)
    image = 0.5 * lesion + np.random.default_rng(0).normal(0, 0.02, lesion.shape)
    assert_array_equal(cluster_image([image], "kmeans", 2).labels, lesion + 1)


def test_painted_outliers_are_a_class():
    image, strokes = slabs(noise=5)[0], np.zeros_like(TRUTH)
    image[7, 0, :5] = 5000
    strokes[7, 0, 0], strokes[7, 5, 5] = 1, 2
    assert_array_equal(cluster_image([image], strokes=strokes).labels == 2, image == 5000)


@pytest.mark.parametrize("method", ["fcm", "fkm", "em", "som-fkm", "kmeans"])
def test_smoothing_removes_speckle(method):
    image, truth = slabs((45, 40), noise=30)
    plain, smooth = (cluster_image([image], method, smoothing=mm).labels for mm in (0, 1.5))
    assert np.mean(plain == truth) < 0.95
    assert np.mean(smooth == truth) > 0.99


def test_smoothing_is_in_mm_and_ignores_the_outside():
    image, _ = slabs(noise=40)
    mask, spacing = np.pad(np.ones((13, 14, 14), bool), 1), np.array([3, 1, 0.5])
    plain = cluster_image([image], mask=mask).probabilities()
    smooth = cluster_image([image], mask=mask, spacing=tuple(spacing), smoothing=2)
    expected = ndi.gaussian_filter(plain, 2 / spacing, axes=(1, 2, 3))
    expected = expected / ndi.gaussian_filter(mask.astype(float), 2 / spacing) * mask
    assert_allclose(smooth.probabilities(), expected, atol=1e-5)


def test_m_just_above_one():
    found = cluster_image([IMAGE], "fcm", 3, m=1.0001)
    assert_allclose(found.details["centres"].ravel(), [100, 200, 300])
    assert np.isfinite(found.probabilities()).all()


def test_collapsed_clusters_are_noted():
    assert "of the 3 clusters" in cluster_image([slabs(noise=60)[0]], "fkm", softness=100).notes[0]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((8, 8, 8)), {}, "constant"),
        (np.full((8, 8, 8), 7), {"n_clusters": "auto"}, "constant"),
        (np.full((8, 8), np.nan), {}, "All 64 voxels .* non-finite"),
        (100 * (TRUTH > 1), {}, "only 2 distinct intensities, fewer than the 3 classes"),
        (np.pad(np.ones((4, 4)), 2), {}, "only 2 distinct intensities"),
        (IMAGE, {"mask": TRUTH == 0}, "no voxels"),
        (IMAGE, {"mask": TRUTH == 1}, "constant"),
        (IMAGE, {"mask": np.ones((3, 3), bool)}, "one grid"),
        (IMAGE, {"m": 0.8}, "m must be a number above 1"),
        (IMAGE, {"m": 1.0}, "m must be a number above 1"),
        (IMAGE, {"method": "k-means"}, "Choose from kmeans"),
        *((IMAGE, {"n_clusters": k}, "from 2 to 255") for k in (-1, 1, 2.5, 256, "many", True)),
        (IMAGE, {"strokes": TRUTH == 1}, "only one class"),
        (IMAGE, {"strokes": TRUTH, "n_clusters": 2}, "mark 3 classes"),
        (IMAGE, {"strokes": TRUTH == 1, "mask": TRUTH > 1}, "No stroke lies"),
        (IMAGE, {"strokes": np.arange(IMAGE.size).reshape(IMAGE.shape)}, "not an image"),
    ],
)
def test_bad_input_is_explained(image, options, message):
    with pytest.raises(InputError, match=message):
        cluster_image([image], **options)
