"""The Review widget's buttons that export a batch."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QFileDialog

import napari_brainseg as bs
from napari_brainseg.plugin.widgets.export import Saver


class DataSetExport(Saver):
    """`results` saves any painting and gives the batch's folder, or None if it cannot."""

    def __init__(self, results: Callable[[], Path | None]) -> None:
        super().__init__()
        self._results = results
        self.bids = self.add(
            "Export BIDS…", "Write every case as BIDS derivatives.", lambda: self._export("bids")
        )
        self.nnunet = self.add(
            "Export nnU-Net…",
            "Write the accepted and corrected cases as a training set.",
            lambda: self._export("nnunet"),
        )

    def _export(self, to: Any) -> None:
        results = self._results()
        if results and (output := QFileDialog.getExistingDirectory(self, "An empty folder")):
            self.message.say("Exporting…")
            self._background.start(
                partial(bs.export, results, output, to), partial(self._report, output)
            )

    def _report(self, output: str, frame: Any) -> None:
        done = frame["status"] == "exported"
        counts = ", ".join(f"{n} {each}" for each, n in Counter(frame["labels"][done]).items())
        said = [f"Exported {done.sum()} of {len(frame)} cases to {output}: {counts}."]
        failed = frame[frame["status"] == "failed"]
        self.message.say(
            said + [f"{row.case} failed: {row.cause}" for row in failed[:1].itertuples()]
        )
