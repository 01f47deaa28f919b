"""The entries of a comparison: methods, pipelines, recipes, taught models and finished labels."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_brainseg.api.model import Model
from napari_brainseg.api.preparation import seed_of
from napari_brainseg.api.recipe import Recipe
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.fitting import needs_known
from napari_brainseg.core.cluster.registry import Supplied
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import KINDS
from napari_brainseg.core.head import Kind
from napari_brainseg.core.options import Option
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.files.formats import is_dicom, is_image_path
from napari_brainseg.files.names import stem
from napari_brainseg.files.scans.sources import is_path
from napari_brainseg.files.sharing import without_machine_paths

ALL = "all"
DEFAULT_METHODS = ("kmeans", "fcm", "em")
DEFAULT_REVEALED = 0.1  # as in Saha (2016)
_REVEAL = Option(
    "The share of the truth that the method gets as examples.",
    above=0,
    most=0.9,
    name="reveal",
    kind=float,
)


@dataclass(frozen=True, eq=False)
class ComparisonEntry:
    """One row of a comparison. It has a `recipe` or `labels`.

    Attributes
    ----------
    title : str
    recipe : Recipe, optional
    labels : Path, optional
        Another tool's file or, for a cohort, its folder.
    paths : tuple of Path
        The files that it came from.
    seed : int, optional
        The entry's own, which outranks the comparison's.
    reveal : float, optional
        The share of the truth that a clustering method is given as examples.
    needs_brain_mask : bool
        Whether it is a bare clustering method, which was not told where to work.
    """

    title: str
    recipe: Recipe | None = None
    labels: Path | None = None
    paths: tuple[Path, ...] = ()
    seed: int | None = None
    reveal: float | None = None
    needs_brain_mask: bool = False

    @property
    def kind(self) -> Kind | None:
        """What it finds, if that is known before it runs."""
        if self.recipe is None:
            return None
        last = self.recipe.steps[-1]
        if last["step"] == "segment":
            return kind_found_by(last["options"].get("pipeline", "tumour"))
        return "clusters" if last["step"] == "cluster" else "mask"

    @property
    def method(self) -> Any:
        """Its clustering method or its pipeline's engine, if it names one."""
        return self.recipe.steps[-1]["options"].get("method") if self.recipe else None

    @property
    def needs_examples(self) -> bool:
        """Whether it cannot run without strokes or a revealed truth."""
        return self.kind == "clusters" and needs_known(self.method or "fcm")

    @property
    def is_random(self) -> bool:
        """Whether another seed could give other labels."""
        return self.labels is None and self.seed is None and self.kind != "mask"

    def run(self, scan: Scan, seed: int, inputs: Mapping[str, Any]) -> Result:
        """Run the recipe. `inputs` are the mask and the strokes."""
        assert self.recipe is not None
        seed = seed if self.seed is None else self.seed
        if self.kind == "mask":
            return self.recipe.run(scan)
        *before, last = self.recipe.steps
        seeded = last | {"options": last["options"] | {"rng": seed}}
        return Recipe((*before, seeded)).run(scan, **inputs)


def kind_found_by(pipeline: str) -> Kind:
    """The kind of a pipeline's results. Those of the papers all find tumours."""
    return next((kind for kind in KINDS if kind == pipeline), "tumour")


def methods_as_list(methods: Any) -> list[Any] | None:
    """A user's `methods` as a list, in which "all" may still stand."""
    if methods is None:
        return None
    if isinstance(methods, str) and not _exists(methods):
        return methods.replace(",", " ").split()
    if isinstance(methods, Mapping):
        return list(methods.items())
    return list(methods) if isinstance(methods, Iterable) and not is_path(methods) else [methods]


def _exists(name: Any) -> bool:
    # Unlike Path's, these take text that no file could be called, such as a long list of names.
    return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111


def asks_for_all(choice: Any) -> bool:
    """Whether one of the methods from `methods_as_list` is the word "all"."""
    match choice:
        case str(name) | (str(name), Mapping()):
            return name == ALL and (isinstance(choice, str) or not choice[1])
    return False


def entries_of(
    choices: Iterable[Any] | None, n_clusters: int | str | None, kind: Kind | None, *, scored: bool
) -> list[ComparisonEntry]:
    """The checked entries for a list of methods, against a truth of this `kind` if `scored`."""
    if choices is None:
        pipeline = kind or ("" if scored else "tumour")
        choices = [*DEFAULT_METHODS, pipeline] if pipeline in PIPELINES else DEFAULT_METHODS
    entries: dict[str, ComparisonEntry] = {}
    for choice in choices:
        for each in _all_methods(kind, scored) if asks_for_all(choice) else [choice]:
            entry = entry_of(each, n_clusters)
            title, count = entry.title, 1
            while title in entries:
                title = f"{entry.title} #{(count := count + 1)}"
            entries[title] = replace(entry, title=title)
    if not entries:
        raise InputError("There is nothing to compare. Give at least one method.")
    return list(entries.values())


def _all_methods(kind: Kind | None, scored: bool) -> list[str]:
    """Every method that can run, and every pipeline that can be scored against the truth."""
    if not scored:
        return [*(name for name in METHODS if not _needs_examples(name)), *PIPELINES]
    fitting = {"tissue": ["tissue"], "tumour": ["tumour", "lesions"], "lesions": ["lesions"]}
    found = fitting.get(kind or "", [])
    return [*METHODS, *(name for name in PIPELINES if kind_found_by(name) in found)]


def _needs_examples(method: str) -> bool:
    try:
        return needs_known(method)
    except InputError:
        return False  # A package's method that cannot be loaded says so when it is run.


def entry_of(given: Any, n_clusters: int | str | None = None) -> ComparisonEntry:
    """The entry for one method, which may come with its options."""
    match given if isinstance(given, tuple | list) else (given, {}):
        case (choice, Mapping() as stated):
            options = dict(stated)
        case _:
            raise InputError(f'{given!r} is not a method. Write "fcm", or ("fcm", {{"m": 1.5}}).')
    title = options.pop("name", None)
    if options.get("rng") is not None:
        options["rng"] = seed_of(options["rng"])
    said = without_machine_paths(", ".join(f"{key}={value}" for key, value in options.items()))
    seed, reveal = options.pop("rng", None), _REVEAL.check(options.pop("reveal", None))
    entry = _untitled_entry(choice, options, n_clusters)
    if reveal and entry.kind != "clusters":
        raise InputError(f"Only a clustering method can be shown the truth, not {entry.title}.")
    title = title or (f"{entry.title} ({said})" if said else entry.title)
    return replace(entry, title=str(title), seed=seed, reveal=reveal)


def _untitled_entry(
    choice: Any, options: dict[str, Any], n_clusters: int | str | None
) -> ComparisonEntry:
    if isinstance(choice, Recipe):
        return _of_recipe("recipe", choice, options)
    if isinstance(choice, Model):
        recipe = Recipe(({"step": "segment", "options": {"model": choice, **options}},))
        return ComparisonEntry(choice.path.name if choice.path else "model", recipe)
    name = choice if is_path(choice) else METHODS.name_of(choice)
    if not isinstance(name, Supplied) and PIPELINES.name_of(name) in PIPELINES:
        step, chosen = "segment", {"pipeline": name}
    elif name in METHODS:
        step, chosen = "cluster", {"method": name, "n_clusters": n_clusters}
    elif _exists(name):
        path = Path(name).expanduser().absolute()
        return replace(_of_path(path, options), paths=(path,))
    else:
        raise InputError(
            f"There is no method or pipeline {str(name)!r}, and no such model or folder of labels. "
            f"Choose from {', '.join([*METHODS, *PIPELINES, ALL])}, or correct the path."
        )
    recipe = Recipe(({"step": step, "options": chosen | options},))
    return ComparisonEntry(
        str(name), recipe, needs_brain_mask=step == "cluster" and "within" not in options
    )


def _of_path(path: Path, options: dict[str, Any]) -> ComparisonEntry:
    if path.is_dir() or is_image_path(path) or is_dicom(path):
        if options:
            raise InputError(f"The labels in {path} are finished, and take no option but a name.")
        return ComparisonEntry(stem(path.resolve()), labels=path)
    if path.suffix.lower() == ".json":
        return _of_recipe(path.stem, Recipe.load(path), options)
    return _untitled_entry(Model.load(path), options, None)


def _of_recipe(title: str, recipe: Recipe, options: dict[str, Any]) -> ComparisonEntry:
    if options or not recipe.gives_labels or any(step["step"] == "align" for step in recipe.steps):
        raise InputError(
            f"The recipe {title!r} must make labels from one scan alone, with its own options. "
            "Save one from a result of segment or cluster, without aligning to another scan."
        )
    return ComparisonEntry(title, recipe.with_model())
