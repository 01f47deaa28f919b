"""What the values of a label file mean: their names, colours and standard codes."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.evaluate.label_names import part_named
from napari_brainseg.core.evaluate.regions import KINDS, TUMOUR_PARTS, kind_named, parts_named
from napari_brainseg.core.head import Kind
from napari_brainseg.render.colours import label_colours

PROGRAM = "napari-brainseg"
# The SNOMED CT codes by which DICOM and 3D Slicer say what a segment is (PS3.16 CID 7150).
Concept = tuple[str, str]  # code and meaning

BRAIN: Concept = ("12738006", "Brain")
_TISSUE = ("85756007", "Tissue")
_ABNORMAL = ("49755003", "Morphologically Abnormal Structure")
_ANATOMY = ("91723000", "Anatomical Structure")
_CODES = {
    "necrotic": (_ABNORMAL, ("6574001", "Necrosis")),
    "oedema": (_ABNORMAL, ("79654002", "Edema")),
    "enhancing": (_ABNORMAL, ("108369006", "Neoplasm")),
    "tumour": (_ABNORMAL, ("108369006", "Neoplasm")),
    "cavity": (_ABNORMAL, ("2483006", "Cavity")),
    "lesions": (_ABNORMAL, ("52988006", "Lesion")),
    "csf": (_ANATOMY, ("65216001", "Cerebrospinal fluid")),
    "grey": (_ANATOMY, ("389081007", "Gray matter")),
    "white": (_ANATOMY, ("389080008", "White matter")),
    "brain": (_ANATOMY, BRAIN),
}


@dataclass(frozen=True)
class Legend:
    """The kind of some labels, and each value's name and ``#rrggbb`` colour, as far as known.

    `doubts` are the reasons to check them that were given when they were made.
    """

    kind: Kind | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, str] = field(default_factory=dict)
    doubts: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of(
        cls,
        kind: Any,
        names: Mapping[int, str],
        colours: Mapping[int, str] | None = None,
        doubts: Iterable[str] = (),
    ) -> "Legend":
        """A legend whose kind, unless it is stated, follows from its names."""
        names = {int(value): str(name) for value, name in names.items() if int(value)}
        kind = kind if kind in KINDS else kind_named(parts_named(names))
        colours = label_colours(kind, names) | dict(colours or {})
        return cls(kind, names, colours, tuple(Doubt(each) for each in doubts if each))

    def covering(self, values: Iterable[int]) -> "Legend":
        """This legend with a name and colour for each of `values` too."""
        names = {
            value: self.names.get(value, placeholder_name(value))
            for value in {*values, *self.names}
        }
        names = dict(sorted(names.items()))
        colours = label_colours(self.kind, names) | dict(self.colours)
        return replace(self, names=names, colours=colours)

    def to_json(self) -> str:
        labels = [
            {"value": value, "name": name, "colour": self.colours[value]}
            for value, name in self.names.items()
        ]
        stored = {"format": f"{PROGRAM} labels", "kind": self.kind, "labels": labels}
        return json.dumps(stored | ({"doubts": self.doubts} if self.doubts else {}))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Legend | None":
        """The legend in a file's comment, or None if the comment is something else."""
        try:
            stored = json.loads(text)
            if stored["format"] != f"{PROGRAM} labels":
                return None
            names = {each["value"]: each["name"] for each in stored["labels"]}
            colours = {each["value"]: hex_of(rgb_of(each["colour"])) for each in stored["labels"]}
            return cls.of(stored["kind"], names, colours, stored.get("doubts", ()))
        except (ValueError, TypeError, LookupError, RecursionError):
            return None


def placeholder_name(value: int) -> str:
    """The name of an unnamed label, for formats that require one."""
    return f"label {value}"


def display_name(name: str) -> str:
    """A label's name for display. Stored files may call the non-enhancing core necrotic."""
    return TUMOUR_PARTS[1] if name in ("necrotic", "necrotic or non-enhancing core") else name


def rgb_of(colour: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return red, green, blue


def hex_of(rgb: Iterable[float]) -> str:
    return "#" + bytes(min(max(round(channel), 0), 255) for channel in rgb).hex()


def itksnap_table(legend: Legend) -> str:
    """ITK-SNAP's label descriptions: value, colour, opacity, two kinds of visibility, name."""
    lines = ["# ITK-SnAP Label Description File", '0 0 0 0 0 0 0 "Clear Label"']
    for value, name in legend.names.items():
        red, green, blue = rgb_of(legend.colours[value])
        plain = re.sub(r'["\s]+', " ", name)
        lines.append(f'{value} {red} {green} {blue} 1 1 1 "{plain}"')
    return "\n".join(lines) + "\n"


def names_in_table(path: Path) -> dict[int, str]:
    """The names in ITK-SNAP's label descriptions or 3D Slicer's colour table."""
    text = path.read_text("utf-8-sig", errors="replace")
    lines = re.findall(r'(?m)^ *(\d+)(?:[ \t]+[\d.]+){6}[ \t]+"(.*)"', text)
    lines = lines or re.findall(r"(?m)^ *(\d+)[ \t]+([^\s\d]\S*)(?:[ \t]+\d+){4}\s*$", text)
    return {int(value): name for value, name in lines}


def slicer_table(legend: Legend) -> str:
    """3D Slicer's colour table: value, name without spaces, colour, opacity."""
    lines = ["# Color table file", "0 Background 0 0 0 0"]
    for value, name in legend.names.items():
        red, green, blue = rgb_of(legend.colours[value])
        lines.append(f"{value} {'_'.join(name.split())} {red} {green} {blue} 255")
    return "\n".join(lines) + "\n"


def snomed_codes(name: str) -> tuple[Concept, Concept]:
    """The category and type of a segment with this name."""
    part = part_named(name)
    # A core that does not enhance may be solid tumour.
    if part == "necrotic" and "enhancing" in name.lower():
        part = "tumour"
    return _CODES.get(part or "", (_TISSUE, _TISSUE))


def is_abnormal(name: str) -> bool:
    return snomed_codes(name)[0] == _ABNORMAL
