"""Quantitative maps, such as ADC, put on a scan's grid."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from napari_brainseg.api.scan import Scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.loading import ImageData
from napari_brainseg.files.scans.assembling import read_only
from napari_brainseg.files.scans.sources import choices_in, is_path


def check_map_name(name: Any) -> str:
    """A map's name in lower case, as it will stand in the tables' columns."""
    word = str(name).strip().lower()
    if not re.fullmatch("[a-z][a-z0-9_]*", word) or word in (*CONTRASTS, "image"):
        raise InputError(
            f"A map cannot be called {name!r}. Give it a name such as adc or cbv, of letters, "
            "digits and _, that is no contrast's."
        )
    return word


def names_map(text: str, name: str) -> bool:
    """Whether a file's or series' name holds a map's name as whole words."""
    return f"_{name}_" in "_".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def holds_map(study: Any, name: str) -> bool:
    """Whether a DICOM study has a series that is named after a map."""
    return any(names_map(each.title, name) for each in choices_in(study))


def with_maps(scan: Scan, maps: Mapping[str, Any], spacing: Sequence[float] | None = None) -> Scan:
    """The scan with these maps as well, each registered to its first image."""
    from napari_brainseg.files.scans.aligning import aligned_map

    if not isinstance(maps, Mapping):
        raise InputError('Give each map with its name, as in maps={"adc": "adc.nii.gz"}.')
    if len(set(map(check_map_name, maps))) < len(maps):
        raise InputError("Two maps have the same name. Give each map once.")
    lead, image = next(iter(scan.images.items()))
    for name, source in zip(map(check_map_name, maps), maps.values(), strict=True):
        stored = _loaded(source, name)
        grid = (
            stored.grid
            if spacing is None or stored.grid.sized
            else stored.grid.with_spacing(spacing)
        )
        placed, notes = aligned_map((lead, name), (image, stored.images[0]), (scan.grid, grid))
        scan = replace(
            scan,
            maps={**scan.maps, name: read_only(placed)},
            notes=tuple(dict.fromkeys([*scan.notes, *stored.notes, *notes])),
            paths=(*scan.paths, *stored.paths),
        )
    return scan


def with_maps_of(scan: Scan, other: Scan) -> Scan:
    """The scan with the maps of another scan of the same head."""
    held = {name: Scan({name: image}, other.grid) for name, image in other.maps.items()}
    return with_maps(scan, held) if held else scan


def _loaded(source: Any, name: str) -> ImageData:
    choices, shown = choices_in(source), source if is_path(source) else f"The {name} map"
    if len(choices) > 1:
        choices = [each for each in choices if names_map(each.title, name)]
    if not choices:
        raise InputError(f"No series in {shown} is called {name}. Give the map's own folder.")
    if len(choices) > 1 or len((stored := choices[0].load()).images) > 1:
        raise InputError(f"{shown} holds several images for the {name} map. Give just one.")
    if stored.legend:
        raise InputError(f"{shown} holds labels, not a map. Give the {name} image.")
    return stored
