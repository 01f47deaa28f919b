import pytest
from cohorts import InProcess, patients, save, slabs
from driving import choose, click, settle
from matplotlib.figure import Figure
from qtpy.QtCore import Qt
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
    choose(widget.reference, "tool against the rest")
    widget.by.setText("subject")
    choose(widget.within, "the truth's brain")
    click(qtbot, widget)
    assert widget.table.frame[["method", "dice"]].values.tolist() == [["kmeans", 1], ["tool", 0.5]]
    assert "tool failed on p1" in widget.remarks.text()
    assert not widget.plots.picture.pixmap().isNull()
    assert widget.table.frame["p_holm"].isna().tolist() == [False, True]
    assert widget.groups.frame["dice"].tolist() == [1, 1, 0, 1]
    widget.results.setCurrentWidget(widget.agreement)
    view = widget.agreement.view
    place = view.visualRect(view.model().index(1, 0)).center()
    for press in (qtbot.mouseClick, qtbot.mouseDClick):
        press(view.viewport(), Qt.MouseButton.LeftButton, pos=place)
    settle(qtbot, widget)
    figure = Figure()
    widget.plots.plots["Volumes"](figure)
    assert figure.axes[0].get_title().startswith("tool, csf")
    widget.open_report.click()
    assert folders == [(tmp_path / "cases_comparison.html").as_posix()]
    assert (tmp_path / "cases_comparison_files" / "summary.tex").exists()


def test_it_says_what_is_missing(qtbot, widget):
    widget.runner.button.click()
    settle(qtbot, widget)
    assert "No cases are chosen" in widget.runner.error.text()
