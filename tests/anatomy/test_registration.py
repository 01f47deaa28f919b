"""What the registrations share, against independent calculations."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage as ndi

from napari_brainseg.core.registration.optical_flow import flow_between
from napari_brainseg.core.registration.pyramid import SpatialImage
from napari_brainseg.core.registration.sampling import resample_affine, sample_world
from napari_brainseg.core.registration.transforms import ROTATION_RADIUS_MM, rigid_transform

AFFINE = from_matvec(np.array([[0, -1.5, 0], [1, 0, 0.2], [0, 0, 3]]), (4, -7, 11))


def test_a_rigid_transform_turns_and_then_shifts():
    quarter = np.pi / 2 * ROTATION_RADIUS_MM
    assert apply_affine(rigid_transform(np.array([5, 0, quarter])), (1, 0)) == pytest.approx((5, 1))
    about_x = rigid_transform(np.array([5, 0, 0, quarter, 0, 0]))
    assert apply_affine(about_x, (0, 1, 0)) == pytest.approx((5, 0, 1))


@given(st.floats(0.5, 6))
def test_downsampling_keeps_each_thing_in_its_place(size):
    image = np.zeros((48, 40, 21), np.float32)
    image[22, 17, 9] = 1
    small, affine = SpatialImage(ndi.gaussian_filter(image, (4, 3, 2)), AFFINE).downsampled(size)
    found = apply_affine(affine, ndi.center_of_mass(small))
    assert found == pytest.approx(apply_affine(AFFINE, (22, 17, 9)), abs=0.05)


def test_interpolation_is_exact_on_a_ramp():
    world = apply_affine(AFFINE, np.moveaxis(np.indices((9, 8, 7)), 0, -1))
    ramp, points = world @ (1, 2, 3), world[2:5, 2:5, 2:5] + 0.3
    np.testing.assert_allclose(sample_world(ramp, AFFINE, points), points @ (1, 2, 3))
    moved = resample_affine(ramp, from_matvec(np.eye(3), (0.5, 0, 0)), (8, 8, 7))
    np.testing.assert_allclose(moved, (ramp[1:] + ramp[:-1]) / 2, atol=1e-4)


def test_the_flow_is_the_shift_between_two_images():
    first = ndi.gaussian_filter(np.random.default_rng(0).standard_normal((32,) * 3), 2, mode="wrap")
    images = np.array([[first], [np.roll(first, (1, -1), (0, 2))]], np.float32) / first.std()
    flow = flow_between(images.astype(np.float32), np.ones(first.shape, bool), 4.0, 6)
    assert flow[:, 8:-8, 8:-8, 8:-8].mean(axis=(1, 2, 3)) == pytest.approx((1, 0, -1), abs=0.05)


@pytest.mark.parametrize("shape", [(40, 30), (40, 30, 20)])
def test_resampling_agrees_with_itk_out_to_the_images_edge(shape):
    rng, ndim = np.random.default_rng(0), len(shape)
    image = rng.random(shape, np.float32) + 1
    matrix = from_matvec(np.eye(ndim) + rng.normal(0, 0.1, (ndim, ndim)), rng.normal(0, 2, ndim))
    transform = sitk.AffineTransform(matrix[:-1, :-1].ravel().tolist(), matrix[:-1, -1].tolist())
    theirs = sitk.GetArrayFromImage(sitk.Resample(sitk.GetImageFromArray(image.T), transform)).T
    np.testing.assert_allclose(resample_affine(image, matrix, shape), theirs, atol=1e-6)
