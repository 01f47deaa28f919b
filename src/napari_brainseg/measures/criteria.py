"""The response criteria, and what a user may choose of them. docs/response.md gives the sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from napari_brainseg.core.errors import InputError

PLANES = ("axial", "best")
REGIONS = ("enhancing", "whole")


class Criteria(NamedTuple):
    """The thresholds are in per cent, and the `minor` one is for tumour that does not enhance.

    `narrowest` is the least measurable perpendicular in mm, if it is not the long diameter's.
    """

    title: str
    quantity: str
    unit: str
    increase: float
    decrease: float
    minor: float | None
    most_targets: int
    narrowest: float | None = None


PRODUCT = Criteria("RANO 2.0, diameters", "sum of products of diameters", "mm²", 25, 50, 25, 3)
VOLUME = Criteria("RANO 2.0, volume", "volume", "mL", 40, 65, 40, 3)
METASTASES = Criteria("RANO-BM", "sum of longest diameters", "mm", 20, 30, None, 5, 5)
CRITERIA = {"rano": PRODUCT, "rano-volume": VOLUME, "rano-bm": METASTASES}


def check_choice(option: str, value: Any, choices: Sequence[str]) -> None:
    """Refuse a value that is not among the choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"There is no {option} {value!r}. Choose from {', '.join(choices)}.")


def parse_targets(text: str | None) -> list[int] | None:
    """The numbers in text such as "1, 3"."""
    words = (text or "").replace(",", " ").split()
    if not all(word.isdecimal() for word in words):
        raise InputError(f"The targets {text!r} are not nodules' numbers. Write them as 1,3.")
    return [int(word) for word in words] or None


def axes_of(plane: str, axial: int) -> dict[int, str]:
    """The core's axes across which a `plane` of `PLANES` measures, each with its plane's name."""
    others = (axis for axis in range(3) if axis != axial)
    return {axial: "axial"} | dict(
        zip(others, ("sagittal", "coronal") if plane == "best" else (), strict=False)
    )


@dataclass(frozen=True)
class Assessment:
    """How a response is assessed, as in `follow`. None leaves the choice to the labels."""

    criteria: str | None = None
    baseline: int | str | None = None
    targets: Sequence[int] | None = None
    plane: str = "axial"
    region: str | None = None

    def __post_init__(self) -> None:
        check_choice("plane", self.plane, PLANES)
        if self.criteria is not None:
            check_choice("set of criteria", self.criteria, list(CRITERIA))
        if self.region is not None:
            check_choice("region", self.region, REGIONS)
        if self.rules is METASTASES and self.region == "whole":
            raise InputError("RANO-BM measures what enhances. Leave the region out.")
        if self.targets is not None:
            object.__setattr__(self, "targets", self._checked(self.targets))

    def _checked(self, targets: Any) -> tuple[int, ...]:
        ids = list(targets) if hasattr(targets, "__iter__") else [targets]
        if not ids or not all(isinstance(id_, Integral) for id_ in ids):
            raise InputError(
                f"The targets {targets!r} are not nodules' numbers. Give those of the baseline, "
                "such as [1, 3]."
            )
        if len({*ids}) > (most := self.rules.most_targets):
            raise InputError(
                f"These criteria allow {most} target lesions, but {len(ids)} were given."
            )
        return tuple(sorted({*map(int, ids)}))

    @property
    def rules(self) -> Criteria:
        return CRITERIA[self.criteria or "rano"]

    def baseline_among(self, names: Sequence[str], given_at: Sequence[int]) -> int:
        """The baseline's place among visits with these `names`, each `given_at` some place."""
        if self.baseline is None:
            return 0
        named = isinstance(self.baseline, str)
        found = [at for at, key in enumerate(names if named else given_at) if key == self.baseline]
        if len(found) != 1:
            raise InputError(
                f"The baseline {self.baseline!r} is not one of the visits. Give its name "
                f"({', '.join(names)}) or its place: from 0 in Python, and from 1 in the command."
            )
        return found[0]
