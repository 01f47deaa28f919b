"""Writing a data set for nnU-Net 2.

Labels are renumbered from 1 without gaps, and NaN and infinity become 0. A case is left out if its
labels mean something other than those of most cases, or hold a value with no meaning.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nibabel import aff2axcodes

from napari_brainseg import __version__
from napari_brainseg.cohort.export.selection import REVIEWS, CaseImages, ExportCase, plain_names
from napari_brainseg.cohort.layouts.nnunet import DESCRIPTION
from napari_brainseg.cohort.manifest import write_json
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.core.options import chosen_from
from napari_brainseg.files.legend import PROGRAM, display_name
from napari_brainseg.files.names import SPELLING
from napari_brainseg.files.nifti import write_nibabel
from napari_brainseg.files.tables import write_table

_IMAGES, _LABELS, _ENDING = "imagesTr", "labelsTr", ".nii.gz"
_FOLDS = 5  # as in nnU-Net


class _WrittenCase(NamedTuple):
    """A case's contrasts, the names of its labels from 1, and its axes' directions."""

    item: ExportCase
    contrasts: tuple[str, ...]
    names: tuple[str, ...]
    axes: tuple[str, ...]
    sheared: bool


class NnUNet:
    """A training set. Its cases must share their channels, and the meaning of their labels.

    Which contrasts a study holds is known only once it is read. So all are written, and
    `drop_unfit` then numbers the shared ones.
    """

    def __init__(self, items: Sequence[ExportCase], contrasts: str | Sequence[str] | None) -> None:
        names = plain_names((item.entry.name for item in items), separator="_")
        for item in items:
            item.name = names[item.entry.name]
        self._channels = tuple(chosen_from(CONTRASTS, contrasts, "contrast"))
        self._written: list[_WrittenCase] = []

    def add(self, root: Path, item: ExportCase, loaded: CaseImages) -> None:
        """Write one case."""
        scan, result, _ = loaded
        values, present = sorted(result.names), values_in(result.labels)
        if len(values) == 1:  # Whichever value was painted, it can mean only this.
            labels = result.labels != 0
        elif strange := sorted(set(present) - set(values)):
            item.leave_out(f"Its labels hold {strange[0]}, which has no meaning. Use {values}.")
            return
        else:
            labels = np.searchsorted(np.array([0, *values], result.labels.dtype), result.labels)
        for folder in (_IMAGES, _LABELS):
            (root / folder).mkdir(exist_ok=True)
        # With a new header, its sform and qform agree, and so do all readers.
        grid = replace(scan.grid, source=None)
        names = {new: display_name(result.names[old]) for new, old in enumerate(values, 1)}
        drawn = replace(result, labels=labels.astype(np.uint8), grid=grid, names=names).to_nibabel()
        write_nibabel(root / _LABELS / f"{item.name}{_ENDING}", drawn)
        contrasts = sorted(scan.images, key=lambda key: [*CONTRASTS, *scan.images].index(key))
        finite = {key: np.nan_to_num(scan.images[key], posinf=0, neginf=0) for key in contrasts}
        for key in contrasts:
            image = replace(scan, images=finite, grid=grid).to_nibabel(key)
            write_nibabel(_unnumbered(root, item, key), image)
        shared = tuple(contrasts), tuple(names.values()), aff2axcodes(drawn.affine), grid.sheared
        self._written.append(_WrittenCase(item, *shared))

    def drop_unfit(self, root: Path) -> None:
        """Keep the cases that have the channels, and labels of the commonest meaning."""
        if not self._written:
            return
        sets = Counter(each.contrasts for each in self._written)
        self._channels = self._channels or max(sets, key=lambda key: (sets[key], len(key)))
        for each in self._written:
            if lacking := [key for key in self._channels if key not in each.contrasts]:
                each.item.leave_out(f"It has no {lacking[0]}. --contrasts chooses the channels.")
        meanings = Counter(each.names for each in self._written if not each.item.status)
        usual = max(meanings, key=lambda names: (meanings[names], len(names)), default=())
        for item, contrasts, names, *_ in self._written:
            if names != usual and not item.status:
                item.leave_out(f"Its labels mean {', '.join(names)}, unlike those of most cases.")
            for key in contrasts:
                file = _unnumbered(root, item, key)
                if item.status or key not in self._channels:
                    file.unlink()
                else:
                    file.rename(
                        file.with_name(f"{item.name}_{self._channels.index(key):04}{_ENDING}")
                    )
            if item.status:
                (root / _LABELS / f"{item.name}{_ENDING}").unlink()
        self._written = [each for each in self._written if not each.item.status]

    def describe(self, root: Path, title: str, items: Sequence[ExportCase]) -> None:
        """Write ``dataset.json``, and a table of where each case came from."""
        reviews = Counter(item.review for item in items)
        told = " ".join(f"{count} {key}: {REVIEWS[key]}" for key, count in reviews.items())
        names = ("background", *self._written[0].names)
        about: dict[str, Any] = {
            "name": title,
            "description": f"Exported by {PROGRAM} {__version__}. {told}",
            "channel_names": {n: SPELLING.get(key, key) for n, key in enumerate(self._channels)},
            "labels": {name: value for value, name in enumerate(names)},
            "numTraining": len(items),
            "file_ending": _ENDING,
        }
        # nnU-Net's default reader does not reorient images, and refuses a sheared one.
        if len({each.axes for each in self._written}) > 1 or any(e.sheared for e in self._written):
            about["overwrite_image_reader_writer"] = "NibabelIOWithReorient"
        write_json(about, root / DESCRIPTION)
        rows = [(i.name, i.entry.name, i.entry.patient, i.entry.visit, i.review) for i in items]
        columns = ["identifier", "case", "subject", "visit", "labels"]
        write_table(pd.DataFrame(rows, columns=columns), root / "origins.csv")
        if splits := _splits_by_subject(items):
            write_json(splits, root / "splits_final.json")


def _splits_by_subject(items: Sequence[ExportCase]) -> list[dict[str, list[str]]]:
    """nnU-Net's own folds are by case, and would validate on patients that it was trained on."""
    from sklearn.model_selection import GroupKFold

    names, subjects = np.array([i.name for i in items]), [i.entry.patient for i in items]
    if (folds := min(_FOLDS, len(set(subjects)))) < 2:
        return []
    return [
        {"train": names[train].tolist(), "val": names[val].tolist()}
        for train, val in GroupKFold(folds).split(names, groups=subjects)
    ]


def _unnumbered(root: Path, item: ExportCase, contrast: str) -> Path:
    return root / _IMAGES / f"{item.name}.{contrast}{_ENDING}"
