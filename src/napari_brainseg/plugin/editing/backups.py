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

from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.files.formats import ending_of
from napari_brainseg.files.legend import Legend
from napari_brainseg.files.names import stem
from napari_brainseg.layers.copying import digest_of_image
from napari_brainseg.layers.placement import placement_of, shown, stored_grid
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.plugin.default_layers import files_of
from napari_brainseg.plugin.editing.edited_layer import EditedLayer

# Version 1 has no grid, and knows its scan only by its files.
_VERSION = 2
_SAME_PLACE_MM = 1e-3  # Above the rounding of a float32 header.
_HAND_WORK_KEPT = 1000
_DAMAGED = (OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile)


def data_folder() -> Path:
    return Path(os.getenv("BRAINSEG_DATA") or platformdirs.user_data_dir("napari-brainseg", False))


def _write(path: Path, **arrays: Any) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with writing_whole(path, overwrite=True) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **arrays)


def file_of(edit: EditedLayer) -> Path:
    return data_folder() / "unsaved" / f"{edit.id}.npz"


def delete_backup(edit: EditedLayer) -> None:
    file_of(edit).unlink(missing_ok=True)


def backing_up(edit: EditedLayer) -> Callable[[], None]:
    """Work that keeps a copy of an edit while it is unsaved, and otherwise removes the copy."""
    path, labels, hand, legend = file_of(edit), edit.snapshot(), edit.by_hand, edit.legend
    if not edit.unsaved:
        return partial(delete_backup, edit)
    about = {
        "version": _VERSION,
        "process": _process(os.getpid()),
        "name": edit.layer.name,
        "time": time.time(),
        "scan": edit.scan_files,
        "digest": edit.scan_digest,
        "shape": labels.shape,
        "grid": _fields_of(edit.grid),
        "open": list(dict.fromkeys(edit.scan_openings)),
        "case": str(edit.path) if edit.write else "",
        "kind": legend.kind,
        "names": dict(legend.names),
        "colours": dict(legend.colours),
        "doubts": legend.doubts,
        "patient": edit.patient,
    }
    text = json.dumps(about, default=lambda array: array.tolist())
    return partial(_write, path, about=text, labels=labels, by_hand=hand)


def _fields_of(grid: Grid) -> dict[str, Any]:
    """Those of the file that a layer shows, so that it is saved on the file's own axes."""
    grid = stored_grid(grid) or grid
    fields = {name: getattr(grid, name) for name in ("shape", "affine", "sized", "oriented")}
    placement = None if grid.placement is None else dict(placement_of(grid))
    return fields | {"frame": grid.frame, "placement": placement}


def _process(number: int) -> list[float] | None:
    """Tells a running process from a later one with the same number."""
    with suppress(psutil.Error):
        process = psutil.Process(number)
        if process.status() != psutil.STATUS_ZOMBIE:
            return [number, round(process.create_time())]
    return None


class Backup(NamedTuple):
    """Unsaved work from an earlier run of napari, or from a layer that was removed."""

    path: Path
    about: dict[str, Any]

    def __str__(self) -> str:
        when = time.strftime("%d %b, %H:%M", time.localtime(self.about["time"]))
        whose = f" of {self.patient}" if self.patient else ""
        return f"Unsaved work on the scan{whose} was kept: {self.about['name']}, {when}."

    @property
    def patient(self) -> str:
        """As the panel named them, or else by the scan's folder and its file's name."""
        if self.about.get("patient") or not self.about["open"]:
            return str(self.about.get("patient", ""))
        path = Path(self.about["open"][0])
        names = [path.parent.name, stem(path)] if ending_of(path) else [path.name]
        return "/".join(name for name in names if name.lower() not in ("", *CONTRASTS))

    @property
    def legend(self) -> Legend:
        names, colours = (
            {int(value): text for value, text in self.about.get(key, {}).items()}
            for key in ("names", "colours")
        )
        return Legend.of(self.about["kind"], names, colours, self.about.get("doubts", ()))

    @property
    def grid(self) -> Grid | None:
        """That of the labels' file, or else of their layer."""
        if (fields := self.about.get("grid")) is None:
            return None
        fields = _from_lists(fields)
        fields["placement"] = fields["placement"] and _from_lists(fields["placement"])
        return Grid(**fields)

    def is_on(self, image: Any) -> bool:
        """Whether it was made on the scan that an Image layer shows."""
        return self._lies_on(files_of(image), grid_of(image), digest_of_image(image.data))

    def is_on_scan_of(self, edit: EditedLayer) -> bool:
        return self._lies_on(edit.scan_files, edit.grid, edit.scan_digest)

    def _lies_on(self, files: list[str], grid: Grid, digest: str) -> bool:
        scan, own = self.about["scan"], self.grid
        if tuple(self.about["shape"]) != grid.shape or self.about.get("digest", digest) != digest:
            return False
        if own and not np.allclose(shown(own).affine, grid.affine, atol=_SAME_PLACE_MM):
            return False
        if not set(files).isdisjoint(scan):
            return True
        if self.about.get("digest"):  # It may have moved, unless it is still where it was.
            return self._has_changed
        named_alike = {Path(x).name for x in files} & {Path(x).name for x in scan}
        return bool(named_alike) and not Path(scan[0]).exists()

    @property
    def _has_changed(self) -> bool:
        """Whether the scan's file has gone, or been replaced or moved, since the backup."""
        try:
            return bool(Path(self.about["scan"][0]).stat().st_ctime > self.about["time"])
        except OSError:
            return True

    @property
    def may_be_on_another_scan(self) -> bool:
        """Whether only a path or name ties it to a file that is no longer as it was."""
        return bool(self.about["open"]) and not self.about.get("digest") and self._has_changed

    def load(self) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """The labels, and the flat indices of their hand work."""
        with np.load(self.path) as stored:
            return stored["labels"], stored["by_hand"]


def _from_lists(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON's lists as the matrices and tuples that they were."""
    arrays = ("affine", "frame", "rotate", "shear")
    lists = {name: value for name, value in fields.items() if isinstance(value, list)}
    return fields | {k: np.array(x, float) if k in arrays else tuple(x) for k, x in lists.items()}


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


def storing_hand_work(edit: EditedLayer) -> Callable[[], None]:
    """Work that notes which saved voxels are hand work, which label files cannot store."""
    scan, labels, hand = edit.scan_files, edit.snapshot(), edit.by_hand

    def work() -> None:
        if len(hand):
            _write(path := _hand_file(scan, labels), by_hand=hand)
            files = sorted(path.parent.glob("[0-9a-f]*.npz"), key=os.path.getmtime)
            for old in files[:-_HAND_WORK_KEPT]:
                old.unlink(missing_ok=True)

    return work


def loading_hand_work(edit: EditedLayer) -> Callable[[], tuple[NDArray[np.intp], Hashable]]:
    """Work that gives what `storing_hand_work` noted for these labels, and their state."""
    scan, labels, state = edit.scan_files, edit.snapshot(), edit.state

    def work() -> tuple[NDArray[np.intp], Hashable]:
        with suppress(*_DAMAGED), np.load(_hand_file(scan, labels)) as stored:
            return stored["by_hand"], state
        return np.empty(0, np.intp), state

    return work
