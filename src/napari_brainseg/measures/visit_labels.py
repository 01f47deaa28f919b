"""One visit of a follow-up: its scan, and its labels as nested regions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Mask, Spacing
from napari_brainseg.core.evaluate.necrosis import necrosis_in
from napari_brainseg.core.evaluate.overlap import select, values_in
from napari_brainseg.core.evaluate.regions import CAVITY_NAME, CAVITY_VALUE, Values, regions_of
from napari_brainseg.core.head import Kind
from napari_brainseg.core.longitudinal.outline import Outline
from napari_brainseg.core.registration.transforms import Matrix
from napari_brainseg.measures.labelling import Labelling

_LEAST_CONFIDENCE = 0.1  # so that every visit keeps some weight; not tuned
# A batch's record keeps notes as plain text, so these are recognised by their text.
_COUNT = re.compile(r"(\d+ lesions?|No tumour) (was|were) found\.")


@dataclass(frozen=True, eq=False)
class VisitLabels:
    """One visit's labels, and the values in each of their regions, the outermost first.

    `stated` is a user's numbering. `given` labels are the user's, and are never changed.
    `classes` are the values of a taught model's several kinds of lesion, which lie side by side.
    `cavity` holds the values in the labels that mean a resection cavity.
    """

    result: Result
    meanings: Mapping[int, str]
    regions: Mapping[str, Values]
    stated: Mapping[int, str]
    given: bool
    classes: Values = ()
    cavity: Values = ()

    @classmethod
    def of(
        cls, result: Result, kind: Kind, stated: Mapping[int, str], *, given: bool
    ) -> "VisitLabels":
        """Read labels as `kind`."""
        labelling = Labelling(result.labels, result.grid, result.kind, result.names, stated)
        _, meanings = labelling.as_lesions(kind)
        if stated:
            # With these names, the lesions leave out a cavity, and a saved copy is read alike.
            result = replace(result, names=labelling.meanings(kind, values_in(result.labels)))
        regions = regions_of(kind, meanings)
        del regions["foreground"]
        values, *inner = regions.values()
        classes = () if inner or given or len(values) < 2 else values
        cavity = labelling.cavity_values(kind)
        return cls(result, meanings, regions, stated, given, classes, cavity)

    def in_classes(self, classes: Values) -> "VisitLabels":
        """A user's labels in the model's classes, unless they are a mask or hold other values."""
        values = {*next(iter(self.regions.values()))}
        several = len(values) > 1 or self.result.kind == "taught"
        fits = self.given and several and values <= {*classes}
        return replace(self, classes=classes) if fits else self

    def in_parts(self, parts: Mapping[int, str]) -> "VisitLabels":
        """A user's labels of one unnamed value, read as the `parts` of their other visits.

        Only oedema may be left after treatment. A lone 1 stays a mask of the whole.
        """
        values = {*self.meanings}
        lone = self.given and not self.result.names and len(values) == 1 and values != {1}
        fits = lone and values <= {*parts}
        return VisitLabels.of(self.result, "tumour", parts, given=True) if fits else self

    def as_core(self) -> "VisitLabels":
        """These labels, which have no parts, taken to leave the oedema out."""
        return replace(self, regions={"core": self.regions["whole"]})

    def with_cavity(self, cavity: Mask) -> "VisitLabels":
        """Automatic labels with a resection cavity, which has the core's axes."""
        old = self.result
        labels = np.where(old.grid.from_core(cavity), np.uint8(CAVITY_VALUE), old.labels)
        result = replace(old, labels=labels, names={**old.names, CAVITY_VALUE: CAVITY_NAME})
        return replace(self, result=result, cavity=(CAVITY_VALUE,))

    def outline(self, spacing: Spacing) -> Outline:
        result, to_core = self.result, self.result.grid.to_core
        labels = np.ascontiguousarray(to_core(result.labels))
        masks = {name: select(labels, values) for name, values in self.regions.items()}
        # A mass's outline is sharp, so blurring it serves as well and is quicker.
        maps = None if self.given or result.kind == "tumour" else result.probabilities
        probability = to_core(maps[0]) if maps is not None and len(maps) == 1 else None
        confidence = max(1.0 if result.confidence is None else result.confidence, _LEAST_CONFIDENCE)
        classes = labels if self.classes else None
        cavity = select(labels, self.cavity) if self.cavity else None
        return Outline(masks, spacing, probability, confidence, self.given, classes, cavity)

    def redrawn(self, outline: Outline) -> "VisitLabels":
        """These labels with another outline, unless they are the user's."""
        if self.given:
            return self
        old, nested = self.result, list(self.regions.items())
        labels = np.zeros(outline.mask.shape, old.labels.dtype)
        for (name, values), (_, inner) in zip(nested, [*nested[1:], ("", ())], strict=True):
            if own := [value for value in values if value not in inner]:
                labels[outline.regions[name]] = own[0]
        if outline.classes is not None:
            np.copyto(labels, outline.classes, where=outline.mask & (outline.classes != 0))
        if outline.cavity is not None:
            np.copyto(labels, old.grid.to_core(old.labels), where=outline.cavity & ~outline.mask)
        # The count and the probabilities were those of the visit's own outline.
        notes = [note for note in old.notes if not _COUNT.fullmatch(note)]
        result = replace(
            old,
            labels=old.grid.from_core(labels),
            notes=tuple(notes),
            details={},
            build_probabilities=None,
        )
        return replace(self, result=result)


@dataclass(frozen=True, eq=False)
class FollowedVisit:
    """One visit of a patient who is followed, registered to the last.

    Attributes
    ----------
    axial : int
        The core's axis that runs most nearly from foot to head.
    from_last : (4, 4) ndarray
        The rigid motion from the last visit's core indices to this one's.
    given_at : int
        Its place among the visits as they were given, from 0.
    days : int, optional
        From the first visit, if every visit has a date.
    day : date, optional
        Its date, if the user gave it or asked for it to be shown.
    resected : bool
        Whether the tumour was resected since the visit before.
    doubted : bool
        Whether there is a doubt about its outline.
    comparable : bool
        False if there is a doubt about its comparison with the visit before.
    extended : frozenset of int
        The ids of the white-matter lesions that have gained a plaque since the visit before.
    name : str
        Its scan's or, if the visits' scans have one name, what tells their paths apart.
    """

    scan: Scan
    labels: VisitLabels
    axial: int
    from_last: Matrix
    given_at: int
    days: int | None
    day: date | None
    resected: bool = False
    doubted: bool = False
    comparable: bool = True
    extended: frozenset[int] = frozenset()
    name: str = ""

    @cached_property
    def necrosis(self) -> Mask | None:
        """What does not enhance in a tumour's labels that have no parts, with the core's axes."""
        grid, labels, t1ce = self.scan.grid, self.labels, self.scan.images.get("t1ce")
        if t1ce is None or {*labels.meanings.values()} != {"tumour"} or not grid.sized:
            return None
        mask = select(grid.to_core(labels.result.labels), list(labels.meanings))
        return necrosis_in(mask, grid.to_core(t1ce), grid.core_spacing)
