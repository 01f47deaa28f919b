"""The steps that Preprocess offers, from the options that `preprocess` declares."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from napari_brainseg.api.preprocess import preprocess
from napari_brainseg.core.options import Option, options_of

ALIGN, DENOISE = "align", "denoise"
# Where a step's name reads badly: its title, and the word that ends its layer's name.
_WORDING = {
    "strip": ("Remove the skull", "stripped"),
    "bias": ("Correct the bias field", "corrected"),
    "super_resolve": ("Super-resolve", "super-resolved"),
}


class Step(NamedTuple):
    """`options` holds the step's own value, if it is not simply on or off."""

    title: str
    done: str
    help: str
    options: Mapping[str, Option]


def _step(option: Option) -> Step:
    title, done = _WORDING.get(option.name, (option.name.capitalize(), f"{option.name}d"))
    has_value = option.kind is not bool and option.name != DENOISE
    return Step(title, done, option.help, {option.name: _set(option)} if has_value else {})


def _set(option: Option) -> Option:
    """The option with a value to start from, since leaving it unset would skip its step."""
    if option.choices:
        return replace(option, default=next(iter(option.choices)))
    middle = math.sqrt((option.least or 1) * (option.most or 1))
    return replace(option, default=option.kind(middle))


STEPS = {name: _step(option) for name, option in options_of(preprocess).items()}
STEPS[ALIGN] = Step("Align", "aligned", "Register rigidly to another image of the same head.", {})
