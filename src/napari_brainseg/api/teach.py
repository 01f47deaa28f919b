"""Teaching from pairs. `cohort.teach.teach` takes folders too, and is to be exported instead."""

from typing import Any

from napari_brainseg.api.pairs import examples_of
from napari_brainseg.model import Model
from napari_brainseg.teaching.route import taught_by
from napari_brainseg.teaching.settings import Settings


def teach(pairs: Any, *, subjects: Any = None, **options: Any) -> Model:
    """Learn labels from ``(scan, labels)`` pairs."""
    return taught_by(examples_of(pairs, subjects), Settings.of(**options))
