import gc
import os

import napari
import pytest
from driving import HAS_DISPLAY, PLUGIN, click
from napari.components import ViewerModel
from napari.settings import get_settings
from napari.utils._proxies import PublicOnlyProxy
from npe2 import PluginManager, PluginManifest
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

# Real viewers, here and in child processes, must not save over the user's preferences.
os.environ["NAPARI_CONFIG"] = ""
get_settings().config_path = None
if not HAS_DISPLAY:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


@pytest.fixture(autouse=True)
def _registered():
    if PLUGIN not in (plugins := PluginManager.instance()):
        plugins.register(PluginManifest.from_distribution(PLUGIN))


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    """Where the editor keeps unsaved work."""
    monkeypatch.setenv("BRAINSEG_DATA", str(tmp_path / "kept"))
    return tmp_path / "kept"


@pytest.fixture
def viewer():
    """A viewer with no canvas, which is all that the widgets need."""
    return ViewerModel()


@pytest.fixture
def window(qapp):
    viewers = []
    # napari collects garbage whenever a layer is removed. It need not search what is here already.
    gc.freeze()

    def open_window():
        viewers.append(viewer := napari.Viewer())
        viewer.window.resize(1366, 768)
        return viewer

    yield open_window
    viewers[-1].close()
    viewers.clear()
    # Under PySide6, napari's progress bars fail while a closed window's are not yet collected.
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    gc.unfreeze()


@pytest.fixture
def dock(qtbot, viewer):
    def show(widget_class):
        widget = widget_class(PublicOnlyProxy(viewer))  # As napari hands it to a plugin.
        qtbot.addWidget(widget)
        widget.show()
        return widget

    return show


@pytest.fixture
def quick_review(monkeypatch):
    """No pause before the table is rewritten, no plots, and no preparation for guided strokes."""
    monkeypatch.setattr("napari_brainseg.plugin.widgets.review._PAUSE_MS", 0)
    monkeypatch.setattr("napari_brainseg.cohort.batch.report._plots", lambda distributions: ())
    monkeypatch.setattr(
        "napari_brainseg.plugin.editing.edited_layer.EditedLayer.precompute", lambda edit: None
    )


@pytest.fixture
def save_as(monkeypatch):
    """Answer the next Save dialogs with a path."""
    from qtpy.QtWidgets import QFileDialog

    def answer(path):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        return path

    return answer


@pytest.fixture
def copied_script(qtbot, qapp):
    """Click Copy as script, run the script, and give its text and its result."""

    def run(widget, **namespace):
        qapp.clipboard().clear()
        click(qtbot, widget, widget.export.copy_script)
        text = qapp.clipboard().text()
        assert text, widget.export.message.text()
        exec(text, namespace)
        return text, namespace["result"]

    return run
