"""The Evaluate widget: measures, scores against a truth, and comparisons of methods."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from napari.layers import Labels

from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.evaluate.regions import KINDS
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.layers.reading import grids_in
from napari_brainseg.plugin import default_layers
from napari_brainseg.plugin.api_calls import ApiCall
from napari_brainseg.plugin.evaluation import (
    ComparisonOutput,
    Evaluation,
    evaluate_layer,
    merged_features,
    run_comparison,
)
from napari_brainseg.plugin.widgets.choosers import CheckList, LayerChooser
from napari_brainseg.plugin.widgets.controls import Dropdown, Form, TextField, checkbox, collapsible
from napari_brainseg.plugin.widgets.export import Saver, suggested_path
from napari_brainseg.plugin.widgets.forms import ClusterCount
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.table import MetricsTable

_COMPARED_AT_FIRST = ["tumour", "fcm", "kmeans"]


class EvaluateWidget(Panel):
    """Measure labels, score them, or compare methods."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        has_voxels = default_layers.has_voxels
        self.labels = LayerChooser(
            has_voxels, "The labels to judge.", guess=default_layers.guess_labels, optional=False
        )
        self.truth = LayerChooser(
            has_voxels, "With none, the labels are measured.", guess=default_layers.guess_truth
        )
        self.image = LayerChooser(
            default_layers.is_image, "The scan, for texture and validity.", guess=self._guess_image
        )
        self.kind = Dropdown(["auto", *KINDS], "How to read the labels. Results know their kind.")
        self.numbering = TextField(
            "automatic",
            "The labels' numbering: decathlon, brats2024, or 1=oedema,2=core,3=enhancing,4=cavity",
        )
        self.truth_labels = TextField(
            "automatic",
            "Another numbering: decathlon, or 1=oedema,2=core,3=enhancing",
        )
        self.agreement = checkbox(
            "Map hits, misses and false alarms",
            "Green marks a hit, blue a miss, and red a false alarm.",
        )
        self.agreement.setChecked(True)
        self.methods = CheckList("The pipelines and methods to run.", most_rows=5)
        self.methods.offer(((name, name) for name in (*PIPELINES, *METHODS)), _COMPARED_AT_FIRST)
        self.n_clusters = ClusterCount()
        self.saver = Saver()
        self.compare = self.saver.add("Compare", "Run and score each method.", self._compare)
        self.save_report = self.saver.add("Save report…", "Save it as one page.", self._report)
        self.table = MetricsTable()
        self._comparison: Any = None
        self._measured: WeakKeyDictionary[Any, list[str]] = WeakKeyDictionary()

        self.save_report.setEnabled(False)
        self.labels.picked.connect(self._guess_again)
        self.truth.changed.connect(self._follow_truth)
        self.compare_section = collapsible(
            "Compare methods",
            Form(("Methods", self.methods), ("Clusters", self.n_clusters)),
            self.saver,
        )
        self.lay_out(
            Form(
                ("Labels", self.labels),
                ("Truth", self.truth),
                ("Image", self.image),
                ("Kind", self.kind),
                ("Numbering", self.numbering),
                ("Truth's numbering", self.truth_labels),
            ),
            self.agreement,
            self.runner,
            self.compare_section,
            self.table,
            stretch=self.table,
        )
        self._follow_truth()

    def refresh(self, layers: list[Any]) -> None:
        for chooser in (self.labels, self.image, self.truth):
            chooser.refresh(layers)

    def forget_patient(self) -> None:
        self.truth.reset()

    def run(self) -> None:
        labels, truth = self.labels.layer, self.truth.layer
        if truth is labels:  # As when the truth is the only Labels layer, which is then measured.
            truth = None
        image = self.image.layer if truth is None else None
        work = partial(
            evaluate_layer,
            labels,
            truth,
            image,
            self._scoring(),
            neighbours=grids_in(self.viewer.layers),
            map_agreement=self.agreement.isChecked(),
        )
        self.start([labels, truth, image], work, partial(self._show, labels))

    def _scoring(self) -> dict[str, Any]:
        kind = self.kind.stated
        return {
            "kind": kind,
            "numbering": self.numbering.value,
            "truth_labels": self.truth_labels.value,
        }

    def _show(self, labels: Any, evaluation: Evaluation) -> Iterator[None]:
        self.table.gather(evaluation.rows)
        yield
        if isinstance(labels, Labels):
            stale = self._measured.get(labels, [])
            labels.features = merged_features(labels.features, evaluation.features, stale)
            self._measured[labels] = list(evaluation.features.columns.drop("index"))
        if evaluation.agreement:
            yield
            layers = self.viewer.layers
            placed = self.outputs.place(
                ("agreement", id(self.visit)), evaluation.agreement, inputs=[labels]
            )
            # A map that was made for earlier labels may lie under these.
            layers.move(layers.index(placed), max(map(layers.index, (placed, labels))) + 1)

    def _compare(self) -> None:
        options = {
            "methods": self.methods.ticked,
            "n_clusters": self.n_clusters.value,
            **self._scoring(),
        }
        call = ApiCall("compare", dict(self.visit.images), options, {"truth": self.truth.layer})

        def done(comparison: ComparisonOutput) -> None:
            self._comparison = comparison
            self.table.gather(comparison.rows)
            self.save_report.setEnabled(True)

        self.start(call.layers, partial(run_comparison, call, self.scans), done)

    def _report(self) -> None:
        suggestion = suggested_path(self.visit.lead, "comparison.html")
        self.saver.save(suggestion, [".html"], self._comparison.save)

    def _guess_again(self) -> None:
        self.refresh(self.workspace.layers)

    def _guess_image(self, layers: list[Any]) -> Any:
        return default_layers.guess_image(layers, self.labels.layer)

    def _follow_truth(self) -> None:
        scored = self.truth.layer is not None
        self.truth_labels.setEnabled(scored)
        self.agreement.setEnabled(scored)
