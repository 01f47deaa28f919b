"""What holds for every widget."""

import gc
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from driving import (
    PLUGIN,
    choose,
    click,
    entries,
    labels_in,
    needs_display,
    settle,
    slabs,
    write_nifti,
)
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QPushButton

import napari_brainseg as bs
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.core.progress import announce
from napari_brainseg.plugin.widgets.cluster import ClusterWidget
from napari_brainseg.plugin.widgets.describe import DescribeWidget
from napari_brainseg.plugin.widgets.evaluate import EvaluateWidget
from napari_brainseg.plugin.widgets.forms import OptionsForm
from napari_brainseg.plugin.widgets.preprocess import PreprocessWidget
from napari_brainseg.plugin.widgets.segment import SegmentWidget

WIDGETS = [SegmentWidget, PreprocessWidget, ClusterWidget, EvaluateWidget, DescribeWidget]


@pytest.mark.parametrize("widget_class", WIDGETS)
def test_run_with_no_layer_says_what_to_do(qtbot, dock, widget_class):
    widget = dock(widget_class)
    (run,) = (each for each in widget.findChildren(QPushButton) if each.text() == "Run")
    run.click()
    settle(qtbot, widget)
    assert "chosen" in widget.runner.error.text()
    assert run.isEnabled()


@pytest.mark.parametrize("widget_class", WIDGETS)
def test_a_long_name_does_not_widen_the_dock(viewer, dock, widget_class):
    widget = dock(widget_class)
    viewer.add_image(slabs()[0], name="flair_" + "long" * 50)
    widget.runner.error.say("/" + "long" * 50)
    assert widget.content.minimumSizeHint().width() <= 380


@pytest.mark.parametrize("table", [METHODS, FILTERS, PIPELINES], ids=lambda table: table.noun)
def test_a_form_offers_each_option_over_its_whole_range(qtbot, table):
    for name in table:
        options = table.options(name)
        form = OptionsForm(options)
        qtbot.addWidget(form)
        assert form.values() == table.settings(name, {})
        for key, field in form.fields.items():
            assert options[key].help in field.tooltip
            if hasattr(field, "max"):
                assert field.value == pytest.approx(options[key].default, rel=0.01)
                assert field.max == options[key].most or field.max > 1e9
                field.value = field.min
                options[key].check(form.values()[key])


@pytest.mark.parametrize("widget_class", [PreprocessWidget, ClusterWidget])
def test_a_dropdown_follows_renaming_and_removal(qtbot, viewer, dock, widget_class):
    widget = dock(widget_class)
    b = viewer.add_image(slabs()[0], name="b")
    a = viewer.add_image(slabs()[0], name="a")
    choose(widget.image, "b")
    b.name = "c"
    viewer.layers.remove(a)
    assert entries(widget.image) == ["c"] == [widget.image.currentText()]
    click(qtbot, widget)
    assert viewer.layers[-1].data.shape == b.data.shape


def test_picking_what_was_guessed_keeps_it(viewer, dock):
    widget = dock(ClusterWidget)
    first = viewer.add_image(slabs()[0])
    widget.image.activated.emit(0)
    viewer.add_image(slabs()[0])
    assert widget.image.layer is first


def test_one_patients_choices_are_not_applied_to_the_next(viewer, dock, tmp_path):
    def opened(name, array):
        return viewer.open(write_nifti(tmp_path / f"{name}.nii", array), plugin=PLUGIN)[0]

    image, labels = slabs()
    preprocess, cluster, evaluate = map(dock, WIDGETS[1:4])
    opened("a/t2", image), opened("a/t1", image)
    mask = opened("a/brain_mask", labels)
    choosers = preprocess.mask_chooser, cluster.mask_chooser, cluster.strokes, evaluate.truth
    for chooser in choosers:
        choose(chooser, mask.name)
    cluster.channels.offer([("t1", viewer.layers["t1"])], [viewer.layers["t1"]])
    opened("a/flair", image)
    assert {chooser.layer for chooser in choosers} == {mask}
    assert cluster.channels.ticked
    opened("b/flair", image)
    assert {chooser.layer for chooser in choosers} == {None}
    assert not cluster.channels.ticked


def test_the_garbage_collector_is_left_alone(qtbot, viewer, dock):
    viewer.add_image(slabs()[0])
    before = gc.get_freeze_count(), gc.isenabled(), gc.get_threshold()
    click(qtbot, dock(PreprocessWidget))
    assert (gc.get_freeze_count(), gc.isenabled(), gc.get_threshold()) == before


@pytest.mark.parametrize("widget_class", [PreprocessWidget, ClusterWidget])
def test_an_output_lies_on_its_input_and_leaves_it_alone(qtbot, viewer, dock, widget_class):
    image = slabs()[0]
    affine = np.array([[2, 0, 0, 1], [0, 1, 0.2, 2], [0, 0, 1, 3], [0, 0, 0, 1]])
    layer = viewer.add_image(
        image.copy(), scale=(3, -1, 0.5), translate=(10, 20, 30), affine=affine
    )
    widget = dock(widget_class)
    for _ in range(2):
        click(qtbot, widget)
        (_, output) = viewer.layers
        np.testing.assert_allclose(output.data_to_world((1, 2, 3)), layer.data_to_world((1, 2, 3)))
        layer.translate = (-5, 0, 7)
    np.testing.assert_array_equal(layer.data, image)
    assert output.metadata["history"][-1]["version"] == bs.__version__


@pytest.mark.parametrize("error", [RuntimeError("ITK failed"), bs.InputError("<b>Bad</b> input")])
def test_after_an_error_run_works_again(qtbot, viewer, dock, monkeypatch, error):
    def fail(*args, **options):
        raise error

    viewer.add_image(slabs()[0])
    widget = dock(ClusterWidget)
    with monkeypatch.context() as patch:
        patch.setattr(bs, "cluster", fail)
        widget.runner.button.click()
        settle(qtbot, widget)
    assert str(error) in widget.runner.error.text()
    click(qtbot, widget)
    assert len(labels_in(viewer)) == 1


@pytest.mark.parametrize("how", ["cancel", "close", "remove the layer"])
def test_long_work_shows_its_stage_and_can_be_stopped(qtbot, viewer, dock, monkeypatch, how):
    stopped = threading.Event()

    def endless(*args, **options):
        try:
            while True:
                announce("Fitting")
                time.sleep(0.005)
        finally:
            stopped.set()

    monkeypatch.setattr(bs, "cluster", endless)
    viewer.add_image(slabs()[0])
    widget = dock(ClusterWidget)
    widget.runner.button.click()
    qtbot.waitUntil(lambda: widget.runner.stage.text() == "Fitting…", timeout=60_000)
    assert widget.runner.progress.isVisible()
    with qtbot.waitCallback() as fired:
        QTimer.singleShot(50, fired)
    stops = {"cancel": widget.runner.cancel_button.click, "close": widget.close}
    stops.get(how, viewer.layers.clear)()
    assert stopped.wait(60)
    assert widget.runner.button.isEnabled()
    assert not labels_in(viewer)


CLOSE_MID_RUN = """
import napari, numpy as np
from qtpy.QtCore import QTimer

viewer = napari.Viewer()
viewer.window.resize(400, 300)
viewer.add_image(np.random.default_rng(0).normal(100, 20, (128,) * 3).astype("float32"))
_, widget = viewer.window.add_plugin_dock_widget("napari-brainseg", "Cluster")
widget.sweep.click()
ticks = []

def tick():
    ticks.append(widget.runner.busy)
    if len(ticks) == 4:
        timer.stop()
        viewer.window.remove_dock_widget(widget.tabs)
        viewer.close()

timer = QTimer(interval=50)
timer.timeout.connect(tick)
timer.start()
napari.run()
assert ticks == [True] * 4, ticks
"""


@needs_display
@pytest.mark.slow
def test_closing_the_widget_and_the_viewer_mid_run_is_safe():
    done = subprocess.run(
        [sys.executable, "-c", CLOSE_MID_RUN], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    assert "Error" not in done.stdout + done.stderr


@pytest.mark.parametrize("widget_class", WIDGETS)
def test_a_deleted_widget_no_longer_follows_the_viewer(qtbot, viewer, widget_class):
    def listeners():
        return [
            len(each.callbacks) for each in (viewer.layers.events.removed, viewer.layers.events)
        ]

    before = listeners()
    widget = widget_class(viewer)
    assert listeners() != before
    with qtbot.waitSignal(widget.destroyed):
        widget.deleteLater()
    assert listeners() == before
    viewer.add_image(slabs()[0])
