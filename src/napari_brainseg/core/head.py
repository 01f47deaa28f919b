"""What a pipeline takes and what it gives."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels, Spacing
from napari_brainseg.core.threads import one_blas_thread

# In order of preference as the lead contrast.
CONTRASTS = ("flair", "t2", "t1ce", "t1", "pd")

Kind: TypeAlias = Literal["tumour", "tissue", "lesions", "clusters", "mask", "taught"]
Summary: TypeAlias = tuple[tuple[str, ...], Mapping[str, Any]]
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Head:
    """One slice or volume of a head, in one or more aligned contrasts.

    Attributes
    ----------
    images : mapping of str to (M, N[, P]) ndarray of float32
        Finite images, keyed by names from `CONTRASTS` and in that order. Never modified.
    spacing : tuple of float
        Voxel size in mm, estimated from the head if the scan has none.
    oriented : bool
        Whether a volume's axes are known to run to the patient's right, front and top.
        A slice is in (row, column) order, as a picture shows it.
    judged : bool
        Whether a contrast was judged from its image, and so may be wrong.
    """

    images: Mapping[str, Image]
    spacing: Spacing
    oriented: bool = False
    judged: bool = False
    _memory: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def contrast(self) -> str:
        """The name of the lead contrast."""
        return next(iter(self.images))

    @property
    def lead(self) -> Image:
        """The image of the lead contrast."""
        return self.images[self.contrast]

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something once per head, so that a rerun or a stroke is quick."""
        if key not in self._memory:
            # Whichever call works it out first, later ones must get what they would have alone.
            with one_blas_thread():
                self._memory[key] = compute()
        return self._memory[key]


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A pipeline's result. Every array is on the head's grid.

    Attributes
    ----------
    labels : (M, N[, P]) ndarray of uint8
    kind : str
        How the labels are to be read and scored.
    names : mapping of int to str
        What each label value means.
    probabilities : callable, optional
        Builds a (len(names), M, N[, P]) array, or one map of all labels together with a first
        axis of 1. It is called only if the user asks.
    stages : mapping of str to callable
        Each builds one intermediate image, likewise.
    captions : mapping of str to str
        For each stage, a sentence that says what it did.
    notes : tuple of str
        Sentences that say what was assumed.
    doubts : tuple of str
        Sentences that say why a person should check this result.
    details : mapping
        Further findings, such as texture features.
    confidence : float, optional
        The Dice to expect against an expert or, if the labels are empty, the probability that
        they should be.
    part_confidences : mapping of str to float
        The Dice to expect of a tumour's ``core`` and ``enhancing`` part, if it is split.
    summary : callable, optional
        Gives the notes and details that depend on the final labels, such as a count of lesions.
    """

    labels: Labels
    kind: Kind
    names: Mapping[int, str]
    probabilities: Callable[[], Image] | None = None
    stages: Mapping[str, Callable[[], NDArray[Any]]] = field(default_factory=dict)
    captions: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    confidence: float | None = None
    part_confidences: Mapping[str, float] = field(default_factory=dict)
    summary: Callable[[Labels], Summary] | None = None
