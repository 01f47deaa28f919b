"""The options of teaching."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from napari_brainseg.api.preparation import seed_of
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.core.options import Option
from napari_brainseg.core.pipelines import PIPELINES

PIPELINE = Option(
    "The built-in pipeline to start from.",
    choices=("auto", "tumour", "lesions", "tissue", "none"),
    name="pipeline",
    kind=str,
    default="auto",
)


@dataclass(frozen=True)
class TeachOptions:
    """The options of `teach`, checked."""

    names: Mapping[int, str] = field(default_factory=dict)
    contrasts: tuple[str, ...] = ()
    pipeline: str = "auto"
    sparse: bool | None = None
    structure: bool | None = None
    seed: int = 0
    insist: bool = False

    @classmethod
    def of(
        cls, names: Any = None, contrasts: Any = None, rng: Any = 0, **rest: Any
    ) -> "TeachOptions":
        words = contrasts.split(",") if isinstance(contrasts, str) else contrasts or ()
        wanted = {str(word).strip().lower() for word in words}
        if strange := sorted(wanted - set(CONTRASTS)):
            raise InputError(
                f"There is no contrast {strange[0]!r}. Choose from {', '.join(CONTRASTS)}."
            )
        word = str(rest.pop("pipeline", "auto")).lower()
        pipeline = PIPELINE.check(PIPELINES.name_of(word))
        chosen = tuple(name for name in CONTRASTS if name in wanted)
        return cls(_names_in(names), chosen, pipeline, seed=seed_of(rng), **rest)


def _names_in(given: Any) -> dict[int, str]:
    """A user's `names=`: a mapping, or text such as "1=lesion,2+3=background"."""
    try:
        if isinstance(given, str):
            items = (item.split("=") for item in given.split(","))
            given = {value: name for values, name in items for value in values.split("+")}
        names = {int(value): str(name).strip() for value, name in dict(given or {}).items()}
        if all(names.values()):
            return {value: name for value, name in names.items() if value}
    except (TypeError, ValueError):
        pass
    raise InputError(
        f'The names {given!r} cannot be read. Give each value one, as in "1=lesion,2=infarct".'
    )
