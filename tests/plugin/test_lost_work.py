"""Several patients, crashes and napari's own tools, in a real viewer."""

import errno
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from driving import AFFINE, PLUGIN, Hands, labels_in, needs_display, write_nifti
from qtpy.QtWidgets import QMessageBox

from napari_brainseg.plugin.editing import backups
from napari_brainseg.plugin.launch import dock_widgets

pytestmark = [needs_display, pytest.mark.usefixtures("quick_review")]
SHAPE, MIDDLE = (18, 24, 20), (9, 9, 9)


def write_scan(folder, seed=0):
    image = np.random.default_rng(seed).uniform(100, 200, SHAPE).astype(np.float32)
    return write_nifti(folder / "flair.nii", image)


def write_patient(folder, seed):
    labels = np.zeros(SHAPE, np.uint8)
    labels[2:5, 2:5, 2:5] = 1
    return [write_scan(folder, seed), write_nifti(folder / "seg.nii", labels)]


def in_view(viewer):
    return [layer for layer in viewer.layers if layer.visible]


@pytest.fixture
def hands(window):
    hands = Hands(dock_widgets(window(), "Edit")["Edit"])
    hands.settle()
    return hands


def open_all(hands, paths):
    layers = [hands.viewer.open(path, plugin=PLUGIN)[0] for path in paths]
    hands.settle()
    return layers


@pytest.mark.parametrize("key", ["1", "P"])
def test_a_mask_is_only_edited_over_its_own_scan(hands, tmp_path, key):
    viewer = hands.viewer
    anna = open_all(hands, write_patient(tmp_path / "anna", 0))
    bob = open_all(hands, write_patient(tmp_path / "bob", 1))
    for patient in (anna, bob, anna):
        viewer.layers.selection.active = patient[1]
        assert in_view(viewer) == patient
    hands.editor.display.point_at(MIDDLE)
    hands.press(key)
    bob[0].visible = True
    assert (in_view(viewer), hands.editor.edit.layer) == (bob, bob[1])
    hands.press("PgUp", key)
    assert in_view(viewer) == anna
    hands.editor.display.point_at(MIDDLE)
    hands.drag(MIDDLE)
    assert anna[1].data.sum() > 27 == bob[1].data.sum()


def test_a_mask_takes_no_other_scan_and_comes_out_from_under_its_own(hands, tmp_path):
    scan, seg = write_patient(tmp_path / "anna", 0)
    _, mask = open_all(hands, [write_scan(tmp_path / "bob", 1), seg])
    assert (in_view(hands.viewer), hands.editor.edit.sources) == ([mask], {})
    own, adc = open_all(hands, [scan, shutil.copy(scan, scan.with_name("adc.nii"))])
    hands.press("1")
    assert in_view(hands.viewer) == [own, adc, mask]


@pytest.mark.parametrize("title", ["Cluster", "Describe"])
def test_any_widget_alone_guards_naparis_own_brush(window, tmp_path, monkeypatch, title):
    viewer, asked = window(), []
    hands = Hands(viewer.window.add_plugin_dock_widget(PLUGIN, title)[1])
    anna = open_all(hands, write_patient(tmp_path / "anna", 0))
    bob = open_all(hands, write_patient(tmp_path / "bob", 1))
    viewer.layers.selection.active = anna[1]
    hands.editor.display.point_at(MIDDLE)
    hands.press("P")
    assert in_view(viewer) == anna
    hands.drag(MIDDLE)
    assert anna[1].data.sum() > 27 == bob[1].data.sum()
    (kept,) = backups.find_all()
    np.testing.assert_array_equal(kept.load()[0], anna[1].data)
    assert kept.is_on(anna[0])

    zoom = viewer.scene.camera.zoom
    hands.wheel(1)  # It is still napari's, which zooms.
    assert viewer.scene.camera.zoom > zoom
    cancel = QMessageBox.StandardButton.Cancel
    monkeypatch.setattr(QMessageBox, "question", lambda *said: asked.append(said[2]) or cancel)
    assert not hands.window.close()
    assert asked == ["Save the changes to 'seg'?"]
    viewer.layers.clear()


def test_naparis_tools_take_the_chosen_part_and_the_true_keys_are_named(hands):
    viewer = hands.viewer
    viewer.open_sample(PLUGIN, "head", spacing=4)
    layer = viewer.layers["sample truth"]
    layer.visible = True
    hands.settle()
    hands.editor.display.point_at(oedema := np.argwhere(layer.data == 2)[0])
    hands.click_row(labels := hands.panel.controls.labels, 2)
    hands.press("F")
    hands.drag(oedema)
    assert (layer.data[*oedema], labels.currentIndex().row()) == (3, 2)
    assert "P: brush; E: eraser; F: fill" in viewer.help
    viewer.layers.selection.active = viewer.layers[0]
    assert "<" not in viewer.help
    viewer.window.remove_dock_widget(hands.panel.tabs)
    assert "<2>" in viewer.help


@pytest.fixture
def drawn(hands, tmp_path):
    """Work on Anna's scan of which only the backup is left, as it should lie in her file."""
    open_all(hands, [write_scan(tmp_path / "anna")])
    hands.click(hands.panel.new)
    (layer,) = labels_in(hands.viewer)
    layer.data_setitem(tuple(np.transpose([(1, 2, 3), (4, 5, 9)])), 1)
    hands.settle()
    grid, restore = hands.editor.edit.grid.stored
    hands.viewer.layers.clear()
    hands.settle()
    assert grid.shape == SHAPE != layer.data.shape
    return restore(layer.data)


@pytest.mark.parametrize("replaced", [False, True])
def test_a_backup_holds_its_grid_and_knows_its_scan(hands, drawn, tmp_path, save_as, replaced):
    (tmp_path / "anna").rename(tmp_path / "renamed")
    if replaced:
        open_all(hands, [write_scan(tmp_path / "anna", seed=1)])
    hands.click(hands.panel.controls.recover)
    assert in_view(hands.viewer) == labels_in(hands.viewer)
    assert ("is not the scan" if replaced else "is gone") in hands.editor.state.message
    saved = save_as(tmp_path / "saved.nii")
    hands.press("Ctrl+S")
    np.testing.assert_array_equal(nib.load(saved).dataobj, drawn)
    np.testing.assert_allclose(nib.load(saved).affine, AFFINE, atol=1e-4)
    assert not backups.find_all()
    open_all(hands, [write_scan(tmp_path / "bob", seed=2)])
    assert hands.editor.edit is None
    (own,) = open_all(hands, [tmp_path / "renamed/flair.nii"])
    assert hands.editor.edit.sources == {"flair": own}


@pytest.mark.parametrize(
    ("shape", "place"),
    [((20, 30), {}), (SHAPE, {"scale": (3, 1, 2), "translate": (5, 0, -4), "rotate": 20})],
)
def test_work_on_a_layer_with_no_file_is_recovered_in_its_place(hands, shape, place):
    hands.viewer.add_image(np.random.default_rng(0).random(shape), rgb=False, **place)
    hands.click(hands.panel.new)
    (layer,) = labels_in(hands.viewer)
    layer.paint((5,) * len(shape), 1)
    hands.viewer.layers.clear()
    hands.settle()
    hands.click(hands.panel.controls.recover)
    (recovered,) = hands.viewer.layers
    np.testing.assert_array_equal(recovered.data, layer.data)
    np.testing.assert_allclose(recovered.data_to_world(shape), layer.data_to_world(shape))
    hands.viewer.layers.clear()


def test_a_backup_stays_until_its_successor_is_on_disk(hands, drawn, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez_compressed", full)
    hands.click(hands.panel.controls.recover)
    assert "No backup can be kept" in hands.editor.state.message
    (kept,) = backups.find_all()
    assert kept.load()[0].sum() == drawn.sum()


def test_a_backup_of_the_first_release_recovers(hands, tmp_path, data_folder, save_as, monkeypatch):
    """It was made on `write_scan`'s image, and its paths were then made relative."""
    (data_folder / "unsaved").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("backup_1.npz"), data_folder / "unsaved/0a.npz")
    monkeypatch.chdir(tmp_path)
    hands.editor.store.find_backups()
    hands.settle()
    hands.click(hands.panel.controls.recover)
    assert "to know where its voxels lie" in hands.panel.runner.error.text()
    open_all(hands, [write_scan(tmp_path / "renamed")])
    hands.click(hands.panel.controls.recover)
    assert "Check that it is their scan" in hands.editor.state.message
    saved = save_as(tmp_path / "saved.nii")
    hands.press("Ctrl+S")
    assert np.argwhere(nib.load(saved).get_fdata()).tolist() == [[1, 2, 3], [4, 5, 9]]
    np.testing.assert_allclose(nib.load(saved).affine, AFFINE, atol=1e-4)
