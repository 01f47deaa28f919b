"""Steps saved from one result, to repeat on other scans."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import napari_brainseg
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.api.scripts import Script, call, model_source
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.registry import GROUP, Supplied
from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.core.options import options_of
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.files.atomic import write_bytes

FORMAT, VERSION = "napari-brainseg recipe", 1
# The only functions that a recipe can call, with the further images that each takes.
_INPUTS = {
    "align": ("to",),
    "preprocess": ("mask",),
    "brain_mask": (),
    "segment": ("mask", "strokes"),
    "cluster": ("mask", "strokes"),
}
_GIVE_SCANS = ("align", "preprocess")
# The keyword by which a step chooses from a table, its default, and the table.
_CHOICES = {
    "preprocess": ("denoise", None, FILTERS),
    "segment": ("pipeline", "tumour", PIPELINES),
    "cluster": ("method", "fcm", METHODS),
}
# These are checked by the steps themselves, before any work.
_UNDECLARED = {"segment": ("rng",), "cluster": ("rng", "n_clusters")}
_GEOMETRY = ("spacing", "channel_axis")
_LARGEST_FILE = 2**24
_HASH = re.compile("[0-9a-f]{64}")
_RESIZING = ("resample", "resize", "super_resolve")


@dataclass(frozen=True)
class Recipe:
    """The steps and options that made a result, without its images.

    Examples
    --------
    >>> recipe = bs.Recipe.from_history(bs.segment(bs.sample(spacing=3).scan).history)
    >>> recipe.run(bs.sample(spacing=2).scan)
    <Result: tumour of 'sample', shape (90, 110, 88)>
    """

    steps: tuple[dict[str, Any], ...]

    def __post_init__(self) -> None:
        if not self.steps:
            raise InputError("There are no steps to repeat. Use a result that this package made.")
        object.__setattr__(self, "steps", tuple(map(_checked, self.steps)))
        if early := [each["step"] for each in self.steps[:-1] if each["step"] not in _GIVE_SCANS]:
            raise InputError(f"The step {early[0]} gives labels, so it must be the last.")

    @classmethod
    def from_history(cls, history: Iterable[Mapping[str, Any]]) -> "Recipe":
        """The recipe of a result's or scan's `history`, without `refine`'s hand work."""
        return cls(tuple(dict(step) for step in history if step.get("step") != "refine"))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Recipe":
        """Read and check a file that `save` wrote. A recipe holds no code and names no file."""
        remedy = "Save the recipe again from a result."
        try:
            with Path(path).expanduser().open("rb") as file:
                stored = json.loads(file.read(_LARGEST_FILE))
        except OSError as error:
            raise InputError(
                f"{path} could not be read: {error.strerror}. Check the path."
            ) from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not a recipe, or is damaged: {error}. {remedy}") from error
        match stored:
            case {"format": str(name), "version": int(version)} if (
                name == FORMAT and version > VERSION
            ):
                raise InputError(
                    f"{path} is a recipe of version {version}, and this napari-brainseg reads "
                    f"version {VERSION}. Upgrade napari-brainseg."
                )
            case {"format": str(name), "version": int(), "steps": list(steps)} if name == FORMAT:
                try:
                    return cls._stored(steps, stored.get("model"))
                except InputError as error:
                    raise InputError(f"The recipe {path} cannot be used. {error}") from error
        raise InputError(f"{path} is not a recipe: it lacks a format, version or steps. {remedy}")

    @classmethod
    def _stored(cls, steps: list[Any], model: Any) -> "Recipe":
        for step in steps:
            match step:
                case {"options": {"model": named}} if not _HASH.fullmatch(str(named)):
                    raise InputError("A recipe names a model by its SHA-256, and names no file.")
        if model is None:
            return cls(tuple(steps))
        try:
            content = b64decode(model)
        except (TypeError, ValueError) as error:
            raise InputError("Its model is damaged.") from error
        return cls(tuple(steps)).with_model(content)

    def with_model(self, model: Any = None) -> "Recipe":
        """The recipe with its taught model, which must be given if only the hash is known."""
        *early, last = self.steps
        named = last["options"].get("model")
        if model is None:
            if named and not hasattr(named, "model"):
                raise InputError(
                    f"These steps need the taught model whose SHA-256 starts with {named[:12]}. "
                    "Give its file: --model, or model= in Python."
                )
            return self
        if not named:
            raise InputError("The recipe has no use for a model. Leave it out.")
        if (given := _hash_of(model)) != named:
            raise InputError(
                f"The recipe was made with the model {named[:12]}, and this is {given[:12]}. "
                "Give that one, or make the recipe again."
            )
        return Recipe((*early, last | {"options": last["options"] | {"model": given}}))

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the recipe as JSON, with any taught model that it uses."""
        self._refuse_objects("A recipe's file")
        named = self.steps[-1]["options"].get("model")
        stored = {"format": FORMAT, "version": VERSION, "steps": self.steps}
        if hasattr(named, "model"):
            stored["model"] = b64encode(named.model.taught.content).decode()
        write_bytes(f"{json.dumps(stored, indent=2)}\n".encode(), path, overwrite=overwrite)

    @property
    def gives_labels(self) -> bool:
        """Whether `run` gives a `Result` rather than a `Scan`."""
        return self.steps[-1]["step"] not in _GIVE_SCANS

    def insisting(self) -> "Recipe":
        """The same steps, with ``insist=True`` for each that checks its scan."""
        steps = [dict(step) for step in self.steps]
        for step in steps:
            if "insist" in options_of(getattr(napari_brainseg, step["step"])):
                step["options"] = step["options"] | {"insist": True}
        return Recipe(tuple(steps))

    def run(
        self, scan: Any, *, mask: Any = None, strokes: Any = None, to: Any = None, model: Any = None
    ) -> Any:
        """Repeat the steps.

        Parameters
        ----------
        scan : Scan, path, array or napari layer
        mask, strokes : optional
            Given to each step that had one when the recipe was made, or else to the last step.
        to : optional
            The scan to align to, if the recipe aligns.
        model : path or Model, optional
            The taught model, if the recipe came from a history that holds only its hash.

        Returns
        -------
        Result or Scan
            What the last step gives. Its notes say where this run differs from the recorded one.
        """
        given = {"mask": mask, "strokes": strokes, "to": to}
        used = [role for role, source in given.items() if source is not None]
        made: Result | Scan = scan
        for step, roles in zip(
            self.with_model(model).steps, self._inputs_per_step(used), strict=True
        ):
            function = getattr(napari_brainseg, step["step"])
            made = function(made, **step["options"], **{role: given[role] for role in roles})
        lacking = {role for step in self.steps for role in step["inputs"] if given[role] is None}
        ours = napari_brainseg.__version__
        others = sorted({step["version"] for step in self.steps} - {ours})
        notes = [f"The recipe was made with version {each}, and this is {ours}." for each in others]
        if "strokes" in lacking:
            notes.append("The recipe was made with strokes, and this run had none.")
        doubts = [Doubt("The recipe was made with a mask, and this run had none.")] * (
            "mask" in lacking
        )
        if isinstance(made, Result):
            made = replace(made, doubts=(*made.doubts, *doubts))
        return replace(made, notes=(*made.notes, *notes, *doubts))

    def script(
        self,
        scan: Any,
        *,
        mask: Any = None,
        strokes: Any = None,
        to: Any = None,
        output: str | PathLike[str] | None = None,
    ) -> str:
        """Python that does what `run` does, and leaves the outcome in `result`.

        Parameters
        ----------
        scan : source, list of sources, or mapping of `read`'s keywords to sources
            A source is a path; a napari layer, which the script finds by name; an array, which
            is stored in the script; or an expression wrapped in `Code`.
        mask, strokes, to : source, optional
            Required if the steps had them, since the outcome would differ without.
        output : path, optional
            Where the script saves the outcome.
        """
        given = {"mask": mask, "strokes": strokes, "to": to}
        for role in (role for step in self.steps for role in step["inputs"]):
            if given[role] is None:
                raise InputError(f"These steps were run with {role}=. Give that to the script too.")
        self._refuse_objects("A script")
        script = Script()
        script.read(scan)
        used = [role for role, source in given.items() if source is not None]
        script.statements += [f"{role} = {script.source(given[role])}" for role in used]
        script.statements += self.calls(used)
        if output is not None:
            script.statements.append(f"result.save({script.source(output)})")
        return str(script)

    def calls(self, inputs: Iterable[str] = ()) -> list[str]:
        """The steps alone as statements, in which `scan` and each of `inputs` is a variable."""
        statements = []
        for step, roles in zip(self.with_model().steps, self._inputs_per_step(inputs), strict=True):
            options = [f"{name}={value!r}" for name, value in step["options"].items()]
            if named := step["options"].get("model"):
                statements.append(f"model = {model_source(named.model)}")
                options[list(step["options"]).index("model")] = "model=model"
            assign = "result" if step is self.steps[-1] else "scan"
            arguments = "scan", *options, *(f"{role}={role}" for role in roles)
            statements.append(call(step["step"], *arguments, assign=assign))
        return statements

    def _refuse_objects(self, holder: str) -> None:
        for method in (step["options"].get("method") for step in self.steps):
            if isinstance(method, Supplied):
                raise InputError(
                    f"{holder} can name a method, but cannot hold {method}. Register it under "
                    f"the entry point {GROUP}, and use that name."
                )

    def _inputs_per_step(self, given: Iterable[str]) -> list[list[str]]:
        """Which of the images that were given each step takes."""
        present = list(given)
        if "to" not in present and any(step["step"] == "align" for step in self.steps):
            raise InputError("The recipe aligns the scan to another. Give that one as to=.")
        roles = [[role for role in step["inputs"] if role in present] for step in self.steps]
        for role in present:
            if not any(role in each for each in roles):
                if role not in _INPUTS[self.steps[-1]["step"]]:
                    raise InputError(f"The recipe has no use for {role}=. Leave it out.")
                roles[-1].append(role)
        return roles


def _checked(step: Any) -> dict[str, Any]:
    """A complete copy of one step, if it is one of ours with options that it allows."""
    defaults = {"options": {}, "inputs": [], "version": napari_brainseg.__version__}
    match defaults | step if isinstance(step, dict) else None:
        case {
            "step": str(name),
            "options": dict(given),
            "inputs": list(inputs),
            "version": str(made),
        }:
            if name not in _INPUTS:
                raise InputError(f"There is no step {name!r}. The steps are {', '.join(_INPUTS)}.")
            if strange := [role for role in inputs if role not in _INPUTS[name]]:
                raise InputError(f"The step {name} takes no {strange[0]!r}. Remove it.")
            inputs = ["to"] if name == "align" else list(inputs)
            options = checked_options(name, given)
            return {"step": name, "options": options, "inputs": inputs, "version": made}
    raise InputError('Each step must look like {"step": "segment", "options": {...}}.')


def _hash_of(model: Any) -> Any:
    from napari_brainseg.api.model import as_model

    return as_model(model).hash


def _options_with_model(model: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options of a `segment` step whose model is given as itself, its file or its hash."""
    from napari_brainseg.api.model import check_alone

    pipeline = options.pop("pipeline", "tumour")
    shared = (*options_of(napari_brainseg.segment), *_UNDECLARED["segment"], *_GEOMETRY)
    check_alone(pipeline, [name for name in options if name not in shared])
    if type(model) is not str or not _HASH.fullmatch(model):
        model = _hash_of(model)
        pipeline = model.model.kind
    return {"pipeline": pipeline, "model": model} | checked_options("segment", options)


def checked_options(step: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """A step's options as plain values of their own types, or an `InputError`."""
    rest, checked = dict(given), {}
    if step == "segment" and (model := rest.pop("model", None)) is not None:
        return _options_with_model(model, rest)
    keyword, default, table = _CHOICES.get(step, ("", None, None))
    chosen = rest.pop(keyword, default) if keyword else None
    if table is not None and chosen is not None:
        chosen = table.name_of(chosen)
    if keyword in given:
        checked[keyword] = chosen
    declared = dict(options_of(getattr(napari_brainseg, step)))
    if table is not None and (chosen, default) != (None, None):
        declared |= table.options(chosen if isinstance(chosen, str) else str(chosen))
    plain = (*_UNDECLARED.get(step, ()), *(() if step == "align" else _GEOMETRY))
    for name, value in rest.items():
        if name in declared:
            checked[name] = declared[name].check(value)
        elif name in plain:
            checked[name] = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        else:
            known = ", ".join([*declared, *plain]) or "none"
            raise InputError(f"{chosen or step} has no option {name!r}. Its options: {known}.")
    if table is not None and chosen and checked.get("as_published"):
        table.settings(chosen, {k: checked[k] for k in checked.keys() & table.options(chosen)})
    return checked


def steps_under(history: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
    """The steps before the last, if they moved the scan to another grid."""
    early = history[:-1]
    moved = any(s["step"] == "align" or any(map(s["options"].get, _RESIZING)) for s in early)
    return early if moved else ()


def scan_under(history: Sequence[Mapping[str, Any]], scan: Scan, **inputs: Any) -> Scan:
    """The scan as it was read or, if the steps in `history` moved it to another grid, as moved.

    `inputs` are the keywords that `Recipe.run` was given.
    """
    if not (early := steps_under(history)):
        return scan
    used = {role: inputs.get(role) for step in early for role in step["inputs"]}
    return Recipe.from_history(early).run(scan, **used)
