"""Labels from elsewhere, put into the numbering of our own results."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.label_names import BACKGROUND, CAVITY
from napari_brainseg.core.evaluate.overlap import select, values_in
from napari_brainseg.core.evaluate.regions import (
    CAVITY_NAME,
    CAVITY_VALUE,
    TUMOUR_PARTS,
    kind_spoken_of,
    numbering_in,
)
from napari_brainseg.core.head import Kind
from napari_brainseg.measures.labelling import Labelling

_CAVITY = {CAVITY: (CAVITY_VALUE, CAVITY_NAME)}
_TUMOUR = dict(zip(("necrotic", "oedema", "enhancing"), TUMOUR_PARTS.items(), strict=True))
_OURS: dict[Kind, dict[str, tuple[int, str]]] = {
    "tumour": _TUMOUR | _CAVITY,
    "lesions": {"lesions": (1, "lesion")} | _CAVITY,
    "tissue": {"csf": (1, "CSF"), "grey": (2, "grey matter"), "white": (3, "white matter")},
    "mask": {"brain": (1, "brain")},
}


def kind_of(labelling: Labelling) -> Kind | None:
    """What labels say they are, if anything. Names that fit no kind are those of structures."""
    names = labelling.stated or numbering_in(labelling.names, "tissue")
    named = {*names.values()} - {BACKGROUND}
    if labelling.kind or not named or all(map(str.isdigit, named)):
        return labelling.kind
    return kind_spoken_of(labelling.stated or labelling.names) or "taught"


def renumbered(
    labelling: Labelling, kind: Kind | None, images: Mapping[str, NDArray[Any]]
) -> Labelling:
    """The labels read as `kind`, with the values and names that our own labels of it have.

    An assumed numbering is checked against the `images`, which lie on the labels' grid.
    """
    if kind := kind or kind_of(labelling):
        return _renumbered(labelling, kind, images)
    try:
        return _renumbered(labelling, "tumour", images)
    except InputError as error:
        raise InputError(
            f"{error} If they are no tumour's, give kind= (--kind): lesions, tissue or clusters."
        ) from error


def _renumbered(labelling: Labelling, kind: Kind, images: Mapping[str, NDArray[Any]]) -> Labelling:
    values = values_in(labelling.labels)
    if kind in ("tumour", "lesions"):
        meanings = labelling.as_lesions(kind, images)[1]
        meanings |= {v: part for v, part in labelling.known(kind).items() if part == CAVITY}
    else:
        meanings = labelling.checked(kind, images)
    meanings = {value: part for value, part in meanings.items() if part != BACKGROUND}
    if kind not in _OURS:
        return Labelling(
            labelling.labels * select(labelling.labels, list(meanings)),
            labelling.grid,
            kind,
            meanings,
        )

    usual = all(_OURS[kind].get(part, (value,))[0] == value for value, part in meanings.items())
    if usual and labelling.kind == kind and labelling.names and not labelling.stated:
        return labelling  # It keeps the names of any labels that the user has added.
    parts = list(dict.fromkeys(meanings.values()))
    # Beside an undivided "tumour", a part that nobody drew is unknown, and not empty.
    complete = "tumour" not in parts
    ours = {
        part: own
        for part, own in _OURS[kind].items()
        if part in parts or (complete and part != CAVITY)
    }
    for part in (part for part in parts if part not in ours):
        taken = {2, 3, CAVITY_VALUE, *(value for value, _ in ours.values())}
        ours[part] = next(value for value in count(1) if value not in taken), part
    labels = np.zeros(labelling.labels.shape, np.uint8)
    for part, (own, _) in ours.items():
        labels[select(labelling.labels, [v for v in values if meanings.get(v) == part])] = own
    return Labelling(labels, labelling.grid, kind, dict(sorted(ours.values())))
