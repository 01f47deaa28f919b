import numpy as np
import pytest
from phantoms import dice

import napari_brainseg as bs


def only(scan):
    (image,) = scan.images.values()
    return image


def ramped_cube():
    image = np.zeros((32, 32, 32), np.float32)
    image[4:28, 4:28, 4:28] = 500 * np.linspace(0.8, 1.2, 24)[:, None, None]
    return image


def test_strip_keeps_exactly_the_brain(sample):
    brain = bs.brain_mask(sample.scan).labels > 0
    for name, image in bs.preprocess(sample.scan, strip=True).images.items():
        np.testing.assert_array_equal(image, sample.scan.images[name] * brain)


def test_a_cleaned_scan_still_shows_its_tumour(sample):
    clean = bs.preprocess(sample.scan, strip=True, bias=True, denoise="snn", normalise="zscore")
    result = bs.segment(clean)
    assert dice(result.labels, sample.truth.labels) > 0.85
    assert [step["step"] for step in result.history] == ["preprocess", "segment"]


def test_bias_correction_survives_negative_voxels():
    image = ramped_cube()
    image[10:12, 10:12, 10:15] = -300
    positive, flat = image > 0, only(bs.preprocess(image, bias=True))
    assert np.isfinite(flat).all()
    assert (flat[positive] > 0).all()
    assert flat[positive].std() / flat[positive].mean() < 0.03  # 0.12 before


@pytest.mark.parametrize("value", [0, 7])
@pytest.mark.parametrize("normalise", ["zscore", "rescale"])
def test_a_constant_image_cannot_be_normalised(value, normalise):
    with pytest.raises(bs.InputError, match="constant"):
        bs.preprocess(np.full((8, 8, 8), value), normalise=normalise)


def test_non_finite_voxels_are_counted_and_do_not_spread():
    image = np.full((12, 12, 12), 100.0)
    image[3, 3, 3], image[8, 8, 8] = np.nan, np.inf
    clean = bs.preprocess(image, denoise="gaussian", spacing=(1, 1, 1))
    np.testing.assert_allclose(only(clean), np.where(np.isfinite(image), 100, 0), rtol=1e-5)
    assert "2 non-finite" in clean.notes[-1]


@pytest.mark.parametrize(
    ("step", "shape"),
    [({"resample": 4}, (8, 8, 24)), ({"resize": 16}, (16, 16, 32))],
)
def test_a_new_size_keeps_the_field_of_view(step, shape):
    scan = bs.preprocess(ramped_cube(), spacing=(1, 1, 3), **step)
    assert only(scan).shape == scan.grid.shape == shape
    np.testing.assert_allclose(np.multiply(shape, scan.grid.spacing), (32, 32, 96))


def test_super_resolve_doubles_the_finest_axes():
    scan = bs.preprocess(ramped_cube()[8:12], spacing=(3, 1, 1), super_resolve=True)
    assert only(scan).shape == (4, 64, 64)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resample": 1}, "no voxel size"),
        ({"resample": 0.1, "spacing": (9, 9, 9)}, "limit"),
        ({"resize": 16, "super_resolve": True}, "Choose one"),
        ({"denoise": "blur"}, "one of mean"),
        ({"denoise": "gaussian", "sigma": -1}, "sigma must be"),
        ({"sigma": 1}, "no option 'sigma'"),
        ({"mask": np.zeros((32, 32, 32), bool)}, "mask is empty"),
        ({"strip": True}, "head"),
    ],
)
def test_bad_requests_name_their_cause(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.preprocess(ramped_cube(), **options)
