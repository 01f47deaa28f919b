"""The lesion table in sentences, the same on the command line, in the widget and on the page."""

from collections.abc import Mapping, Sequence
from math import isnan, nan
from typing import Any

from napari_brainseg.measures.criteria import PRODUCT
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.lesions import Description
from napari_brainseg.measures.places import UNKNOWN
from napari_brainseg.measures.sizes import size_in_words

# Nearly all heads with no mass measure less than this.
_NO_SHIFT_MM = 3.0


def diameters_in_words(row: Mapping[str, Any], prefix: str = "") -> str:
    """Such as "31 × 24 mm". Empty if the columns with this `prefix` have no value."""
    unit = "px" if "long_px" in row else "mm"
    long, across = (row.get(f"{prefix}{name}_{unit}", nan) for name in ("long", "perpendicular"))
    return "" if isnan(long) else f"{long:.0f} × {across:.0f} {unit}"


def lesion_in_words(row: dict[str, Any]) -> str:
    """Such as "Lesion 1: left frontal, 42.0 mL, 31 × 24 mm, measurable"."""
    side = {UNKNOWN: "", "both": "bilateral"}.get(row["side"], row["side"])
    place = f"{side} {'' if row['lobe'] == UNKNOWN else row['lobe']}".strip()
    across, core = diameters_in_words(row), diameters_in_words(row, "core_")
    core = f"core {core}" if core not in ("", across) else ""
    if across and (core or any(name.startswith("enhancing") for name in row)):
        across = f"enhancing {across}"
    measurable = {True: "measurable", False: "not measurable", None: ""}[row["measurable"]]
    said = (place, size_in_words(row), core, across or "no enhancement", across and measurable)
    return f"Lesion {row['lesion']}: {', '.join(filter(None, said))}"


def _nodules_in_words(nodules: Sequence[Mapping[str, Any]], *, divided: bool) -> str:
    """How many are measurable, and the diameters of those that would be the targets."""
    measurable = sorted((x for x in nodules if x["measurable"]), key=lambda x: -x["product_mm2"])
    if not measurable:
        rim = any(each["rim"] for each in nodules)
        return f"Nothing is measurable by RANO{', which does not count a rim' * rim}."
    targets = measurable[: PRODUCT.most_targets]
    what = "enhancing nodule{}" if divided else "lesion{}"
    what = "lesion{} on FLAIR or T2" if targets[0]["region"] == "whole" else what
    sizes = ", ".join(map(diameters_in_words, targets))
    total = f"{sum(each['product_mm2'] for each in targets):,.0f} mm²"
    if len(measurable) == 1:
        return f"One {what.format('')} is measurable by RANO, at {sizes} (product {total})."
    largest = f"the {len(targets)} largest " * (len(measurable) > len(targets))
    return (
        f"There are {len(measurable)} {what.format('s')} that are measurable by RANO, "
        f"{largest}at {sizes} (sum of products {total})."
    )


def other_findings(description: Description) -> list[str]:
    """Sentences on what is known of all the lesions together, and on any cavity."""
    rows, shift, said = description.rows, description.shift, []
    if description.cavity is not None:
        cavity = Labelling(description.labels, description.grid, None, {})
        size = size_in_words(cavity.extent(description.cavity.sum()))
        said.append(f"The resection cavity measures {size}.")
    if rows and rows[0]["measurable"] is not None:
        divided = "enhancing" in description.meanings.values() or "core_long_mm" in rows[0]
        said.append(_nodules_in_words(description.nodules, divided=divided))
    if description.kind == "lesions" and rows and rows[0]["lobe"] != UNKNOWN:
        locations = [row["location"] for row in rows]
        counts = (f"{locations.count(name)} {name}" for name in sorted(set(locations)))
        said.append(f"By location, there are {', '.join(counts)} lesions.")
    if shift and shift.mm < _NO_SHIFT_MM:
        said.append(f"There is no midline shift of {_NO_SHIFT_MM:.0f} mm or more.")
    elif shift:
        towards = "" if shift.towards == UNKNOWN else f" to the {shift.towards}"
        said.append(f"The midline is shifted by {shift.mm:.0f} mm{towards}.")
    return said


def patient_in_words(description: Description) -> list[str]:
    """The number of lesions, and then the `other_findings`."""
    count, total_size = len(description.rows), size_in_words(description.total)
    headline = f"{count} lesion{'s' * (count > 1)}, {total_size}" if count else "No lesion"
    return [headline, *other_findings(description)]
