import copy
import warnings

import dask.array as da
import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from napari.components import ViewerModel
from napari.layers import Image, Labels, Points
from scipy.spatial.transform import Rotation

from napari_brainseg import InputError, Result, Scan, read
from napari_brainseg.core.grid import Grid
from napari_brainseg.layers import viewing
from napari_brainseg.layers.reading import from_layer, grid_of, is_layer
from napari_brainseg.plugin.inputs import one_slice

SHAPE = (4, 5, 6)
NUMBERED = np.arange(120, dtype=np.int16).reshape(SHAPE)
TRANSFORM = {
    "scale": (3, -1, 0.5),
    "translate": (10, 20, 30),
    "rotate": 20,
    "shear": (0, 0, 0.3),
    "affine": np.array([[2, 0, 0, 1], [0, 1, 0.2, 2], [0, 0, 1, 3], [0, 0, 0, 1]]),
}


@st.composite
def file_grids(draw, shapes=(SHAPE,)):
    """Any axis order and direction, anisotropic, and up to 45 degrees oblique."""
    axes = np.eye(3)[:, draw(st.permutations(range(3)))]
    signs = draw(st.tuples(*[st.sampled_from([-1, 1])] * 3))
    tilt = Rotation.from_euler("x", draw(st.sampled_from([0, 12, 45])), degrees=True).as_matrix()
    affine = nib.affines.from_matvec(tilt @ axes * signs * (1, 2, 3.5), (-30, 7, 11))
    return Grid(draw(st.sampled_from(shapes)), affine, sized=True, oriented=True)


def result_on(grid, labels):
    return Result(labels, grid, "tumour", {1: "tumour"})


def patient_position(grid, array, value):
    index = np.argwhere(array == value)[0]
    return nib.affines.apply_affine(grid.affine, [*index, 0][:3])


@given(file_grids(shapes=(SHAPE, (10, 12, 1), (1, 10, 12), (10, 12))))
def test_a_turned_layer_keeps_each_voxel_in_its_place_in_the_patient(grid):
    stored = NUMBERED.reshape(grid.shape)
    (layer,) = Scan({"flair": stored}, grid).add_to(ViewerModel())
    image = from_layer(layer)
    assert image.array.shape == layer.data.shape == image.grid.shape
    for value in (0, 17, 119):
        np.testing.assert_allclose(
            patient_position(image.grid, image.array, value),
            patient_position(grid, stored, value),
            atol=1e-9,
        )
    file_grid, restore = image.grid.stored
    assert file_grid is grid
    np.testing.assert_array_equal(restore(image.array), stored)


@given(file_grids())
def test_a_result_overlays_its_scan_without_oblique_slicing(grid):
    viewer = ViewerModel()
    with warnings.catch_warnings(action="error", category=UserWarning):
        (image,) = Scan({"flair": NUMBERED}, grid).add_to(viewer)
        labels = result_on(grid, (NUMBERED == 17).astype(np.uint8)).add_to(viewer)
    voxel = np.argwhere(image.data == 17)[0]
    assert labels.data[tuple(voxel)] == 1
    np.testing.assert_allclose(labels.data_to_world(voxel), image.data_to_world(voxel))


def test_a_file_is_shown_as_radiologists_read_it():
    viewer = ViewerModel()
    marked = np.zeros(SHAPE)
    marked[-1, -1, -1] = 1  # right, front, top
    (layer,) = Scan({"t1": marked}, Grid(SHAPE, sized=True, oriented=True)).add_to(viewer)
    assert layer.data[0, 0, 0] == 1
    assert viewing.sides(viewer, layer) == ("R", "L")
    viewing.show_plane(viewer, "Sagittal")
    assert viewing.sides(viewer, layer) == ("A", "P")
    viewing.show_plane(viewer, "Coronal")
    viewer.scene.camera.orientation2d = ("down", "left")
    assert viewing.sides(viewer, layer) == ("L", "R")
    layer.scale = (1, 1, -1)
    assert viewing.sides(viewer, layer) == ("R", "L")
    assert viewing.sides(viewer, viewer.add_image(marked)) is None


def test_a_crop_of_an_oblique_scan_lies_on_it():
    tilt = Rotation.from_euler("xz", (15, 10), degrees=True).as_matrix()
    whole = nib.Nifti1Image(NUMBERED, nib.affines.from_matvec(tilt * (1, 2, 3), (50, -40, 9)))
    viewer = ViewerModel()
    places = []
    for image in whole, whole.slicer[1:3, 2:, 1:4]:
        grid = Grid(image.shape, image.affine, sized=True, oriented=True)
        (layer,) = Scan({"t1": np.asarray(image.dataobj)}, grid).add_to(viewer)
        places.append(layer.data_to_world(np.argwhere(layer.data == NUMBERED[2, 3, 2])[0]))
    np.testing.assert_allclose(*places)


def test_an_output_inherits_every_transform():
    viewer = ViewerModel()
    layer = viewer.add_image(NUMBERED, units="um", **TRANSFORM)
    grid = from_layer(layer).grid
    output = result_on(grid, NUMBERED).add_to(viewer)
    for key in ("scale", "translate", "rotate", "shear"):
        np.testing.assert_allclose(getattr(output, key), getattr(layer, key))
    assert output.units == layer.units
    world = layer.data_to_world((1, 2, 3))
    np.testing.assert_allclose(output.data_to_world((1, 2, 3)), world)
    np.testing.assert_allclose(nib.affines.apply_affine(grid.affine, (1, 2, 3)) * 1000, world)


def test_a_resampled_output_covers_its_input():
    layer = Image(NUMBERED, **TRANSFORM)
    finer = Scan({"t1": np.ones((8, 15, 3))}, from_layer(layer).grid.resampled((8, 15, 3)))
    (output,) = finer.add_to(ViewerModel())
    for ours, theirs in [((-0.5,) * 3, (-0.5,) * 3), ((7.5, 14.5, 2.5), (3.5, 4.5, 5.5))]:
        np.testing.assert_allclose(output.data_to_world(ours), layer.data_to_world(theirs))


@pytest.mark.parametrize(
    ("keywords", "spacing"),
    [
        ({}, None),
        ({"translate": (1, 2, 3), "rotate": 30}, None),
        ({"units": "mm"}, (1, 1, 1)),
        ({"scale": (3, -1, 0.5)}, (3, 1, 0.5)),
        ({"affine": np.diag([3, 1, 0.5, 1])}, (3, 1, 0.5)),
        ({"scale": (0.3, 0.1, 0.1), "units": "cm"}, (3, 1, 1)),
    ],
)
def test_size_comes_from_the_whole_transform(keywords, spacing):
    grid = from_layer(Image(NUMBERED, **keywords)).grid
    assert grid.sized == (spacing is not None)
    assert grid.spacing == pytest.approx(spacing or (1, 1, 1))


def test_resizing_a_picture_invents_no_millimetres():
    picture = Scan({"image": np.eye(8)}, Grid((4, 4)).resampled((8, 8)))
    (layer,) = picture.add_to(ViewerModel())
    assert not grid_of(layer).sized
    layer.scale = (0.7, 0.7)
    assert grid_of(layer).sized
    assert grid_of(layer).spacing == pytest.approx((0.7, 0.7))


def test_multiscale_and_lazy_layers_are_read_at_full_resolution():
    levels = [da.from_array(NUMBERED), da.from_array(NUMBERED[::2, ::2, ::2])]
    layer = Image(levels, multiscale=True)
    np.testing.assert_array_equal(from_layer(layer).array, NUMBERED)
    assert grid_of(layer).shape == SHAPE


@pytest.mark.parametrize("shape", [(40, 40, 3), (40, 40, 4)])
def test_three_slices_are_not_taken_for_colours(shape):
    (layer,) = Scan({"t1": np.ones(shape)}, Grid(shape)).add_to(ViewerModel())
    assert not layer.rgb
    assert layer.ndim == 3


@given(file_grids())
def test_labels_drawn_over_a_file_share_its_grid(grid):
    viewer = ViewerModel()
    (image,) = Scan({"t1": NUMBERED}, grid).add_to(viewer)
    drawn = Labels(image.data, scale=image.scale, translate=image.translate)
    read = from_layer(drawn, like=grid)
    np.testing.assert_array_equal(read.grid.rearrange(read.array, grid), NUMBERED)
    drawn.translate = drawn.translate + 5
    assert from_layer(drawn, like=grid).grid.stored is None


def test_a_slice_lies_where_it_was_cut():
    layer = Image(NUMBERED, **TRANSFORM)
    (cut,) = one_slice(read(layer), 2, 4).add_to(ViewerModel())
    assert cut.data[1, 2, 0] == NUMBERED[1, 2, 4]
    np.testing.assert_allclose(cut.data_to_world((1, 2, 0)), layer.data_to_world((1, 2, 4)))


def test_painting_changes_neither_the_result_nor_an_earlier_reading():
    result = result_on(Grid(SHAPE), np.zeros(SHAPE, np.uint8))
    layer = result.add_to(ViewerModel())
    before = from_layer(layer)
    layer.paint((1, 1, 1), 1)
    assert layer.data.any()
    assert not result.labels.any()
    assert not before.array.any()


def test_a_duplicated_layer_is_still_saved_on_the_file_grid():
    grid = Grid(SHAPE, sized=True, oriented=True)
    data, state, _ = result_on(grid, NUMBERED).add_to(ViewerModel()).as_layer_data_tuple()
    image = from_layer(Labels(data, **copy.deepcopy(state)))
    np.testing.assert_array_equal(image.grid.stored[1](image.array), NUMBERED)


def test_the_view_moves_to_the_largest_slice():
    viewer = ViewerModel()
    labels = np.zeros((9, 9, 9), np.uint8)
    labels[1, 0, 0] = labels[7, 2:5, 2:5] = 1
    layer = viewer.add_labels(labels, scale=(-2, 1, 1), translate=(5, 0, 0))
    viewing.show_largest_slice(viewer, layer)
    assert viewing.Slider.of(viewer).index_in(grid_of(layer)) == 7


def test_a_layer_without_voxels_is_refused():
    assert is_layer(Points())
    assert not is_layer(NUMBERED)
    with pytest.raises(InputError, match="no voxels"):
        from_layer(Points())
