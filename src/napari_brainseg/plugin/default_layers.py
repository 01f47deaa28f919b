"""Which layers the user most likely means."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from napari.layers import Image, Labels

from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files import patients
from napari_brainseg.files.formats import files_in, is_dicom, is_image_path, is_picture
from napari_brainseg.files.name_words import names_no_truth, words_in, words_of_truth
from napari_brainseg.files.names import contrast_from_name, is_truth_name, stem
from napari_brainseg.layers.copying import digest_of_image
from napari_brainseg.layers.placement import coincide, placement_of
from napari_brainseg.layers.reading import grid_of, history_of, layer_paths, record_in

UNNAMED = "image"
# The metadata key that marks a layer as for display only, such as a preview.
AID = "aid"
# The metadata key of labels whose scan is not open: the digest of its lead image.
SCAN = "scan digest"
_RENAMED = "renamed"
_real_path = lru_cache(4096)(os.path.realpath)
_studies: WeakKeyDictionary[Any, tuple[str, str | None]] = WeakKeyDictionary()


def is_image(layer: Any) -> bool:
    return isinstance(layer, Image) and layer.metadata.get(AID) != "preview"


def is_scan(layer: Any) -> bool:
    """Whether a layer is an image that was neither made here nor named as a mask."""
    made = AID in layer.metadata or history_of(layer)
    return is_image(layer) and not (made or is_truth_name(plain_name(layer)))


def has_voxels(layer: Any) -> bool:
    """A mask or truth often opens as an Image layer, so both kinds are offered."""
    return isinstance(layer, Labels) or is_image(layer)


def contrast_of(layer: Any) -> str | None:
    """By its name, unless that still ends in the contrast that its header or sidecar gave."""
    read = record_in(layer.metadata).get("contrast")
    name = plain_name(layer)
    return read if name.endswith(f" {read}") else contrast_from_name(name) or read


def map_name(layer: Any, usual: Iterable[str]) -> str:
    """A map's name in a table: a `usual` word of its layer's name, or else all of that name."""
    words = re.findall("[a-z0-9]+", plain_name(layer).lower())
    name = next((word for word in usual if word in words), "_".join(words))
    return name if name[:1].isalpha() and name != UNNAMED else f"map_{name}".rstrip("_")


def as_channels(layers: Iterable[Any]) -> dict[str, Any]:
    """Sources in the given order. A lone image also states its contrast, if it has one."""
    chosen = [layer for layer in layers if layer is not None]
    if len(chosen) == 1 and chosen[0].ndim <= 3:
        return {contrast_of(chosen[0]) or UNNAMED: chosen[0]}
    return {f"{UNNAMED} {number}": layer for number, layer in enumerate(chosen, 1)}


def _was_made(layer: Any) -> bool:
    return bool(history_of(layer))


def _inputs_among(layers: Iterable[Any]) -> list[Any]:
    """From the top of the list down."""
    return [layer for layer in layers if has_voxels(layer) and AID not in layer.metadata][::-1]


def guess_contrasts(layers: Iterable[Any], held: Mapping[Any, str] | None = None) -> dict[str, Any]:
    """The topmost patient's layers by contrast, or else the topmost image as `UNNAMED`.

    A layer whose name no longer states a contrast keeps the one that it `held`.
    """
    images = [layer for layer in _inputs_among(layers) if is_image(layer)]
    scans = [layer for layer in images if not is_truth_name(plain_name(layer))] or images
    scans = [layer for layer in scans if not _was_made(layer)] or scans
    if not scans:
        return {}
    patient = _same_patient(scans, held or {})
    named = {each.contrast: each.source for each in patient[::-1] if each.contrast}
    return named or {UNNAMED: patient[0].source}


def joins_scan(image: Any, scan: Sequence[Any]) -> bool:
    """Whether an image is another contrast, copy or map of the patient and visit of a scan."""
    if (image.ndim == 2) != (scan[0].ndim == 2):
        return False
    placed = [_placed(layer) for layer in (image, *scan)]
    if len({place for place, _ in placed} - {None}) > 1:
        return False
    for group in patients.group([named for _, named in placed]):
        members = [each.source for each in (*group.images, *(each for each, _ in group.spare))]
        if image in members:
            return scan[0] in members and not group.repeated
    return False


def is_named_after(child: Any, parent: Any) -> bool:
    """As "flair tumour" is after "flair", and "flair [1] tumour" is not."""
    return bool(re.match(rf"{re.escape(parent.name)} (?!\[\d+\])", child.name))


def _same_patient(scans: Sequence[Any], held: Mapping[Any, str]) -> list[patients.NamedImage[Any]]:
    """The scans that belong with the first, by the rule that finds a cohort's cases."""
    alike = [layer for layer in scans if (layer.ndim == 2) == (scans[0].ndim == 2)]
    placed = [_placed(layer, held.get(layer)) for layer in alike]
    # A layer with no file may be anyone's, and only its name can tell.
    home = next((place for place, _ in placed if place), None)
    images = [image for place, image in placed if place in (home, None)]
    for group in patients.group(images):
        if images[0] in (*group.images, *(image for image, _ in group.spare)):
            twins = [each for each in images if each.contrast and _is_twin(each, group)]
            return twins or group.images
    return images[:1]


def _is_twin(image: patients.NamedImage[Any], group: patients.ImageGroup[Any]) -> bool:
    """Whether an image is in the group, or is one of them opened again."""
    return any((image.name, image.contrast) == (x.name, x.contrast) for x in group.images)


def _placed(layer: Any, held: str | None = None) -> tuple[Hashable, patients.NamedImage[Any]]:
    """Where a layer's patient is kept, and how the layer is named there."""
    path, name, contrast = opened_from(layer), plain_name(layer), contrast_of(layer)
    if not contrast and held in CONTRASTS:
        name, contrast = "", held
    folder = _folder(layer)
    files = layer_paths(layer)
    if path and files and (study := _study_of(layer, files[0])) is not None:
        # The series of a study lie in one folder or in neighbouring ones, under any names.
        near = folder if _is_study(layer) else Path(files[0]).parent.parent
        return (study, near), patients.NamedImage(layer, "", contrast)
    if path and folder and (stated := _contrast_of_folder(folder)):
        name = patients.name_within(folder, name, alone=len(_images_in(folder)) == 1)
        folder, contrast = folder.parent, contrast or stated
    elif folder and (plain := patients.without_visit(folder, name)) != name:
        name, contrast = plain, contrast_from_name(plain)
    elif contrast and not contrast_from_name(name):
        name = re.sub(r"_\d{4}$", "", name)  # nnU-Net numbers a case's channels.
    return folder, patients.NamedImage(layer, name, contrast, bool(path and is_picture(path)))


def _study_of(layer: Any, file: str) -> str | None:
    """None unless the file is DICOM. It is read once, since every change of layers asks again."""
    if (known := _studies.get(layer)) is None or known[0] != file:
        known = _studies[layer] = file, patients.study_uid(Path(file)) if is_dicom(file) else None
    return known[1]


def _contrast_of_folder(folder: Path) -> str | None:
    if not contrast_from_name(folder.name):
        return None
    siblings = [*folder.parent.glob("[Tt][0-9]*"), folder]
    return patients.contrast_folders({each: _images_in(each) for each in siblings}).get(folder)


def _images_in(folder: Path) -> list[str]:
    files = filter(is_image_path, files_in(folder, nested=False))
    return [stem(file) for file in files if not is_truth_name(file.name)]


def opened_from(layer: Any) -> Path | None:
    path = record_in(layer.metadata).get("opened") or layer.source.path
    return Path(path) if path else None


def files_of(layer: Any) -> list[str]:
    """The files that a layer was read from, or its name if there are none."""
    return sorted(layer_paths(layer) or [str(layer.source.path or layer.name)])


def _is_study(layer: Any) -> bool:
    return bool(layer.metadata.get("one of several"))


def _folder(layer: Any) -> Path | None:
    path = opened_from(layer)
    return path if path is None or _is_study(layer) else path.parent


def plain_name(layer: Any) -> str:
    """Without the number that napari gives a repeated name, or the visit that `rename` added."""
    given, before = layer.metadata.get(_RENAMED, (None, ""))
    return before if layer.name == given else re.sub(r" \[\d+\]$", "", layer.name)


def rename(layer: Any, name: str) -> None:
    """Give a layer a fuller name, whose new words say nothing of its contrast or role."""
    before = plain_name(layer)
    layer.metadata[_RENAMED] = name, before
    layer.name = name
    layer.metadata[_RENAMED] = layer.name, before


def named_image(layer: Any) -> patients.NamedImage[Any]:
    """A layer as the rules for a cohort's files see it."""
    return _placed(layer)[1]


def guess_image(layers: Iterable[Any], labels: Any = None) -> Any:
    """The image that `labels` are named after, or else the topmost patient's lead contrast."""
    layers = [each for each in layers if is_image(each) and (labels is None or _fits(labels, each))]
    parents = [] if labels is None else [each for each in layers if is_named_after(labels, each)]
    found = guess_contrasts(layers)
    if labels is not None and labels.metadata.get("kind") == "tissue" and "t1" in found:
        return found["t1"]  # Their volumes are measured on the contrast that shows them.
    lead = next((found[role] for role in (*CONTRASTS, UNNAMED) if role in found), None)
    return max(parents, key=lambda layer: len(layer.name), default=lead)


def lies_beside(first: Any, second: Any) -> bool:
    """Whether two layers were opened from one folder."""
    return _folder(first) is not None and _folder(first) == _folder(second)


def is_of_another_scan(labels: Any, image: Any) -> bool:
    """Whether labels plainly belong to another scan than an image, even one that they fit."""
    if digest := labels.metadata.get(SCAN):
        return bool(digest_of_image(image.data) != digest)
    if (folder := _folder(labels)) is None:
        made_from, files = ({*map(_real_path, layer_paths(each))} for each in (labels, image))
        return bool(made_from and files and made_from.isdisjoint(files))
    # A mask may lie anywhere, so its name and folder count only if its own scan is beside it.
    words, (place, named) = words_of_truth(plain_name(labels)), _placed(image)
    next_door = isinstance(place, Path) and place != folder and place.parent == folder.parent
    if not (named.contrast and (next_door or patients.numbered_apart(words, named.words))):
        return False
    beside = (x for x in _images_in(folder) if x != plain_name(labels) and contrast_from_name(x))
    return any(not patients.apart(words, words_in(name)) for name in beside)


def guess_scan(layers: Iterable[Any], labels: Any) -> dict[str, Any]:
    """The contrasts of the patient whom `labels` most likely belong to, the lead first."""
    images = [each for each in layers if is_image(each)]
    near = [x for x in images if AID not in x.metadata and not is_of_another_scan(labels, x)]
    near = [each for each in near if lies_beside(labels, each)] or near
    words = words_of_truth(plain_name(labels))
    near = [each for each in near if not patients.apart(words, _placed(each)[1].words)] or near
    place = placement_of(grid_of(labels))
    near = [each for each in near if coincide(placement_of(grid_of(each)), place)] or near
    near.sort(key=lambda each: each.visible)  # Of patients who fit alike, the one in view.
    # A cropped mask has the shape of no image.
    lead = guess_image(near, labels) or guess_image(near)
    return {} if lead is None else scan_led_by(lead, images)


def scan_led_by(lead: Any, layers: Iterable[Any]) -> dict[str, Any]:
    """An image and the same patient's other contrasts."""
    found = guess_contrasts([*(each for each in layers if each is not lead), lead])
    if lead not in found.values():
        return as_channels([lead])
    return {role: found[role] for role in (*CONTRASTS, UNNAMED) if role in found}


def _fits(labels: Any, image: Any) -> bool:
    """Whether the labels have the shape of the image or of one of its slices, in any order."""
    ours, theirs = (
        Counter(size for size in each.data.shape[: each.ndim] if size > 1)
        for each in (labels, image)
    )
    return ours <= theirs


def guess_labels(layers: Iterable[Any]) -> Any:
    """The topmost labels to be judged, or None. A truth is the last resort."""
    candidates = _inputs_among(layers)
    labels = [layer for layer in candidates if isinstance(layer, Labels)]
    made = [layer for layer in labels if _was_made(layer)]
    masks = [layer for layer in candidates if is_truth_name(plain_name(layer))]
    return min(made or labels or masks, key=_truth_rank, default=None)


def guess_truth(layers: Iterable[Any]) -> Any:
    """Among one visit's layers, that most plainly named as a truth."""
    return max(filter(_truth_rank, _inputs_among(layers)), key=_truth_rank, default=None)


def _truth_rank(layer: Any) -> int:
    """2 for a name that only a truth has, 1 for one that a truth often has, and otherwise 0."""
    name = " ".join(re.findall(r"[^\W_]+", plain_name(layer))).lower()
    if _was_made(layer) or not (isinstance(layer, Labels) or is_truth_name(plain_name(layer))):
        return 0
    if re.search(r"truth|consensus|\b(gt|reference|manual)\b", name):
        return 2
    # "Labels" is also napari's name for a new layer, and a bare "mask" is as often the brain's.
    vague = name == "mask" or names_no_truth(name)
    telling = "seg" in name or "mask" in name or opened_from(layer)
    return int(is_truth_name(plain_name(layer)) and bool(telling) and not vague)
