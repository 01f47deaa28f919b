"""What a result comes to, in a few lines."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from napari_brainseg.api.result import Result
from napari_brainseg.files.legend import plain_name, unnamed
from napari_brainseg.measures.sizes import describe, sizes

_NOUNS = {"tumour": "tumour", "lesions": "lesion", "tissue": "tissue", "mask": "brain"}
_NOUNS |= {"clusters": "cluster"}
_MOST_LINES = 6


class Line(NamedTuple):
    """A region's size, with its value if it is one label."""

    text: str
    label: int | None = None


class Summary(NamedTuple):
    headline: str
    lines: list[Line]


def _title_of(row: Mapping[str, Any], result: Result) -> str:
    if (region := row["region"]).isdigit():
        return result.names.get(int(region), unnamed(int(region)))
    return plain_name(region)


def summarise(result: Result) -> Summary:
    """The total size, then each region's, or else that nothing was found."""
    total, *regions = sizes(result)
    noun = _NOUNS.get(result.kind, "outline")
    if not total["voxels"]:
        return Summary(f"No {noun} was found.", [])
    title = noun.capitalize()
    if result.kind == "lesions":
        count = len(regions) - 1
        title = f"{count} lesion{'s' * (count != 1)}"
        regions = []  # The editor lists them.
    if result.kind in ("tumour", "mask"):
        regions = regions[1:]  # The first is the total again.
    lines = [Line(f"{_title_of(row, result)}: {describe(row)}", row["label"]) for row in regions]
    lines.sort(key=lambda line: line.label is None)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [Line(f"Evaluate lists all {len(lines)}.")]
    return Summary(f"{title}: {describe(total)}", lines)
