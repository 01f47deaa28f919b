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


def as_channels(layers: Iterable[Any]) -> dict[str, Any]:
    """Sources in the given order. A lone image also states its contrast, if it has one."""
    chosen = [layer for layer in layers if layer is not None]
    if len(chosen) == 1 and chosen[0].ndim <= 3:
        return {contrast_of(chosen[0]) or UNNAMED: chosen[0]}
    return {f"{UNNAMED} {number}": layer for number, layer in enumerate(chosen, 1)}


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


def guess_image(layers: Iterable[Any], labels: Any = None) -> Any:
    """The image that `labels` are named after, or else the topmost patient's lead contrast."""
    layers = list(layers)
    name = "" if labels is None else labels.name
    parents = [each for each in layers if is_image(each) and name.startswith(f"{each.name} ")]
    found = guess_contrasts(layers)
    lead = next((found[role] for role in (*CONTRASTS, UNNAMED) if role in found), None)
    return max(parents, key=lambda layer: len(layer.name), default=lead)


def guess_labels(layers: Iterable[Any]) -> Any:
    """The topmost labels to be judged, or None. A truth is the last resort."""
    candidates = _inputs_among(layers)
    labels = [layer for layer in candidates if isinstance(layer, Labels)]
    made = [layer for layer in labels if _was_made(layer)]
    not_truth = [layer for layer in labels if not _is_truth(layer)]
    masks = [layer for layer in candidates if is_truth_name(layer.name)]
    return next(iter(made or not_truth or labels or masks), None)


def guess_truth(layers: Iterable[Any], image: Any = None) -> Any:
    """The topmost layer that is named as a truth, but not one from another patient's folder."""
    candidates = _inputs_among(layers)
    scans = [layer for layer in candidates if is_image(layer) and not is_truth_name(layer.name)]
    own = None if image is None else _folder(image)
    others = {_folder(layer) for layer in scans} - {own, None} if own else set()
    return next(
        (each for each in candidates if _is_truth(each) and _folder(each) not in others), None
    )


def _is_truth(layer: Any) -> bool:
    # "Labels" is also napari's name for a new layer, and a "mask" is as often the brain's.
    plainly = re.search("truth|gt|seg|consensus", layer.name.lower())
    return bool(plainly) and is_truth_name(layer.name) and not _was_made(layer)
