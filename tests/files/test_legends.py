"""Label files know their kind, names and colours, and other tools' label files are read."""

import gzip
import tracemalloc

import nibabel as nib
import nrrd
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import slicerio
import tifffile
from PIL import Image

import napari_brainseg as bs
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.files.scans.labels import labels_on, open_labels

AFFINE = np.array([[0, -2, 0, 9], [1, 0, 0, -4], [0, 0, 3, 5], [0, 0, 0, 1.0]])
LPS = np.diag([-1, -1, 1, 1]) @ AFFINE
LABELS = np.zeros((12, 11, 10), np.uint8)
LABELS[2:9, 3:9, 2:8], LABELS[4:8, 4:8, 3:7], LABELS[5:7, 5:7, 4:6] = 2, 3, 1
NOISE = np.random.default_rng(0).integers(200, size=LABELS.shape).astype(np.uint8)
BRATS = np.where(LABELS == 3, 4, LABELS)


def result_on(source, labels=LABELS):
    return bs.Result(labels, bs.read(source).grid, "tumour", TUMOUR_PARTS)


@pytest.fixture
def scan(tmp_path):
    nib.save(nib.Nifti1Image(NOISE, AFFINE), tmp_path / "scan.nii")
    return tmp_path / "scan.nii"


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".seg.nrrd", ".tif", ".png"])
def test_a_saved_file_is_scored_and_measured_as_its_result_is(scan, tmp_path, ending):
    cut = np.s_[..., 5] if ending == ".png" else np.s_[...]
    result = result_on(NOISE[cut] if ending in (".png", ".tif") else scan, LABELS[cut])
    result.save(path := tmp_path / f"out{ending}")
    pd.testing.assert_frame_equal(bs.evaluate(path, BRATS[cut]), bs.evaluate(result, BRATS[cut]))
    pd.testing.assert_frame_equal(bs.measure(path), bs.measure(result))
    assert bs.evaluate(path, BRATS[cut]).set_index("region").dice["enhancing"] == 1
    assert open_labels(path).legend.colours[2] == "#009e73"
    with pytest.raises(bs.InputError, match="holds labels"):
        bs.segment(path)


def test_a_file_from_before_legends_goes_by_number(tmp_path):
    image = nib.Nifti1Image(LABELS, AFFINE)
    image.header.set_intent("label")
    nib.save(image, tmp_path / "old.nii")
    assert bs.measure(tmp_path / "old.nii").region.tolist() == ["foreground", "1", "2", "3"]


def test_a_scan_saved_under_a_label_files_header_is_a_scan(scan, tmp_path):
    result_on(scan).save(tmp_path / "out.nii")
    header = nib.load(tmp_path / "out.nii").header
    nib.save(nib.Nifti1Image(NOISE / 7, AFFINE, header), tmp_path / "b.nii")
    assert bs.read(tmp_path / "b.nii").legend is None


@pytest.mark.parametrize("picture", [False, True])
def test_slicerio_reads_our_segmentation(scan, tmp_path, picture):
    labels, voxels, placed = LABELS, LABELS, LPS
    if picture:
        Image.fromarray(NOISE[..., 5]).save(scan := tmp_path / "scan.png")
        labels, voxels, placed = LABELS[..., 5], LABELS[..., 5].T[..., None], np.eye(4)
    result = result_on(scan, labels)
    result.save(path := tmp_path / "a.seg.nrrd")
    read = slicerio.read_segmentation(str(path))
    assert {each["labelValue"]: each["name"] for each in read["segments"]} == TUMOUR_PARTS
    assert read["segments"][1]["terminology"]["type"][2] == "Edema"
    assert read["segments"][1]["color"] == pytest.approx([0, 0x9E / 255, 0x73 / 255], abs=1e-5)
    np.testing.assert_array_equal(read["voxels"], voxels)
    np.testing.assert_allclose(read["ijkToLPS"][:, [0, 1, 3]], placed[:, [0, 1, 3]])
    np.testing.assert_array_equal(labels_on(path, result.grid), labels)


def test_the_names_are_written_as_itksnap_and_slicer_import_them(scan, tmp_path):
    for name in ("a.label", "a.ctbl"):
        result_on(scan).save(tmp_path / name)
    assert '2 0 158 115 1 1 1 "oedema"' in (tmp_path / "a.label").read_text().splitlines()
    first = "1 non-enhancing_core 213 94 0 255"
    assert first in (tmp_path / "a.ctbl").read_text().splitlines()


def from_slicer(path, voxels, segments, **more):
    """A segmentation that is cropped to the extent of `LABELS`."""
    placed = LPS.copy()
    placed[:, 3] = LPS @ (2, 3, 2, 1)
    listed = [
        {"id": name, "name": name, "labelValue": value, "layer": layer}
        for name, value, layer in segments
    ]
    cropped = voxels[..., 2:9, 3:9, 2:8].astype(np.uint8)
    segmentation = {"voxels": cropped, "ijkToLPS": placed, "segments": listed, **more}
    slicerio.write_segmentation(str(path), segmentation)
    return path


def test_a_cropped_segmentation_is_read_by_its_names(scan, tmp_path):
    segments = [("Edema", 1, 0), ("Enhancing tumor", 2, 0), ("Necrosis", 3, 0)]
    path = from_slicer(tmp_path / "a.seg.nrrd", np.choose(LABELS, [0, 3, 1, 2]), segments)
    ours = result_on(scan)
    for scores in (bs.evaluate(ours, path), bs.evaluate(path, ours), bs.evaluate(path, path)):
        assert dict(zip(scores.region, scores.dice, strict=True)) == dict.fromkeys(
            ["foreground", "whole", "core", "enhancing"], 1
        )


def test_overlapping_layers_hide_no_segment_and_regain_their_scans_grid(tmp_path):
    layers = np.stack([LABELS == 1, LABELS > 0, np.isin(LABELS, (1, 3))])
    geometry = ";".join(map(str, [*AFFINE.ravel(), 0, 11, 0, 10, 0, 9])) + ";"
    reference = [{"name": "Reference image geometry", "value": geometry, "description": ""}]
    segments = [("a", 1, 0), ("b", 1, 1), ("c", 1, 2)]
    path = from_slicer(tmp_path / "a.seg.nrrd", layers, segments, conversionParameters=reference)
    labels, grid, legend = open_labels(path)
    np.testing.assert_array_equal(labels, LABELS)
    np.testing.assert_allclose(grid.affine, AFFINE)
    assert legend.names == {1: "a", 2: "b", 3: "c"}


@pytest.mark.parametrize("ending", [".nii", ".nrrd", ".seg.nrrd"])
@pytest.mark.parametrize("source", ["a.tif", "a.hdr"])
def test_labels_of_a_stack_or_analyze_file_lie_on_it_in_itk(tmp_path, source, ending):
    tifffile.imwrite(tmp_path / "a.tif", NOISE, photometric="minisblack")
    nib.save(nib.AnalyzeImage(NOISE, np.diag([-1, 2, 3, 1])), tmp_path / "a.hdr")
    result = result_on(tmp_path / source, NOISE // 50)
    result.save(path := tmp_path / f"out{ending}")
    under = sitk.ReadImage(tmp_path / source)
    over = sitk.Resample(sitk.ReadImage(path), under, interpolator=sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(over), sitk.GetArrayFromImage(under) // 50)
    np.testing.assert_array_equal(labels_on(path, result.grid), result.labels)


@pytest.mark.parametrize("qform_code", [0, 1])
def test_an_identity_sform_yields_to_the_stated_voxel_size(tmp_path, qform_code):
    image = nib.Nifti1Image(NOISE, None)
    image.header.set_qform(np.diag([0.5, 0.5, 5, 1]), qform_code)
    image.header.set_sform(np.eye(4), 2)
    nib.save(image, tmp_path / "a.nii")
    result = result_on(tmp_path / "a.nii")
    result.save(tmp_path / "out.nii")
    assert bs.measure(tmp_path / "out.nii").volume_ml[0] == pytest.approx(7 * 6 * 6 * 1.25e-3)
    by_script = nib.Nifti1Image(LABELS, nib.load(tmp_path / "a.nii").affine)
    assert bs.evaluate(result, by_script).dice.min() == 1


def headers():
    nifti = nib.Nifti1Header()
    nifti.set_data_shape((640,) * 3)
    nifti["vox_offset"] = 352
    text = "NRRD0004\ntype: double\ndimension: 3\nsizes: 640 640 640\nendian: little\nencoding: "
    meta = "NDims = 3\nDimSize = 640 640 640\nElementType = MET_FLOAT\nCompressedData = True\n"
    return {
        "a.nii": nifti.binaryblock + bytes(4),
        "a.nii.gz": gzip.compress(nifti.binaryblock + bytes(4000)),
        "a.nrrd": f"{text}raw\n\n".encode(),
        "b.nrrd": f"{text}gzip\n\n".encode() + gzip.compress(bytes(4000)),
        "c.nrrd": f"{text}ascii\n\n1 2 3".encode(),
        "a.mha": f"{meta}ElementDataFile = LOCAL\n".encode(),
    }


@pytest.mark.parametrize("name", headers())
def test_a_header_without_its_voxels_is_refused_before_memory_is_taken(tmp_path, name):
    (tmp_path / name).write_bytes(headers()[name])
    tracemalloc.start()
    try:
        with pytest.raises(bs.InputError, match="is truncated: its header promises"):
            bs.read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


def test_an_empty_volume_that_packs_tightly_is_not_called_truncated(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), np.zeros((256, 256, 256), np.uint8), compression_level=9)
    assert bs.read(tmp_path / "a.nrrd").grid.shape == (256, 256, 256)


def test_a_nrrd_with_no_orientation_follows_a_cubic_stacks_own_axes(tmp_path):
    cube = NOISE[:9, :9, :9]
    tifffile.imwrite(tmp_path / "a.tif", cube, photometric="minisblack")
    header = {"space dimension": 3, "space directions": np.eye(3), "space units": ["px"] * 3}
    nrrd.write(str(tmp_path / "a.nrrd"), cube // 50, header)
    placed = labels_on(tmp_path / "a.nrrd", bs.read(tmp_path / "a.tif").grid)
    np.testing.assert_array_equal(placed, cube // 50)
