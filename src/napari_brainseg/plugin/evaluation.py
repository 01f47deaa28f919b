"""What Evaluate's buttons work out."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import napari_brainseg as bs
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.result import result_layer
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.layers.adding import LayerData
from napari_brainseg.layers.reading import from_layer_data, grid_in, grid_of, history_of
from napari_brainseg.layers.viewing import Slider
from napari_brainseg.plugin.api_calls import ApiCall
from napari_brainseg.plugin.default_layers import AID
from napari_brainseg.plugin.inputs import ScanCache, one_slice

if TYPE_CHECKING:
    import pandas as pd


class Evaluation(NamedTuple):
    rows: "pd.DataFrame"
    features: "pd.DataFrame"
    agreement: LayerData | None


def evaluate_layer(
    labels: Any,
    truth: Any,
    image: Any,
    options: Mapping[str, Any],
    *,
    neighbours: Iterable[Grid] = (),
    map_agreement: bool = True,
) -> Evaluation:
    """Score a layer against the truth or, with none, measure it on the image.

    `options` are `evaluate`'s. `neighbours` are the grids that a layer drawn by hand may lie on.
    """
    from napari_brainseg.api.evaluate import agreement

    if labels is None:
        raise InputError("No labels are chosen. Run Segment or Cluster first, or open a mask.")
    grids = list(neighbours)
    found = _placed(labels, grids)
    scan = _beside(labels, image) if truth is None and image is not None else None
    measures = bs.measure(found, scan, kind=options.get("kind"), numbering=options.get("numbering"))
    features = measures.dropna(subset="label").rename(columns={"label": "index"})
    if truth is None:
        return Evaluation(_named(measures.drop(columns="label"), layer=labels.name), features, None)
    true = _beside(labels, _placed(truth, grids))
    rows = _named(bs.evaluate(found, true, **options), layer=labels.name)
    rows["truth"] = truth.name
    if not map_agreement:
        return Evaluation(rows, features, None)
    layer = result_layer(agreement(found, true, **options))
    step = {"step": "evaluate", "options": dict(options), "inputs": ["truth"]}
    history = [*history_of(labels), step | {"version": bs.__version__}]
    layer.keywords["metadata"] |= {AID: "agreement", "history": history}
    return Evaluation(
        rows, features, layer.with_keywords(name=f"{labels.name} agreement", opacity=0.8)
    )


class ComparisonOutput(NamedTuple):
    rows: "pd.DataFrame"
    page: bytes

    def save(self, path: Path) -> None:
        with writing_whole(path, overwrite=True) as temporary:
            temporary.write_bytes(self.page)


def run_comparison(call: ApiCall, scans: ScanCache) -> ComparisonOutput:
    """Run a comparison, and keep its report until the user says where it should go."""
    if not call.options["methods"]:
        raise InputError("No method is ticked. Tick the pipelines and methods to compare.")
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.html")
        completed = replace(call, options={**call.options, "report": report}).execute(scans)
        rows = completed.output.assign(scan=completed.scan.name)
        return ComparisonOutput(rows, report.read_bytes())


def _placed(layer: Any, neighbours: list[Grid]) -> Any:
    """The layer, or if it was drawn by hand over a file, its voxels on that file's grid."""
    if grid_in(layer.metadata) or getattr(layer, "rgb", False):
        return layer
    data, state, _ = layer.as_layer_data_tuple()
    image = from_layer_data(data, state, neighbours)
    return Scan({"image": image.array}, image.grid, layer.name) if image.grid.stored else layer


def _beside(labels: Any, source: Any) -> Any:
    """`source`, cut down to one slice if the labels are one slice of a volume."""
    shape = grid_of(labels).shape
    if len(shape) < 3 or 1 not in shape:
        return source
    scan, axis = as_scan(source), shape.index(1)
    if scan.grid.slice_shape:
        return source
    index = Slider(axis, labels.data_to_world((0, 0, 0))).index_in(scan.grid)
    return one_slice(scan, axis, index)


def _named(rows: "pd.DataFrame", **columns: str) -> "pd.DataFrame":
    return rows.assign(**columns)[[*columns, *rows.columns]]


def merged_features(
    old: "pd.DataFrame", new: "pd.DataFrame", stale: Iterable[str]
) -> "pd.DataFrame":
    """A Labels layer's features with new measures, keeping the columns that were the user's."""
    # Without an index column, napari takes a row's position for its label.
    old = old if "index" in old else old.assign(index=range(len(old)))
    kept = old.drop(columns=[*stale, *new.columns.drop("index")], errors="ignore")
    new = new.astype({"index": int})
    if "region" in old:  # The names from the legend are fuller than the table's.
        kept, new = kept.assign(region=old["region"]), new.drop(columns="region")
    return kept.merge(new, on="index", how="outer") if len(kept) else new
