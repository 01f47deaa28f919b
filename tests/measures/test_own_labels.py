"""Labels that a user added, named or coloured, in measures and in files."""

import numpy as np
import pytest
from dicom_files import write_series
from phantoms import ball

import napari_brainseg as bs
from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.grid import Grid
from napari_brainseg.files.scans.labels import open_labels

SHAPE = (30, 30, 20)
NAMES = {1: "necrosis", 2: "oedema", 3: "Active (enhancing)", 4: "resection cavity"}
NAMES |= {5: "Hämorrhagie", 6: "enhancing nodule", 7: "Tumour bed (separate)"}


@pytest.fixture
def labels():
    made = np.zeros(SHAPE, np.uint8)
    for value, radius in ((2, 8), (3, 6), (1, 3)):
        made[ball(SHAPE, (10, 10, 10), radius)] = value
    for value in (4, 5, 6, 7):
        made[18 : 16 + value, 4 * value - 12 : 4 * value - 9, 8:13] = value
    return made


def test_a_label_is_measured_under_its_name_and_counts_as_that_says(labels):
    result = bs.Result(labels, Grid(SHAPE, sized=True), "tumour", NAMES)
    counts = np.bincount(labels.ravel())
    voxels = bs.measure(result).set_index("region")["voxels"]
    assert voxels["whole"] == counts[[1, 2, 3, 6]].sum() == np.count_nonzero(result.lesions)
    assert voxels["enhancing"] == counts[[3, 6]].sum()
    assert [voxels[NAMES[value]] for value in (3, 5, 6, 7)] == counts[[3, 5, 6, 7]].tolist()
    assert bs.describe(result).attrs["total"]["volume_ml"] == pytest.approx(voxels["whole"] / 1000)


@pytest.mark.parametrize(
    ("kind", "names"),
    [("lesions", {1: "lesion"}), ("tissue", {1: "CSF", 2: "grey matter", 3: "white matter"})],
)
def test_other_kinds_take_a_label_of_their_own(labels, kind, names):
    labels = labels * np.isin(labels, [*names, 5])
    result = bs.Result(labels, Grid(SHAPE, sized=True), kind, names | {5: "Shunt"})
    voxels = bs.measure(result).set_index("region")["voxels"]
    assert voxels["Shunt"] == (labels == 5).sum() == np.count_nonzero(labels) - voxels["foreground"]


@pytest.mark.parametrize("ending", ["nii.gz", "seg.nrrd", "tif", "dcm", "rtstruct.dcm"])
def test_names_colours_and_doubts_are_saved(labels, tmp_path, ending):
    write_series(tmp_path / "scan", labels.astype(np.int16))
    grid = bs.read(tmp_path / "scan").grid
    doubts = (Doubt('The "outline" is 5% faint, at 3 × 2 mm.'), Doubt("Check it."))
    stated = {"doubts": doubts, "colours": {5: "#ff00aa"}}
    result = bs.Result(labels.reshape(grid.shape), grid, "tumour", NAMES, **stated)
    result.save(path := tmp_path / f"labels.{ending}")
    legend = open_labels(path, like=grid).legend
    assert (legend.kind, legend.names, legend.doubts) == ("tumour", NAMES, doubts)
    assert legend.colours[5] == "#ff00aa"
