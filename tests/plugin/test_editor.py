"""The editor's tools, and the ways in which work could be lost."""

import threading

import nibabel as nib
import numpy as np
import pytest
import slicerio
from driving import AFFINE, PLUGIN, click, settle, slabs, write_nifti
from hypothesis import given
from hypothesis import strategies as st
from napari.utils.notifications import notification_manager
from phantoms import ball, dice
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.files.legend import snomed_codes
from napari_brainseg.plugin.editing.brushes import ADD, BORDER, ERASE, BrushStroke, Tool
from napari_brainseg.plugin.widgets.edit import EditWidget
from napari_brainseg.plugin.widgets.segment import SegmentWidget

SHAPE = (20, 30, 40)


@pytest.fixture
def widget(dock, monkeypatch):
    # It only speeds up a later stroke, and takes seconds.
    monkeypatch.setattr(
        "napari_brainseg.plugin.editing.edited_layer.EditedLayer.precompute", lambda edit: None
    )
    return dock(EditWidget)


@pytest.fixture
def draw(qtbot, widget):
    def stroke(tool, *points, wait=True):
        widget.editor.tools.take(tool)
        first, *rest = np.array(points, float)
        widget.editor.tools.press(first, 0 if len(first) == 3 else None)
        for point in rest:
            widget.editor.tools.drag(point)
        widget.editor.tools.release()
        if wait:
            settle(qtbot, widget)

    return stroke


@pytest.fixture
def layer(qtbot, viewer, widget):
    """Empty tumour labels on an image that gets brighter along its last axis."""
    viewer.add_image(np.broadcast_to(np.arange(40.0), SHAPE).copy(), name="flair", units="mm")
    click(qtbot, widget, widget.new)
    return viewer.layers[-1]


@given(
    ends=st.lists(st.floats(-5, 35), min_size=4, max_size=4),
    spacing=st.lists(st.sampled_from([0.5, 1, 3]), min_size=3, max_size=3),
    axis=st.integers(0, 2),
)
def test_a_brush_covers_what_is_within_its_radius_in_one_slice(ends, spacing, axis):
    start, end = (np.insert(each, axis, 7) for each in np.reshape(ends, (2, 2)))
    covered = np.zeros(SHAPE, bool)
    covered[BrushStroke(ERASE, axis, 4, [start, end]).voxels(SHAPE, spacing)] = True
    inner, outer = np.zeros((2, *SHAPE), bool)
    for centre in np.linspace(start, end, 200) * spacing:
        inner |= ball(SHAPE, centre, 3.99, spacing)
        outer |= ball(SHAPE, centre, 4.1, spacing)
    assert covered.sum() == covered.take(7, axis).sum()
    assert (inner <= covered).take(7, axis).all()
    assert (covered <= outer).all()


def test_a_brush_keeps_to_the_range(widget, layer, draw):
    widget.controls.buttons["Range"].click()
    widget.controls.band.setValue((10, 14))
    draw(Tool("paint", 1), (5, 10, 0), (5, 10, 39))
    assert np.unique(layer.data.nonzero()[2]).tolist() == [10, 11, 12, 13, 14]
    assert "FLAIR 10 to 14" in widget.controls.band_text.text()


def test_filling_between_slices_makes_a_slanted_cone(qtbot, widget, layer, draw):
    fill = widget.controls.buttons["Fill between"]
    click(qtbot, widget, fill)
    assert "Paint two slices" in widget.controls.message.text()
    for index, column, width in [(2, 8, 8), (12, 28, 16), (18, 5, 4)]:
        widget.editor.tools.resize(width)
        draw(Tool("paint", 1), (index, 15, column))
    widget.editor.tools.undo()
    layer.data_setitem((np.array([7]), np.array([15]), np.array([18])), 2)
    painted = layer.data.copy()
    click(qtbot, widget, fill)
    cone = [ball(SHAPE[1:], (15, 8 + 2 * n), 4 + 0.4 * n) for n in range(11)]
    assert dice(layer.data[2:13], cone) > 0.95
    assert not layer.data[13:].any()
    assert layer.data[7, 15, 18] == 2
    layer.undo()
    np.testing.assert_array_equal(layer.data, painted)


def test_lesions_are_listed_visited_and_deleted(qtbot, viewer, widget, layer):
    large, small = ball(SHAPE, (6, 10, 10), 5), ball(SHAPE, (15, 22, 30), 3)
    layer.data = (large | small).astype(np.uint8)
    settle(qtbot, widget)
    lesions = widget.controls.lesions
    assert [row.title for row in lesions.rows] == [
        f"Lesion {n}: {mask.sum() / 1000:.2f} mL" for n, mask in enumerate([large, small], 1)
    ]
    viewer.dims.set_point(0, 0)
    click(qtbot, widget, widget.controls.buttons["Delete"])
    assert "Click a lesion" in widget.controls.message.text()
    lesions.clicked.emit(lesions.model().index(1, 0))
    assert viewer.dims.point == (15, 22, 30)
    click(qtbot, widget, widget.controls.buttons["Delete"])
    np.testing.assert_array_equal(layer.data, large)
    assert len(lesions.rows) == 1

    specks = [(2, 25, 35), (18, 3, 3), (18, 3, 30)]
    layer.data_setitem(tuple(np.transpose(specks)), 1)
    settle(qtbot, widget)
    assert [row.title for row in lesions.rows[1:]] == ["3 specks: 0.003 mL"]
    for speck in specks:
        lesions.clicked.emit(lesions.model().index(1, 0))
        assert (viewer.dims.point, lesions.currentIndex().row()) == (speck, 1)
    click(qtbot, widget, widget.controls.buttons["Delete"])
    np.testing.assert_array_equal(layer.data, large)


@pytest.fixture
def slow_refine(monkeypatch):
    """Spreads a stroke through all slices but for hand work, once it is let go."""
    gate = threading.Event()

    def refine(labels, scan, strokes, *, keep, model):
        gate.wait(60)
        spread = strokes.labels.any(axis=0) & (keep.labels == 0) | (strokes.labels > 0)
        return bs.Result(np.where(spread, 1, labels.labels), scan.grid, "tumour", {})

    monkeypatch.setattr(bs, "refine", refine)
    return gate


def test_strokes_wait_their_turn_and_spare_hand_work(qtbot, widget, layer, draw, slow_refine):
    draw(ERASE, (3, 10, 10))
    draw(Tool("paint", 2), (4, 10, 10))
    widget.editor.tools.undo()
    for column in (10, 20, 30):
        draw(ADD, (8, 10, column), wait=False)
    widget.editor.tools.undo()
    draw(Tool("paint", 2), (5, 10, 10), wait=False)
    slow_refine.set()
    settle(qtbot, widget)
    assert layer.data[2:7, 10, 10].tolist() == [1, 0, 1, 2, 1]
    assert layer.data[0, 10, [20, 30]].tolist() == [1, 0]


def test_save_waits_for_a_stroke(qtbot, widget, layer, draw, slow_refine, save_as, tmp_path):
    draw(ADD, (8, 10, 10), wait=False)
    slow_refine.set()
    path = save_as(tmp_path / "labels.nii")
    click(qtbot, widget, widget.controls.buttons["Save"])
    assert np.count_nonzero(nib.load(path).dataobj) == np.count_nonzero(layer.data) > 100


def test_the_border_moves_towards_the_drag(qtbot, viewer, widget, draw, sample):
    sample.scan.add_to(viewer)
    layer = sample.truth.add_to(viewer)
    truth = layer.data.copy()
    index = (truth == 3).sum(axis=(1, 2)).argmax()
    row = int(np.median(np.nonzero(truth[index] == 3)[0]))
    columns = np.flatnonzero(truth[index, row] == 3)
    layer.data = np.where((truth == 3) & (np.arange(truth.shape[2]) > columns.mean()), 2, truth)
    before = layer.data.copy()
    draw(BORDER, (0, 0, 0))
    assert "Start inside" in widget.controls.message.text()
    rim = np.argwhere(truth[index] == 3)
    top = rim[rim[:, 0] <= rim[:, 0].min() + 1]
    draw(BORDER, *((index, *at) for at in top[top[:, 1].argsort()]))
    assert (layer.data == 3).sum() > (before == 3).sum()
    assert dice(layer.data == 3, truth == 3) > dice(before == 3, truth == 3)


def test_save_writes_the_labels_that_are_shown(
    qtbot, viewer, widget, layer, draw, save_as, tmp_path
):
    draw(Tool("paint", 1), (5, 10, 10))
    click(qtbot, widget, widget.new)
    viewer.layers[-1].visible = False
    path = save_as(tmp_path / "labels.nii")
    click(qtbot, widget, widget.controls.buttons["Save"])
    assert np.count_nonzero(nib.load(path).dataobj) == layer.data.sum() > 0

    path.write_bytes(b"Another program's work")
    draw(ERASE, (5, 10, 10))
    save_as("")
    click(qtbot, widget, widget.controls.buttons["Save"])
    assert path.read_bytes() == b"Another program's work"
    assert widget.controls.saved.text() == "unsaved"


def test_a_removed_layers_work_stays_on_offer(qtbot, viewer, widget, layer, draw, data_folder):
    draw(Tool("paint", 1), (5, 10, 10), wait=False)
    viewer.layers.remove(layer)
    settle(qtbot, widget)
    (data_folder / "unsaved/0bad.npz").write_text("damaged")
    click(qtbot, widget, widget.controls.recover)
    np.testing.assert_array_equal(viewer.layers[-1].data, layer.data)
    viewer.layers.pop()
    settle(qtbot, widget)
    click(qtbot, widget, widget.controls.discard)
    assert [path.name for path in data_folder.glob("unsaved/*")] == ["0bad.npz"]


def test_recovered_work_lies_on_its_own_patient(qtbot, viewer, widget, draw, tmp_path):
    anna, bob = (write_nifti(tmp_path / name / "flair.nii", slabs()[0]) for name in ("anna", "bob"))
    viewer.open(anna, plugin=PLUGIN)
    click(qtbot, widget, widget.new)
    draw(Tool("paint", 1), (5, 5, 5))
    viewer.layers.clear()
    viewer.open(bob, plugin=PLUGIN)
    settle(qtbot, widget)
    click(qtbot, widget, widget.controls.recover)
    assert widget.editor.edit.scan_files == [str(anna)]


def test_a_failed_save_is_told_after_its_layer_has_gone(
    qtbot, viewer, widget, layer, draw, save_as, tmp_path
):
    draw(Tool("paint", 1), (5, 10, 10))
    (tmp_path / "file").touch()
    save_as(tmp_path / "file/labels.nii")
    widget.controls.buttons["Save"].click()
    viewer.layers.remove(layer)
    settle(qtbot, widget)
    assert "'flair tumour' is not saved" in notification_manager.records[-1].message
    assert widget.controls.recover.isVisible()


def test_a_mask_finds_its_own_patient_and_a_new_name(qtbot, viewer, widget, tmp_path, monkeypatch):
    image, labels = slabs()
    mask = write_nifti(tmp_path / "anna/outline.nii", labels)
    viewer.open(write_nifti(tmp_path / "cara/flair.nii", image), plugin=PLUGIN)
    widget.open(mask)
    settle(qtbot, widget)
    own = [
        viewer.open(write_nifti(mask.with_name(f"{x}.nii"), image), plugin=PLUGIN)[0]
        for x in ("t2", "t1")
    ]
    viewer.open(write_nifti(tmp_path / "bob/flair.nii", image), plugin=PLUGIN)
    settle(qtbot, widget)
    widget.workspace.take(widget.workspace.visit_of(own[0]))
    settle(qtbot, widget)
    assert list(widget.editor.edit.sources.values()) == own
    assert [row.title for row in widget.controls.labels.rows] == [f"Label {n}" for n in "123"]
    mask.with_name("outline_corrected_labels.nii.gz").touch()
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *given: (given[2], ""))
    click(qtbot, widget, widget.controls.buttons["Save"])
    saved = nib.load(mask.with_name("outline_corrected_labels_2.nii.gz"))
    np.testing.assert_array_equal(saved.dataobj, labels)
    np.testing.assert_allclose(saved.affine, AFFINE, atol=1e-5)


def test_a_cropped_segmentation_can_be_painted_beyond_its_edge(viewer, widget, draw, tmp_path):
    viewer.open(
        write_nifti(tmp_path / "flair.nii", np.ones(SHAPE, np.float32), np.eye(4)), plugin=PLUGIN
    )
    placed = np.diag([-1, -1, 1, 1]) @ nib.affines.from_matvec(np.eye(3), (5, 6, 7))
    segments = [{"id": "a", "name": "Edema", "labelValue": 1, "layer": 0}]
    cropped = {"voxels": np.ones((2, 3, 4), np.uint8), "ijkToLPS": placed, "segments": segments}
    slicerio.write_segmentation(str(tmp_path / "a.seg.nrrd"), cropped)
    (layer,) = viewer.open(tmp_path / "a.seg.nrrd", plugin=PLUGIN)
    draw(Tool("paint", 1), (0, 0, 0))
    assert np.flip(layer.data).T[5:7, 6:9, 7:11].sum() == 24 < layer.data.sum()


def test_with_no_scan_only_the_plain_brushes_work(viewer, widget, draw):
    layer = viewer.add_labels(np.zeros((240, 200), np.int64))
    draw(ADD, (50, 50))
    assert "No open scan" in widget.controls.message.text()
    draw(Tool("paint", 1), (50, 50))
    np.testing.assert_array_equal(layer.data, ball((240, 200), (50, 50), 2))


def test_a_core_is_not_called_necrotic_even_in_an_older_file(qtbot, viewer, widget, tmp_path):
    names = {1: "necrotic or non-enhancing core", 2: "oedema", 3: "enhancing"}
    grid = bs.read(write_nifti(tmp_path / "flair.nii", slabs()[0])).grid
    bs.Result(slabs()[1], grid, "tumour", names).save(old := tmp_path / "labels.nii.gz")
    viewer.open(old, plugin=PLUGIN)
    settle(qtbot, widget)
    assert widget.controls.labels.rows[0][:2] == ("Non-enhancing core", "3.2 mL")
    assert bs.evaluate(old, slabs()[1], truth_labels=names)["dice"].min() == 1
    assert [snomed_codes(x)[1][1] for x in (names[1], "necrosis")] == ["Neoplasm", "Necrosis"]


def test_a_moved_contrast_is_shown_as_it_was_segmented(qtbot, viewer, dock, tmp_path):
    scan = bs.sample(spacing=3).scan
    still = scan.images["t1ce"]
    moved = ndi.shift(ndi.rotate(still, 6, reshape=False, order=1), (2, -3, 1), order=1)
    files = {
        "flair": write_nifti(tmp_path / "flair.nii", scan.images["flair"], scan.grid.affine),
        "t1ce": write_nifti(tmp_path / "t1ce.nii", moved[:-4], scan.grid.affine),
    }
    originals = [viewer.open(path, plugin=PLUGIN)[0] for path in files.values()]
    widget = dock(SegmentWidget)
    for _ in range(2):
        click(qtbot, widget)
        assert len(viewer.layers) == 4
    shown = widget.editor.display.images["t1ce"]
    assert (shown.visible, originals[1].visible) == (True, False)
    assert np.corrcoef(np.flip(shown.data).T.ravel(), still.ravel())[0, 1] > 0.9
    scripted = bs.read(**files)
    np.testing.assert_array_equal(np.flip(shown.data).T, scripted.images["t1ce"])
    np.testing.assert_array_equal(np.flip(viewer.layers[-1].data).T, bs.segment(scripted).labels)
