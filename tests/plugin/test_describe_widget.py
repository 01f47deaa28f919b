import numpy as np
import pytest
from driving import PLUGIN, click, settle, write_nifti
from phantoms import ball
from PIL import Image

import napari_brainseg as bs
from napari_brainseg.plugin.widgets.describe import DescribeWidget


def test_the_table_the_lines_and_the_report(qtbot, viewer, dock, sample, save_as, tmp_path):
    scan, truth = sample
    bs.read(t1=scan.images["t1"], spacing=(2, 2, 2)).add_to(viewer)[0].name = "other t1"
    scan.add_to(viewer)
    labels = truth.add_to(viewer)
    widget = dock(DescribeWidget)
    whole, labels.data = labels.data, 3 * (labels.data > 0).view(np.uint8)
    click(qtbot, widget)
    first, labels.data = viewer.layers[6], whole
    settle(qtbot, widget)
    click(qtbot, widget)
    row = widget.table.frame.iloc[0]
    assert (row["side"], row["volume_ml"]) == (
        "right",
        pytest.approx(0.008 * (labels.data > 0).sum()),
    )

    lines, midline = viewer.layers[6:]
    assert (lines is first, lines.visible, lines.editable) == (True, True, False)
    assert lines.text.values[0].startswith(f"1: {row['long_mm']:.0f}")
    assert viewer.layers.selection.active is labels
    ends = np.array([[lines.data_to_world(end) for end in line] for line in lines.data])
    lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
    assert lengths == pytest.approx([row["long_mm"], row["perpendicular_mm"]], abs=1e-3)
    assert ends[..., 0] == pytest.approx(viewer.dims.point[0])
    assert labels.get_value(ends[0].mean(axis=0), world=True) == 3
    widget.show_midline.click()
    assert midline.data_to_world(midline.data[1][0])[0] == pytest.approx(viewer.dims.point[0])
    # The generated head is centred in its field of view.
    assert midline.data[0][:, 2] == pytest.approx((labels.data.shape[2] - 1) / 2, abs=1.5)

    labels.paint((40, 30, 60), 3)
    settle(qtbot, widget)
    assert widget.table.frame.empty
    assert not lines.visible
    page = save_as(tmp_path / "report.html")
    click(qtbot, widget, widget.save_report)
    assert "2 lesions" in page.read_text("utf-8")
    assert "corrected by a person" in page.read_text("utf-8")


def test_lines_lie_on_a_turned_oblique_file(qtbot, viewer, dock, save_as, tmp_path):
    shape = (18, 19, 12)
    mask = (ball(shape, (6, 13, 5), 4) | ball(shape, (15, 5, 9), 2)).astype(np.uint8)
    viewer.open(write_nifti(tmp_path / "t1.nii", 50.0 + 50 * mask), plugin=PLUGIN)
    (labels,) = viewer.open(write_nifti(tmp_path / "seg.nii", mask), plugin=PLUGIN)
    widget = dock(DescribeWidget)
    click(qtbot, widget)
    lines = viewer.layers[-1]
    for line in lines.data:
        middle = labels.world_to_data(lines.data_to_world(line.mean(axis=0)))
        assert labels.data[tuple(np.rint(middle).astype(int))] == 1
    widget.table.row_clicked.emit(1)
    assert viewer.dims.point[0] == pytest.approx(lines.data_to_world(lines.data[2][0])[0])

    picture = save_as(tmp_path / "slide.png")
    click(qtbot, widget, widget.save_picture)
    assert Image.open(picture).size == (1920, 1080)
    widget.lines.setChecked(False)
    assert not any(each.visible for each in viewer.layers[2:])
    drawn = list(viewer.layers)
    click(qtbot, widget)
    assert not lines.visible
    click(qtbot, widget, widget.lines)
    assert (lines.visible, list(viewer.layers)) == (True, drawn)
    viewer.layers.remove(labels)
    assert widget.table.frame.empty
