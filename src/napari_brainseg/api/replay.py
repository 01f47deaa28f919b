"""Finding the scan that lies under a result."""

from collections.abc import Mapping, Sequence
from typing import Any

from napari_brainseg.api.recipe import Recipe
from napari_brainseg.api.scan import Scan

_RESIZING = ("resample", "resize", "super_resolve")


def steps_under(history: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
    """The steps before the last, if they moved the scan to another grid."""
    early = history[:-1]
    moved = any(s["step"] == "align" or any(map(s["options"].get, _RESIZING)) for s in early)
    return early if moved else ()


def scan_under(history: Sequence[Mapping[str, Any]], scan: Scan, **inputs: Any) -> Scan:
    """The scan as it was read or, if the steps in `history` moved it to another grid, as moved.

    `inputs` are the keywords that `Recipe.run` was given.
    """
    if not (early := steps_under(history)):
        return scan
    used = {role: inputs.get(role) for step in early for role in step["inputs"]}
    return Recipe.from_history(early).run(scan, **used)
