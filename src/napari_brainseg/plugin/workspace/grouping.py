"""Which visit a layer belongs to, if napari, a script or another plugin added it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari.layers import Labels

from napari_brainseg.core.errors import InputError
from napari_brainseg.files import patients
from napari_brainseg.files.formats import is_dicom
from napari_brainseg.files.name_words import is_visit_folder, subject_and_visit
from napari_brainseg.files.names import contrast_from_name, is_truth_name
from napari_brainseg.layers.placement import coincide, placement_of
from napari_brainseg.layers.reading import grid_of, layer_paths
from napari_brainseg.plugin import default_layers
from napari_brainseg.plugin.default_layers import (
    AID,
    SCAN,
    contrast_of,
    is_scan,
    opened_from,
    plain_name,
)
from napari_brainseg.plugin.workspace.visit import Visit


def is_mask(layer: Any) -> bool:
    masks = isinstance(layer, Labels) or (
        default_layers.is_image(layer) and is_truth_name(plain_name(layer))
    )
    return masks and AID not in layer.metadata


def visit_for(layer: Any, visits: Sequence[Visit]) -> Visit | None:
    """The visit that a new layer joins, or None if it starts one. The likeliest comes first."""
    if not opened_from(layer) and (files := {*layer_paths(layer)}):
        for visit in visits:
            if any(files.intersection(layer_paths(each)) for each in visit.images.values()):
                return visit
    if is_scan(layer):
        return next((visit for visit in visits if _is_contrast_of(layer, visit)), None)
    if is_mask(layer):
        # Masks with no scan stay together, as when one is scored against another.
        bare = (each for each in visits[:1] if all(map(is_mask, each.images.values())))
        return visit_under(layer, visits) or next(bare, None)
    return None if layer_paths(layer) else next(iter(visits), None)


def visit_under(mask: Any, visits: Sequence[Visit]) -> Visit | None:
    """The visit whose scan a mask was most likely drawn on."""
    unclaimed = not (opened_from(mask) or layer_paths(mask) or SCAN in mask.metadata)
    if unclaimed and visits and visits[0].lead and _lie_alike(mask, visits[0].lead):
        return visits[0]
    layers = [layer for visit in reversed(visits) for layer in visit.layers if layer != mask]
    lead = next(iter(default_layers.guess_scan(layers, mask).values()), None)
    return next((visit for visit in visits if lead in visit.layers), None)


def _lie_alike(first: Any, second: Any) -> bool:
    return coincide(placement_of(grid_of(first)), placement_of(grid_of(second)))


def _is_contrast_of(layer: Any, visit: Visit) -> bool:
    """Whether an image is a further contrast or map of a visit, or was computed from one."""
    if (lead := visit.lead) is None:
        return False
    if opened_from(layer) or layer_paths(layer):
        if not (opened_from(lead) or layer_paths(lead)):
            return False
    elif any(default_layers.is_named_after(layer, each) for each in visit.layers) or (
        not contrast_of(layer) and _lie_alike(layer, lead)
    ):
        return True
    return default_layers.joins_scan(layer, list(visit.images.values()))


def names_of(visit: Visit) -> tuple[str, str]:
    """The patient's name and the visit's, from the names of its layers and their folders."""
    layers = list(visit.images.values()) or visit.layers[:1]
    placed = [default_layers.named_image(layer) for layer in layers]
    own = patients.ImageGroup(placed).name
    folder = _folder_of(layers[0])
    if folder is None:
        return subject_and_visit(own or plain_name(layers[0]))
    patient, name = subject_and_visit(own)
    if not patient:
        patient, of_folder = subject_and_visit(folder.name)
        if is_visit_folder(folder.name) or not patient:
            patient, of_folder = folder.parent.name, folder.name
        name = name or of_folder
    elif is_visit_folder(folder.name):
        name = name or folder.name
    return patient, name


def _folder_of(layer: Any) -> Path | None:
    """The folder that is named after a layer's patient or visit, if any is."""
    files = layer_paths(layer)
    if (path := opened_from(layer) or (Path(files[0]) if files else None)) is None:
        return None
    folder = path if path.is_dir() else path.parent
    of_series = files and is_dicom(files[0]) and not layer.metadata.get("one of several")
    technical = folder.name.casefold() in ("anat", "dicom") or (
        contrast_from_name(folder.name) and (of_series or not is_visit_folder(folder.name))
    )
    return folder.parent if technical else folder


def in_order(visits: Sequence[Visit]) -> list[Visit]:
    """One patient's visits by their dates and names, or as they are if those do not tell."""
    from napari_brainseg.api.visits.order import order_of, stated_dates

    files = [
        list(each.case.images) if each.case else [*map(Path, layer_paths(each.lead))]
        for each in visits
        if each.case or each.lead
    ]
    if len(files) == len(visits) > 1:
        with suppress(InputError, OSError):
            stated = stated_dates([each.date for each in visits], len(visits))
            order = order_of([each.name for each in visits], files, stated=stated)
            return [visits[at] for at in order.places]
    return list(visits)


def shared_name(visits: Sequence[Visit]) -> str:
    """A name for the patient of some visits: that of the folder which holds them all."""
    files = [path for visit in visits if visit.lead for path in layer_paths(visit.lead)[:1]]
    with suppress(ValueError):  # There are none, or they lie on different drives.
        return Path(os.path.commonpath(files)).name or visits[0].patient
    return visits[0].patient
