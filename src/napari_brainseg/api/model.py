"""A taught model, as users hold it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head, Kind, Segmentation
from napari_brainseg.core.teach import TAUGHT_ON
from napari_brainseg.core.teach.stored import LARGEST_FILE, Score, TaughtModel, fingerprints_of
from napari_brainseg.files.atomic import write_bytes
from napari_brainseg.files.names import SPELLING

if TYPE_CHECKING:
    import pandas as pd

_LEAST_GAIN = 0.01  # in Dice, for teaching to count as a help; set by hand
_DIMENSIONS = {2: "single slices", 3: "volumes"}


class ModelHash(str):
    """A model's SHA-256 in a history. It carries the model along, so that the step can be rerun."""

    model: "Model"

    def __new__(cls, model: "Model") -> "ModelHash":
        named = super().__new__(cls, model.taught.digest)
        named.model = model
        return named

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelHash, (self.model,)

    def __deepcopy__(self, memo: Any) -> "ModelHash":
        return self


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `teach` gives, and ``model=`` takes. Printing it says what to expect of it.

    Attributes
    ----------
    notes : tuple of str
        What was assumed or left out in teaching. They may name cases, so they are not saved.
    path : Path, optional
        The file that it was loaded from.
    paths : tuple of Path
        The files that it was taught from, which `save` never replaces.
    """

    taught: TaughtModel
    notes: tuple[str, ...] = ()
    path: Path | None = None
    paths: tuple[Path, ...] = ()

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        """Read and check a file that `save` wrote. Nothing in it is run."""
        file = Path(path).expanduser().absolute()
        try:
            with file.open("rb") as opened:
                content = opened.read(LARGEST_FILE)
        except OSError as error:
            raise InputError(
                f"The model {path} could not be read: {error.strerror}. Check the path."
            ) from error
        return cls(TaughtModel.from_bytes(content, str(path)), path=file)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write one small file, which holds no code, voxels, paths or names of patients."""
        write_bytes(self.taught.content, path, overwrite=overwrite, inputs=self.paths)

    @property
    def hash(self) -> str:
        """The SHA-256 of its file, by which a result's history names it."""
        return ModelHash(self)

    @property
    def kind(self) -> Kind:
        """The kind of its results: ``tumour``, ``lesions``, ``tissue`` or else ``taught``."""
        return self.taught.meta.kind

    @property
    def names(self) -> dict[int, str]:
        """What each label value means."""
        return dict(self.taught.meta.names)

    @property
    def contrasts(self) -> tuple[str, ...]:
        """Those that a scan must have."""
        return self.taught.meta.contrasts

    @property
    def pipeline(self) -> str | None:
        """The built-in pipeline whose answer it starts from, if any."""
        return self.taught.meta.pipeline

    @property
    def scores(self) -> "pd.DataFrame":
        """One row per region: the Dice on patients that were left out of the teaching.

        The columns are `region`, `dice`, `worst_dice`, `built_in_dice`, `patients` and `helped`.
        One patient gives no `dice`, and labels that no pipeline finds no `built_in_dice`.
        Labels that are this package's own unedited output are not scored against.
        """
        import pandas as pd

        rows = [each.model_dump() | {"helped": _helped(each)} for each in self.taught.meta.scores]
        types = dict.fromkeys(("dice", "worst_dice", "built_in_dice"), "float")
        return pd.DataFrame(rows).astype(types | {"helped": "boolean"})

    def segmentation(self, head: Head, mask: Mask | None = None) -> Segmentation:
        """The core's result, as a pipeline gives it. A second call for one head is quick."""
        from napari_brainseg.core.teach.inference import apply_model

        meta, doubts = self.taught.meta, []
        if head.lead.ndim != meta.ndim:
            raise InputError(
                f"The model was taught on {_DIMENSIONS[meta.ndim]}, and cannot label "
                f"{_DIMENSIONS[head.lead.ndim]}. Give it that kind of scan, or teach another model."
            )
        if (renamed := as_contrast(head, meta.contrasts)) is not head:
            said = f"The slice looks like {spelled(head.images)}, but was taken as the model's"
            head, doubts = renamed, [f"{said} {spelled(meta.contrasts)}. Check which it is."]
        if missing := [name for name in meta.contrasts if name not in head.images]:
            raise InputError(
                f"The model was taught on {spelled(meta.contrasts)}, and the scan has no "
                f"{spelled(missing, 'or')}: it has {spelled(head.images)}. Give every contrast "
                "by name, or teach a model on fewer."
            )
        notes = []
        if unused := [name for name in head.images if name not in meta.contrasts]:
            notes.append(f"The model was taught without {spelled(unused)}, which it left out.")
        if not fingerprints_of(head).isdisjoint(meta.fingerprints):
            notes.append(TAUGHT_ON)
        found = apply_model(head, self.taught, mask)
        found = replace(found, labels=found.labels.copy())  # The head keeps the original.
        return replace(found, notes=(*notes, *found.notes), doubts=(*doubts, *found.doubts))

    def __str__(self) -> str:
        meta = self.taught.meta
        patients = f"{meta.patients} patient{'s' * (meta.patients > 1)}"
        visits = f"{meta.cases} scans of " * (meta.cases != meta.patients)
        lines = [f"Taught on {visits}{patients}, in {spelled(meta.contrasts)}."]
        if meta.unedited:
            lines.append(
                f"In {meta.unedited} of the {meta.cases} cases, some or all of the labels are "
                "the automatic ones, unedited. They are learned from, but not scored against."
            )
        if tested := [each for each in meta.scores if each.dice is not None]:
            lines.append("The Dice to expect on a new patient:")
            lines += [*(f"  {_in_words(each)}" for each in tested), self._conclusion()]
        elif meta.unedited:
            lines.append("Its accuracy is unknown: a test needs labels that a person has drawn.")
        else:
            lines.append("Its accuracy is unknown: a test needs a second patient with labels.")
        return "\n".join(lines)

    def _conclusion(self) -> str:
        meta = self.taught.meta
        if meta.pipeline is None:
            return "It starts from no built-in pipeline, so there is none to compare with."
        gains = [x.dice - (x.built_in_dice or 0) for x in meta.scores if x.dice is not None]
        gain = sum(gains) / len(gains)
        built_in = f"the built-in {meta.pipeline} pipeline"
        if gain >= _LEAST_GAIN:
            return f"Teaching helped: it gains {gain:.2f} over {built_in}."
        cause = (
            f"{built_in} does as well" if meta.weight else f"it gives the same labels as {built_in}"
        )
        if gain <= -_LEAST_GAIN:
            cause = f"{built_in} does better"
        return f"Teaching did not help: {cause}. More cases may change that."

    def __repr__(self) -> str:
        return f"<Model {self.hash[:12]}: {', '.join(self.names.values())}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.taught.content, self.path)


def _restored(content: bytes, path: Path | None) -> Model:
    return replace(as_model(content), path=path)


def _helped(score: Score) -> bool | None:
    return None if score.dice is None else score.dice >= (score.built_in_dice or 0) + _LEAST_GAIN


def _in_words(score: Score) -> str:
    built_in = "" if score.built_in_dice is None else f"; built-in {score.built_in_dice:.2f}"
    return f"{score.region}: {score.dice:.2f} (worst {score.worst_dice:.2f}){built_in}"


def spelled(contrasts: Any, last: str = "and") -> str:
    """Such as "FLAIR, T2 and T1"."""
    *first, final = (SPELLING[name] for name in contrasts)
    return f"{', '.join(first)} {last} {final}" if first else final


def as_contrast(head: Head, contrasts: tuple[str, ...]) -> Head:
    """A lone slice's contrast is only guessed, so it is taken to be the one that is wanted."""
    lone = head.judged and head.lead.ndim == 2 and len(head.images) == len(contrasts) == 1
    if not lone or head.contrast in contrasts:
        return head
    images = {contrasts[0]: head.lead}
    return head.remember(("as", *contrasts), lambda: replace(head, images=images))


def as_model(source: Any) -> Model:
    """A `Model` from itself, its path, its file's bytes, or its hash in a history."""
    if isinstance(source, ModelHash):
        return source.model
    if isinstance(source, Model):
        return source
    if isinstance(source, bytes):
        return Model(TaughtModel.from_bytes(source, "The model"))
    if isinstance(source, str | PathLike):
        return Model.load(source)
    raise InputError(
        f"A {type(source).__name__} is not a model. Give the result of teach, or its saved file."
    )


def check_alone(pipeline: str, options: Collection[str]) -> None:
    """Refuse what would be ignored beside a model."""
    if pipeline not in ("tumour", "lesions", "tissue", "taught") or options:
        what = next(iter(options), f"the pipeline {pipeline}")
        raise InputError(f"A model replaces the pipeline and its options. Leave out {what}.")
