"""The JSON file that BIDS and dcm2niix put beside an image."""

import json
import math
from collections.abc import Iterator
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

from napari_brainseg.core.errors import InputError
from napari_brainseg.files.acquisition import Acquisition, terms_in
from napari_brainseg.files.names import names_an_agent, stem

_MS = 1000
_MOST_ENTITIES = 8
# No echo lasts a second, so a larger figure was written in ms, against the specification.
_LONGEST_ECHO_SECONDS = 1


def sidecars_of(path: str | PathLike[str]) -> list[Path]:
    """The sidecars that apply to an image. In BIDS, later ones override those inherited."""
    path = Path(path).absolute()
    own = path.with_name(f"{stem(path)}.json")
    return [file for file in dict.fromkeys([*_inherited(path), own]) if file.is_file()]


def _inherited(path: Path) -> Iterator[Path]:
    """Names are tried and folders are not listed, since a data set's root can be huge."""
    *entities, suffix = stem(path).split("_")
    folders = list(path.parents[:4])
    if not entities or entities[0] not in [folder.name for folder in folders[:3]]:
        return
    depth = [folder.name for folder in folders].index(entities[0])
    for folder in folders[depth + 1 :: -1]:
        for count in range(len(entities) + 1):
            for kept in combinations(entities[:_MOST_ENTITIES], count):
                yield folder / f"{'_'.join([*kept, suffix])}.json"


def _fields(file: Path) -> dict[str, Any]:
    try:
        fields = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"{file} describes the image beside it, but cannot be read as JSON. "
            "Repair or remove it."
        ) from error
    return fields if isinstance(fields, dict) else {}


def fields_of(path: str | PathLike[str]) -> dict[str, Any]:
    """Every field of an image's sidecars."""
    return {key: value for file in sidecars_of(path) for key, value in _fields(file).items()}


def acquisition_of(path: str | PathLike[str]) -> Acquisition:
    """What an image's sidecars say, which is nothing if it has none."""
    fields = fields_of(path)

    def text(key: str) -> str:
        value = fields.get(key) or ""
        return "\\".join(map(str, value)) if isinstance(value, list) else str(value)

    def number(key: str) -> float:
        value = fields.get(key)
        return float(value) if isinstance(value, int | float) and math.isfinite(value) else 0.0

    unit = _MS if number("EchoTime") < _LONGEST_ECHO_SECONDS else 1
    phase = "PHASE" * ("part-phase" in stem(path).split("_"))
    angio = "ANGIO" * (text("AngioFlag") == "Y")
    # dcm2niix has joined several values with an underscore.
    sequence = (text(key).replace("_", "\\") for key in ("ScanningSequence", "SequenceVariant"))
    agents = (text(key) for key in ("ContrastBolusIngredient", "ContrastBolusAgent"))
    return Acquisition(
        modality=text("Modality").upper().replace("MRI", "MR").replace("PET", "PT"),
        description=text("SeriesDescription") or text("ProtocolName"),
        image_type=terms_in(text("ImageType"), phase, angio),
        sequence=terms_in(*sequence),
        repetition=unit * (number("RepetitionTime") or number("RepetitionTimeExcitation")),
        echo=unit * number("EchoTime"),
        inversion=unit * number("InversionTime"),
        flip=number("FlipAngle"),
        agent=any(map(names_an_agent, agents)),
    )
