import nibabel as nib
import numpy as np
import pytest
from driving import PLUGIN, Hands, click, needs_display, settle, write_nifti
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from scipy import ndimage as ndi
from visits import visit

import napari_brainseg as bs
from napari_brainseg.core.evaluate.lesions import lesions_of
from napari_brainseg.plugin.launch import dock_widgets
from napari_brainseg.plugin.widgets.follow import FollowWidget

pytestmark = pytest.mark.usefixtures("quick_review")


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr("napari_brainseg.plugin.widgets.follow._PAUSE_MS", 0)


@needs_display
@pytest.mark.slow
def test_a_target_is_clicked_and_the_response_follows_a_correction(window, save_as, tmp_path):
    (tmp_path / "anna").mkdir()
    for name, tilt in ("week1", (0, 0, 0)), ("week9", (6, -4, 5)):
        scan, truth = visit(15, tilt, second=True, spacing=3)
        for role, image in ("flair", scan.images["flair"]), ("seg", np.minimum(truth.labels, 1)):
            write_nifti(tmp_path / "anna" / name / f"{role}.nii", image, scan.grid.affine)
    panel = dock_widgets(viewer := window(), "Follow")
    hands = Hands(follow := panel["Follow"])
    panel.open([tmp_path / "anna"])
    hands.settle()
    hands.click(follow.runner.button)
    first, last = follow.workspace.visits
    assert (follow.headline.text(), last.status) == ("Stable disease on imaging", "SD")
    names = [f"anna {x} {y}" for x in ("week1", "week9") for y in ("FLAIR", "seg")]
    assert [each.name for each in viewer.layers] == names
    assert [(x.title, x.sides) for x in follow.strip.panes] == [
        (title, ("R", "L")) for title in ("1. week1 · baseline", "2. week9 · SD", "Change")
    ]
    assert follow.change.response["targets"][0] == "1+2"

    # The smaller lesion is dropped by a click on the canvas, and chosen again in a pane.
    hands.click(follow.choose_targets)
    assert follow.visit is first
    pieces, _ = ndi.label(first.outline.data)
    small = ndi.center_of_mass(pieces == np.bincount(pieces.ravel())[1:].argsort()[-2] + 1)
    follow.editor.display.point_at(small)
    hands.drag(small)
    assert follow.change.response["targets"][0] == "1"
    pane = follow.strip.panes[1]
    middle = pane.frame().place_of(follow.strip.crosshair).toPoint()
    for targets in ("1+2", "1"):
        QTest.mouseClick(pane, Qt.MouseButton.LeftButton, pos=middle)
        hands.settle()
        assert (follow.change.response["targets"][0], follow.visit) == (targets, last)

    hands.click(follow.choose_targets)
    hands.press("J", "Delete")
    assert lesions_of(last.outline.data, (3, 3, 3), "tumour", {}).ids.max() == 1
    expected = bs.follow(first.lead, last.lead, labels=[first.outline, last.outline], targets=[1])
    assert follow.change.response["reason"].tolist() == expected.response["reason"].tolist()
    assert follow.reason.text() == expected.response["reason"][1] != ""
    assert follow.change.response["targets"][0] == "1"
    page = save_as(tmp_path / "change.html")
    hands.click(follow.save_report)
    assert "For research" in page.read_text("utf-8")
    hands.click(panel.tabs["Edit"])
    assert (follow.strip.isVisible(), follow.editor.display.three_planes) == (False, True)
    viewer.layers.clear()


@pytest.mark.slow
def test_dates_order_the_visits_and_a_correction_carries(qtbot, viewer, dock, tmp_path):
    widget = dock(FollowWidget)
    widget.runner.button.click()
    assert "two visits or more" in widget.runner.error.text()
    for name, radius, day in (("large", 15, "2024-04-19"), ("small", 11, "2024-01-10")):
        scan = visit(radius, spacing=3).scan
        nib.save(scan.to_nibabel("flair"), path := tmp_path / f"{name}_flair.nii")
        path.with_suffix(".json").write_text(f'{{"AcquisitionDateTime": "{day}"}}')
        viewer.open(path, plugin=PLUGIN)
    click(qtbot, widget)
    earlier, later = widget.workspace.visits
    assert (earlier.name, later.name, earlier.patient) == ("small", "large", later.patient)
    assert "follows the dates" in widget.doubts.text()
    assert " in 100 days" in widget.summary.text()
    assert "date" not in widget.table.frame

    layers, outline = list(viewer.layers), earlier.outline
    widget.workspace.take(earlier)
    outline.brush_size, outline.n_edit_dimensions = 7, 3
    outline.paint((25, 25, 40), 1)
    painted = outline.data.copy()
    settle(qtbot, widget)
    assert (list(viewer.layers), widget.visit) == (layers, earlier)
    assert [each for each in layers if each.visible] == [earlier.lead, outline]
    np.testing.assert_array_equal(outline.data, painted)
    assert later.outline.data[25, 25, 40]
    assert later.outline.data.sum() == widget.change.after.labels.sum()

    for each, day in zip(widget.visits.rows, ("2020-01-01", "2020-01-31"), strict=True):
        qtbot.keyClicks(each.date, day)
    assert widget.change is None
    click(qtbot, widget)
    assert widget.table.frame[["date", "days"]].iloc[1].tolist() == ["2020-01-31", 30]
    viewer.layers.remove(later.lead)
    assert (widget.change, earlier.status, widget.headline.text()) == (None, "", "")
