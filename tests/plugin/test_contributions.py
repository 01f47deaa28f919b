"""The manifest, the reader, the writers and the sample."""

import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import scipy
from driving import AFFINE, PLUGIN, slabs, write_nifti
from napari.layers import Image, Labels
from npe2 import PluginManager, PluginManifest
from PIL import Image as Picture

import napari_brainseg as bs
from napari_brainseg.files.formats import FORMATS
from napari_brainseg.files.writing import IMAGE_ENDINGS, LABEL_ENDINGS

MANIFEST = Path(bs.__file__).with_name("napari.yaml")


@pytest.fixture(scope="module")
def manager():
    manager = PluginManager()
    manager.register(PluginManifest.from_file(MANIFEST))
    return manager


def test_the_manifest_offers_the_widgets_in_the_layers_menus():
    offered = PluginManifest.from_distribution(PLUGIN).contributions
    commands = {widget.display_name: widget.command for widget in offered.widgets}
    menus = {menu: [item.command for item in items] for menu, items in offered.menus.items()}
    assert menus["napari/layers/segment"] == [commands["Segment"], commands["Cluster"]]
    assert menus["napari/layers/filter"] == [commands["Preprocess"]]
    assert menus["napari/layers/measure"] == [
        commands[x] for x in ("Evaluate", "Describe", "Follow")
    ]
    endings = [tuple(writer.filename_extensions) for writer in offered.writers]
    assert endings == [LABEL_ENDINGS, IMAGE_ENDINGS]


def test_the_reader_claims_every_format_and_no_others(manager):
    ours = [f"a{ending}" for ending in FORMATS] + ["IM1", "DICOMDIR", "1.2.840.77", "T1.NII.GZ"]
    assert [name for name in ours if not any(manager.iter_compatible_readers(name))] == []
    others = ["a.npy", "a.h5", "a.mp4", "a.nd2", "a.csv", "a.parquet"]
    assert [name for name in others if any(manager.iter_compatible_readers(name))] == []


def imported_by(code):
    said = subprocess.check_output(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    )
    return set(said.decode().split())


def test_discovering_the_plugin_imports_none_of_it():
    modules = imported_by("import npe2; npe2.PluginManager.instance().discover()")
    assert not {name for name in modules if name.startswith(("napari_brainseg.", "nibabel"))}


def test_building_the_widgets_imports_no_numerical_part_of_scipy():
    code = """
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication
from napari_brainseg.plugin.widgets.workspace_panel import WorkspacePanel
application = QApplication([])
panel = WorkspacePanel(ViewerModel())
widgets = [panel[title] for title in panel]
"""
    loaded = imported_by(code)
    assert "napari_brainseg.plugin.widgets.segment" in loaded
    assert not loaded & {f"scipy.{name}" for name in scipy.submodules}


def test_all_but_the_widgets_loads_without_qt():
    folder = MANIFEST.parent
    files = [*folder.glob("layers/[a-z]*.py"), *folder.glob("plugin/[a-z]*.py")]
    code = "\n".join(f"import napari_brainseg.{file.parent.name}.{file.stem}" for file in files)
    assert not imported_by(code) & {"PyQt6.QtWidgets", "PySide6.QtWidgets"}


@pytest.mark.parametrize("name", ["out.nii.gz", "out.nrrd"])
def test_labels_of_a_turned_layer_are_saved_on_the_file_grid(viewer, tmp_path, name):
    image, expected = slabs()
    (layer,) = viewer.open(write_nifti(tmp_path / "scan.nii.gz", image), plugin=PLUGIN)
    result = bs.cluster(layer, "kmeans", 3)
    assert result.labels.shape == layer.data.shape != image.shape
    result.add_to(viewer).save(str(tmp_path / name), plugin=PLUGIN)
    if name.endswith(".nrrd"):
        import nrrd

        np.testing.assert_array_equal(nrrd.read(str(tmp_path / name))[0], expected)
        return
    saved = nib.load(tmp_path / name)
    np.testing.assert_array_equal(saved.dataobj, expected)
    np.testing.assert_allclose(saved.affine, AFFINE, atol=1e-5)


def test_a_result_from_a_file_overlays_that_file_in_the_viewer(viewer, tmp_path):
    path = write_nifti(tmp_path / "scan.nii.gz", slabs()[0])
    (layer,) = viewer.open(path, plugin=PLUGIN)
    labels = bs.cluster(path, "kmeans", 3).add_to(viewer)
    np.testing.assert_array_equal(labels.data, np.round(layer.data / 100))
    np.testing.assert_allclose(labels.data_to_world((1, 2, 3)), layer.data_to_world((1, 2, 3)))


def test_an_image_is_saved_as_it_was_read_but_never_over_its_file(viewer, tmp_path):
    path = write_nifti(tmp_path / "scan.nii", slabs()[0])
    (layer,) = viewer.open(path, plugin=PLUGIN)
    layer.save(str(tmp_path / "copy.nii"), plugin=PLUGIN)
    np.testing.assert_array_equal(nib.load(tmp_path / "copy.nii").dataobj, slabs()[0])
    with pytest.raises(OSError, match="is an input"):
        layer.save(str(path), plugin=PLUGIN)


def test_a_mask_opens_as_labels_and_can_be_corrected_in_place(viewer, tmp_path):
    path = write_nifti(tmp_path / "case_seg.nii.gz", slabs()[1].astype(np.float32))
    (layer,) = viewer.open(path, plugin=PLUGIN)
    assert isinstance(layer, Labels)
    layer.data[layer.data == 3] = 0
    layer.save(str(path), plugin=PLUGIN)
    np.testing.assert_array_equal(nib.load(path).dataobj, slabs()[1] % 3)


def test_an_image_with_a_masks_name_stays_an_image(viewer, tmp_path):
    noise = np.random.default_rng(0).integers(0, 4000, (16, 16, 16), dtype=np.int16)
    (layer,) = viewer.open(write_nifti(tmp_path / "t1_roi.nii", noise), plugin=PLUGIN)
    assert isinstance(layer, Image)


def test_labels_drawn_by_hand_are_saved_on_the_scan_below(viewer, tmp_path, monkeypatch):
    monkeypatch.setattr("napari.current_viewer", lambda: viewer)
    image, expected = slabs()
    path = write_nifti(tmp_path / "scan.nii.gz", image)
    (layer,) = viewer.open(path, plugin=PLUGIN)
    drawn = viewer.add_labels(layer.data > 250, scale=layer.scale, translate=layer.translate)
    drawn.save(str(tmp_path / "drawn.nii.gz"), plugin=PLUGIN)
    saved = nib.load(tmp_path / "drawn.nii.gz")
    np.testing.assert_array_equal(saved.dataobj, expected == 3)
    np.testing.assert_allclose(saved.affine, AFFINE, atol=1e-5)
    with pytest.raises(OSError, match="is an input"):
        drawn.save(str(path), plugin=PLUGIN)


@pytest.mark.parametrize("shape", [(64, 64, 3), (3, 64, 64), (64, 64, 4), (64, 64, 8, 3)])
def test_no_volume_is_taken_for_a_colour_picture(viewer, tmp_path, shape):
    voxels = np.random.default_rng(0).random(shape, np.float32)
    layers = viewer.open(write_nifti(tmp_path / "a.nii", voxels, np.eye(4)), plugin=PLUGIN)
    assert [(layer.rgb, layer.ndim) for layer in layers] == [(False, 3)] * (*shape, 1)[3]
    shown = np.concatenate([layer.data.ravel() for layer in layers])
    np.testing.assert_array_equal(np.sort(shown), np.sort(voxels.ravel()))


def test_a_sixteen_bit_picture_keeps_its_values(viewer, tmp_path):
    values = np.array([[0, 255], [256, 65535]], np.uint16)
    Picture.fromarray(values).save(tmp_path / "SLICE.PNG")
    (layer,) = viewer.open(tmp_path / "SLICE.PNG", plugin=PLUGIN)
    np.testing.assert_array_equal(layer.data, values)
    assert "area_px" in bs.measure(np.eye(2, dtype=int), layer)


def test_a_damaged_file_gives_a_message_and_no_layer(viewer, tmp_path):
    (tmp_path / "broken.nii.gz").write_text("no image")
    with pytest.raises(bs.InputError, match=r"broken\.nii\.gz"):
        viewer.open(tmp_path / "broken.nii.gz", plugin=PLUGIN)
    assert not viewer.layers


def test_the_sample_opens_with_its_flair_on_top(viewer):
    *images, truth = viewer.open_sample(PLUGIN, "head", spacing=6)
    assert [layer.name for layer in images][-1] == "sample flair"
    assert len(images) == 4
    assert set(np.unique(truth.data)) == {0, 1, 2, 3}
    assert not truth.visible


def test_a_folders_truth_opens_as_labels(viewer, tmp_path):
    for name, array in zip(("flair", "seg"), slabs(), strict=True):
        write_nifti(tmp_path / f"{name}.nii", array)
    layers = viewer.open(tmp_path, plugin=PLUGIN)
    assert [(each.name, type(each)) for each in layers] == [("flair", Image), ("seg", Labels)]


@pytest.mark.parametrize("copied", [(), ("scale",)])
def test_a_scripts_labels_are_saved_on_their_scans_grid(viewer, tmp_path, monkeypatch, copied):
    monkeypatch.setattr("napari.current_viewer", lambda: viewer)
    (image,) = viewer.open(write_nifti(tmp_path / "t1.nii", slabs()[0]), plugin=PLUGIN)
    labels = viewer.add_labels(image.data > 250, **{key: getattr(image, key) for key in copied})
    labels.save(str(tmp_path / "mask.nii"), plugin=PLUGIN)
    saved = nib.load(tmp_path / "mask.nii")
    np.testing.assert_allclose(saved.affine, AFFINE, atol=1e-5)
    np.testing.assert_array_equal(saved.dataobj, slabs()[1] == 3)
    np.testing.assert_array_equal(
        bs.cluster(image, mask=labels, n_clusters=2).labels > 0, labels.data
    )


@pytest.mark.parametrize("name", ["photo.png", "photo.tif"])
def test_a_photograph_is_still_saved_as_napari_would(viewer, tmp_path, name):
    photo = np.random.default_rng(0).integers(0, 255, (40, 40, 3), np.uint8)
    viewer.add_image(photo, rgb=True).save(str(tmp_path / name), plugin=PLUGIN)
    np.testing.assert_array_equal(Picture.open(tmp_path / name), photo)
