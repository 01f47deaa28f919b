"""What label values mean, and which of them make up each region."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, get_args

import numpy as np

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Kind

Values: TypeAlias = tuple[int, ...]

KINDS: tuple[Kind, ...] = get_args(Kind)
TUMOUR_PARTS = {1: "non-enhancing core", 2: "oedema", 3: "enhancing"}
AGREEMENT = {1: "hit", 2: "miss", 3: "false alarm"}
CHANGE = {1: "in both", 2: "new or grown", 3: "gone or shrunk"}
BACKGROUND = "background"

# BraTS wrote 4 for enhancing until 2021, and has written 3 since.
_NUMBERINGS = {
    "tumour": {1: "necrotic", 2: "oedema", 3: "enhancing", 4: "enhancing"},
    "tissue": {1: "csf", 2: "grey", 3: "white"},
}
_UNDIVIDED = {"tumour": "tumour", "lesions": "lesions", "mask": "brain"}
_PRESETS = {
    "brats": _NUMBERINGS["tumour"],
    "decathlon": {1: "oedema", 2: "necrotic", 3: "enhancing"},
}
_SYNONYMS = {
    "necrotic": (
        "core",
        "necrosis",
        "non-enhancing",
        "ncr",
        "net",
        TUMOUR_PARTS[1],
        "necrotic or non-enhancing core",
    ),
    "oedema": ("edema", "ed"),
    "enhancing": ("et",),
    "tumour": ("tumor", "whole"),
    "grey": ("gray", "gm", "grey matter", "gray matter"),
    "white": ("wm", "white matter"),
    "lesions": ("lesion",),
    BACKGROUND: ("none", "0"),
}
_MEANT = {word: part for part, words in _SYNONYMS.items() for word in words}
_MOST_VALUES = 1000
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
    """A user's `truth_labels=` as each truth value's meaning: a name, or one of our numbers."""
    if stated is None:
        return {}
    numbering: dict[int, str] = {}
    try:
        for values, meaning in _pairs(stated):
            word = str(meaning).strip()
            word = _MEANT.get(word.lower(), word)
            for value in _numbers(values):
                if value == 0 and word == BACKGROUND:
                    continue
                if value == 0 or not word or numbering.setdefault(value, word) != word:
                    raise ValueError(value)
    except (TypeError, ValueError):
        raise InputError(
            f"The truth labels {stated!r} cannot be read. Give each value other than 0 one "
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


def _parts(kind: Kind) -> set[str]:
    return {
        *_NUMBERINGS.get(kind, {}).values(),
        *([_UNDIVIDED[kind]] if kind in _UNDIVIDED else []),
    }


def numbering(
    kind: Kind | None, values: Collection[int], stated: Mapping[int, str], role: str
) -> dict[int, str]:
    """The meaning of each non-zero value: as `stated`, or else the usual one for this kind."""
    if len(values) > _MOST_VALUES:
        raise InputError(
            f"There are {len(values):,} different values in the {role}, which suggests a scan. "
            "Choose a label image."
        )
    if kind in (None, "clusters", "taught"):
        return {value: stated.get(value, str(value)) for value in sorted(values)}
    usual = _NUMBERINGS.get(kind, {})
    is_mask = len(values) == 1 and (1 in values or not usual.keys() & values)
    if not usual or (kind == "tumour" and is_mask and not stated):
        usual = dict.fromkeys(values, _UNDIVIDED[kind])
    given = {value: _part(kind, word) for value, word in stated.items()}
    # A meaning that was given to one value no longer belongs to its usual value.
    meanings = {v: part for v, part in usual.items() if part not in given.values()} | given
    unknown = sorted(set(values) - meanings.keys())
    remedy = f"State its numbering with truth labels, such as {_EXAMPLE}."
    if role != "truth":
        remedy = "Choose another kind, or none to go by number."
    # Truths of tissue often label the scalp and skull too.
    if unknown and (kind == "tumour" or (kind == "tissue" and len(unknown) == len(values))):
        raise InputError(f"Values {unknown[:9]} in the {role} are no part of a {kind}. {remedy}")
    if kind == "tumour" and {3, 4} <= set(values) - given.keys():
        raise InputError(f"Both 3 and 4 are in the {role}, and either may be enhancing. {remedy}")
    return {value: meanings.get(value, BACKGROUND) for value in sorted(values)}


def _part(kind: Kind, word: str) -> str:
    usual = _NUMBERINGS.get(kind, {1: _UNDIVIDED.get(kind, "")})
    part = usual.get(int(word), word) if word.isdigit() else word.lower()
    if part != BACKGROUND and part not in _parts(kind):
        raise InputError(
            f"The truth labels name {word!r}, which is no part of the kind {kind}. "
            f"Choose from {', '.join(sorted(_parts(kind)))} and {BACKGROUND}."
        )
    return part


def regions_of(kind: Kind | None, meanings: Mapping[int, str]) -> dict[str, Values]:
    """The values in each region that is scored, `foreground` first."""
    groups: dict[str, Sequence[str]]
    everything = [part for part in meanings.values() if part != BACKGROUND]
    if kind == "tumour":
        groups = {"whole": everything}
        if "tumour" not in everything:
            groups |= {"core": ["necrotic", "enhancing"], "enhancing": ["enhancing"]}
    elif kind == "tissue":
        groups = {part: [part] for part in _NUMBERINGS[kind].values()}
    elif kind in _UNDIVIDED:
        groups = {_UNDIVIDED[kind]: everything}
    else:
        groups = {part: [part] for part in everything}
    return {
        region: tuple(value for value, part in meanings.items() if part in parts)
        for region, parts in ({"foreground": everything} | groups).items()
    }
