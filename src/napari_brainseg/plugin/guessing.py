"""Which layers the user most likely means."""

import re
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

from napari.layers import Image, Labels

from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.names import contrast_from_name, is_truth_name
from napari_brainseg.layers.reading import grid_in

UNNAMED = "image"
# The metadata key that marks an aid to the eye, such as a preview, which is no one's input.
AID = "aid"


def is_image(layer: Any) -> bool:
    return isinstance(layer, Image) and layer.metadata.get(AID) != "preview"


def has_voxels(layer: Any) -> bool:
    """A mask or truth often opens as an Image layer, so both kinds are offered."""
    return isinstance(layer, Labels) or is_image(layer)


def contrast_of(layer: Any) -> str | None:
    stated = layer.metadata.get("contrast") if grid_in(layer.metadata) else None
    return contrast_from_name(layer.name) or stated


def _was_made(layer: Any) -> bool:
    return bool(grid_in(layer.metadata) and layer.metadata.get("history"))


def _inputs_among(layers: Iterable[Any]) -> list[Any]:
    """From the top of the list down."""
    return [layer for layer in layers if has_voxels(layer) and AID not in layer.metadata][::-1]


def guess_contrasts(layers: Iterable[Any]) -> dict[str, Any]:
    """The topmost patient's layers by contrast, or else the topmost image as `UNNAMED`."""
    images = [layer for layer in _inputs_among(layers) if is_image(layer)]
    scans = [layer for layer in images if not is_truth_name(layer.name)] or images
    scans = [layer for layer in scans if not _was_made(layer)] or scans
    if not scans:
        return {}
    patient = _same_patient(scans)
    named = {contrast: layer for layer in patient[::-1] if (contrast := contrast_of(layer))}
    return named or {UNNAMED: patient[0]}


def _same_patient(scans: Sequence[Any]) -> list[Any]:
    """The scans that belong with the first. Two patients' contrasts must never be mixed."""
    folders = [_folder(layer) for layer in scans]
    # One folder for each contrast is a common layout too.
    if len(set(folders)) < len(folders) or _repeats_a_contrast(scans):
        scans = [layer for layer in scans if _folder(layer) == folders[0]]
    if _repeats_a_contrast(scans) and not _is_study(scans[0]):
        scans = [layer for layer in scans if _other_words(layer) == _other_words(scans[0])]
    return list(scans)


def _repeats_a_contrast(scans: Sequence[Any]) -> bool:
    contrasts = [contrast for layer in scans if (contrast := contrast_of(layer))]
    return len(set(contrasts)) < len(contrasts)


def _opened_from(layer: Any) -> Path | None:
    path = layer.metadata.get("opened") if grid_in(layer.metadata) else layer.source.path
    return Path(path) if path else None


def _is_study(layer: Any) -> bool:
    return bool(layer.metadata.get("one of several"))


def _folder(layer: Any) -> Hashable:
    path = _opened_from(layer)
    return path if path is None or _is_study(layer) else path.parent


def _other_words(layer: Any) -> list[str]:
    """A name without its contrast, and without the number that napari gives a repeated name."""
    words = re.findall(r"[^\W_]+", re.sub(r" \[\d+\]$", "", layer.name))
    return [word for word in words if not contrast_from_name(word)]


def guess_image(layers: Iterable[Any]) -> Any:
    """The topmost patient's lead contrast, or None."""
    found = guess_contrasts(layers)
    return next((found[role] for role in (*CONTRASTS, UNNAMED) if role in found), None)


def guess_labels(layers: Iterable[Any]) -> Any:
    """The topmost labels to be judged, or None."""
    candidates = _inputs_among(layers)
    labels = [layer for layer in candidates if isinstance(layer, Labels)]
    made = [layer for layer in labels if _was_made(layer)]
    not_truth = [layer for layer in labels if layer is not guess_truth(candidates[::-1])]
    masks = [layer for layer in candidates if is_truth_name(layer.name)]
    return next(iter(made or not_truth or labels or masks), None)


def guess_truth(layers: Iterable[Any]) -> Any:
    """The topmost layer whose name says that it is the truth, or None."""
    masks = [
        layer
        for layer in _inputs_among(layers)
        if is_truth_name(layer.name) and not _was_made(layer)
    ]
    # "Labels" is also napari's name for a new layer, and a "mask" is as often the brain's.
    return next(
        (each for each in masks if re.search(r"(?i)truth|gt|seg|consensus", each.name)), None
    )
