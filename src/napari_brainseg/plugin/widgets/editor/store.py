"""Saving edits, and keeping them safe until they are saved."""

from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, QTimer, Signal
from qtpy.QtWidgets import QMessageBox, QWidget

from napari_brainseg.files.names import stem
from napari_brainseg.files.writing import LEGEND_TABLES, format_ending
from napari_brainseg.layers.reading import record_in
from napari_brainseg.plugin import writer
from napari_brainseg.plugin.editing import backups
from napari_brainseg.plugin.editing.edited_layer import EditedLayer
from napari_brainseg.plugin.tasks import explain
from napari_brainseg.plugin.widgets.controls import ask_where_to_save, delay
from napari_brainseg.plugin.widgets.export import layer_endings, suggested_path

_POLL_MS, _BACKUP_MS = 5, 300
_BUTTONS = QMessageBox.StandardButton


class EditStore(QObject):
    """Holds a viewer's edits. Its writes are made in order, off the main thread.

    Attributes
    ----------
    edits : dict
        By their layers' `unique_id`.
    backups : list of Backup
        The unsaved work that no edit holds.
    """

    changed = Signal()
    failed = Signal(str)
    closing = Signal()

    def __init__(self, parent: QObject, viewer: Any) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self.edits: dict[Hashable, EditedLayer] = {}
        self.backups: list[backups.Backup] = []
        self._backed_up: dict[str, object] = {}
        self._disk = ThreadPoolExecutor(1, "brainseg-disk")
        self._jobs: deque[tuple[Future[Any], Callable[[Any], Any] | None, str]] = deque()
        self._last_save: Future[Any] | None = None
        self._poll = QTimer(self)
        self._poll.timeout.connect(self._collect)
        self._soon = delay(self, _BACKUP_MS, self.back_up)

    def submit(
        self, work: Callable[[], Any], done: Callable[[Any], Any] | None = None, fault: str = ""
    ) -> Future[Any]:
        """Queue some work. An error is told after the words in `fault`."""
        self._jobs.append((future := self._disk.submit(work), done, fault))
        self._poll.start(_POLL_MS)
        return future

    def _collect(self, *, wait: bool = False) -> None:
        while self._jobs and (wait or self._jobs[0][0].done()):
            future, done, fault = self._jobs.popleft()
            if isinstance(error := future.exception(), Exception):
                self.failed.emit(f"{fault} {explain(error)}".strip())
            elif done:
                done(future.result())
        if not self._jobs:
            self._poll.stop()

    def wait(self) -> None:
        self._collect(wait=True)

    def save(self, edit: EditedLayer, parent: QWidget | None, ending: str = "") -> None:
        """Start to write what the layer shows. It asks where, the first time or for an `ending`."""
        path, write = edit.path, None if ending else edit.write
        edit.sync()
        if write and not edit.unsaved:  # Saving a cohort's case also gives a verdict on it.
            return
        # Another program's change to the file is not replaced unasked.
        if not write and (ending or not path or _stamp(path) != edit.path_stamp):
            endings = layer_endings(edit.layer, list(self._viewer.layers))
            path = ask_where_to_save(parent, _proposal(edit, ending or endings[0], ending), endings)
        if path is None:
            return
        _, state, kind = edit.layer.as_layer_data_tuple()
        state["metadata"] = dict(state["metadata"])
        to_file = partial(
            writer.save, path, state=state, kind=kind, layers=list(self._viewer.layers)
        )
        fault = f"{edit.layer.name!r} is not saved."
        # A table of names, or a copy of a cohort's case, leaves the work itself unsaved.
        if path.suffix.lower() in LEGEND_TABLES or (edit.write and not write):
            self.submit(partial(to_file, edit.snapshot()), fault=fault)
            return
        work, store_hand_work = edit.saving(write or to_file), backups.storing_hand_work(edit)

        def done(_: None) -> None:
            edit.path, edit.path_stamp = path, _stamp(path)
            self.submit(store_hand_work, fault="Saved, but not which voxels you painted.")
            self.back_up()
            self.changed.emit()

        self._last_save = self.submit(work, done, fault)

    def save_now(self, edit: EditedLayer, parent: QWidget | None = None) -> bool:
        """Save any change, and return whether none is left unsaved."""
        if any(future is self._last_save for future, _, _ in self._jobs):
            self.wait()
        edit.sync()
        if edit.unsaved:
            self.save(edit, parent)
            self.wait()
        return not edit.unsaved

    def back_up_soon(self) -> None:
        if not self._soon.isActive():
            self._soon.start()

    def back_up(self) -> None:
        """Bring the copies that would survive a crash up to date."""
        self._soon.stop()
        for edit in self.edits.values():
            state = (edit.state, edit.legend) if edit.unsaved else None
            if self._backed_up.get(edit.id) != state:
                self._backed_up[edit.id] = state
                self.submit(backups.backing_up(edit), fault="No backup can be kept.")

    def release(self, edit: EditedLayer, *, discard: bool = False) -> None:
        """Let go of an edit. Unless that is to `discard` it, unsaved work stays on offer."""
        edit.sync()
        if discard:
            edit.mark_saved()
        elif edit.write:
            self.save_now(edit)
        elif edit.unsaved:
            self.wait()  # It may be being saved.
        self.back_up()
        if self.edits.get(edit.layer.unique_id) is edit:
            del self.edits[edit.layer.unique_id]
        if edit.unsaved:
            self.find_backups()

    def find_backups(self) -> None:
        def done(found: list[backups.Backup]) -> None:
            held = {edit.id for edit in self.edits.values()}
            self.backups = [each for each in found if each.path.stem not in held]
            self.changed.emit()

        self.submit(backups.find_all, done)

    def take_over(self, backup: backups.Backup, edit: EditedLayer) -> None:
        """Make a backup an edit's own, so that only a newer one or a save removes it."""
        self.submit(partial(backups.file_of(edit).unlink, missing_ok=True))
        edit.id = backup.path.stem
        self._backed_up[edit.id] = backup.path  # This is no state, so the file is brought in line.
        self.backups = [each for each in self.backups if each.path != backup.path]
        self.back_up()
        self.changed.emit()

    def drop(self, backup: backups.Backup) -> None:
        self.backups.remove(backup)
        self.submit(partial(backup.path.unlink, missing_ok=True))
        self.changed.emit()

    def may_close(self, window: QWidget, layers: list[Any] | None = None) -> bool:
        """Offer to save each unsaved edit, or those of some `layers`. A case is saved unasked."""
        self.closing.emit()
        self.wait()
        for edit in [x for x in self.edits.values() if layers is None or x.layer in layers]:
            edit.sync()
            if not edit.unsaved or (edit.write and self.save_now(edit)):
                continue
            answer = QMessageBox.question(
                window,
                "Unsaved work",
                f"Save the changes to {edit.layer.name!r}?",
                _BUTTONS.Save | _BUTTONS.Discard | _BUTTONS.Cancel,
                _BUTTONS.Save,
            )
            if answer == _BUTTONS.Discard:
                # It stays unsaved, since napari may still be told not to close.
                self._backed_up[edit.id] = edit.state, edit.legend
                self.submit(partial(backups.delete_backup, edit))
            elif answer != _BUTTONS.Save or not self.save_now(edit, window):
                return False
        self.wait()
        return True

    def eventFilter(self, window: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Close and not self.may_close(window):
            event.ignore()
            return True
        return False


def _stamp(path: Path) -> Hashable:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None


def _proposal(edit: EditedLayer, ending: str, asked: str) -> Path:
    """Our own file again, or else a new name among the patient's files that opens as labels."""
    layer, own = edit.layer, record_in(edit.layer.metadata).get("file")
    if edit.path and not edit.write and asked in ("", format_ending(edit.path)):
        return edit.path
    if (
        own
        and edit.legend.kind
        and format_ending(own) in ([asked] if asked else [ending, ".nii.gz"])
    ):
        return own
    lead = next(iter(edit.sources.values()), layer)
    name = f"{stem(layer.name)} {'corrected labels' if own else 'labels'}"
    names = (f"{name}{f' {n}' if n > 1 else ''}{ending}" for n in count(1))
    paths = (suggested_path(layer if own else lead, each) for each in names)
    return next(path for path in paths if not path.exists())
