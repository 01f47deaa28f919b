"""What the editor keeps in the user's own data folder: unsaved work, and which was by hand."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import platformdirs
import psutil
from numpy.typing import NDArray

from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.plugin.editing.edited_layer import EditedLayer

_VERSION = 1
_HAND_WORK_KEPT = 1000
_DAMAGED = (OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile)


def data_folder() -> Path:
    return Path(os.getenv("BRAINSEG_DATA") or platformdirs.user_data_dir("napari-brainseg", False))


def _write(path: Path, **arrays: Any) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with writing_whole(path, overwrite=True) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **arrays)


def _unsaved_file(edit: EditedLayer) -> Path:
    return data_folder() / "unsaved" / f"{edit.id}.npz"


def discard(edit: EditedLayer) -> None:
    _unsaved_file(edit).unlink(missing_ok=True)


def backing_up(edit: EditedLayer) -> Callable[[], None]:
    """Work that keeps a copy of an edit while it is unsaved, and otherwise removes the copy."""
    path, labels, hand, legend = _unsaved_file(edit), edit.snapshot(), edit.by_hand, edit.legend
    if not edit.unsaved:
        return partial(discard, edit)
    about = {
        "version": _VERSION,
        "process": _process(os.getpid()),
        "name": edit.layer.name,
        "time": time.time(),
        "scan": edit.scan_files,
        "shape": labels.shape,
        "open": list(dict.fromkeys(edit.scan_openings)),
        "case": str(edit.path) if edit.write else "",
        "kind": legend.kind,
        "names": dict(legend.names),
    }
    return lambda: _write(path, about=json.dumps(about), labels=labels, by_hand=hand)


def _process(number: int) -> list[float] | None:
    """Tells a running process from a later one with the same number."""
    with suppress(psutil.Error):
        process = psutil.Process(number)
        if process.status() != psutil.STATUS_ZOMBIE:
            return [number, round(process.create_time())]
    return None


class Backup(NamedTuple):
    """Unsaved work from an earlier sitting, or from a layer that was removed."""

    path: Path
    about: dict[str, Any]

    def __str__(self) -> str:
        when = time.strftime("%d %b, %H:%M", time.localtime(self.about["time"]))
        return f"Unsaved work on {self.about['name']} was kept ({when})."

    def lies_on(self, files: list[str], shape: tuple[int, ...]) -> bool:
        """Whether it was made on an image of this shape that was read from any of these files."""
        return tuple(self.about["shape"]) == shape and not set(files).isdisjoint(self.about["scan"])

    def is_on_scan_of(self, edit: EditedLayer) -> bool:
        return self.lies_on(edit.scan_files, edit.grid.shape)

    def load(self) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """The labels, and the flat indices of their hand work."""
        with np.load(self.path) as stored:
            return stored["labels"], stored["by_hand"]


def find_all() -> list[Backup]:
    """The newest first, without those of other running windows."""
    found = []
    for path in data_folder().glob("unsaved/[0-9a-f]*.npz"):
        with suppress(*_DAMAGED), np.load(path) as stored:
            about = json.loads(str(stored["about"]))
            number = int(about["process"][0])
            elsewhere = number != os.getpid() and _process(number) == about["process"]
            if about["version"] <= _VERSION and not elsewhere:
                found.append(Backup(path, about))
    return sorted(found, key=lambda backup: -backup.about["time"])


def _hand_file(scan: list[str], labels: NDArray[Any]) -> Path:
    where = np.flatnonzero(labels != 0)  # Several times as fast as on the labels themselves.
    # Only empty labels could be those of two patients.
    digest = hashlib.sha256(repr((labels.shape, len(where) or scan)).encode())
    digest.update(np.stack([where, labels.flat[where]]).astype("<i8").tobytes())
    return data_folder() / "by-hand" / f"{digest.hexdigest()[:32]}.npz"


def remembering(edit: EditedLayer) -> Callable[[], None]:
    """Work that notes which voxels of the saved labels are hand work. No label file has room."""
    scan, labels, hand = edit.scan_files, edit.snapshot(), edit.by_hand

    def work() -> None:
        if len(hand):
            _write(path := _hand_file(scan, labels), by_hand=hand)
            files = sorted(path.parent.glob("[0-9a-f]*.npz"), key=os.path.getmtime)
            for old in files[:-_HAND_WORK_KEPT]:
                old.unlink(missing_ok=True)

    return work


def recalling(edit: EditedLayer) -> Callable[[], tuple[NDArray[np.intp], Hashable]]:
    """Work that gives what `remembering` noted for these labels, and their state."""
    scan, labels, state = edit.scan_files, edit.snapshot(), edit.state

    def work() -> tuple[NDArray[np.intp], Hashable]:
        with suppress(*_DAMAGED), np.load(_hand_file(scan, labels)) as stored:
            return stored["by_hand"], state
        return np.empty(0, np.intp), state

    return work
