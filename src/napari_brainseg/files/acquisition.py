"""How an image was acquired, by its DICOM header or JSON sidecar, and the contrast that follows."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.names import (
    SPELLING,
    contrast_from_name,
    is_truth_name,
    names_an_agent,
    names_another_kind,
    says_no_agent,
    stem,
)

# Times in ms and angles in degrees, set by hand from common clinical protocols. Fluid is nulled
# near TI 2,000 at 1.5 T, and T1-weighted inversions stay under 1,300.
_T1_INVERSIONS = (400, 1300)
_LONG_ECHO, _SHORT_ECHO, _GRADIENT_ECHO, _T2_STAR_ECHO, _3D_FLAIR_ECHO = 70, 35, 9, 14, 200
_LONG_REPETITION, _SHORT_REPETITION, _SPOILED_REPETITION, _FLAIR_REPETITION = 1800, 900, 35, 6000
_STEEP_FLIP = 40
_MODALITIES = {"CT": "a CT", "PT": "a PET", "NM": "a nuclear scan", "US": "an ultrasound"}
_X_RAYS = ("CR", "DX", "MG", "RF", "XA")
_MAY_BE_MRI = ("MR", "OT", "SEG", "SC", "")
_IMAGE_TYPES = {
    "a phase image": r"P|PHASE.*",
    "a diffusion image": r"E?ADC|DIFFUSION|TRACEW|FA",
    "a projection": r"MIP\w*|PROJECTION.*",
    "a subtraction": r"SUB\w*",
    "an angiogram": r"ANGIO\w*|TOF|FLOW_ENCODED",
}
_WEIGHTINGS = {"T1": "t1", "T2": "t2", "FLUID_ATTENUATED": "flair", "PROTON_DENSITY": "pd"}
_MS = 1000  # BIDS sidecars give times in seconds.
_MOST_ENTITIES = 8  # Every subset of them is tried as a name: 256 per folder.
# No echo lasts a second, so a larger figure was written in ms, against the specification.
_LONGEST_ECHO_SECONDS = 1


class Contradiction(Doubt):
    """Clear evidence that an image is not its stated contrast. It is refused without `insist`."""

    __slots__ = ()


@dataclass(frozen=True, repr=False)
class Acquisition:
    """The header fields that determine an image's contrast. Times are in ms, and 0 where unknown.

    `sequence` and `image_type` hold DICOM's defined terms, such as ``SE``, ``IR`` and ``PHASE``.
    `description` is typed by hand, so it may name the patient and is never shown.
    """

    modality: str = ""
    description: str = ""
    image_type: frozenset[str] = frozenset()
    sequence: frozenset[str] = frozenset()
    repetition: float = 0
    echo: float = 0
    inversion: float = 0
    flip: float = 0
    weighting: str = ""
    agent: bool = False

    @property
    def other(self) -> str | None:
        """What the image is, if it is none of the contrasts."""
        if self.modality not in _MAY_BE_MRI:
            unlisted = "an X-ray" if self.modality in _X_RAYS else "a scan of another modality"
            return _MODALITIES.get(self.modality, unlisted)
        for kind, terms in _IMAGE_TYPES.items():
            if any(re.fullmatch(terms, term) for term in (*self.image_type, self.weighting)):
                return kind
        if "GR" in self.sequence and "SE" not in self.sequence and self.echo >= _T2_STAR_ECHO:
            return "a T2*-weighted gradient echo"
        return None

    @property
    def possible(self) -> tuple[str, ...]:
        """The contrasts that the timing allows, likeliest first. Empty if it does not tell."""
        if not self.repetition or not self.echo or "EP" in self.sequence:
            return ()
        return self._gradient_echo() if "GR" in self.sequence else self._spin_echo()

    def _gradient_echo(self) -> tuple[str, ...]:
        if self.echo >= _GRADIENT_ECHO:
            return ()
        if self.inversion >= _T1_INVERSIONS[0] or self.sequence & {"IR", "MP"}:
            return ("t1",)
        steep = self.flip >= _STEEP_FLIP
        if self.repetition < _SPOILED_REPETITION and "SP" in self.sequence:
            # A balanced sequence, with bright fluid, is sometimes called spoiled too.
            return ("t1", "t2") if steep else ("t1", "pd")
        return ("t1",) if steep and self.repetition >= _SPOILED_REPETITION else ()

    def _spin_echo(self) -> tuple[str, ...]:
        short, long = self.echo <= _SHORT_ECHO, self.echo >= _LONG_ECHO
        if self.inversion > _T1_INVERSIONS[1]:
            return ("flair",) if long else ()
        if self.inversion or "IR" in self.sequence:
            return ("t1",) if short and self.inversion >= _T1_INVERSIONS[0] else ()
        if self.repetition <= _SHORT_REPETITION:
            return ("t1",) if short else ()
        if self.repetition < _LONG_REPETITION:
            return ()
        # Some scanners and anonymisers drop the inversion, so its absence proves little.
        plain = "SE" in self.sequence and self.echo >= _GRADIENT_ECHO
        if long:
            quick = self.repetition < _FLAIR_REPETITION and self.echo < _3D_FLAIR_ECHO
            return ("t2",) if plain and quick else ("t2", "flair")
        return () if not short else ("pd",) if plain else ("pd", "t1")

    def contrast(self, name: str = "", *, name_first: bool = False) -> str | None:
        """The contrast by the timing, and then by the description and a file's or folder's name."""
        texts = [name, self.description] if name_first else [self.description, name]
        words = next(filter(None, map(contrast_from_name, texts)), None)
        source = next((text for text in texts if contrast_from_name(text)), self.description)
        if self.other or is_truth_name(source):
            return None
        if words is None and any(map(names_another_kind, texts)):
            return None
        contrast = words or _WEIGHTINGS.get(self.weighting)
        if self.possible and not self.allows(contrast):
            contrast = self.possible[0]
        if contrast != "t1" or any(map(says_no_agent, texts)):
            return contrast
        enhanced = self.agent or contrast_from_name(f"t1 {self.description}") == "t1ce"
        return "t1ce" if enhanced else "t1"

    def allows(self, contrast: str | None) -> bool:
        """Whether the timing could give a contrast. It cannot show an agent."""
        return not self.possible or ("t1" if contrast == "t1ce" else contrast) in self.possible

    def against(self, title: str, stated: str | None = None) -> tuple[Contradiction, ...]:
        """Why the image cannot be the `stated` contrast, or any."""
        if self.other:
            return (
                Contradiction(
                    f"By its header, {title} is {self.other}, not a FLAIR, T2, T1 or PD."
                ),
            )
        if stated is None or self.allows(stated):
            return ()
        times = {"TR": self.repetition, "TE": self.echo, "TI": self.inversion}
        timing = ", ".join(f"{name} {time:g} ms" for name, time in times.items() if time)
        return (
            Contradiction(
                f"The timing of {title} ({timing}) is that of a {SPELLING[self.possible[0]]}, "
                f"but it was given as the {SPELLING[stated]}."
            ),
        )


def terms_in(*texts: str) -> frozenset[str]:
    """The defined terms in multi-valued elements."""
    return frozenset(term.strip().upper() for text in texts for term in text.split("\\"))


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


def acquisition_from_sidecars(path: str | PathLike[str]) -> Acquisition:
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
