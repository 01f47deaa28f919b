import numpy as np
import pytest
from driving import (
    PLUGIN,
    choose,
    click,
    click_point,
    needs_display,
    settle,
    slabs,
    write_nifti,
)
from phantoms import dice, phantom
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import napari_brainseg as bs
from napari_brainseg.layers.viewing import PLANES, Slider, show_plane
from napari_brainseg.plugin.launch import dock_widgets
from napari_brainseg.plugin.widgets.canvas import canvas_of
from napari_brainseg.plugin.widgets.explain import NOTHING, ExplainWidget


def press(qtbot, widget, button):
    assert not button.visibleRegion().isEmpty()
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    settle(qtbot, widget)
    assert not widget.runner.error.text()


def choose_clustering(side, method, k=1):
    choose(side.choice, method)
    side.n_clusters.number.setValue(k)
    side.options.form.fields["within"].value = "image"


@pytest.fixture
def widget(viewer, dock):
    viewer.add_image(slabs((30, 30, 1))[0][..., 0], name="t1")
    return dock(ExplainWidget)


@needs_display
def test_both_forms_of_a_paper_are_stepped_through_over_the_canvas(qtbot, window):
    case, viewer = phantom(), window()
    image = viewer.add_image(case.image, name="flair")
    truth = viewer.add_labels((case.tumour > 0).astype(np.uint8), name="truth")
    truth.mode = "paint"
    panel = dock_widgets(viewer, "Explain")
    widget = panel["Explain"]
    left, right = widget.board.columns
    choose(widget.sides[1].choice, "cluster-contour")
    widget.sides[0].options.form.fields["as_published"].value = True
    settle(qtbot, widget)
    press(qtbot, widget, widget.runner.button)
    assert widget.board.geometry() == canvas_of(widget).rect()
    assert widget.board.minimumSizeHint().height() <= widget.board.height()
    assert (widget.window().width(), widget.window().height()) == (1366, 768)
    assert left.title.text() == "cluster-contour, as published"
    expected = bs.segment(image, "cluster-contour", as_published=True)
    assert f"Dice is {dice(expected.labels, case.tumour):.2f}" in left.caption.text()

    for name in reversed(list(expected.stages)):
        press(qtbot, widget, left.back)
        assert left.caption.text() == expected.captions[name]
        assert (right.stage.currentData() == name) == (name != "morphology")
        assert not left.picture.image.isNull()
    QTest.mouseClick(left.picture, Qt.MouseButton.LeftButton)
    np.testing.assert_array_equal(truth.data, case.tumour > 0)

    press(qtbot, widget, panel.tabs["Cluster"])
    qtbot.waitUntil(widget.board.isHidden, timeout=60_000)
    press(qtbot, widget, panel.tabs["Explain"])
    left.go_to("clusters")
    press(qtbot, widget, left.keep)
    assert widget.board.isHidden()
    added = viewer.layers["cluster-contour, as published: clusters"]
    np.testing.assert_array_equal(added.data, expected.stages["clusters"])


def test_two_values_of_k_stand_side_by_side(qtbot, viewer, widget):
    for side, k in zip(widget.sides, (2, 3), strict=True):
        choose_clustering(side, "som-fkm", k)
    click(qtbot, widget)
    left, right = widget.board.columns
    assert "k = 2" in left.title.text()
    assert [len(each.shown.completed.output.names) for each in (left, right)] == [2, 3]
    assert list(right.plots.plots) == ["Histogram", "Lattice"]
    assert left.picture.image != right.picture.image
    assert len(viewer.layers) == 1

    left.go_to("membership 1")
    settle(qtbot, widget)
    across = right.picture.image.width()
    greys = [right.picture.image.pixelColor(across * n // 6, 9).red() for n in (1, 3, 5)]
    assert greys == pytest.approx([255, 0, 0], abs=5)

    choose(widget.sides[1].choice, NOTHING)
    click(qtbot, widget)
    assert (left.stage.currentData(), right.picture.isVisible()) == ("membership 1", False)
    viewer.layers.clear()
    assert left.shown is None


def test_a_click_on_the_front_shows_that_solution(qtbot, viewer, widget):
    choose_clustering(widget.sides[0], "kmeans")
    choose_clustering(widget.sides[1], "mcmoclust")
    widget.sides[1].options.form.fields["steps"].value = "2"
    click(qtbot, widget)
    left, right = widget.board.columns
    right.plots.tabs.setCurrentIndex(1)
    settle(qtbot, widget)
    kept, before = left.shown, right.shown.completed.output
    places = right.plots.clickable
    taken = next(n for n, row in enumerate(before.details["archive"]) if row["chosen"])
    furthest = int(np.hypot(*(places - places[taken]).T).argmax())
    click_point(qtbot, widget, right.plots, furthest)
    after = right.shown.completed.output
    solution = after.history[-1]["options"]["solution"]
    assert np.hypot(*(places[solution] - places[furthest])) < 2
    expected = bs.cluster(viewer.layers[0], "mcmoclust", steps=2, solution=solution)
    np.testing.assert_array_equal(after.labels, expected.labels)
    assert (after.labels != before.labels).any()
    assert f"Solution {solution} has {len(after.names)} clusters" in right.caption.text()
    assert (left.shown, right.plots.front) == (kept, "Pareto front")


@pytest.mark.parametrize("slice_only", [False, True])
def test_a_volumes_picture_is_the_slice_on_the_canvas(qtbot, viewer, dock, tmp_path, slice_only):
    noise = np.random.default_rng(0).uniform(1, 100, (9, 12, 10)).astype(np.float32)
    (layer,) = viewer.open(write_nifti(tmp_path / "t1.nii", noise), plugin=PLUGIN)
    widget = dock(ExplainWidget)
    choose_clustering(widget.sides[0], "kmeans")
    choose(widget.sides[1].choice, NOTHING)
    widget.slice_only.setChecked(slice_only)
    for plane, (axis, *_) in PLANES.items():
        show_plane(viewer, plane)
        viewer.dims.set_point(range(3), layer.data_to_world((2, 2, 2)))
        if slice_only or axis == 0:
            click(qtbot, widget)
        shown, expected = widget.board.columns[0].shown, layer.data.take(2, axis)
        pixels = shown.picture(shown.steps[0], shown.plane(Slider.of(viewer)), 360)
        small = Image.fromarray(pixels[..., 0]).resize(expected.shape[::-1], Image.Resampling.BOX)
        assert np.corrcoef(np.ravel(small), expected.ravel())[0, 1] > 0.9
