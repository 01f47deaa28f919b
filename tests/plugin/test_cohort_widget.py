import threading

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from cohorts import InProcess, patients
from driving import choose, click, entries, settle, write_nifti
from phantoms import ball

from napari_brainseg.core.registration.template import read_map
from napari_brainseg.plugin.widgets.cohort import CohortWidget


@pytest.fixture
def pool(monkeypatch):
    return InProcess().install(monkeypatch)


@pytest.fixture
def widget(dock, pool, quick_review):
    widget = dock(CohortWidget)
    choose(widget.job, "Measure the truths")
    return widget


@pytest.mark.slow
def test_a_cancelled_run_keeps_its_cases_and_goes_on(qtbot, widget, pool, tmp_path, monkeypatch):
    widget.runner.button.click()
    assert "the cases first" in widget.runner.error.text()
    widget.take_cases(str(patients(tmp_path / "cases")))
    choose(widget.kind, "tissue")
    run, cancelled = pool.run, threading.Event()

    def one_case(task, items, *, watch):
        yield next(run(task, items, watch=watch))
        watch(1)
        cancelled.wait(60)
        watch(1)

    with monkeypatch.context() as patch:
        patch.setattr(pool, "run", one_case)
        widget.runner.button.click()
        qtbot.waitUntil(lambda: widget.runner.stage.text() == "1 of 3 done…", timeout=60_000)
        assert widget.runner.progress.value() == 33
        widget.runner.cancel_button.click()
        cancelled.set()
    click(qtbot, widget)
    assert (pool.ran, widget.results.headline.text()) == (["p0", "p1", "p2"], "3 cases: 3 done")
    saved = pd.read_csv(tmp_path / "cases_results/cases.csv")
    assert widget.results.table.frame["csf_ml"].tolist() == saved["csf_ml"].tolist()


def test_truths_are_mapped_and_clinical_columns_offered(qtbot, viewer, widget, tmp_path, save_as):
    t1, affine = read_map("t1")[0][::4, ::4, ::4], np.diag([4, 4, 4, 1])
    for name, across in ("left", 68), ("right", 128):
        lesion = ball(t1.shape, (across, 134, 100), 14, (4, 4, 4))
        for role, image in ("t1", t1), ("truth", lesion):
            write_nifti(tmp_path / name / f"{role}.nii", image.astype(np.uint8), affine)
    (sheet := tmp_path / "clinical.csv").write_text("subject,age\nleft,40\nright,60\n")
    widget.take_cases(str(tmp_path))
    widget.clinical.setText(str(sheet))
    click(qtbot, widget)
    page = widget.results.map
    assert entries(page.by) == ["nothing", "age"]
    choose(page.by, "age")
    page.draw.click()
    settle(qtbot, widget)
    assert "cannot be compared by age" in widget.runner.error.text()
    choose(page.by, "nothing")
    click(qtbot, widget, page.draw)
    assert "counts 2 subjects" in page.summary.text()
    share = viewer.layers[1]
    assert (widget.visit.in_template, share.get_value(viewer.dims.point, world=True)) == (True, 0.5)
    path = save_as(tmp_path / "map.nii")
    page.save.click()
    settle(qtbot, widget)
    assert [nib.load(path).dataobj[x, 134, 100] for x in (68, 98, 128)] == [0.5, 0, 0.5]
