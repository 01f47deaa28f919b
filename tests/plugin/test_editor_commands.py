"""Naming labels, changing whole lesions, measuring and windowing."""

import nibabel as nib
import numpy as np
import pydicom
import pytest
from dicom_files import write_series
from driving import PLUGIN, Hands, click, needs_display, pick, settle, write_nifti
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import ball, dice
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog
from scipy.spatial.distance import cdist

import napari_brainseg as bs
from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.files.scans.labels import open_labels
from napari_brainseg.layers.windows import first_window
from napari_brainseg.measures.lesion_words import diameters_in_words
from napari_brainseg.plugin.editing import reshaping
from napari_brainseg.plugin.editing.surfaces import label_meshes
from napari_brainseg.plugin.widgets.controls import ask_where_to_save
from napari_brainseg.plugin.widgets.edit import EditWidget
from napari_brainseg.plugin.widgets.editor.label_dialog import LabelDialog

SHAPE, SPACING = (44, 40, 20), (1, 1.5, 2)
DOUBT = "The outline is faint."


def tumours():
    labels = np.zeros(SHAPE, np.uint8)
    for value, radius in ((2, 11), (3, 7), (1, 3)):
        labels[ball(SHAPE, np.multiply((14, 12, 7), SPACING), radius, SPACING)] = value
    labels[ball(SHAPE, np.multiply((36, 32, 15), SPACING), 5, SPACING)] = 2
    return labels


@pytest.fixture
def patient(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "napari_brainseg.plugin.editing.edited_layer.EditedLayer.precompute", lambda edit: None
    )
    image = 100 + 50 * tumours().astype(np.float32)
    scan = bs.read(write_nifti(tmp_path / "anna/flair.nii", image, np.diag([*SPACING, 1])))
    result = bs.Result(tumours(), scan.grid, "tumour", TUMOUR_PARTS, doubts=(Doubt(DOUBT),))
    result.save(tmp_path / "anna/tumour_labels.nii.gz")
    return tmp_path / "anna"


@pytest.fixture
def widget(qtbot, viewer, dock, patient):
    widget = dock(EditWidget)
    viewer.open(patient, plugin=PLUGIN)
    settle(qtbot, widget)
    return widget


@settings(max_examples=15)
@given(
    seed=st.integers(0, 99),
    spacing=st.lists(st.sampled_from([0.5, 1, 3]), min_size=2, max_size=3),
    length=st.sampled_from([1, 2.2, 3]),
)
def test_growing_and_shrinking_go_by_millimetres(seed, spacing, length):
    shape, rng = (9, 8, 7)[: len(spacing)], np.random.default_rng(seed)
    mask = ball(shape, rng.integers(2, 5, len(shape)), 3)
    points = np.argwhere(np.ones(shape)) * spacing
    near = cdist(points, points) <= length + 1e-9
    arguments = 2 * mask.astype(np.uint8), mask, length, tuple(spacing), ()
    grown, shrunk = (how(*arguments).ravel() for how in (reshaping.grow, reshaping.shrink))
    np.testing.assert_array_equal(grown, 2 * near[mask.ravel()].any(axis=0))
    np.testing.assert_array_equal(shrunk, 2 * ~near[~mask.ravel()].any(axis=0))


def test_smoothing_rounds_each_piece_and_keeps_its_volume():
    round_, small = ball((40, 30, 30), (14, 15, 15), 9), ball((40, 30, 30), (34, 15, 15), 1.5)
    bumps = np.random.default_rng(0).random(round_.shape) < 0.5
    rough = ball(round_.shape, (14, 15, 15), 8) | (ball(round_.shape, (14, 15, 15), 10) & bumps)
    labels = (rough | small).astype(np.uint8)
    smoothed = reshaping.smooth(labels, labels > 0, 2, (1, 1, 1), ())
    assert (smoothed[:28].sum(), smoothed[28:].sum()) == (rough.sum(), small.sum())
    assert dice(smoothed[:28], round_[:28]) > 0.95 > 0.88 > dice(rough, round_)


def test_in_3d_a_core_shows_through_its_rim_despite_stray_voxels():
    labels = tumours()
    labels[2, 2, 2] = labels[30, 25, 15] = 1
    meshes = label_meshes(labels, {1: "#ff0000", 2: "#00ff00", 3: "#0000ff"}, SPACING)
    core, rim, oedema = (mesh.colours[0] for mesh in meshes)
    assert (core[0], rim[2], oedema[1]) == (1, 1, 1)
    assert 1 == core[3] > rim[3] >= oedema[3]


@pytest.mark.parametrize("contrast", ["t1", "t1ce", "flair", "t2"])
def test_the_first_window_ignores_the_scalp_and_the_scale(sample, contrast):
    image, brain = sample.scan.images[contrast], bs.brain_mask(sample.scan).labels > 0
    black, white = window = first_window(image, contrast)
    assert 0.25 < (np.median(image[brain]) - black) / (white - black) < 0.7
    assert (image[sample.truth.labels > 0] > white).mean() < 0.05
    assert first_window(7 * image[::-1].T, contrast) == pytest.approx(np.multiply(window, 7), 0.1)


def test_a_reopened_mask_is_at_its_lesion_with_its_doubts_and_sizes(widget, patient):
    controls, editor = widget.controls, widget.editor
    assert (editor.edit.layer.data[editor.display.crosshair], controls.doubts.text()) == (1, DOUBT)
    table = bs.describe(patient / "tumour_labels.nii.gz")
    first = table.iloc[0]
    assert controls.lesions.rows[0][:2] == (
        f"Lesion 1: {first['volume_ml']:.1f} mL",
        f"enhancing {diameters_in_words(first)}",
    )
    assert controls.headline.text().startswith(f"Tumour: {first['total_ml']:.1f} mL")


def test_commands_keep_to_their_scope_and_are_undone(qtbot, widget):
    controls, layer = widget.controls, widget.editor.edit.layer
    steps = [before := layer.data.copy()]
    large = np.zeros(before.shape, bool)
    large[:, 16:] = before[:, 16:] > 0

    def did(scope, act):
        controls.scope.activated.emit(controls.scope.findText(scope))
        act()
        settle(qtbot, widget)
        steps.append(layer.data.copy())
        return steps[-1]

    controls.length_mm.setValue(2)
    grown = did("This piece", controls.buttons["Grow"].click)
    assert ((grown > 0) == (before > 0)).all()
    assert (grown == 1).sum() > 2 * (before == 1).sum()
    shrunk = did("This lesion", controls.buttons["Shrink"].click)
    assert ((shrunk != grown) <= (large & (shrunk == 0))).all()
    cavity = did("This lesion", lambda: pick(controls.buttons["Relabel"], "Resection cavity"))
    np.testing.assert_array_equal(cavity, np.where(large & (shrunk > 0), 4, shrunk))
    assert controls.headline.text().startswith(f"Tumour: {(cavity == 2).sum() * 0.003:.2f} mL")
    assert bs.describe(layer)["lesions"].tolist() == [1]
    assert set(did("All lesions", controls.buttons["Delete"].click).flat) == {0, 4}
    for step in steps[-2::-1]:
        click(qtbot, widget, controls.buttons["Undo"])
        np.testing.assert_array_equal(layer.data, step)
    controls.length_mm.setValue(0.5)
    click(qtbot, widget, controls.buttons["Grow"])
    assert "The voxels are 1 × 1.5 × 2 mm" in controls.message.text()


def test_names_are_undone_in_turn_and_recovered_with_the_patient(qtbot, viewer, widget):
    controls, editor = widget.controls, widget.editor
    layer, first = editor.edit.layer, editor.edit.legend

    def titles():
        settle(qtbot, widget)
        return [row.title for row in controls.labels.rows]

    editor.tools.take_label(3)
    controls.buttons["Edit…"].click()
    dialog = widget.findChildren(LabelDialog)[-1]
    dialog.name.setText("Oedema")
    dialog.part.setCurrentText("Oedema")
    dialog.accept()
    assert "Another label is called" in dialog.error.text()
    dialog.part.setCurrentText("Enhancing")
    dialog.name.setText("Active & <b>new")
    dialog.set_colour("#ff00aa")
    dialog.accept()
    assert (titles()[2], controls.saved.text()) == ("Active & <b>new (enhancing)", "unsaved")
    editor.commands.remove_label(1)
    assert (titles()[0], 1 in layer.data) == ("Oedema", False)
    editor.tools.undo()
    assert (titles()[0], 1 in layer.data) == ("Non-enhancing core", True)
    editor.tools.undo()
    assert (editor.edit.legend, editor.edit.unsaved) == (first, False)
    editor.tools.redo()
    named = editor.edit.legend

    viewer.layers.remove(layer)
    settle(qtbot, widget)
    assert "anna" in controls.backup_text.text()
    click(qtbot, widget, controls.recover)
    assert (editor.edit.legend, named.colours[3]) == (named, "#ff00aa")
    assert controls.doubts.text() == DOUBT


def test_another_programs_layer_can_be_named(qtbot, viewer, dock, save_as, tmp_path):
    widget = dock(EditWidget)
    layer = viewer.add_labels(tumours().astype(int), scale=SPACING)
    widget.editor.commands.name_label(2, "Shell", "#123456", None)
    path = save_as(tmp_path / "labels.nrrd")
    click(qtbot, widget, widget.controls.buttons["Save"])
    assert open_labels(path).legend.names == {2: "Shell"}
    assert "Shell" in bs.measure(layer)["name"].tolist()


@pytest.mark.parametrize(
    ("typed", "chosen", "saved"),
    [
        ("a.nii.gz", "DICOM SEG", "a.dcm"),
        ("a.nii.dcm", "DICOM RTSTRUCT", "a.rtstruct.dcm"),
        ("a.rtstruct.dcm", "DICOM SEG", "a.dcm"),
        ("a.dcm", "NIfTI", "a.dcm"),
        ("v1.2", "NIfTI", "v1.2.nii.gz"),
    ],
)
def test_the_chosen_format_decides_the_ending(monkeypatch, tmp_path, typed, chosen, saved):
    def answer(parent, title, name, filters):
        return str(tmp_path / typed), next(x for x in filters.split(";;") if chosen in x)

    monkeypatch.setattr(QFileDialog, "getSaveFileName", answer)
    endings = ".dcm", ".rtstruct.dcm", ".nii.gz"
    assert ask_where_to_save(None, tmp_path / "a.nii.gz", endings) == tmp_path / saved


def test_dicom_formats_are_offered_for_a_dicom_scan(qtbot, viewer, widget, tmp_path, monkeypatch):
    widget.controls.save_as.menu().aboutToShow.emit()
    off = [x.text() for x in widget.controls.save_as.menu().actions() if not x.isEnabled()]
    assert [text.split(" (")[0] for text in off] == ["DICOM SEG", "DICOM RTSTRUCT"]
    viewer.layers.clear()
    write_series(tmp_path / "study", tumours().astype(np.int16))
    viewer.open(tmp_path / "study", plugin=PLUGIN)
    click(qtbot, widget, widget.new)
    widget.editor.edit.layer.paint((5, 5, 5), 1)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *given: (given[2], ""))
    for modality in ("SEG", "RTSTRUCT"):
        pick(widget.controls.save_as, f"DICOM {modality}")
        settle(qtbot, widget)
        assert pydicom.dcmread(widget.editor.edit.path).Modality == modality


@needs_display
@pytest.mark.slow
def test_with_the_mouse_and_keys(window, patient, save_as):
    viewer = window()
    viewer.open(patient, plugin=PLUGIN)
    hands = Hands(viewer.window.add_plugin_dock_widget(PLUGIN, "Edit")[1])
    hands.settle()
    editor, controls = hands.editor, hands.panel.controls
    layer, image, before = editor.edit.layer, editor.display.image, editor.edit.snapshot()
    at, (black, white) = editor.display.crosshair[0], image.contrast_limits

    hands.drag((at, 20, 20), (at, 20, 30), button="Right")
    assert np.diff(image.contrast_limits) > 1.1 * (white - black)
    assert np.mean(image.contrast_limits) == pytest.approx((black + white) / 2)
    hands.press("V")
    hands.drag((at, 20, 20), (at, 15, 20))
    assert np.mean(image.contrast_limits) < (black + white) / 2
    QTest.mouseDClick(hands.canvas, Qt.MouseButton.LeftButton)
    assert image.contrast_limits == pytest.approx((black, white))

    hands.press("M")
    hands.drag((at, 4, 4), (at, 14, 24))  # 15 mm down, and 20 across.
    assert float(editor.edit.rulers[0].text.split()[0]) == pytest.approx(25, abs=0.3)
    hands.drag((at, 14, 24), (at, 4, 14))
    assert [float(x.text.split()[0]) for x in editor.edit.rulers] == pytest.approx([10], abs=0.3)
    hands.drag((at, 4, 9), button="Right")
    assert not editor.edit.rulers
    hands.press("Ctrl+Z")
    assert controls.lesions.rows[-1].title.startswith("Ruler 1: ")

    hands.press("Ctrl+L")
    dialog = QApplication.activeModalWidget()
    QTest.keyClicks(dialog.name, "Shunt")
    QTest.keyClick(dialog.name, Qt.Key.Key_Return)
    hands.press("Y")
    hands.drag((at, 1.5, 19.5), (at, 1.5, 29.5), (at, 7.5, 29.5), (at, 7.5, 19.5))
    assert (layer.data[at, 2:8, 20:30] == 5).sum() == (layer.data == 5).sum() == 60
    pick(controls.over, "Oedema")
    hands.press("Z", "4", "Shift+B", *"]]]]")
    hands.drag((at, 27, 15), (at, 27, 40))
    assert set(before[layer.data == 4]) == {2}
    assert len(set(np.nonzero(layer.data == 4)[0])) > 2

    layers, voxel = list(viewer.layers), editor.display.crosshair
    hands.press("D")
    alphas = editor.view_3d.layer.vertex_colors[:, 3]
    assert (alphas.max(), len({*alphas[(alphas > 0) & (alphas < 1)]}) > 1) == (1, True)
    hands.press("D")
    assert (list(viewer.layers), editor.display.crosshair) == (layers, voxel)
    assert (viewer.dims.ndisplay, layer.depiction) == (2, "volume")

    path = save_as(patient / "mine.nii.gz")
    hands.press("Ctrl+S")
    voxels, saved = bs.measure(path).set_index("region")["voxels"], nib.load(path).get_fdata()
    assert (voxels["Shunt"], voxels["whole"]) == (60, np.isin(saved, (1, 2, 3)).sum())
