from io import StringIO

import numpy as np
import pandas as pd
import pytest
from driving import PLUGIN, choose, click, settle, slabs, write_nifti

import napari_brainseg as bs
from napari_brainseg.plugin.inputs import one_slice
from napari_brainseg.plugin.widgets.evaluate import EvaluateWidget

IMAGE, SLABS = slabs()


def box(rows, value=1):
    labels = np.zeros((8, 16, 16), np.uint8)
    labels[2, 0:5, rows] = value
    return labels


def test_sizes_fill_the_table_and_the_features(qtbot, viewer, dock):
    features = {"index": [1], "reviewed": ["yes"]}
    layer = viewer.add_labels(box(slice(2)), scale=(3, -1, 0.5), features=features)
    widget = dock(EvaluateWidget)
    for _ in range(2):
        click(qtbot, widget)
    assert widget.table.frame["volume_ml"].tolist() == pytest.approx([0.015] * 4)
    (row,) = layer.features.to_dict("records")
    assert (row["index"], row["reviewed"], row["voxels"]) == (1, "yes", 10)


def test_clusters_get_texture_and_validity(qtbot, viewer, dock):
    layer = bs.cluster(viewer.add_image(IMAGE), "kmeans", 3).add_to(viewer)
    widget = dock(EvaluateWidget)
    click(qtbot, widget)
    assert {"xie_beni", "volume_px"} <= set(widget.table.frame)
    assert layer.features.set_index("index").loc[2, "voxels"] == (SLABS == 2).sum()


def test_a_truth_of_floats_gives_overlap_and_a_map(qtbot, viewer, dock):
    viewer.add_image(box(slice(1, 5), 255).astype(float), name="truth")
    viewer.add_labels(box(slice(0, 2)), name="mine")
    widget = dock(EvaluateWidget)
    click(qtbot, widget)
    assert widget.table.frame["dice"][0] == pytest.approx(2 * 5 / (10 + 20))
    assert viewer.layers["mine agreement"].data[2, 0, :6].tolist() == [3, 1, 2, 2, 2, 0]
    assert widget.labels.currentText() == "mine"


def test_another_numbering_can_be_stated(qtbot, viewer, dock):
    viewer.add_labels(box(0, 1) + box(1, 2) + box(2, 3), name="mine")
    viewer.add_labels(box(0, 2) + box(1, 1) + box(2, 4), name="truth")
    widget = dock(EvaluateWidget)
    choose(widget.kind, "tumour")
    for numbering, core in [("", 0.5), ("1=oedema,2=core", 1)]:
        widget.truth_labels.setText(numbering)
        click(qtbot, widget)
        dice = widget.table.frame.head(4).set_index("region")["dice"]
        assert dice[["whole", "core", "enhancing"]].tolist() == [1, core, 1]


def test_labels_drawn_over_an_oblique_file_are_scored(qtbot, viewer, dock, tmp_path):
    (truth,) = viewer.open(write_nifti(tmp_path / "truth.nii", SLABS), plugin=PLUGIN)
    viewer._new_labels()
    viewer.layers[-1].name = "mine"
    viewer.layers[-1].data = truth.data.copy()
    widget = dock(EvaluateWidget)
    click(qtbot, widget)
    assert widget.table.frame["dice"].tolist() == [1] * 4


def test_a_truth_on_another_grid_gives_no_number(qtbot, viewer, dock):
    viewer.add_labels(SLABS, name="truth", scale=(2, 2, 2), translate=(9, 0, 0))
    viewer.add_labels(SLABS, name="mine", scale=(2, 2, 2))
    widget = dock(EvaluateWidget)
    widget.runner.button.click()
    settle(qtbot, widget)
    assert "another grid" in widget.runner.error.text()
    assert widget.table.frame.empty


def test_the_table_sorts_copies_and_saves(qtbot, qapp, viewer, dock, tmp_path, save_as):
    widget = dock(EvaluateWidget)
    for name, width in [("=1+1", 2), ("b", 1), ("c", 16)]:
        viewer.add_labels(box(slice(width)), name=name)
        click(qtbot, widget)
    table = widget.table
    table.view.sort_by("voxels")
    click(qtbot, widget, table.copy)
    copied = pd.read_csv(StringIO(qapp.clipboard().text()), sep="\t")
    assert copied["voxels"].tolist() == [5, 5, 10, 10, 80, 80]
    assert copied["layer"][2] == "'=1+1"
    save_as(tmp_path / "table.csv")
    click(qtbot, widget, table.save)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "table.csv"), copied)


def test_compare_gives_rows_and_a_report(qtbot, viewer, dock, tmp_path, save_as):
    viewer.add_image(IMAGE, name="t1")
    viewer.add_labels(SLABS, name="truth")
    widget = dock(EvaluateWidget)
    widget.methods.offer([(name, name) for name in ("kmeans", "em")], ["kmeans", "em"])
    click(qtbot, widget, widget.compare)
    assert widget.table.frame[["method", "dice"]].to_numpy().tolist() == [["kmeans", 1], ["em", 1]]
    save_as(tmp_path / "report.html")
    click(qtbot, widget, widget.save_report)
    assert "data:image/png" in (tmp_path / "report.html").read_text()


def test_one_slices_clusters_are_judged_on_that_slice(qtbot, viewer, dock):
    image = viewer.add_image(IMAGE, name="t1", scale=(2, 1, 1))
    bs.cluster(one_slice(bs.read(image), 0, 6), "kmeans", 3).add_to(viewer)
    widget = dock(EvaluateWidget)
    click(qtbot, widget)
    assert widget.table.frame["mean_t1"][0] == pytest.approx(IMAGE[6].mean())
    viewer.add_labels(SLABS * (np.arange(9) == 6)[:, None, None], name="truth", scale=(2, 1, 1))
    click(qtbot, widget)
    assert widget.table.frame["dice"].head(4).tolist() == [1] * 4


def test_a_comparison_takes_the_scan_that_the_truth_belongs_to(viewer, dock, tmp_path):
    first, truth, _ = (
        viewer.open(write_nifti(tmp_path / name, SLABS), plugin=PLUGIN)[0]
        for name in ("a/flair.nii", "a/truth.nii", "b/flair.nii")
    )
    viewer.add_labels(truth.data, name="flair tumour")
    widget = dock(EvaluateWidget)
    assert (widget.visit.lead, widget.truth.layer) == (first, truth)


def test_the_map_stays_above_the_labels_that_it_judges(qtbot, viewer, dock):
    viewer.add_labels(box(slice(2)), name="truth")
    widget = dock(EvaluateWidget)
    for name in ("first", "second"):
        viewer.add_labels(box(slice(3)), name=name)
        click(qtbot, widget)
    assert [each.name for each in viewer.layers] == ["truth", "first", "second", "second agreement"]
