"""Cases in an nnU-Net or Medical Segmentation Decathlon data set, by its ``dataset.json``.

Its label names or nested regions give the truth's numbering, unless the user states one. Voxels
labelled ``ignore`` are not scored, and a name that is no part of what the pipeline finds fails the
scoring.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_brainseg.cohort.cases import UNNAMED, Case, LeftOut
from napari_brainseg.cohort.layouts.listing import Folder
from napari_brainseg.cohort.layouts.sheet import read_text_file
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.formats import ending_of
from napari_brainseg.files.names import contrast_from_name, stem

DESCRIPTION = "dataset.json"

_IMAGES = {"imagesTr": "labelsTr", "imagesTs": "labelsTs"}
_CHANNEL = re.compile(r"(.+)_(\d{4})")
# The key of a file that holds all the channels, as the Decathlon's do.
_ALL = -1

Files = dict[int, Path]


def is_nnunet(folder: Folder) -> bool:
    """Whether the folder is such a data set, or one's ``imagesTr`` or ``imagesTs``."""
    if folder.path.name in _IMAGES:
        # If a truth has the same number, it is a case's and no channel's.
        labels = folder.path.with_name(_IMAGES[folder.path.name])
        firsts = (file for file in folder.scans if stem(file).endswith("_0000"))
        numbered = any(not (labels / file.name).exists() for file in firsts)
        return numbered or _describes(folder.path.parent / DESCRIPTION, images=True)
    images = any(each.path.name in _IMAGES for each in folder.folders)
    return _describes(folder.path / DESCRIPTION, images=images)


def _describes(file: Path, *, images: bool) -> bool:
    """Other programs use the same file name."""
    if not file.is_file():
        return False
    return images or bool(re.search(r'"(channel_names|tensorImageSize)"', read_text_file(file)))


def cases_in_nnunet(folder: Folder, left_out: list[LeftOut]) -> list[tuple[Case, list[Path]]]:
    """Each case with its truth, if it has one."""
    root = folder.path.parent if folder.path.name in _IMAGES else folder.path
    file = root / DESCRIPTION
    if not file.is_file():
        raise InputError(
            f"{folder.path} holds numbered channels, and {file} is missing, which names them. "
            "Restore it, or list the cases in a sheet."
        )
    try:
        description = json.loads(read_text_file(file))
        channels = description.get("channel_names") or description["modality"]
        channels = {int(number): str(name) for number, name in channels.items()}
        names = _label_names(description.get("labels", {}))
        listed = list(_listed(description, root, folder))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} is not as nnU-Net or the Decathlon specify it ({error!r}). It needs "
            "'channel_names' or 'modality', and 'labels'. Repair it, or list the cases in a sheet."
        ) from error

    roles: dict[str, int] = {}
    for number, name in sorted(channels.items()):
        if contrast := contrast_from_name(name):
            roles.setdefault(contrast, number)
    roles = roles or {UNNAMED: min(channels, default=0)}
    for number in channels.keys() - roles.values():
        why = "it is not a FLAIR, T2, T1 or PD, or repeats one"
        left_out.append(LeftOut(f"{file}: channel {number}, {channels[number]}", why))

    cases = []
    for name, files, truth in listed:
        case = Case(name, {}, subject=name, truth_names=names if truth else {})
        if _ALL in files and len(channels) > 1:
            volumes = {role: number + 1 for role, number in roles.items()}
            case = replace(case, scans={UNNAMED: files[_ALL]}, volumes=volumes)
        else:
            own = {role: files.get(number, files.get(_ALL)) for role, number in roles.items()}
            case = replace(case, scans={role: path for role, path in own.items() if path})
        if set(map(str.upper, channels.values())) == {"CT"}:
            case = replace(case, problem=f"By {file}, this is a CT. Give MRI scans.")
        if case.scans:
            cases.append((case, [truth] if truth else []))
    used = {path for _, files, truth in listed for path in (*files.values(), truth)}
    unused = (file for each in folder.walk() for file in each.scans + each.truths)
    left_out += [LeftOut(str(f), "no case of the data set has it") for f in unused if f not in used]
    return cases


def _listed(
    description: Mapping[str, Any], root: Path, folder: Folder
) -> Iterator[tuple[str, Files, Path | None]]:
    """Each case's name, its files by channel, and its truth."""
    if isinstance(stated := description.get("dataset"), dict):
        for name, case in stated.items():
            label = case.get("label")
            yield name, dict(enumerate(root / f for f in case["images"])), label and root / label
        return
    # The Decathlon lists its files. The first nnU-Net did too, but without the channel's number.
    entries = [*description.get("training", ()), *description.get("test", ())]
    entries = [each if isinstance(each, dict) else {"image": each} for each in entries]
    whole = {root / each["image"]: each.get("label") for each in entries}
    places = {root / name for name in _IMAGES} | {image.parent for image in whole}
    for each in folder.walk():
        if each.path not in places:
            continue
        found: dict[str, Files] = defaultdict(dict)
        for file in each.scans + each.truths:
            numbered = None if file in whole else _CHANNEL.fullmatch(stem(file))
            name, channel = (numbered[1], int(numbered[2])) if numbered else (stem(file), _ALL)
            found[name][channel] = file
        for name, files in found.items():
            plain = name + ending_of(next(iter(files.values())))
            usual = Path(_IMAGES.get(each.path.name, "labelsTr"), plain)
            truth = root / (whole.get(each.path / plain) or usual)
            yield name, files, truth if truth.exists() else None


def _label_names(labels: Mapping[str, Any]) -> dict[int, str]:
    """Each value's name. The Decathlon maps values to names, and nnU-Net names to values."""
    if all(key.isdigit() and isinstance(name, str) for key, name in labels.items()):
        return {int(value): name for value, name in labels.items() if int(value)}
    regions = {
        name: [int(value) for value in (values if isinstance(values, list) else [values])]
        for name, values in labels.items()
    }
    # Regions may nest. A value then takes the name of the smallest that holds it.
    names: dict[int, str] = {}
    for name, values in sorted(regions.items(), key=lambda item: len(item[1])):
        own = [value for value in values if value and value not in names]
        names |= dict.fromkeys(own, name if len(own) == len(values) else f"rest of {name}")
    return names
