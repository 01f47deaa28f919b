"""Running steps on one scan, with all the files that may be asked for."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari_brainseg as bs
from napari_brainseg.cli import printing, window
from napari_brainseg.cli.flags import ScanFlags, given
from napari_brainseg.cli.outputs import TABLE_ENDINGS, OutputFiles, probability_writer
from napari_brainseg.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from napari_brainseg.api.recipe import Recipe
    from napari_brainseg.api.result import Result
    from napari_brainseg.api.scan import Scan

_PICTURE_PIXELS = 768


@dataclass(frozen=True)
class RunFlags:
    """The flags of segment, cluster, brain-mask and preprocess. Those a command lacks are None."""

    recipe: Path | None
    model: Path | None
    align_to: Path | None
    mask: Path | None
    strokes: Path | None
    truth: Path | None
    kind: str | None
    truth_labels: str | None
    output: Path | None
    names: Path | None
    picture: Path | None
    table: Path | None
    probabilities: Path | None
    stages: Path | None
    record: Path | None
    save_recipe: Path | None
    script: Path | None
    show: bool
    overwrite: bool

    def run(self, source: ScanFlags, step: str, options: dict[str, Any]) -> None:
        """Check everything, do the work, write the files and say what was found."""
        from napari_brainseg.api.recipe import scan_under
        from napari_brainseg.core.evaluate.regions import check_kind, parse_numbering
        from napari_brainseg.files.scans.labels import labels_on

        recipe = self._recipe(step, options)
        scoring: dict[str, Any] = {
            "kind": check_kind(self.kind),
            "truth_labels": parse_numbering(self.truth_labels),
        }
        outputs = self._outputs(source, labels=recipe.gives_labels)
        if self.show:
            window.check_window()
        with printing.working():
            scan, _ = source.read()
            outputs.check_against(scan.paths, scan.grid, (self.output, self.probabilities))
            if self.truth and len(recipe.steps) == 1:
                labels_on(self.truth, scan.grid, role="truth")
            inputs = {"mask": self.mask, "strokes": self.strokes, "to": self.align_to}
            made = recipe.run(scan, **inputs)
            if recipe.gives_labels:
                self._add_maps(outputs, made)  # Asking for one that does not exist writes nothing.
                outputs.write_labels(self.output, made.save)
            else:
                outputs.add(self.output, made.save)
            outputs.add(self.names, made.save)
            self._add_history(outputs, made, source, inputs)
            if recipe.gives_labels:
                scan = scan_under(made.history, scan, **inputs)
                scores = bs.evaluate(made, self.truth, **scoring) if self.truth else None
                self._add_results(outputs, made, scan, scores)
            outputs.write()

        if recipe.gives_labels:
            printing.findings(made)
            printing.confidence(made)
            if scores is not None:
                printing.scores(scores)
        printing.remarks(made.notes, made.doubts)
        outputs.print_written()
        if self.show:
            shown = {"scan": scan, "result": made} if recipe.gives_labels else {"scan": made}
            window.show(**shown)

    def _recipe(self, step: str, options: dict[str, Any]) -> "Recipe":
        if not self.recipe:
            first = [{"step": "align"}] if self.align_to else []
            options = options | given(model=self.model)
            return bs.Recipe.from_history([*first, {"step": step, "options": options}])
        insist = options.pop("insist", False)  # It is about this scan, not about the steps.
        if options:
            flag = next(iter(options)).replace("_", "-")
            raise InputError(f"A recipe holds its own options. Leave out --{flag} or --recipe.")
        recipe = bs.Recipe.load(self.recipe).with_model(self.model)
        if recipe.gives_labels == (step == "preprocess"):
            gives = "labels" if recipe.gives_labels else "a scan"
            other = "segment" if recipe.gives_labels else "preprocess"
            raise InputError(f"{self.recipe} gives {gives}. Run it with brainseg {other}.")
        return recipe.insisting() if insist else recipe

    def _outputs(self, source: ScanFlags, *, labels: bool) -> OutputFiles:
        from napari_brainseg.files.writing import IMAGE_ENDINGS, LABEL_ENDINGS, LEGEND_TABLES

        if not (self.output or self.show or self.picture or self.table):
            raise InputError("There is nowhere to put the result. Give -o FILE, or --show.")
        others = (self.recipe, self.model, self.align_to, self.mask, self.strokes, self.truth)
        outputs = OutputFiles([*source.files.values(), *others], self.overwrite)
        outputs.reserve(self.output, LABEL_ENDINGS if labels else IMAGE_ENDINGS)
        outputs.reserve(self.names, tuple(LEGEND_TABLES))
        outputs.reserve(self.picture, (".png",))
        outputs.reserve(self.table, TABLE_ENDINGS)
        outputs.reserve(self.probabilities, tuple(e for e in IMAGE_ENDINGS if e != ".png"))
        outputs.reserve(self.record, (".json",))
        outputs.reserve(self.save_recipe, ("",))
        outputs.reserve(self.script, (".py",))
        outputs.reserve_folder(self.stages)
        return outputs

    def _add_history(
        self, outputs: OutputFiles, made: "Result | Scan", source: ScanFlags, inputs: dict[str, Any]
    ) -> None:
        from napari_brainseg.api.scripts import Code

        recipe = bs.Recipe.from_history(made.history)
        outputs.add(self.save_recipe, recipe.save)
        if self.script:
            reading = {name: Code(repr(value)) for name, value in source.reading.items()}
            scan = Code("bs.sample().scan") if source.sample else source.files | reading
            outputs.add_bytes(self.script, recipe.script(scan, **given(**inputs)).encode())

    def _add_maps(self, outputs: OutputFiles, result: "Result") -> None:
        if self.probabilities:
            outputs.add(self.probabilities, probability_writer(result))
        if self.stages:
            outputs.add_stages(self.stages, result)

    def _add_results(
        self, outputs: OutputFiles, result: "Result", scan: "Scan", scores: "pd.DataFrame | None"
    ) -> None:
        if self.picture:
            from napari_brainseg.files.scans.labels import labels_on
            from napari_brainseg.render.overlays import overlay_png

            truth = labels_on(self.truth, scan.grid, role="truth") if self.truth else None
            lead = next(iter(scan.images.values()))
            picture = overlay_png(
                lead, result.labels, scan.grid, kind=result.kind, size=_PICTURE_PIXELS, truth=truth
            )
            outputs.add_bytes(self.picture, picture)
        if self.table:
            outputs.add_table(self.table, bs.measure(result, scan) if scores is None else scores)
        if self.record:
            outputs.add_bytes(self.record, _record_of(result))


def _record_of(result: "Result") -> bytes:
    import numpy as np
    from pydantic_core import to_json

    names = ("kind", "names", "confidence", "confidences", "notes", "doubts", "history", "details")
    record = {name: getattr(result, name) for name in names}
    return to_json(
        record, indent=1, inf_nan_mode="null", fallback=lambda value: np.asarray(value).tolist()
    )
