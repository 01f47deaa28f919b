"""The colour of each label, the same in the viewer, the plots and the reports."""

from collections.abc import Iterable, Mapping
from colorsys import hsv_to_rgb

from napari_brainseg.core.evaluate.label_names import CAVITY, part_named
from napari_brainseg.core.evaluate.regions import AGREEMENT, CHANGE

# Okabe and Ito's palette, which stays distinct with every common colour blindness.
_BLUE, _SKY, _GREEN, _YELLOW = "#0072b2", "#56b4e9", "#009e73", "#f0e442"
_ORANGE, _RED, _PINK = "#e69f00", "#d55e00", "#cc79a7"
_IN_TURN = (_BLUE, _ORANGE, _GREEN, _PINK, _YELLOW, _SKY, _RED)
_BY_KIND: dict[str | None, dict[int, str]] = {
    "tumour": {1: _RED, 2: _GREEN, 3: _YELLOW, 4: _YELLOW},
    "tissue": {1: _BLUE, 2: _ORANGE, 3: _GREEN},
    "lesions": {1: _RED},
    "mask": {1: _SKY},
}
_AGREEMENT = {1: _GREEN, 2: _SKY, 3: _RED}
_CHANGE = {1: _SKY, 2: _ORANGE, 3: _PINK}
PART_COLOURS = {
    **dict(zip(("necrotic", "oedema", "enhancing"), _BY_KIND["tumour"].values(), strict=False)),
    "tumour": _BY_KIND["tumour"][1],
    "lesions": _BY_KIND["lesions"][1],
    "painted": _PINK,
    CAVITY: _BLUE,
}
_NAMED = ("necrotic", "oedema", "enhancing", CAVITY)  # These keep their colour in any numbering.
DIAMETER, MIDLINE = "#ffffff", _SKY
# For a region of several labels, which must not pass for one of them.
SEVERAL = "#8a929c"
_GOLDEN_RATIO = 0.618034


def label_colours(kind: str | None, names: Mapping[int, str] | Iterable[int]) -> dict[int, str]:
    """A ``#rrggbb`` colour for each label value."""
    fixed = _AGREEMENT if names == AGREEMENT else _BY_KIND.get(kind, {})
    fixed = _CHANGE if names == CHANGE else fixed
    if kind == "tumour" and isinstance(names, Mapping):
        parts = {value: part_named(name) or "" for value, name in names.items()}
        fixed = fixed | {v: PART_COLOURS[part] for v, part in parts.items() if part in _NAMED}
    return {value: fixed.get(value) or colour_number(value) for value in names}


def colour_number(number: int) -> str:
    """The colour of a cluster or curve, counted from 1."""
    if 1 <= number <= len(_IN_TURN):
        return _IN_TURN[number - 1]
    channels = hsv_to_rgb(number * _GOLDEN_RATIO % 1, 0.55, 0.95)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
