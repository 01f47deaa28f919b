from itertools import islice

import nibabel as nib
import numpy as np
import pytest
from driving import PLUGIN, click, settle
from visits import visit

from napari_brainseg.plugin.widgets.follow import FollowWidget
from napari_brainseg.plugin.widgets.follow_view import panes_of


def test_two_visits_side_by_side_and_a_correction(qtbot, viewer, dock, save_as, tmp_path):
    widget = dock(FollowWidget)
    widget.runner.button.click()
    assert "Visit 1 has no image" in widget.runner.error.text()
    for name, (scan, _) in {"may": visit(11, (6, -4, 5)), "june": visit()}.items():
        (tmp_path / name).mkdir()
        for contrast in scan.images:
            nib.save(scan.to_nibabel(contrast), path := tmp_path / name / f"{contrast}.nii")
            viewer.open(path, plugin=PLUGIN)
    chosen = [[x.name for x in form.contrasts.sources.values()] for form in widget.visits.forms]
    assert chosen == [["flair", "t1ce"], ["flair [1]", "t1ce [1]"]]

    click(qtbot, widget)
    assert widget.headline.text().startswith("Enhancing: ")
    grid, layers = viewer.canvas.grid, viewer.layers
    panes = [[layers[at].name for at in each] for _, each in grid.iter_viewboxes(layers) if each]
    assert [pane[1] for pane in panes] == ["Visit 1", "Visit 2", "Change"]
    first, last, change = (layers[pane[1]].data for pane in panes)
    assert np.array_equal((change == 1) | (change == 2), last > 0)
    assert np.mean(last[first > 0] > 0) > 0.95
    assert (change[round(layers["Change"].world_to_data(viewer.dims.point)[0])] == 2).any()
    widget.table.row_clicked.emit(6)
    assert layers["Visit 1"].get_value(viewer.dims.point, world=True)
    saved = save_as(tmp_path / "change.nii.gz")
    click(qtbot, widget, widget.save_labels)
    assert np.allclose(nib.load(saved).affine, visit().scan.grid.affine)

    click(qtbot, widget, widget.side_by_side)
    kept = list(layers)[:6]
    assert (grid.enabled, len(layers), layers["flair"].visible) == (False, 13, True)
    assert not any(each.visible for each in kept)
    assert layers.selection.active not in kept
    earlier, later = layers[10:12]
    earlier.brush_size, earlier.n_edit_dimensions = 7, 3
    earlier.paint((30, 30, 48), 2)
    settle(qtbot, widget)
    assert widget.table.frame.empty
    painted = earlier.data.copy()
    click(qtbot, widget)
    assert np.array_equal(earlier.data, painted)
    assert earlier.visible
    added = widget.table.frame.query("lesion == '2' and region == 'whole'")["volume_ml"]
    assert added.iloc[1] == pytest.approx(added.iloc[0], rel=0.2)
    assert later.data.sum() == widget.change.after.labels.sum()
    page = save_as(tmp_path / "change.html")
    click(qtbot, widget, widget.save_report)
    assert "Visit 1: Outlined automatically, then corrected" in page.read_text("utf-8")

    widget.side_by_side.setChecked(True)
    settle(qtbot, widget)
    assert grid.enabled
    assert [each for each in layers if each.visible] == kept
    for layer, pane in zip(kept, panes := panes_of(widget.change), strict=True):
        assert np.array_equal(layer.data, pane.data)
    assert not any(each.editable for each in kept[1::2])

    click(qtbot, widget, widget.side_by_side)
    before = [each for each in layers if each.visible]
    for count in (1, 9, 15):  # It is unticked before it is all shown.
        list(islice(widget.view.show(panes), count))
        list(widget.view.hide())
        assert [each for each in layers if each.visible] == before
        assert (grid.enabled, grid.stride, grid.shape) == (False, 1, (-1, -1))
    layers.remove(kept[2])
    layers.move(0, len(layers))
    click(qtbot, widget, widget.side_by_side)
    assert [each.name for each in layers if each.visible] == [x.keywords["name"] for x in panes]
    for fewer_or_more in (panes[:2] + panes[4:], panes):
        list(widget.view.show(fewer_or_more))
        shown = [each for each in layers if each.visible]
        assert [x.name for x in shown] == [x.keywords["name"] for x in fewer_or_more]
        assert (shown[-3].contour, shown[-1].contour) == (1, 0)
        assert np.array_equal(shown[-3].get_color(1), kept[1].get_color(1))
        assert not np.array_equal(shown[-1].get_color(1), kept[1].get_color(1))
    layers.remove(layers["flair"])
    settle(qtbot, widget)
    assert (widget.change, grid.enabled, layers["t1ce"].visible) == (None, False, True)
    widget.close()
    assert len(layers) == 6


def test_dates_move_the_tabs(qtbot, viewer, dock, tmp_path):
    widget = dock(FollowWidget)
    for name, radius, day in (("large", 15, "2024-04-19"), ("small", 11, "2024-01-10")):
        scan = visit(radius, spacing=3).scan
        nib.save(scan.to_nibabel("flair"), path := tmp_path / f"{name}_flair.nii")
        path.with_suffix(".json").write_text(f'{{"AcquisitionDateTime": "{day}"}}')
        viewer.open(path, plugin=PLUGIN)
    click(qtbot, widget)
    assert [form.contrasts.lead.name for form in widget.visits.forms] == [
        "small_flair",
        "large_flair",
    ]
    assert widget.visits.tabText(0) == "Visit 1"
    assert ", +" in widget.headline.text()
    assert "follows the dates" in widget.doubts.text()
    assert " in 100 days" in widget.headline.text()
    assert "date" not in widget.table.frame
    for form, day in zip(widget.visits.forms, ("2020-01-01", "2020-01-31"), strict=True):
        qtbot.keyClicks(form.date, day)
    assert widget.change is None
    click(qtbot, widget)
    assert widget.table.frame[["date", "days"]].iloc[1].tolist() == ["2020-01-31", 30]
    assert ", +" in widget.headline.text()
    assert "follows the dates" not in widget.doubts.text()
    viewer.layers.clear()
    settle(qtbot, widget)
    assert [form.date.text() for form in widget.visits.forms] == ["", ""]
