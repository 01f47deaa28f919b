"""Refitting the slice network and its confidence."""

import zlib
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from rich.progress import track

from napari_brainseg.core.detect import slice_network, slices
from training.cases import GENERATED, Source, generated
from training.checkpoints import resumed
from training.slices.fitting import fit
from training.slices.network import export
from training.slices.pictures import Picture, pictures_of
from training.slices.validation import fit_confidence, validate
from training.stages import save_model


def is_held_out(patient: str) -> bool:
    """One fixed fifth of the patients is never fitted to."""
    return zlib.crc32(patient.encode()) % 5 == 0


def _cut(sources: list[Source]) -> list[Picture]:
    pictures = [p for each in track(sources, "Cutting") for p in pictures_of(each, *each.read())]
    for number in range(GENERATED):
        pictures += pictures_of(Source("generated", str(number), (), None), *generated(number))
    return pictures


def refit(data: Path, sources: list[Source], work: Path, output: Path, steps: int) -> pd.DataFrame:
    """Write both files into `output`, and give their scores on unseen patients."""
    weights, confidence = output / slice_network.WEIGHTS.name, output / slices.CONFIDENCE.name
    pictures = resumed(work / "pictures.pickle", lambda: _cut(sources))
    seen = [each for each in pictures if not is_held_out(each.patient)]
    export(fit(seen, work / "slices.pt", steps), slice_network.SIDE, weights)
    # From here on, the package runs the new files.
    with (
        patch.object(slice_network, "WEIGHTS", weights),
        patch.object(slices, "CONFIDENCE", confidence),
    ):
        save_model(fit_confidence([p for p in pictures if is_held_out(p.patient)]), confidence)
        return validate(data, [each for each in sources if is_held_out(each.patient)])
