"""What label values mean, and which of them make up each region."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, get_args

import numpy as np

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.label_names import (
    BACKGROUND,
    CAVITY,
    IGNORE,
    part_among,
    part_named,
)
from napari_brainseg.core.head import Kind

Values: TypeAlias = tuple[int, ...]

KINDS: tuple[Kind, ...] = get_args(Kind)
TUMOUR_PARTS = {1: "non-enhancing core", 2: "oedema", 3: "enhancing"}
CAVITY_VALUE, CAVITY_NAME = 4, "resection cavity"  # as in BraTS 2024
AGREEMENT = {1: "hit", 2: "miss", 3: "false alarm"}
CHANGE = {1: "in both", 2: "new or grown", 3: "gone or shrunk"}
PAINTED = "painted"
NO_REGION = (BACKGROUND, CAVITY)

# BraTS wrote 4 for enhancing until 2021, and has written 3 since.
_NUMBERINGS = {
    "tumour": {1: "necrotic", 2: "oedema", 3: "enhancing", 4: "enhancing"},
    "tissue": {1: "csf", 2: "grey", 3: "white"},
}
_UNDIVIDED = {"tumour": "tumour", "lesions": "lesions", "mask": "brain"}
# From FreeSurferColorLUT.txt: the left side, the right side, the midline, and the parcellations.
_FREESURFER = {
    "csf": (4, 5, 31, 43, 44, 63, 14, 15, 24, 72),
    "grey": (
        *(3, 8, 9, 10, 11, 12, 13, 17, 18, 26, 28, 42, 47, 48, 49, 50, 51, 52, 53, 54, 58, 60),
        *(80, 81, 82, *range(1000, 3000), *range(11100, 12200)),
    ),
    "white": (2, 7, 41, 46, 16, 77, 78, 79, 85, *range(251, 256), *range(3000, 5003)),
}
_PRESETS = {
    "brats": _NUMBERINGS["tumour"],
    "brats2024": {**_NUMBERINGS["tumour"], 4: CAVITY},
    "decathlon": {1: "oedema", 2: "necrotic", 3: "enhancing"},
    "freesurfer": {value: part for part, values in _FREESURFER.items() for value in values},
}
_LAST_OF_BRAINWEB = 11  # Its values after the brain's three are the skull, the scalp and the like.
_MOST_VALUES = 1000  # An image with more is taken for a scan. Set by hand.
# What 3D Slicer, ITK-SNAP, planning systems and we call a label that nobody has named.
_PLACEHOLDER = re.compile(r"(?i)(segment|label|class|cluster|roi|structure)?[\W_]*\d*")
_EXAMPLE = '"1=oedema,2=core,3=enhancing"'


def check_kind(kind: str | None) -> Kind | None:
    """A user's `kind=`, if it is one."""
    if kind is None:
        return None
    for known in KINDS:
        if str(kind).replace("tumor", "tumour") == known:
            return known
    raise InputError(f"There is no kind {kind!r}. Choose from {', '.join(KINDS)}.")


def parse_numbering(stated: Any) -> dict[int, str]:
    """A user's numbering as each value's meaning: a part, another name, or one of our numbers."""
    if stated is None:
        return {}
    numbering: dict[int, str] = {}
    try:
        for values, meaning in _pairs(stated):
            word = str(meaning).strip()
            word = part_named(word) or word
            for value in _numbers(values):
                if value == 0 and word == BACKGROUND:
                    continue
                if value == 0 or not word or numbering.setdefault(value, word) != word:
                    raise ValueError(value)
    except (TypeError, ValueError):
        raise InputError(
            f"The numbering {stated!r} cannot be read. Give each value other than 0 one "
            f"meaning, as in {_EXAMPLE}, or name a numbering: {', '.join(_PRESETS)}."
        ) from None
    return numbering


def _pairs(stated: Any) -> Iterator[tuple[Any, Any]]:
    """Each (truth values, meaning), whichever way round they were written."""
    if isinstance(stated, str):
        items = [re.split("[=:]", item) for item in re.split("[,;]", stated) if item.strip()]
        if stated.strip().lower() in _PRESETS:
            items = list(map(list, _PRESETS[stated.strip().lower()].items()))
    else:
        items = list(map(list, dict(stated).items()))
    for left, right in items:
        named_first = isinstance(left, str) and not re.fullmatch(r"[-\d\s+]+", left)
        yield (right, left) if named_first else (left, right)


def _numbers(values: Any) -> list[int]:
    return [
        int(str(v)) for v in (values.split("+") if isinstance(values, str) else np.ravel(values))
    ]


def kind_named(stated: Mapping[int, str]) -> Kind | None:
    """The kind whose parts a stated numbering names, if it names any."""
    words = {word.lower() for word in stated.values() if not word.isdigit()} - {BACKGROUND}
    return next((kind for kind in KINDS if words and words <= _parts(kind)), None)


def parts_named(names: Mapping[int, str]) -> dict[int, str]:
    """Each value's part. Empty unless every name is a part's usual one, and all are of one kind."""
    parts = {value: part_named(name) or "?" for value, name in names.items()}
    return parts if kind_named(parts) else {}


def kind_spoken_of(names: Mapping[int, str]) -> Kind | None:
    """The kind that all of a data set's names refer to, if there is one."""
    kinds: tuple[Kind, ...] = ("lesions", "tumour", "tissue")
    for kind in kinds:
        parts = {part_among(name, _parts(kind)) for name in names.values()} - {*NO_REGION}
        if parts and None not in parts:
            return kind
    return None


def _parts(kind: Kind) -> set[str]:
    return {
        *_NUMBERINGS.get(kind, {}).values(),
        *([_UNDIVIDED[kind]] if kind in _UNDIVIDED else []),
        *([CAVITY] if kind in ("tumour", "lesions") else []),
    }


def numbering_in(names: Mapping[int, str], kind: Kind | None) -> dict[int, str]:
    """What the names in a file or data set say of their values, when these are read as `kind`.

    A value whose name is a placeholder, such as ``Segment_1``, is left out. Any other name that
    fits no part is kept, so that `numbering` refuses it.
    """
    if kind is None or kind in ("clusters", "taught"):
        return {
            v: BACKGROUND if n == IGNORE else n.removeprefix("rest of ") for v, n in names.items()
        }
    names = {value: name for value, name in names.items() if not _PLACEHOLDER.fullmatch(name)}
    parts = {value: part_among(name, _parts(kind)) for value, name in names.items()}
    used = [value for value, part in parts.items() if part not in NO_REGION]
    if kind in _UNDIVIDED and (kind == "mask" or len(used) == 1):
        # Whatever is outlined is the lesion, under any name.
        parts = {value: part or _UNDIVIDED[kind] for value, part in parts.items()}
    if {"tumour", "necrotic"} <= {*parts.values()} and "oedema" not in parts.values():
        # Of a whole tumour that was drawn around its core, the oedema remains.
        parts |= {v: "oedema" for v in used if re.search(r"(?i)whole|\bwt\b", names[v])}
    return {value: part or names[value].removeprefix("rest of ") for value, part in parts.items()}


def is_named(name: str) -> bool:
    """Whether a label's name says anything, as ``Segment_1`` does not."""
    return name != PAINTED and not _PLACEHOLDER.fullmatch(name)


def part_of(kind: Kind, name: str) -> str:
    """What a label with a name of the user's counts as. `BACKGROUND` is no part of the kind."""
    return part_among(name, _parts(kind)) or BACKGROUND


def set_apart(kind: Kind | None, names: Mapping[int, str]) -> list[int]:
    """The values that stand beside the parts of a `kind`, under names that are none of them.

    Examples
    --------
    >>> set_apart("tumour", {1: "necrosis", 2: "label 2", 5: "Haemorrhage"})
    [5]
    """
    if kind is None or not _parts(kind):
        return []
    parts = {value: part_of(kind, name) for value, name in names.items() if is_named(name)}
    if {*parts.values()} <= {*NO_REGION}:  # Whatever is outlined is the lesion, under any name.
        return []
    return [value for value, part in parts.items() if part == BACKGROUND]


def is_usual(kind: Kind | None, meanings: Mapping[int, str]) -> bool:
    """Whether the values mean what they would without names."""
    usual = _NUMBERINGS.get(kind or "")
    return not usual or list(meanings) == [1] or meanings.items() <= usual.items()


def how_to_state(role: str) -> str:
    """The sentence that asks for the numbering of the labels or the truth."""
    option = "truth_labels= (--truth-labels)" if role == "truth" else "numbering= (--numbering)"
    return f"State its numbering with {option}, such as {_EXAMPLE} or {', '.join(_PRESETS)}."


def numbering(
    kind: Kind | None, values: Collection[int], stated: Mapping[int, str], role: str
) -> dict[int, str]:
    """The meaning of each non-zero value: as `stated`, or else the usual one for this kind."""
    if len(values) > _MOST_VALUES:
        raise InputError(
            f"There are {len(values):,} different values in the {role}, which suggests a scan. "
            "Choose a label image."
        )
    if kind is None or kind in ("clusters", "taught"):
        return {value: stated.get(value, str(value)) for value in sorted(values)}
    # No other numbering has white matter on both sides as 2 and 41, or cortex as 3 and 42.
    if kind == "tissue" and not stated and any({v, v + 39} <= {*values} for v in (2, 3)):
        stated = _PRESETS["freesurfer"]
    usual = _NUMBERINGS.get(kind, {})
    is_mask = len(values) == 1 and (1 in values or not usual.keys() & values)
    if not usual or (kind == "tumour" and is_mask and not stated):
        usual = dict.fromkeys(values, _UNDIVIDED[kind])
    given = {value: _part(kind, value, word, role) for value, word in stated.items()}
    # A meaning that was given to one value no longer belongs to its usual value.
    taken = {*given.values()} if kind in _NUMBERINGS else set()
    meanings = {v: part for v, part in usual.items() if part not in taken} | given
    unknown = sorted(set(values) - meanings.keys())
    # Truths of tissue often label the scalp and skull too.
    brainweb = {*usual} <= {*values} <= {*range(_LAST_OF_BRAINWEB + 1)}
    beside = kind == "tissue" and len(unknown) < len(values) and (stated or brainweb)
    if unknown and not beside:
        raise InputError(
            f"Values {unknown[:9]} in the {role} are no part of a {kind}. {how_to_state(role)}"
        )
    if kind == "tumour" and {3, 4} <= set(values) - given.keys():
        raise InputError(
            f"Both 3 and 4 are in the {role}: either may be enhancing, and in BraTS 2024 the 4 is "
            f"a resection cavity. {how_to_state(role)}"
        )
    return {value: meanings.get(value, BACKGROUND) for value in sorted(values)}


def _part(kind: Kind, value: int, word: str, role: str) -> str:
    usual = _NUMBERINGS.get(kind, {1: _UNDIVIDED.get(kind, "")})
    part = usual.get(int(word)) if word.isdigit() else part_among(word, _parts(kind))
    if part is None and word != PAINTED:
        raise InputError(
            f"The {value} in the {role} is called {word!r}, which is no part of the kind {kind}. "
            f"The parts are {', '.join(sorted(_parts(kind)))} and {BACKGROUND}. "
            f"{how_to_state(role)}"
        )
    return part or word


def regions_of(kind: Kind | None, meanings: Mapping[int, str]) -> dict[str, Values]:
    """The values in each region that is scored, `foreground` first."""
    groups: dict[str, Sequence[str]]
    everything = [part for part in meanings.values() if part not in NO_REGION]
    if kind == "tumour":
        groups = {"whole": everything}
        if "tumour" not in everything:
            groups |= {"core": ["necrotic", "enhancing"], "enhancing": ["enhancing"]}
        elif "oedema" in everything:  # Beside its oedema, a "tumour" is the core.
            groups |= {"core": ["tumour", "necrotic", "enhancing"]}
    elif kind == "tissue":
        groups = {part: [part] for part in _NUMBERINGS[kind].values()}
    elif kind in _UNDIVIDED:
        groups = {_UNDIVIDED[kind]: everything}
    else:
        everything = [part for part in meanings.values() if part != BACKGROUND]
        groups = {part: [part] for part in everything}
    return {
        region: tuple(value for value, part in meanings.items() if part in parts)
        for region, parts in ({"foreground": everything} | groups).items()
    }
