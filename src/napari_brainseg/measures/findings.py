"""Findings in full sentences, as a radiologist's report words them."""

from collections.abc import Mapping, Sequence
from typing import Any

from napari_brainseg.measures.lesion_words import diameters_in_words
from napari_brainseg.measures.lesions import Description
from napari_brainseg.measures.places import UNKNOWN
from napari_brainseg.measures.sizes import size_column, size_in_words

_LOBES = ("frontal", "parietal", "temporal", "occipital")
_ADJECTIVES = {"insula": "insular", "cerebellum": "cerebellar", "deep nuclei": "deep"}
_OUTSIDE = "outside the brain"
_ABUTS_MM = 1.0  # A lesion this near to a ventricle is within a voxel of it.


def listed(words: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


def _clauses(clauses: Sequence[str]) -> str:
    """As `listed`, with a comma that keeps them apart from any list within one."""
    if len(clauses) > 1 and any(" and " in each for each in clauses):
        return f"{', '.join(clauses[:-1])}, and {clauses[-1]}"
    return listed(clauses) if clauses else ""


def _names(shares: str) -> list[str]:
    """The names in a cell such as "frontal 80%, insula 20%"."""
    return [each.rpartition(" ")[0] for each in shares.split(", ") if each]


def _regions(names: Sequence[str]) -> str:
    """Such as "parietal and temporal lobes and insula"."""
    lobes = [name for name in names if name in _LOBES]
    others = [name for name in names if name not in _LOBES]
    if not lobes:
        return listed(others)
    return listed([f"{listed(lobes)} lobe{'s' * (len(lobes) > 1)}", *others])


def _place(row: Mapping[str, Any]) -> str:
    """What follows "The lesion", such as "is centred in the left frontal lobe". It may be empty."""
    side = row["side"] if row["side"] in ("left", "right") else ""
    said = []
    if row["lobe"] in (UNKNOWN, _OUTSIDE):
        where = [_OUTSIDE] * (row["lobe"] == _OUTSIDE) + [f"on the {side}"] * bool(side)
        said += [f"lies {', '.join(where)}"] * bool(where)
    else:
        others = [name for name in _names(row["lobes"]) if name != row["lobe"]]
        centre = f"{side} {_regions([row['lobe']])}".strip()
        said.append(f"is centred in the {centre}" if others else f"lies in the {centre}")
        if others:
            said.append(f"extends into the {_regions(others)}")
    said += ["crosses the midline"] * (row["side"] == "both")
    return _clauses(said)


def _extent(row: Mapping[str, Any]) -> str:
    structures = _names(row["structures"])
    said = [f"involves the {listed(structures)}"] if structures else []
    said += ["reaches the ventricle"] * (row["ventricle_mm"] <= _ABUTS_MM)
    return f"It {_clauses(said)}." if said else ""


def _measurements(row: Mapping[str, Any], nodules: Sequence[Mapping[str, Any]], agent: bool) -> str:
    across, core = diameters_in_words(row), diameters_in_words(row, "core_")
    unit = size_column(row).partition("_")[2]
    hollow = f"enhancing_{unit}" not in row and core not in ("", across)
    if not (hollow or row.get(f"enhancing_{unit}", float("nan")) >= 0):
        what = "Without its oedema, it" if row.get(f"oedema_{unit}", 0) > 0 else "It"
        return f"{what} measures {across}." if across else ""
    if not across:
        said = f"Its core measures {core}. " * bool(core)
        return said + ("No enhancement is outlined." if agent else "Enhancement was not assessed.")
    if core in ("", across):
        return f"Its enhancing part measures {across}."
    rims = [each["rim"] for each in nodules if each["region"] == "enhancing"]
    overall = f"{'It' if hollow else 'Its core'} measures {core}"
    if not any(rims):
        return f"{overall}, and the {'largest ' * (len(rims) > 1)}enhancing part {across}."
    solid = [each for each in nodules if not each["rim"]]
    largest = max(solid, key=lambda each: (each["measurable"], each["product_mm2"]), default=None)
    nodule = f", with a solid part of {diameters_in_words(largest)}" if largest else ""
    return f"{overall} and shows rim enhancement{nodule}."


def _lesion_finding(description: Description, lesion: int, agent: bool) -> str:
    """A paragraph about one lesion. With `agent`, the scan could have shown enhancement."""
    row, several = description.rows[lesion - 1], len(description.rows) > 1
    unit = size_column(row).partition("_")[2]
    size = size_in_words(row) + " with its oedema" * (row.get(f"oedema_{unit}", 0) > 0)
    subject = f"Lesion {lesion}" if lesion > 1 else f"The {'largest ' * several}lesion"
    first = f"{subject} is {size}."
    if place := _place(row):
        first = f"{subject} ({size}) {place}." if several else f"{subject} {place}."
    nodules = [each for each in description.nodules if each["lesion"] == lesion]
    return " ".join(filter(None, (first, _extent(row), _measurements(row, nodules, agent))))


def impression(description: Description) -> str:
    """One line, such as "Solitary left frontal lesion, 42.0 mL"."""
    rows = description.rows
    if not rows:
        return f"No {'tumour' if description.kind == 'tumour' else 'lesion'} is outlined"
    total = size_in_words(description.total)
    if len(rows) > 1:
        return f"{len(rows)} lesions, {total} in total"
    side = {UNKNOWN: "", "both": "bilateral"}.get(rows[0]["side"], rows[0]["side"])
    lobe = "" if rows[0]["lobe"] in (UNKNOWN, _OUTSIDE) else rows[0]["lobe"]
    # One slice cannot show that there is no other lesion.
    count = "One" if description.grid.slice_shape else "Solitary"
    side += "-sided" * (side in ("left", "right") and not lobe)
    return " ".join(filter(None, (count, side, _ADJECTIVES.get(lobe, lobe), f"lesion, {total}")))


def lesion_findings(description: Description, lesions: Sequence[int], *, agent: bool) -> list[str]:
    """A paragraph for each of some lesions, and a count of the others."""
    rows = description.rows
    if description.kind == "lesions":
        lesions = lesions[:1]
    said = [_lesion_finding(description, at, agent) for at in lesions]
    others = [row for row in rows if row["lesion"] not in lesions]
    if others and description.kind == "tumour":
        size = size_in_words(others[0])
        said[-1] += (
            f" There are {len(others)} further lesions, of up to {size}."
            if len(others) > 1
            else f" There is one further lesion, of {size}."
        )
    return said
