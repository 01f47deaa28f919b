import pytest
from cohorts import InProcess, patients, save, slabs
from driving import choose, click, settle
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog

from napari_brainseg.plugin.widgets.comparison import ComparisonWidget


@pytest.fixture
def widget(dock, monkeypatch):
    InProcess().install(monkeypatch)
    return dock(ComparisonWidget)


def test_a_cohort_is_compared_with_another_tools_labels(qtbot, widget, tmp_path, monkeypatch):
    folders = [str(patients(tmp_path / "cases", 2)), str(tmp_path / "tool")]
    save(slabs(0)[1], tmp_path / "tool" / "p0.nii.gz")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: folders.pop(0))
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: folders.append(url.toLocalFile()))
    widget.choose_folder.click()
    widget.methods.offer([("kmeans", "kmeans")], ["kmeans"])
    widget.add_labels.click()
    choose(widget.within, "the truth's brain")
    click(qtbot, widget)
    assert widget.table.frame[["method", "dice"]].values.tolist() == [["kmeans", 1], ["tool", 0.5]]
    assert "tool failed on p1" in widget.remarks.text()
    assert not widget.plots.picture.pixmap().isNull()
    widget.open_report.click()
    assert folders == [(tmp_path / "cases_comparison.html").as_posix()]
    assert (tmp_path / "cases_comparison_files" / "summary.tex").exists()


def test_it_says_what_is_missing(qtbot, widget):
    widget.runner.button.click()
    settle(qtbot, widget)
    assert "No cases are chosen" in widget.runner.error.text()
