import dask.array as da
import numpy as np
import pytest
from driving import PLUGIN, choose, click, click_point, labels_in, settle, slabs, write_nifti
from napari.components import ViewerModel
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import mouse_press_callbacks, mouse_release_callbacks
from qtpy.QtCore import Qt

import napari_brainseg as bs
from napari_brainseg.plugin.widgets.cluster import ClusterWidget

IMAGE, SLABS = slabs()


@pytest.fixture
def widget(viewer, dock):
    viewer.add_image(IMAGE.copy(), name="t1")
    return dock(ClusterWidget)


def test_the_defaults_give_clusters_and_a_histogram(qtbot, viewer, widget):
    click(qtbot, widget)
    (layer,) = labels_in(viewer)
    np.testing.assert_array_equal(layer.data, SLABS)
    assert layer.name == "t1 fcm"
    assert not widget.plots.picture.pixmap().isNull()


def test_the_form_reaches_the_method(qtbot, viewer, widget):
    widget.method.options.form.fields["m"].value = 1.5
    widget.shared.fields["rng"].value = 4321
    widget.n_clusters.number.setValue(2)
    click(qtbot, widget)
    (layer,) = labels_in(viewer)
    options = layer.metadata["history"][-1]["options"]
    assert (options["m"], options["rng"], layer.data.max()) == (1.5, 4321, 2)


def test_a_rerun_updates_its_layer_unless_it_was_painted(qtbot, viewer, widget):
    click(qtbot, widget)
    (first,) = labels_in(viewer)
    first.name = "mine"
    widget.n_clusters.number.setValue(2)
    click(qtbot, widget)
    assert labels_in(viewer) == [first]
    assert (first.name, first.data.max()) == ("mine", 2)
    first.paint((4, 5, 5), 7)
    painted = first.data.copy()
    for _ in range(2):
        click(qtbot, widget)
    assert len(labels_in(viewer)) == 2
    np.testing.assert_array_equal(first.data, painted)


def test_the_scan_is_read_again_only_when_a_layer_changes(qtbot, viewer, widget):
    def scan():
        click(qtbot, widget)
        return widget.export.completed.scan

    first = scan()
    assert scan() is first
    viewer.layers["t1"].data[0, 0, 0] = 300
    assert scan().images["t1"][0, 0, 0] == 300
    viewer.layers["t1"].scale = (2, 2, 2)
    assert scan().grid.spacing == (2, 2, 2)


def test_channels_and_a_float_mask(qtbot, viewer, widget):
    halves = np.broadcast_to(np.arange(10) // 5, SLABS.shape)
    viewer.add_image(halves * 500.0 + IMAGE / 100, name="second")
    viewer.add_image((SLABS < 3) * 255.0, name="mask")
    choose(widget.image, "t1")
    choose(widget.mask_chooser, "mask")
    (item,) = widget.channels.findItems("second", Qt.MatchFlag.MatchExactly)
    item.setCheckState(Qt.CheckState.Checked)
    widget.n_clusters.number.setValue(4)
    click(qtbot, widget)
    found = labels_in(viewer)[0].data
    assert not found[SLABS == 3].any()
    cells = [np.unique(found[(s == SLABS) & (halves == h)]) for s in (1, 2) for h in (0, 1)]
    assert sorted(np.concatenate(cells)) == [1, 2, 3, 4]


def test_strokes_set_the_classes(qtbot, viewer, widget):
    widget.paint.click()
    strokes = viewer.layers.selection.active
    assert (strokes.mode, widget.strokes.layer) == ("paint", strokes)
    strokes.data[4, 0, :], strokes.data[4, -1, :] = 1, 2
    click(qtbot, widget)
    assert viewer.layers["t1 fcm"].data.max() == 2


def test_the_slice_in_view_is_clustered_where_it_lies(qtbot, viewer, dock, tmp_path, copied_script):
    (image,) = viewer.open(write_nifti(tmp_path / "t1.nii", IMAGE), plugin=PLUGIN)
    widget = dock(ClusterWidget)
    widget.slice_only.setChecked(True)
    for order, step in [((0, 1, 2), 2), ((1, 0, 2), 7)]:
        viewer.dims.order = order
        viewer.dims.set_current_step(order[0], step)
        click(qtbot, widget)
        (layer,) = labels_in(viewer)
        np.testing.assert_array_equal(layer.data, np.round(image.data.take([step], order[0]) / 100))
        corner = step * np.eye(3)[order[0]]
        np.testing.assert_allclose(layer.data_to_world((0, 0, 0)), image.data_to_world(corner))
    np.testing.assert_array_equal(copied_script(widget)[1].labels, layer.data)
    click(qtbot, widget, widget.legend.buttons.button(2))
    lifted = viewer.layers[-1]
    choose(widget.mask_chooser, lifted.name)
    click(qtbot, widget)
    np.testing.assert_array_equal(layer.data > 0, lifted.data)


def test_multiscale_lazy_layers_are_clustered_at_full_resolution(qtbot, viewer, dock):
    viewer.add_image([da.from_array(IMAGE), da.from_array(IMAGE[::2, ::2, ::2])], multiscale=True)
    click(qtbot, dock(ClusterWidget))
    np.testing.assert_array_equal(labels_in(viewer)[0].data, SLABS)


def test_memberships_come_and_go(qtbot, viewer, widget):
    click(qtbot, widget)
    click(qtbot, widget, widget.memberships)
    maps = [layer.data for layer in viewer.layers if "membership" in layer.name]
    np.testing.assert_allclose(np.sum(maps, axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(np.argmax(maps, axis=0) + 1, SLABS)
    assert widget.image.currentText() == "t1"
    click(qtbot, widget, widget.memberships)
    assert len(viewer.layers) == 2


def test_a_click_lifts_a_cluster(qtbot, viewer, widget):
    click(qtbot, widget)
    click(qtbot, widget, widget.legend.buttons.button(2))
    np.testing.assert_array_equal(viewer.layers[-1].data, SLABS == 2)
    event = read_only_mouse_event(type="mouse_press", position=(4, 11, 5), button=1)
    mouse_press_callbacks(viewer, event)
    release = read_only_mouse_event(type="mouse_release", position=(4, 11, 5), button=1)
    mouse_release_callbacks(viewer, release)
    settle(qtbot, widget)
    np.testing.assert_array_equal(viewer.layers[-1].data, SLABS == 3)


def test_the_sweep_and_the_pareto_front_are_plotted(qtbot, widget):
    choose(widget.method, "mcmoclust")
    click(qtbot, widget)
    widget.plots.tabs.setCurrentIndex(1)
    settle(qtbot, widget)
    click_point(qtbot, widget, widget.plots, 0)
    assert widget.export.layer.metadata["history"][-1]["options"]["solution"] == 0
    assert widget.plots.front == "Pareto front"
    choose(widget.method, "kmeans")
    click(qtbot, widget, widget.sweep)
    assert list(widget.plots.plots) == ["Histogram", "Pareto front", "Sweep over k"]
    assert not widget.plots.picture.pixmap().isNull()


def test_the_script_of_a_file_needs_no_viewer(qtbot, viewer, dock, tmp_path, copied_script):
    (image,) = viewer.open(write_nifti(tmp_path / "it's.nii", IMAGE), plugin=PLUGIN)
    mask = viewer.add_labels(image.data > 104, scale=image.scale, translate=image.translate)
    widget = dock(ClusterWidget)
    choose(widget.mask_chooser, mask.name)
    click(qtbot, widget)
    layer = widget.export.layer
    layer.paint((3, 3, 3), 0)
    layer.data[0, 0] = 200
    mask.data[:] = 0
    text, result = copied_script(widget)
    assert "viewer.layers" not in text
    np.testing.assert_array_equal(result.add_to(ViewerModel()).data, layer.data)


def test_the_script_of_a_folder_names_its_files(qtbot, viewer, dock, tmp_path, copied_script):
    for name in ("flair.nii", "t2.nii"):
        write_nifti(tmp_path / name, IMAGE)
    viewer.open(tmp_path, plugin=PLUGIN)
    widget = dock(ClusterWidget)
    click(qtbot, widget)
    assert "flair.nii" in copied_script(widget)[0]


def test_the_script_of_a_changed_layer_reads_the_layer(
    qtbot, viewer, dock, tmp_path, copied_script
):
    (image,) = viewer.open(write_nifti(tmp_path / "t1.nii", IMAGE), plugin=PLUGIN)
    image.data[:4] = 300
    widget = dock(ClusterWidget)
    click(qtbot, widget)
    result = copied_script(widget, viewer=viewer)[1]
    np.testing.assert_array_equal(result.labels, widget.export.layer.data)
    image.data[:] = 0
    click(qtbot, widget, widget.export.copy_script)
    assert "has changed" in widget.export.message.text()


def test_a_recipe_holds_the_preprocessing_too(qtbot, viewer, dock, tmp_path, save_as):
    bs.preprocess(IMAGE, spacing=(1, 1, 1), denoise="median").add_to(viewer)
    widget = dock(ClusterWidget)
    click(qtbot, widget)
    save_as(tmp_path / "steps")
    click(qtbot, widget, widget.export.save_recipe)
    recipe = bs.Recipe.load(tmp_path / "steps.json")
    assert [step["step"] for step in recipe.steps] == ["preprocess", "cluster"]
    again = recipe.run(bs.read(IMAGE, spacing=(1, 1, 1)))
    np.testing.assert_array_equal(again.labels, widget.export.layer.data)


def test_removing_the_clusters_takes_their_controls_away(qtbot, viewer, widget):
    click(qtbot, widget)
    parts = widget.legend, widget.plots, widget.export
    assert all(part.isVisible() for part in parts)
    viewer.layers.remove("t1 fcm")
    assert not any(part.isVisible() for part in parts)


def test_a_change_to_a_multiscale_layer_is_noticed(qtbot, viewer, dock):
    image, labels = slabs()
    viewer.add_image([image, image[::2, ::2, ::2].copy()], multiscale=True)
    widget = dock(ClusterWidget)
    click(qtbot, widget)
    image *= -1
    click(qtbot, widget)
    np.testing.assert_array_equal(widget.export.layer.data, 4 - labels)
