import itertools

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import napari_brainseg as bs
from napari_brainseg.core.grid import Grid
from napari_brainseg.files.scans.labels import labels_on, read_labels

LABELS = np.random.default_rng(0).integers(0, 4, (6, 6, 5)).astype(np.uint8)
AFFINE = nib.affines.from_matvec(
    Rotation.from_euler("xyz", [5, 10, 15], degrees=True).as_matrix() * [1, 1, 3], [-50, 20, 7]
)
IMAGE = nib.Nifti1Image(LABELS, AFFINE)
GRID = bs.read(IMAGE).grid

turns = st.tuples(
    st.sampled_from(list(itertools.permutations(range(3)))),
    st.tuples(*[st.sampled_from([-1, 1])] * 3),
).map(np.transpose)


@given(turns)
def test_axis_order_and_rounding_do_not_matter(turn):
    turned = IMAGE.as_reoriented(turn)
    rounded = nib.Nifti1Image(np.asarray(turned.dataobj), turned.affine.round(2))
    np.testing.assert_array_equal(labels_on(rounded, GRID), LABELS)
    assert (bs.evaluate(IMAGE, rounded)["dice"] == 1).all()


@given(turns, st.sampled_from([np.s_[:, :, :], np.s_[:, :, 2:3], np.s_[1:2], np.s_[:, 3:4]]))
def test_the_core_sees_one_view_whatever_the_axis_order(turn, part):
    def seen(image):
        labels, grid = read_labels(image)
        np.testing.assert_array_equal(grid.from_core(grid.to_core(labels)), labels)
        return grid.to_core(labels).tolist(), np.round(grid.core_spacing, 5).tolist()

    assert seen(IMAGE.slicer[part].as_reoriented(turn)) == seen(IMAGE.slicer[part])


def test_an_axial_slice_has_the_front_at_the_top_and_the_right_on_the_left():
    front_right = np.zeros((4, 5, 1))
    front_right[-1, -1] = 1
    view = Grid((4, 5, 1), oriented=True).to_core(front_right)
    assert view.shape == (5, 4)
    assert view[0, 0] == 1


@pytest.mark.parametrize(
    "change",
    [
        nib.affines.from_matvec(np.eye(3), [0.5, 0, 0]),
        nib.affines.from_matvec(np.eye(3), [0, 0, 1]),
        np.diag([1.2, 1, 1, 1]),
        np.diag([-1, 1, 1, 1]),
        nib.affines.from_matvec(Rotation.from_euler("z", 8, degrees=True).as_matrix()),
    ],
)
def test_a_real_mismatch_gets_a_message(change):
    with pytest.raises(bs.InputError, match=r"truth is on another grid.*6 × 6 × 5"):
        labels_on(nib.Nifti1Image(LABELS, AFFINE @ change), GRID, role="truth")


def test_a_bare_array_is_matched_by_index():
    np.testing.assert_array_equal(labels_on(LABELS, GRID), LABELS)
    with pytest.raises(bs.InputError, match="another grid"):
        labels_on(LABELS.T, GRID)


def test_resampling_keeps_the_field_of_view():
    finer = GRID.resampled((12, 3, 7))
    for end in (0, 1):
        edges = [
            nib.affines.apply_affine(g.affine, np.multiply(g.shape, end) - 0.5)
            for g in (GRID, finer)
        ]
        np.testing.assert_allclose(*edges)


def test_nearly_whole_floats_are_rounded():
    values = np.array([[0, 0.9882], [2.0235, 2.99995]], np.float32)
    assert read_labels(nib.Nifti1Image(values, np.eye(4)))[0].tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("values", [[0, 0.5, 1], [0, 1, np.inf], [0, 0.01, 0.05], [0, 1, 1e30]])
def test_other_floats_are_not_labels(values):
    with pytest.raises(bs.InputError, match="not whole-number labels"):
        read_labels(np.array([values, values]))


def test_a_background_of_nan_is_no_label(tmp_path):
    path = tmp_path / "lesion_mask.nii"
    nib.Nifti1Image(np.where(LABELS, LABELS, np.nan).astype(np.float32), AFFINE).to_filename(path)
    np.testing.assert_array_equal(read_labels(path)[0], LABELS)
    np.testing.assert_array_equal(labels_on(path, GRID), LABELS)
    assert bs.read(path).legend is not None
