import threading
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from cohorts import InProcess, give_confidence, load, patients, save, slabs, statuses
from phantoms import dice

import napari_brainseg as bs
from napari_brainseg.cohort.batch.records import Verdicts
from napari_brainseg.plugin.editing.brushes import ADD
from napari_brainseg.plugin.editing.edited_layer import EditedLayer
from napari_brainseg.plugin.widgets.cohort import CohortWidget
from napari_brainseg.plugin.widgets.edit import EditWidget
from napari_brainseg.plugin.widgets.review import ReviewWidget
from napari_brainseg.plugin.widgets.segment import SegmentWidget
from napari_brainseg.plugin.workspace.stopwatch import Stopwatch


@pytest.fixture
def out(tmp_path, monkeypatch):
    InProcess().install(monkeypatch)
    cases = patients(tmp_path / "cases")
    (cases / "p2/t1.nii.gz").write_text("no image")
    bs.batch(cases, tmp_path / "out", method="kmeans", n_clusters=3)
    return tmp_path / "out"


@pytest.fixture
def settle(qtbot, quick_review):
    def wait(widget):
        qtbot.waitUntil(lambda: not widget.busy, timeout=300_000)

    return wait


@pytest.fixture
def review(dock, settle, out):
    widget = dock(ReviewWidget)
    widget.open_folder(out)
    settle(widget)
    return widget


def paint(review):
    """Erase the first class, and return what the file must then hold."""
    review.shown.labels.data_setitem(np.nonzero(review.shown.labels.data == 1), 0)
    truth = slabs(0)[1]
    return truth * (truth > 1)


def test_a_step_saves_the_painting_and_updates_the_table(review, viewer, out, settle):
    painted, untouched = paint(review), (out / "p1/labels.nii.gz").stat().st_mtime_ns
    review.forward.click()
    settle(review)
    assert [layer.name for layer in viewer.layers] == ["p1 T1", "p1 clusters"]
    np.testing.assert_array_equal(load(out / "p0/labels.nii.gz"), painted)
    table = pd.read_csv(out / "metrics.csv")
    assert statuses(table) == {"p0": "corrected", "p1": "ok", "p2": "failed"}
    assert table["volume_ml"][0] == pytest.approx(np.count_nonzero(painted) * 0.01)
    assert review.cases[0].status == "… in progress"
    assert (table["review"][0], table["reviewer"].count()) == ("unseen", 0)

    review.forward.click()
    settle(review)
    assert not viewer.layers
    assert "t1.nii.gz" in review.doubts.text()
    assert (out / "p1/labels.nii.gz").stat().st_mtime_ns == untouched
    again = bs.batch(out.parent / "cases", out, method="kmeans", n_clusters=3)
    assert statuses(again) == statuses(table)


@pytest.mark.parametrize("way", ["save", "remove", "clear", "close"])
def test_painting_is_never_lost(review, viewer, out, way, settle):
    painted = paint(review)
    {
        "save": lambda: (review.controls.buttons["Save"].click(), settle(review)),
        "remove": lambda: viewer.layers.remove(review.shown.labels),
        "clear": viewer.layers.clear,
        "close": review.close,
    }[way]()
    np.testing.assert_array_equal(load(out / "p0/labels.nii.gz"), painted)
    settle(review)


def test_painting_that_cannot_be_saved_stays_or_is_on_offer(review, viewer, out, settle):
    painted, layer = paint(review), review.shown.labels
    (out / "p0").rename(out / "away")
    review.accept_button.click()
    review.forward.click()
    settle(review)
    assert (review.visit.title, review.shown.labels) == ("p0", layer)
    assert "not saved" in review.controls.message.text()
    viewer.layers.remove(layer)
    (out / "away").rename(out / "p0")
    review.reload()
    settle(review)
    review.controls.recover.click()
    settle(review)
    review.accept_button.click()
    settle(review)
    np.testing.assert_array_equal(load(out / "p0/labels.nii.gz"), painted)


def test_undo_does_not_reach_into_the_last_case(review, out, settle):
    paint(review)
    layer = review.shown.labels
    review.accept_button.click()
    settle(review)
    assert review.shown.labels is layer
    layer.undo()
    review.accept_button.click()
    settle(review)
    np.testing.assert_array_equal(load(out / "p1/labels.nii.gz"), slabs(1)[1])
    assert [each.review for each in review.review.outcomes] == ["corrected", "accepted", "unseen"]


def test_a_key_while_a_case_loads_is_no_verdict_on_it(review, settle):
    review.reject_button.click()
    review.accept_button.click()
    settle(review)
    review.teach.relabelled.emit(["p1", "p0"])
    review.accept_button.click()
    settle(review)
    seen = [(each.name, each.review) for each in review.review.outcomes]
    assert seen == [("p1", "unseen"), ("p0", "rejected"), ("p2", "unseen")]


def test_a_case_that_changed_after_it_was_read_ahead_is_read_again(review, qtbot, out, settle):
    qtbot.wait(100)
    save(theirs := slabs(2)[1], out / "p1/labels.nii.gz")
    review.forward.click()
    settle(review)
    assert (
        np.bincount(review.shown.labels.data.ravel()).tolist()
        == np.bincount(theirs.ravel()).tolist()
    )


def test_a_correction_made_from_segment_is_saved_and_stays_behind(
    review, dock, viewer, out, settle
):
    segment = dock(SegmentWidget)
    segment.controls.buttons["Erase"].click()
    segment.editor.tools.press(np.array([5.0, 7, 6]), 0)
    segment.editor.tools.release()
    painted = review.shown.labels.data.copy()
    bs.cluster(viewer.layers["p0 T1"], "kmeans", n_clusters=2).add_to(viewer)
    review.forward.click()
    settle(review)
    saved = load(out / "p0/labels.nii.gz")
    assert np.count_nonzero(saved) == np.count_nonzero(painted) < np.count_nonzero(slabs(0)[1])
    assert [layer.name for layer in viewer.layers] == ["p1 T1", "p1 clusters"]


@pytest.fixture
def segment_anew(review, dock, settle, monkeypatch):
    """Run Segment on the case in view. It finds only the third class."""

    def outline(scan, **options):
        labels = np.where(scan.images["t1"] > 250, 3, 0).astype(np.uint8)
        return replace(review.shown.edit.result, labels=labels, grid=scan.grid)

    segment = dock(SegmentWidget)
    monkeypatch.setattr(bs, "segment", outline)

    def run():
        segment.runner.button.click()
        settle(segment)
        return segment.export.layer

    return run


def test_a_new_outline_replaces_a_correction_only_if_accepted(
    review, viewer, out, settle, segment_anew
):
    painted, truth = paint(review), slabs(0)[1]
    segment_anew()
    for button in (review.forward, review.back):
        button.click()
        settle(review)
    segment_anew().paint((0, 0, 0), 1)
    review.revert_button.click()
    settle(review)
    np.testing.assert_array_equal(load(out / "p0/labels.nii.gz"), painted)

    segment_anew()
    assert [layer.visible for layer in viewer.layers] == [True, False, True]
    review.accept_button.click()
    settle(review)
    np.testing.assert_array_equal(load(out / "p0/labels.nii.gz"), truth * (truth == 3))
    np.testing.assert_array_equal(load(next(out.glob("p0/edited-*"))), painted)
    assert [(x.name, x.visible) for x in viewer.layers] == [("p1 T1", True), ("p1 clusters", True)]


def test_work_on_another_outline_is_saved_or_else_mentioned(
    review, dock, out, settle, segment_anew
):
    new = segment_anew()
    new.data_setitem(np.nonzero(new.data), 2)
    review.editor.display.toggle_outline()
    review.forward.click()
    settle(review)
    np.testing.assert_array_equal(load(out / "p0/labels.nii.gz"), 2 * (slabs(0)[1] == 3))
    (other := dock(EditWidget)).new.click()
    settle(other)
    review.editor.edit.layer.paint((0, 0, 0), 1)
    review.back.click()
    settle(review)
    assert "'p1 tumour' is not saved" in review.runner.error.text()


def test_another_patient_is_neither_judged_nor_saved_nor_removed(review, viewer, out, settle):
    scan = bs.read(save(slabs(2)[0], out.parent / "other/t1.nii"))
    result = bs.cluster(scan, "kmeans", n_clusters=3)
    other = result.add_to(viewer)
    review.editor.open(other, EditedLayer(other, {}, result=result))
    review.accept_button.click()
    (image,) = scan.add_to(viewer)
    review.reject_button.click()
    settle(review)
    assert review.review.outcomes[0].review == "unseen"
    assert [x.name for x in viewer.layers if x.visible] == ["p0 T1", "p0 clusters"]
    image.visible = other.visible = True
    review.forward.click()
    settle(review)
    np.testing.assert_array_equal(load(out / "p0/labels.nii.gz"), slabs(0)[1])
    assert [x.name for x in viewer.layers if not x.visible] == [other.name, image.name]


def test_a_verdict_is_only_on_what_was_seen_and_meant(review, out, settle, monkeypatch):
    review.controls.buttons["Save"].click()
    monkeypatch.setattr(bs, "refine", Mock(side_effect=bs.InputError("No stroke.")))
    review.editor.tools.take(ADD)
    review.editor.tools.press(np.array([5.0, 7, 6]), 0)
    review.accept_button.click()
    settle(review)
    assert review.controls.message.text() == "No stroke."
    save(theirs := np.minimum(slabs(0)[1], 2), out / "p0/labels.nii.gz")
    review.accept_button.click()
    settle(review)
    assert not (out / "p0/review.json").exists()
    assert review.shown.labels.data.sum() == theirs.sum()


def test_accept_waits_in_the_background_for_a_stroke(review, out, settle, monkeypatch):
    threads = []

    def erase_all(labels, *_, **__):
        threads.append(threading.current_thread())
        return replace(labels, labels=np.zeros_like(labels.labels))

    monkeypatch.setattr(bs, "refine", erase_all)
    review.editor.tools.take(ADD)
    review.editor.tools.press(np.array([5.0, 7, 6]), 0)
    for _ in range(2):
        review.accept_button.click()
    settle(review)
    assert threading.main_thread() not in threads
    assert not load(out / "p0/labels.nii.gz").any()
    assert [each.review for each in review.review.outcomes] == ["corrected", "unseen", "unseen"]
    assert len(Verdicts.load(out / "p0").given) == 1


def test_the_end_of_teaching_leaves_a_correction_in_view(review, settle):
    paint(review)
    review.teach.relabelled.emit(["p1"])
    settle(review)
    assert review.shown.labels.name == "p0 clusters"
    review.accept_button.click()
    settle(review)
    assert review.shown.labels.name == "p1 clusters"


def test_cases_of_other_contrasts_and_sizes_follow_each_other(
    dock, viewer, tmp_path, monkeypatch, settle
):
    InProcess().install(monkeypatch)
    for name, contrasts, side in [("a", "t1 t2", 14), ("b", "t1 t2", 12), ("c", "t2 flair", 10)]:
        for contrast in contrasts.split():
            save(slabs(side=side)[0] * side, tmp_path / f"in/{name}/{contrast}.nii")
    bs.batch(tmp_path / "in", tmp_path / "mixed", method="kmeans", n_clusters=3)
    review = dock(ReviewWidget)
    review.open_folder(tmp_path / "mixed")
    settle(review)
    for name, others in [("b", "t1"), ("c", "flair")]:
        review.accept_button.click()
        settle(review)
        shown = {layer.name: layer.visible for layer in viewer.layers}
        assert shown == {
            f"{name} T2": True,
            f"{name} {others.upper()}": False,
            f"{name} clusters": True,
        }
        assert {layer.data.shape for layer in viewer.layers} == {viewer.dims.nsteps}


def test_a_correction_from_another_program_is_kept_too(review, out, settle):
    theirs = slabs(2)[1]
    save(theirs, out / "p0/labels.nii.gz")
    paint(review)
    review.controls.buttons["Save"].click()
    settle(review)
    np.testing.assert_array_equal(load(next(out.glob("p0/edited-*"))), theirs)


def test_the_least_confident_case_opens_first(dock, tmp_path, monkeypatch, settle):
    InProcess().install(monkeypatch)
    give_confidence(monkeypatch, {"p0": 0.9, "p1": 0.4})
    bs.batch(patients(tmp_path / "in", 2), tmp_path / "rated", method="kmeans", n_clusters=3)
    review = dock(ReviewWidget)
    review.open_folder(tmp_path / "rated")
    settle(review)
    assert (review.cases[0].title, review.cases[0].status) == ("p1", "○ unseen, 0.40")
    assert "Confidence 0.40" in review.controls.confidence.text()
    paint(review)
    review.controls.buttons["Save"].click()
    settle(review)
    assert review.cases[0].status == "… in progress"
    assert "Confidence" not in review.controls.confidence.text()


def test_discarding(review, out, settle):
    before = review.shown.labels.data.copy()
    paint(review)
    review.revert_button.click()
    settle(review)
    np.testing.assert_array_equal(review.shown.labels.data, before)
    np.testing.assert_array_equal(load(out / "p0/labels.nii.gz"), slabs(0)[1])


def test_an_export_takes_painting_once_it_is_accepted(review, dock, settle, tmp_path, monkeypatch):
    data_set, cohort = tmp_path / "Dataset001_Ours", dock(CohortWidget)
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(data_set))
    cohort.results.nnunet.click()
    settle(cohort)
    assert "Nobody has checked" in cohort.runner.error.text()
    painted = paint(review)
    review.accept_button.click()
    cohort.results.nnunet.click()
    settle(cohort)
    assert "Exported 1 of 3" in cohort.results.message.text(), cohort.runner.error.text()
    np.testing.assert_array_equal(load(data_set / "labelsTr/p0.nii.gz"), painted)


def test_the_table_has_each_reason_correction_and_time(review, out, settle):
    automatic, painted = slabs(0)[1], paint(review)
    review.later_button.click()
    settle(review)
    review.reason.setEditText("=Motion, badly")
    review.reject_button.click()
    settle(review)
    table = pd.read_csv(out / "metrics.csv").drop_duplicates("case").set_index("case")
    assert table["review"].tolist() == ["unseen", "rejected", "unseen"]
    assert table["review_note"]["p0"] == "in progress"
    assert table["review_note"]["p1"].endswith("=Motion, badly")
    assert table["correction_ml"]["p0"] == pytest.approx((automatic == 1).sum() * 0.01)
    assert table["correction_dice"]["p0"] == pytest.approx(dice(automatic > 0, painted > 0))
    assert Verdicts.load(out / "p0").seconds > 0

    assert review.visit.title == "p0"
    review.automatic_button.click()
    settle(review)
    review.accept_button.click()
    settle(review)
    row = pd.read_csv(out / "metrics.csv").iloc[0]
    assert row[["review", "correction_ml", "correction_dice"]].tolist() == ["accepted", 0, 1]
    review.go_to(0)
    settle(review)
    review.later_button.click()  # It takes a verdict back.
    settle(review)
    assert (review.review.outcomes[0].review, review.cases[0].status) == ("unseen", "… in progress")


def test_a_break_is_not_counted_as_work():
    watch = Stopwatch(iter([0, 5, 4000, 4002, 5000, 5003]).__next__)
    for running in (True, True, True, False, True):
        watch.tick(running=running)
    assert watch.take() == 5 + 60 + 2 + 3
