"""What a report says of one visit."""

from typing import Any

from napari_brainseg.core.doubts import doubts_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.names import SPELLING
from napari_brainseg.measures.lesion_words import lesion_in_words, patient_in_words
from napari_brainseg.measures.lesions import Description
from napari_brainseg.measures.sizes import confidence_in_words
from napari_brainseg.report.origin import origin_of
from napari_brainseg.report.patient import Sheet
from napari_brainseg.report.planes import Slices
from napari_brainseg.scan import Scan


def sheet_of(
    described: Description,
    labels: Any,
    scan: Scan,
    *,
    contrast: str | None = None,
    title: str | None = None,
    corrected: bool = False,
) -> Sheet:
    """What a report says of the `labels` that were `described`."""
    if contrast is None:
        enhances = described.diameters and "enhancing" in described.meanings.values()
        contrast = "t1ce" if enhances and "t1ce" in scan.images else next(iter(scan.images))
    if contrast not in scan.images:
        raise InputError(
            f"There is no contrast {contrast!r} to show. Choose from {', '.join(scan.images)}."
        )
    origin = origin_of(labels, corrected=corrected)
    said = [origin.said]
    if origin.confidence is not None:
        said.append(confidence_in_words(origin.confidence, empty=not described.rows))
    doubts = list(dict.fromkeys([*scan.doubts, *origin.doubts, *doubts_in(described.notes)]))
    return Sheet(
        name=title or scan.name,
        description=described,
        slices=Slices(described, scan.images[contrast]),
        contrast=SPELLING.get(contrast, "scan"),
        summary=patient_in_words(described),
        captions={row["lesion"]: lesion_in_words(row) for row in described.rows},
        origin=said,
        doubts=doubts,
        notes=[note for note in described.notes if note not in doubts],
    )
