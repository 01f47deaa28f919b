"""One patient at one time, and the layers that show it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.layers.reading import record_in
from napari_brainseg.plugin.default_layers import contrast_of, guess_labels, guess_truth, is_scan
from napari_brainseg.plugin.inputs import ScanCache

if TYPE_CHECKING:
    from napari_brainseg.cohort.cases import Case

_OUTLINE_KINDS = (None, "tumour", "lesions", "taught")


@dataclass(eq=False)
class Visit:
    """One row of the workspace's list. Only the workspace changes its layers.

    Attributes
    ----------
    patient, name : str
        From the user's files or layers, never from a header. The visit's own name may be empty.
    layers : list of layer
        All that belong to it, from the bottom of the viewer's list up.
    images : dict of str to layer
        Its scan by contrast, the lead first.
    case : Case, optional
        Its files, if it is one of a cohort's cases. Those are read only when they are wanted.
    load : callable, optional
        Starts to read such a visit, and then takes it in hand.
    loaded : bool
    named, chosen : bool
        Whether its names, and its `images`, are settled. If not, they follow its layers' names.
    date : str
        As the user or a sheet gave it.
    cohort : str
        The batch that it is being reviewed in, if any.
    status : str
        What the list says of it, such as a review's verdict.
    in_template : bool
        Whether it lies in ICBM152's space, and so is no patient's own visit.
    edited : layer, optional
        The labels that the editor last had.
    hidden : list of layer
        Those that were in view when another visit was taken in hand.
    point : tuple of float, optional
        Where the sliders met then.
    to_patient : (4, 4) ndarray, optional
        From its place in the viewer to that of the patient's first visit, once they are registered.
    """

    patient: str = ""
    name: str = ""
    layers: list[Any] = field(default_factory=list)
    images: dict[str, Any] = field(default_factory=dict)
    case: "Case | None" = None
    load: "Callable[[Visit], None] | None" = None
    loaded: bool = True
    named: bool = False
    chosen: bool = False
    date: str = ""
    cohort: str = ""
    status: str = ""
    in_template: bool = False
    edited: Any = None
    hidden: list[Any] = field(default_factory=list)
    point: tuple[float, ...] | None = None
    to_patient: NDArray[np.float64] | None = None
    scans: ScanCache = field(default_factory=ScanCache)

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (self.patient, self.name)))

    @property
    def label(self) -> str:
        """How the names of its layers and files start."""
        return " ".join(filter(None, (self.patient, self.name)))

    @property
    def lead(self) -> Any:
        return next(iter(self.images.values()), None)

    @property
    def other_images(self) -> list[Any]:
        """Those that are no contrast, such as a map of ADC."""
        others = (x for x in self.layers if is_scan(x) and x not in self.images.values())
        return [each for each in others if not contrast_of(each)]

    @property
    def outline(self) -> Any:
        """The labels of its lesions: those last edited, or else the likeliest. None if none."""
        fitting = [x for x in self.layers if record_in(x.metadata).get("kind") in _OUTLINE_KINDS]
        return self.edited if self.edited in fitting else guess_labels(fitting)

    @property
    def role(self) -> str | None:
        """The contrast that is in view."""
        roles = {layer: role for role, layer in self.images.items()}
        return next((roles[x] for x in self.layers[::-1] if x in roles and self.shows(x)), None)

    @property
    def truth(self) -> Any:
        return guess_truth(self.layers)

    def shows(self, layer: Any) -> bool:
        """Whether a layer is in view whenever this visit is in hand."""
        return bool(layer.visible or layer in self.hidden)
