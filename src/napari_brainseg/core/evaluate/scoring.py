"""Labels against a truth, region by region."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_brainseg.core.arrays import Labels, Spacing
from napari_brainseg.core.evaluate.distance import Surfaces
from napari_brainseg.core.evaluate.lesions import Lesions, find_lesions
from napari_brainseg.core.evaluate.lesionwise import lesionwise_scores
from napari_brainseg.core.evaluate.overlap import (
    Contingency,
    minkowski,
    ratio,
    select,
    values_in,
)
from napari_brainseg.core.evaluate.regions import Values, numbering, regions_of
from napari_brainseg.core.head import Kind
from napari_brainseg.core.progress import announce

_MOST_PARTS = 4  # of a tumour, in any of BraTS's numberings


@dataclass(frozen=True, eq=False)
class Pairing:
    """Labels and truth, with the values that make up each region on either side."""

    labels: Labels
    truth: Labels
    table: Contingency
    regions: dict[str, tuple[Values, Values]]
    kind: Kind | None
    clustered: bool

    @property
    def classes(self) -> list[tuple[Values, Values]]:
        """The regions but for the foreground, unless that is all there is."""
        return list(self.regions.values())[1:] or [self.regions["foreground"]]

    @property
    def has_lesions(self) -> bool:
        """Whether to score lesion by lesion, which for tissues is slow and says nothing."""
        if self.kind is not None or self.clustered:
            return self.kind in ("tumour", "lesions")
        return len(self.classes) <= _MOST_PARTS

    def scores(
        self, spacing: ArrayLike, tolerance: float | None = None
    ) -> dict[str, dict[str, Any]]:
        """Each region's counts and scores. `tolerance` is that of every surface Dice."""
        # A clustering says nothing of the voxels that it left out.
        inside = self.table.without_background() if self.clustered else self.table
        overall = {
            "overall_accuracy": inside.agreement(self.classes),
            "minkowski": minkowski(inside.counts),
        }

        @cache
        def distances(found: Values, true: Values) -> tuple[float, dict[str, float]]:
            announce("Measuring distances")
            masks = select(self.labels, found), select(self.truth, true)
            surfaces = Surfaces.of(*masks, spacing=spacing)
            # BraTS's package allows half a voxel for a whole region, and one for a lesion.
            allowed = surfaces.shortest_side / 2 if tolerance is None else tolerance
            further = {"surface_dice": surfaces.dice(allowed)}
            if self.has_lesions:
                further |= lesionwise_scores(surfaces, tolerance)
            return surfaces.hd95, further

        rows = {}
        for region, pair in self.regions.items():
            counts = (self.table if region == "foreground" else inside).confusion(*pair)
            rows[region] = {
                **counts.scores(),
                "hd95": distances(*pair)[0],
                "outcome": counts.outcome,
                **counts._asdict(),
                **overall,
            }
        if self.kind in ("tumour", "lesions") and not self.clustered:
            steps = np.asarray(spacing, float)
            sizes = np.linalg.norm(steps, axis=1) if steps.ndim == 2 else steps
            detection = lesion_scores(*(self._lesions(side, tuple(sizes)) for side in (0, 1)))
            rows = {region: row | detection for region, row in rows.items()}
        return {region: row | distances(*self.regions[region])[1] for region, row in rows.items()}

    def _lesions(self, side: int, spacing: Spacing) -> Lesions:
        """Those of the labels, which are side 0, or of the truth."""
        labels = (self.labels, self.truth)[side]
        masks = {
            name: select(labels, self.regions[name][side])
            for name in self.regions.keys() & {"foreground", "enhancing"}
        }
        tumour, enhancing = self.kind == "tumour", masks.get("enhancing")
        return find_lesions(masks["foreground"], spacing, tumour=tumour, enhancing=enhancing)

    def agreement(self) -> Labels:
        """A map of `AGREEMENT`. A voxel given to the wrong class of the truth is a miss."""
        drawn = np.zeros_like(self.labels, dtype=np.uint8)
        for found, true in self.classes[:1] if self.kind == "tumour" else self.classes:
            ours, theirs = select(self.labels, found), select(self.truth, true)
            drawn[ours & (drawn == 0)] = 3
            drawn[theirs] = np.where(ours[theirs], 1, 2)
        return drawn


def pair_up(
    labels: Labels,
    truth: Labels,
    meanings: Mapping[int, str],
    *,
    kind: Kind | None,
    clustered: bool,
    stated: Mapping[int, str],
    total: int | None = None,
) -> Pairing:
    """Work out which values stand for each region.

    Parameters
    ----------
    labels, truth : (M, N[, P]) ndarray of int
        They may be cut from `total` voxels that are otherwise 0.
    meanings : mapping of int to str
        The `numbering` of the labels.
    kind : str, optional
        What the truth shows.
    clustered : bool
        Whether the labels are clusters, which are matched to the truth's regions.
    stated : mapping of int to str
        The truth's numbering, as far as the user stated it.
    """
    ours = regions_of(None if clustered else kind, meanings)
    if kind == "taught" and not clustered:
        # The truth is in the user's numbering too, so its values have the same names.
        ours_named = {str(value): name for value, name in meanings.items()}
        named = {value: ours_named.get(word, word) for value, word in stated.items()}
        stated, kind = {**meanings, **named}, None
    theirs = regions_of(kind, numbering(kind, values_in(truth), stated, "truth"))
    table = Contingency.of(labels, truth, total)
    if clustered:
        classes = {name: values for name, values in theirs.items() if name != "foreground"}
        ours = {"foreground": ours["foreground"], **table.match(classes, nested=kind == "tumour")}
        names = list(theirs)
    elif kind is not None:
        # A tumour's parts cannot be scored if one side does not tell them apart.
        names = [name for name in ours if name in theirs]
    else:
        ours, theirs = _as_masks(ours, theirs)
        names = sorted(ours | theirs, key=lambda name: (name != "foreground", len(name), name))
    regions = {name: (ours.get(name, ()), theirs.get(name, ())) for name in names}
    return Pairing(labels, truth, table, regions, kind, clustered)


def _as_masks(ours: dict[str, Values], theirs: dict[str, Values]) -> list[dict[str, Values]]:
    """Let the 255 of a black and white mask stand for whatever the other side has."""
    for mask, other in ((ours, theirs), (theirs, ours)):
        if list(mask) == ["foreground", "255"] and len(other) > 1 and "255" not in other:
            if len(other) > 2:
                return [{"foreground": side["foreground"]} for side in (ours, theirs)]
            mask[list(other)[1]] = mask.pop("255")
    return [ours, theirs]


def lesion_scores(found: Lesions, truth: Lesions) -> dict[str, float]:
    """How many lesions each side has, and the share of them that the other side touches."""
    both = (found.ids > 0) & (truth.ids > 0)

    def share_touched(side: Lesions) -> float:
        return ratio(int((np.unique(side.ids[both]) <= side.count).sum()), side.count)

    return {
        "lesions": found.count,
        "truth_lesions": truth.count,
        "lesion_sensitivity": share_touched(truth),
        "lesion_precision": share_touched(found),
    }
