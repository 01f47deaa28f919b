"""A visit's labels as regions that lie one within another, and back."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from napari_brainseg.core.arrays import Spacing
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.evaluate.regions import Values, regions_of
from napari_brainseg.core.following.outline import Outline
from napari_brainseg.core.head import Kind
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.lesions import meanings_of
from napari_brainseg.result import Result

_LEAST_CONFIDENCE = 0.1
# A batch's record keeps notes as plain text, so the text is all that marks these.
_COUNT = re.compile(r"(\d+ lesions?|No tumour) (was|were) found\.")


@dataclass(frozen=True, eq=False)
class VisitLabels:
    """One visit's labels, and the values in each of their regions, the outermost first.

    `stated` is a user's numbering. `given` labels are the user's, and are never changed.
    """

    result: Result
    meanings: Mapping[int, str]
    regions: Mapping[str, Values]
    stated: Mapping[int, str]
    given: bool

    @classmethod
    def of(
        cls, result: Result, kind: Kind, stated: Mapping[int, str], *, given: bool
    ) -> "VisitLabels":
        """Read labels as `kind`."""
        _, meanings = meanings_of(
            Labelling(result.labels, result.grid, kind, result.names), kind, stated
        )
        regions = regions_of(kind, meanings)
        del regions["foreground"]
        return cls(result, meanings, regions, stated, given)

    def as_core(self) -> "VisitLabels":
        """These labels, which have no parts, taken to leave the oedema out."""
        return replace(self, regions={"core": self.regions["whole"]})

    def _nested(self) -> dict[str, Values]:
        """The regions. Labels of several classes of lesion get one more for each further class."""
        (values, *inner), nested = self.regions.values(), dict(self.regions)
        if not (inner or self.given):
            nested |= {f"from {value}": values[at:] for at, value in enumerate(values) if at}
        return nested

    def outline(self, spacing: Spacing) -> Outline:
        result, to_core = self.result, self.result.grid.to_core
        labels = np.ascontiguousarray(to_core(result.labels))
        masks = {name: select(labels, values) for name, values in self._nested().items()}
        # A mass's outline is sharp, so blurring it serves as well and is quicker.
        maps = None if self.given or result.kind == "tumour" else result.probabilities
        probability = to_core(maps[0]) if maps is not None and len(maps) == 1 else None
        confidence = max(1.0 if result.confidence is None else result.confidence, _LEAST_CONFIDENCE)
        return Outline(masks, spacing, probability, confidence, self.given)

    def redrawn(self, outline: Outline) -> "VisitLabels":
        """These labels with another outline, unless they are the user's."""
        if self.given:
            return self
        old, nested = self.result, list(self._nested().items())
        labels = np.zeros(outline.mask.shape, old.labels.dtype)
        for (name, values), (_, inner) in zip(nested, [*nested[1:], ("", ())], strict=True):
            if own := [value for value in values if value not in inner]:
                labels[outline.regions[name]] = own[0]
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
