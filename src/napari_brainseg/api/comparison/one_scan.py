"""Running and scoring the entries of a comparison on one scan."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from napari_brainseg.api.brain_mask import brain_mask
from napari_brainseg.api.comparison.entries import DEFAULT_REVEALED, ComparisonEntry
from napari_brainseg.api.evaluate import evaluate
from napari_brainseg.api.preparation import mask_on, strokes_on
from napari_brainseg.api.recipe import Recipe
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.cluster.images import foreground
from napari_brainseg.core.errors import InputError, cause_of
from napari_brainseg.core.evaluate.arrangement import contradiction
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.evaluate.regions import (
    BACKGROUND,
    check_kind,
    how_to_state,
    kind_named,
    kind_spoken_of,
    parse_numbering,
)
from napari_brainseg.core.evaluate.truths import classes_in, likely_kind, revealed
from napari_brainseg.core.head import Kind
from napari_brainseg.core.options import Option
from napari_brainseg.core.progress import announce
from napari_brainseg.files.legend import Legend
from napari_brainseg.measures.columns import partition_quality
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.sizes import has_diameter, sizes
from napari_brainseg.render.comparison import Attempt
from napari_brainseg.render.origin import cautions_on, is_copy, is_unedited

WITHIN = Option("Where to work.", choices=("brain", "truth", "image"), name="within", kind=str)
_HEADLINE = ("dice", "jaccard", "sensitivity", "precision", "hd95_mm", "hd95_px")
_FURTHER = ("surface_dice", "lesionwise_dice", "lesionwise_hd95_mm", "lesionwise_hd95_px")
_BY_VOXEL = ["dice", "jaccard", "sensitivity", "precision", "overall_accuracy", "minkowski"]
_BY_VOXEL += ["tp", "fp", "fn", "tn"]
_DISEASES = ("tumour", "lesions")


@dataclass(frozen=True, eq=False)
class ScanSetup:
    """What every entry is run on and scored against, read once.

    Attributes
    ----------
    scan : Scan
    truth : ndarray, optional
    kind : str, optional
        What the truth shows.
    stated : dict
        Its numbering, as far as it is known.
    inputs : dict
        The mask and the strokes that every entry is given.
    counted : ndarray of bool, optional
        The voxels that are scored, if not all.
    brain : callable, optional
        Gives the mask of the clustering methods alone, which would otherwise take the scalp too.
    unedited : bool
        Whether the truth is known to be our own unedited output.
    numbering : dict
        That of another tool's labels, if the user stated it.
    """

    scan: Scan
    truth: Labels | None
    kind: Kind | None
    stated: dict[int, str]
    inputs: dict[str, Any] = field(default_factory=dict)
    counted: Mask | None = None
    brain: Callable[[], Mask | None] | None = None
    unedited: bool = False
    numbering: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, scan: Scan, truth: Any, mask: Any, strokes: Any, kind: str | None, truth_labels: Any
    ) -> "ScanSetup":
        stated = parse_numbering(truth_labels)
        true = None if truth is None else Labelling.on(truth, scan.grid, "truth")
        own_kind, names = (true.kind, true.names) if true else (None, {})
        kinds = (check_kind(kind), own_kind, kind_named(stated), kind_spoken_of(names))
        shown = next((each for each in kinds if each not in (None, "clusters")), None)
        if true and shown and shown != "taught":
            true = true.numbered(stated)
            true.checked(shown, scan.images)
            stated = true.known(shown)
        drawn = {"mask": mask_on(scan.grid, mask), "strokes": strokes_on(scan.grid, strokes)}
        inputs = {role: scan.grid.from_core(a) for role, a in drawn.items() if a is not None}
        setup = cls(scan, true.labels if true else None, shown, stated, inputs, inputs.get("mask"))
        return replace(setup, unedited=is_unedited(truth))

    def likely_kind(self) -> Kind | None:
        """The truth's kind or, if that is not known, what its size and values suggest."""
        if self.kind or self.truth is None:
            return self.kind
        return likely_kind(self.truth, next(iter(self.scan.images.values())))

    def within(self, place: str | None) -> "ScanSetup":
        """The same with the found brain, or the truth's own, as the mask if it has none.

        With no `place`, only the clustering methods get the brain. Pipelines find their own.
        """
        if place == "image" or "mask" in self.inputs:
            return self
        if place is None:
            return replace(self, brain=cache(self._brain))
        if place == "brain":
            # What this mask cuts off a tumour still counts as missed.
            mask = brain_mask(replace(self.scan), insist=True).labels != 0
            return replace(self, inputs=self.inputs | {"mask": mask})
        if self.truth is None or self.kind in _DISEASES:
            raise InputError("Only a truth that labels the whole brain can serve as its mask.")
        mask = classes_in(self.truth, self.kind, self.stated) != 0
        return replace(self, inputs=self.inputs | {"mask": mask}).only(mask)

    def _brain(self) -> Mask | None:
        """None if the image is no head, or if a stroke asks for more than the brain."""
        try:
            brain = brain_mask(replace(self.scan), insist=True).labels != 0
        except InputError:
            return None
        return None if np.any(self.inputs.get("strokes", 0) * ~brain) else brain

    def only(self, counted: Mask) -> "ScanSetup":
        """The same, but with no voxel scored outside `counted`."""
        return replace(self, counted=counted if self.counted is None else self.counted & counted)

    def merged(self) -> "ScanSetup":
        """The same, with all the labels on each side scored together as lesions."""
        values = {*self.stated, *([] if self.truth is None else values_in(self.truth))}
        stated = {v: BACKGROUND if self.stated.get(v) == BACKGROUND else "lesions" for v in values}
        return replace(self, kind="lesions", stated=stated)

    def run_all(
        self, entries: Sequence[ComparisonEntry], seed: int
    ) -> tuple[list[Attempt], pd.DataFrame]:
        """Every entry's attempt, and their table."""
        setup = replace(self, kind=self.kind or first_kind(entries))
        setup = setup.merged() if needs_merging(setup.kind, entries) else setup
        runs = [setup.run(entry, seed) for entry in entries]
        results = [run.result for run in runs if run.result is not None]
        setup = replace(setup, kind=setup.kind or first_kind(results))
        setup = setup.merged() if needs_merging(setup.kind, results) else setup
        runs = [setup.scored(run) for run in runs]
        if all(run.error for run in runs):
            raise InputError(f"Nothing could be compared. {runs[0].title}: {runs[0].error}")
        frame = pd.DataFrame([setup.row(run) for run in runs])
        counts = dict.fromkeys(frame.columns.intersection(["clusters"]), "Int64")
        return runs, frame.astype(counts).assign(error=[run.error for run in runs])

    def run(self, entry: ComparisonEntry, seed: int) -> Attempt:
        """One entry's labels, or why there are none."""
        announce(f"Running {entry.title}")
        try:
            if entry.labels is not None:
                return self._stored_labels(entry)
            if entry.needs_brain_mask and self.brain and (brain := self.brain()) is not None:
                return replace(self, brain=None, inputs=self.inputs | {"mask": brain}).run(
                    entry, seed
                )
            examples = self._examples(entry, seed)
            inputs = self.inputs | ({} if examples is None else {"strokes": examples})
            start = time.perf_counter()
            # A new Scan has no cached registration, so each entry is timed alike.
            result = entry.run(replace(self.scan), seed, inputs)
        except Exception as error:
            return Attempt(entry.title, error=cause_of(error))
        seconds = time.perf_counter() - start
        # Dropped to save memory: they hold several copies of the scan.
        result = replace(result, stages={}, build_probabilities=None)
        shown = None if examples is None else examples != 0
        return Attempt(
            entry.title, result, seconds, code=_code(entry, result, inputs), revealed=shown
        )

    def _examples(self, entry: ComparisonEntry, seed: int) -> Labels | None:
        """Strokes drawn from the truth, for an entry that asks for them or cannot do without."""
        lacking = entry.needs_examples and "strokes" not in self.inputs and self.truth is not None
        if not (entry.reveal or lacking):
            return None
        if self.truth is None:
            raise InputError("There is no truth to reveal. Give one, or give strokes.")
        grid, inside = self.scan.grid, self.inputs.get("mask")
        # With the core's axes, the same voxels are drawn whichever way the file is stored.
        images = [grid.to_core(image) for image in self.scan.images.values()]
        inside = foreground(images) if inside is None else grid.to_core(inside)
        classes = grid.to_core(classes_in(self.truth, self.kind, self.stated))
        share = entry.reveal or DEFAULT_REVEALED
        return grid.from_core(revealed(classes, share, mask=inside, rng=seed))

    def _stored_labels(self, entry: ComparisonEntry) -> Attempt:
        """Another tool's labels. With no names or numbering, they are numbered as the truth is."""
        grid, images = self.scan.grid, self.scan.images
        given = Labelling.on(entry.labels, grid)
        labels, values = given.labels, values_in(given.labels)
        legend = Legend(given.kind, given.names)
        kind = given.kind or self.kind or kind_named(self.numbering)
        like_truth = self.stated if self.stated.keys() >= set(values) else {}
        if not given.names and (stated := self.numbering or like_truth):
            legend = Legend(kind, given.numbered(stated).meanings(kind, {*stated, *values}))
            if not self.numbering and (fault := contradiction(labels, kind, legend.names, images)):
                raise InputError(
                    f"The labels cannot be numbered as the truth is: {fault}. "
                    + how_to_state("labels")
                )
        else:
            given.checked(kind, images)
        names = legend.names or {value: str(value) for value in values}
        result = Result(labels, grid, kind or "clusters", names, self.scan.name)
        return Attempt(entry.title, result, labels=Scan({"labels": labels}, grid, legend=legend))

    def scored(self, run: Attempt) -> Attempt:
        """The attempt with its scores, or with why it has none."""
        announce(f"Scoring {run.title}")
        if run.result is None or self.truth is None:
            return run
        found, kind = run.result.kind, self.kind
        unlike = (found == "tissue") != (kind == "tissue") or needs_merging(kind, [run.result])
        if kind and found not in ("clusters", "taught") and unlike:
            return replace(
                run, error=f"Not scored: it finds {found}, and the truth is read as {kind}."
            )
        labels = run.labels or run.result
        if (found, kind) == ("taught", "tumour"):
            # Its values are not those of a tumour's parts, so only the whole is scored.
            whole = (run.result.labels != 0).astype(np.uint8)
            labels = replace(run.result, labels=whole, kind="tumour", names={1: "tumour"})
        score = partial(evaluate, labels, self.truth, kind=kind, truth_labels=self.stated)
        try:
            regions = score(mask=self.counted)
            if run.revealed is not None:
                # Distances are not recomputed, since the revealed voxels would count as holes.
                unseen = self.only(~run.revealed).counted
                rest = score(mask=unseen).set_index("region").reindex(regions["region"])
                regions[_BY_VOXEL] = rest[_BY_VOXEL].reset_index(drop=True)
        except InputError as error:
            return replace(run, error=str(error))
        return replace(run, regions=regions)

    def row(self, run: Attempt) -> dict[str, Any]:
        """The attempt's row of the table, but for its error."""
        status = "failed" if run.result is None else "not scored" if run.error else "ok"
        row: dict[str, Any] = {"method": run.title, "status": status}
        if run.result is None:
            return row
        headline, detail = ({}, {}) if run.regions is None else _scores(run.regions)
        if run.revealed is not None:
            detail["revealed_voxels"] = int(run.revealed.sum())
        if run.regions is not None and self.truth is not None:
            row |= cautions_on(run.result, None)
            if self.unedited or is_copy(self.truth, run.result):
                row["unedited_truth"] = True
        return row | headline | {"seconds": run.seconds} | detail | self._without_truth(run.result)

    def _without_truth(self, result: Result) -> dict[str, Any]:
        if has_diameter(result.kind):
            whole = sizes(result)[0]
            size = {key: whole[key] for key in whole if key.startswith(("volume", "area"))}
            return size | {k: result.details[k] for k in ("mse", "psnr_db") if k in result.details}
        images = self.scan.images
        quality = partition_quality(result.labels, images, next(iter(images)))
        return {"clusters": len(result.names), **quality}


def first_kind(entries_or_results: Sequence[ComparisonEntry] | Sequence[Result]) -> Kind | None:
    """The first kind among the entries or results, other than clusters.

    A taught model comes before a tumour or lesions, since the truth probably has its numbering.
    """
    kinds = [each.kind for each in entries_or_results if each.kind not in (None, "clusters")]
    first = next(iter(kinds), None)
    return "taught" if first in _DISEASES and "taught" in kinds else first


def needs_merging(
    kind: Kind | None, entries_or_results: Sequence[ComparisonEntry] | Sequence[Result]
) -> bool:
    """Whether the truth has a user's own labels, which a built-in pipeline cannot tell apart."""
    return kind == "taught" and any(each.kind in _DISEASES for each in entries_or_results)


def _code(entry: ComparisonEntry, result: Result, inputs: dict[str, Any]) -> str:
    """The Python that repeats a run, for a page that may be shared."""
    assert entry.recipe is not None
    steps = result.history[-len(entry.recipe.steps) :]
    lines = Recipe(steps).calls(() if entry.kind == "mask" else inputs)
    if named := steps[-1]["options"].get("model"):
        # A script would hold the model's full path, or the whole model.
        file = named.model.path.name if named.model.path else "taught.model"
        lines[-2] = f"model = {file!r}  # Its SHA-256 starts with {named[:12]}."
    return "\n".join(lines)


def _scores(regions: pd.DataFrame) -> tuple[dict[str, Any], dict[str, Any]]:
    """The headline scores, of a whole tumour or averaged over classes, and each region's Dice."""
    table = regions.set_index("region")
    classes = table.iloc[1:] if len(table) > 1 else table
    # A class that neither side has would raise the mean for nothing.
    present = classes[classes["outcome"] != "absent"]
    counted = classes.iloc[:1] if "whole" in classes.index or present.empty else present
    headline, further = (
        {key: np.mean(counted[key].to_numpy()) for key in keys if key in table}
        for keys in (_HEADLINE, _FURTHER)
    )
    detail = {key: table[key].iloc[0] for key in ("overall_accuracy", "minkowski")}
    detail["scored_on"] = ", ".join(counted.index)
    detail |= {f"dice_{name}": dice for name, dice in classes["dice"].items()}
    return headline, detail | further
