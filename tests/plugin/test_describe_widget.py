import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from driving import PLUGIN, click, settle, write_nifti
from phantoms import ball
from PIL import Image

import napari_brainseg as bs
from napari_brainseg.plugin.widgets.describe import DescribeWidget
from napari_brainseg.render.colours import DIAMETER


@pytest.mark.slow
def test_the_table_the_lines_and_the_report(qtbot, viewer, dock, sample, save_as, tmp_path):
    scan, truth = sample
    bs.read(t1=scan.images["t1"], spacing=(2, 2, 2)).add_to(viewer)[0].name = "other t1"
    scan.add_to(viewer)
    labels = truth.add_to(viewer)
    layers, widget = list(viewer.layers), dock(DescribeWidget)
    settle(qtbot, widget)
    row = widget.table.frame.iloc[0]
    assert (row["side"], row["volume_ml"]) == (
        "right",
        pytest.approx(0.008 * (labels.data > 0).sum()),
    )

    *lines, ideal = widget.drawn[DIAMETER]
    assert lines[0].text.startswith(f"1: enhancing {row['long_mm']:.0f}")
    assert (list(viewer.layers), viewer.layers.selection.active) == (layers, labels)
    ends = np.array([[labels.data_to_world(end) for end in line.points] for line in lines])
    lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
    assert lengths == pytest.approx([row["long_mm"], row["perpendicular_mm"]], abs=1e-3)
    assert ends[..., 0] == pytest.approx(viewer.dims.point[0])
    assert labels.get_value(ends[0].mean(axis=0), world=True) == 3
    widget.show_midline.click()
    assert labels.data_to_world(ideal.points[0])[0] == pytest.approx(viewer.dims.point[0])
    # The generated head is centred in its field of view.
    assert ideal.points[:, 2] == pytest.approx((labels.data.shape[2] - 1) / 2, abs=1.5)

    page = save_as(tmp_path / "report.html")
    labels.paint((40, 30, 60), 3)
    settle(qtbot, widget)
    assert len(widget.table.frame) == 2
    click(qtbot, widget, widget.save_report)
    assert "2 lesions" in page.read_text("utf-8")
    assert "corrected by a person" in page.read_text("utf-8")
    widget.workspace.take(widget.workspace.visits[0])
    assert (widget.table.frame.empty, widget.drawn, widget.saver.message.text()) == (True, {}, "")


@pytest.fixture
def oblique(qtbot, viewer, dock, tmp_path):
    """Describe, on two balls in a turned, oblique file."""
    shape = (18, 19, 12)
    mask = (ball(shape, (6, 13, 5), 4) | ball(shape, (15, 5, 9), 2)).astype(np.uint8)
    viewer.open(write_nifti(tmp_path / "t1.nii", 50.0 + 50 * mask), plugin=PLUGIN)
    viewer.open(write_nifti(tmp_path / "seg.nii", mask), plugin=PLUGIN)
    settle(qtbot, widget := dock(DescribeWidget))
    return widget, mask


def test_lines_lie_on_a_turned_oblique_file(qtbot, viewer, oblique, save_as, tmp_path):
    (widget, _), labels = oblique, viewer.layers["seg"]
    lines = widget.drawn[DIAMETER][:4]
    for line in lines:
        assert labels.data[tuple(np.rint(line.points.mean(axis=0)).astype(int))] == 1
    widget.table.row_clicked.emit(1)
    assert viewer.dims.point[0] == pytest.approx(labels.data_to_world(lines[2].points[0])[0])

    picture = save_as(tmp_path / "slide.png")
    click(qtbot, widget, widget.save_picture)
    assert Image.open(picture).size == (1920, 1080)
    viewer.layers.remove(labels)
    assert widget.table.frame.empty


def test_a_map_is_measured_in_each_region_and_by_radiomics(qtbot, oblique, save_as, tmp_path):
    widget, mask = oblique
    adc = np.where(mask, 700, 1500) + np.random.default_rng(0).normal(0, 30, mask.shape)
    widget.results.setCurrentIndex(1)
    widget.regions.open_map(str(write_nifti(tmp_path / "dwi" / "Scan_ADC.nii", adc)))
    settle(qtbot, widget)
    assert list(widget.visit.images) == ["t1"]
    assert widget.regions.table.frame["mean_adc"][0] == pytest.approx(adc[mask > 0].mean(), 0.02)

    settings = widget.radiomics.settings.fields
    settings["voxel_mm"].value, settings["normalise"].value = 3, False
    click(qtbot, widget, widget.radiomics.button)
    table = save_as(tmp_path / "radiomics.csv")
    click(qtbot, widget, widget.radiomics.table.save)
    assert list(pd.read_csv(table)["contrast"][:2]) == ["t1", "adc"]
    record = json.loads((tmp_path / "radiomics_settings.json").read_text("utf-8"))
    assert record["settings"]["voxel_mm"] == 3
    widget.regions.maps.untick()
    settle(qtbot, widget)
    assert ("mean_adc" in widget.regions.table.frame, len(widget.radiomics.table.frame)) == (
        False,
        0,
    )


@pytest.mark.slow
def test_the_template_and_an_atlas(qtbot, viewer, dock, sample, tmp_path):
    scan, truth = sample
    scan.add_to(viewer)
    truth.add_to(viewer)
    settle(qtbot, widget := dock(DescribeWidget))
    sides = np.ones((10, 10, 6), np.uint8)
    sides[5:] = 2
    affine = nib.affines.from_matvec(10 * np.eye(3), (-45, -55, -5))
    widget.template.take_atlas(str(write_nifti(tmp_path / "sides.nii", sides, affine)))
    settle(qtbot, widget)
    assert not widget.runner.error.text()
    overlaps = widget.template.table.frame.set_index("region")["overlap_ml"]
    assert "2" in str(overlaps.idxmax())

    own = widget.visit
    for _ in range(2):
        widget.workspace.take(own)
        settle(qtbot, widget)
        click(qtbot, widget, widget.template.show)
    assert [each.title for each in widget.workspace.visits] == ["sample", "sample in ICBM152"]
    moved, expected = widget.editor.edit.layer, bs.to_template(truth, scan)
    assert np.count_nonzero(moved.data) == pytest.approx(np.count_nonzero(expected.labels), 0.01)
    assert [each.name for each in viewer.layers if each.visible] == ["ICBM152 t1", moved.name]
