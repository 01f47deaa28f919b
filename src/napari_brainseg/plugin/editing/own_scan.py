"""Keeping labels over their own scan while several patients or visits are open."""

from collections.abc import Sequence
from typing import Any

from napari.layers import Image

from napari_brainseg.plugin.default_layers import (
    contrast_of,
    files_of,
    is_image,
    is_named_after,
    is_of_another_scan,
    lies_beside,
    scan_led_by,
)


def _hides(layer: Any) -> bool:
    return isinstance(layer, Image) and layer.visible and layer.blending != "additive"


def other_scans(layers: Sequence[Any], labels: Any, own: Sequence[Any]) -> list[Any]:
    """The images that belong with neither the labels nor the layers of their `own` scan."""
    images = [each for each in layers if isinstance(each, Image) and each not in own]
    if not (own and images):
        return [each for each in images if is_of_another_scan(labels, each)]
    files, contrasts = {file for each in own for file in files_of(each)}, set(map(contrast_of, own))
    patient = scan_led_by(own[0], filter(is_image, layers))
    family = [*own, *(each for role, each in patient.items() if role not in contrasts)]
    # A map such as ADC, in the folder of a patient whose scans are named as contrasts.
    alone = not any(contrast_of(x) and lies_beside(x, own[0]) for x in images if x not in family)

    def belongs(image: Any) -> bool:
        is_map = alone and contrast_of(own[0]) and lies_beside(image, own[0])
        made = any(is_named_after(image, each) for each in (labels, *family))
        return bool(image in family or is_map or made or files.intersection(files_of(image)))

    return [each for each in images if not belongs(each)]


def is_covered(layers: Sequence[Any], others: Sequence[Any]) -> bool:
    """Whether the image that is in view is one of the `others`."""
    return any(each in others for each in list(filter(_hides, layers))[-1:])


def place_above_images(layers: Sequence[Any], labels: Any) -> int | None:
    """Where in the list to move labels that an image hides. None if none does."""
    above = 1 + max((at for at, each in enumerate(layers) if _hides(each)), default=-1)
    return above if above > layers.index(labels) else None
