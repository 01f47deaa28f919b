"""DICOM as the viewer shows it."""

import nibabel as nib
import numpy as np
import pytest
from dicom_files import image, save, write_series
from driving import PLUGIN, click, slabs
from napari.utils.notifications import notification_manager
from pydicom import dcmread, uid

import napari_brainseg as bs
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.layers.reading import from_layer
from napari_brainseg.plugin.widgets.cluster import ClusterWidget
from napari_brainseg.plugin.widgets.edit import EditWidget


def planes(*values):
    return [np.full((8, 8), value, np.uint16) for value in values]


def test_slices_follow_their_position_whatever_their_names(viewer, tmp_path):
    write_series(tmp_path / "Schädel 脑", planes(30, 10, 20), (4, 0, 2), InstanceNumber=1)
    (layer,) = viewer.open(tmp_path / "Schädel 脑", plugin=PLUGIN)
    assert layer.data[:, 0, 0].tolist() == [30, 20, 10]  # from the top of the head
    heights = nib.affines.apply_affine(from_layer(layer).grid.affine, [(0, 0, 0), (2, 0, 0)])[:, 2]
    assert (heights.tolist(), layer.scale[0]) == ([4, 0], 2)


def test_each_series_is_a_layer_named_for_its_contrast(viewer, tmp_path):
    write_series(tmp_path / "study", planes(10, 10, 10), prefix="A", SeriesDescription="Ax FLAIR")
    write_series(tmp_path / "study", planes(20, 20, 20, 20), prefix="B")
    layers = viewer.open(tmp_path / "study", plugin=PLUGIN)
    found = {("flair" in layer.name, len(layer.data), layer.data.max()) for layer in layers}
    assert found == {(True, 3, 10), (False, 4, 20)}


def test_dropping_every_file_of_a_series_opens_it_once(viewer, tmp_path, monkeypatch):
    monkeypatch.setattr("napari.current_viewer", lambda: viewer)
    viewer.open(write_series(tmp_path, planes(1, 2, 3)), plugin=PLUGIN)
    assert [layer.data.shape for layer in viewer.layers] == [(3, 8, 8)]


def test_missing_slices_are_said_in_the_viewer(viewer, tmp_path):
    write_series(tmp_path, planes(1, 2, 3, 4), (0, 2, 6, 8))
    with pytest.raises(bs.InputError, match="4 mm gap"):
        viewer.open(tmp_path, plugin=PLUGIN)
    write_series(tmp_path, planes(1, 2, 3), prefix="whole")
    assert len(viewer.open(tmp_path, plugin=PLUGIN)) == 1
    assert "4 mm gap" in notification_manager.records[-1].message


@pytest.mark.parametrize(("photometric", "left"), [("MONOCHROME1", 0), ("MONOCHROME2", 255)])
def test_white_is_shown_white(viewer, tmp_path, photometric, left):
    pixels = np.repeat([[left] * 4 + [255 - left] * 4], 8, axis=0).astype(np.uint8)
    path = save(image(pixels, PhotometricInterpretation=photometric), tmp_path / "a.dcm")
    (layer,) = viewer.open(path, plugin=PLUGIN)
    assert layer.data[0, 0] > layer.data[0, -1]
    assert layer.colormap.name == "gray"


def test_an_unknown_compression_adds_no_layer(viewer, tmp_path):
    file = image(np.arange(64, dtype=np.uint16).reshape(8, 8))
    file.compress(uid.RLELossless)
    file.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    with pytest.raises(bs.InputError, match=r"(?s)film\.dcm.*MPEG2"):
        viewer.open(save(file, tmp_path / "film.dcm"), plugin=PLUGIN)
    assert not viewer.layers


def test_the_patient_is_named_only_in_dicom_seg(qtbot, viewer, dock, tmp_path, copied_script):
    patient = {"PatientName": "Quixote^Don", "PatientID": "ZX81", "SeriesDescription": "Quixote T2"}
    write_series(tmp_path / "series", slabs()[0].astype(np.uint16), **patient)
    viewer.open(tmp_path / "series", plugin=PLUGIN)
    widget = dock(ClusterWidget)
    click(qtbot, widget)
    text, result = copied_script(widget)
    said = text + widget.notes.text() + repr([(each.name, each.metadata) for each in viewer.layers])
    assert "Quixote" not in said
    assert "ZX81" not in said
    np.testing.assert_array_equal(result.add_to(viewer).data, widget.export.layer.data)
    widget.export.layer.save(str(tmp_path / "seg.dcm"), plugin=PLUGIN)
    assert dcmread(tmp_path / "seg.dcm").PatientID == "ZX81"


def outlined_study(folder, **elements):
    noise = np.random.default_rng(0).integers(1000, size=(4, 8, 8)).astype(np.uint16)
    write_series(folder / "flair", noise, SeriesDescription="FLAIR", **elements)
    return bs.cluster(folder / "flair", "kmeans", 3)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.tif", "a.dcm"])
def test_our_labels_open_as_labels_whatever_their_name(viewer, tmp_path, name):
    result = outlined_study(tmp_path)
    result.save(tmp_path / name)
    (layer,) = viewer.open(tmp_path / name, plugin=PLUGIN)
    made = result.add_to(viewer)
    assert type(layer) is type(made)
    assert layer.features.equals(made.features)
    np.testing.assert_allclose(layer.get_color(2), made.get_color(2))
    assert bs.measure(layer).region.tolist() == bs.measure(result).region.tolist()


def test_a_studys_outlines_open_as_labels_and_are_no_contrast(viewer, tmp_path):
    outlined_study(tmp_path).save(tmp_path / "a.dcm")
    write_series(tmp_path / "b", planes(0, 1, 1, 0), SeriesDescription="FLAIR ROI")
    layers = viewer.open(tmp_path, plugin=PLUGIN)
    assert [type(layer).__name__ for layer in layers] == ["Image", "Labels", "Labels"]
    assert bs.read(tmp_path).images["flair"].max() > 1


def test_a_reopened_nifti_is_saved_as_the_seg_of_the_open_series(viewer, tmp_path, monkeypatch):
    monkeypatch.setattr("napari.current_viewer", lambda: viewer)
    result = outlined_study(tmp_path, PatientID="A")
    result.save(tmp_path / "a.nii")
    _, layer = viewer.open([tmp_path / "flair", tmp_path / "a.nii"], plugin=PLUGIN)
    layer.save(str(tmp_path / "a.dcm"), plugin=PLUGIN)
    assert dcmread(tmp_path / "a.dcm").PatientID == "A"
    np.testing.assert_array_equal(labels_on(tmp_path / "a.dcm", result.grid), result.labels)
    outlined_study(tmp_path / "other", PatientID="B")
    viewer.open(tmp_path / "other", plugin=PLUGIN)
    with pytest.raises(OSError, match="more than one open study"):
        layer.save(str(tmp_path / "b.dcm"), plugin=PLUGIN)


def test_an_outline_is_saved_in_its_own_study_which_still_opens(
    qtbot, viewer, dock, tmp_path, monkeypatch
):
    study = tmp_path / "anna"
    write_series(study, planes(10, 20, 30), SeriesDescription="Ax FLAIR")
    (image,) = viewer.open(study, plugin=PLUGIN)
    widget = dock(EditWidget)
    click(qtbot, widget, widget.new)
    viewer.layers[-1].paint((1, 4, 4), 1)
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *given: (given[2], ""))
    click(qtbot, widget, widget.controls.buttons["Save"])
    (saved,) = study.glob("*.nii.gz")
    np.testing.assert_array_equal(labels_on(saved, from_layer(image).grid), viewer.layers[-1].data)
    assert list(bs.read(study).images) == ["flair"]
    assert viewer.open(study, plugin=PLUGIN)[0].data.max() == 30
