"""Print the Dice of taught models against the number of cases that taught them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import pandas as pd

import napari_brainseg as bs
from benchmarks.harness import Table
from napari_brainseg.api.teach.train import train_model
from napari_brainseg.api.teach.training_set import Example, TeachOptions
from napari_brainseg.core.detect import lesions, shipped
from napari_brainseg.core.detect.shipped import file_name
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.learning.networks import Networks, read_model
from napari_brainseg.core.teach import built_in
from napari_brainseg.core.teach.stored import TaughtModel
from napari_brainseg.files.scans.labels import labels_on
from training.cases import Source, sources_in
from training.stages import FINAL, SITE, dice

COUNTS = (1, 2, 5, 10)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@dataclass(frozen=True)
class Task:
    """Each case is tested once for each count, in one of so many `groups`."""

    pipeline: str
    groups: int
    regions: dict[str, tuple[int, ...]]


TASKS = {
    "ageing": Task("lesions", 6, {"lesions": (1,)}),
    "africa": Task("tumour", 3, {"whole": (1, 2, 3), "core": (1, 3), "enhancing": (3,)}),
}


class Unseen:
    """Reads cases, and stands in for the shipped models with ones that never saw the last read."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.fit = folder, ""
        self.folds = json.loads((folder / "folds.json").read_text("utf-8"))

    def read(self, source: Source) -> tuple[bs.Scan, np.ndarray, None]:
        self.fit = SITE if source.set == "africa" else self.folds[f"{source.set}/{source.name}"]
        scan = bs.read(**dict(source.files))
        truth = labels_on(source.truth, scan.grid)
        return scan, truth * select(truth, next(iter(TASKS[source.set].regions.values()))), None

    def __call__(self, kind: str, ndim: int) -> Networks:
        # No model of lesions is fitted to the site that is left out.
        fit = FINAL if (self.fit, kind) == (SITE, "lesions") else self.fit
        return _model(self.folder / str(fit) / file_name(kind, ndim))


@cache
def _model(path: Path) -> Networks:
    with path.open("rb") as file:
        return read_model(file)


def _rows(sources: list[Source], task: Task, unseen: Unseen) -> Iterator[dict[str, Any]]:
    def scored(source: Source, **options: Any) -> dict[str, Any]:
        scan, truth, _ = unseen.read(source)
        result = bs.segment(scan, **options)
        row = {
            name: dice(select(result.labels, values), select(truth, values))
            for name, values in task.regions.items()
        }
        return row | {"confidence's error": abs(result.confidence - next(iter(row.values())))}

    yield from ({"cases taught": 0} | scored(each, pipeline=task.pipeline) for each in sources)
    rng = np.random.default_rng(0)
    for group in range(task.groups):
        tested = sources[group :: task.groups]
        others = [each for each in sources if each not in tested]
        rng.shuffle(others)
        examples = [Example(x.name, x.patient, partial(unseen.read, x)) for x in others]
        for count in COUNTS:
            model = train_model(examples[:count], TeachOptions())
            known = {"cases taught": count, "promised": model.scores["dice"][0]}
            yield from (scored(each, model=model) | known for each in tested)


@click.command()
@click.argument("data", type=FOLDER)
@click.argument("folds", type=FOLDER)
@click.argument("names", type=click.Choice(list(TASKS)), nargs=-1)
def main(data: Path, folds: Path, names: tuple[str, ...]) -> None:
    """DATA is as for refitting, and FOLDS is what its --folds kept. 0 cases is the pipeline."""
    unseen = Unseen(folds)

    def carried(model: TaughtModel) -> dict[str, Networks]:
        return built_in.shipped_detectors(model.meta.pipeline, model.meta.ndim)

    with (
        patch.object(shipped, "shipped_model", unseen),
        patch.object(lesions, "shipped_model", unseen),
        patch.object(built_in, "shipped_model", unseen),
        # A model would otherwise keep a detector that has seen the case that it is tested on.
        patch.object(TaughtModel, "detectors", property(carried, lambda *_: None), create=True),
    ):
        for name in names or TASKS:
            rows = pd.DataFrame(_rows(sources_in(data, name), TASKS[name], unseen))
            means = rows.groupby("cases taught", as_index=False).mean()
            click.echo(Table(name, means.to_dict("records")))


if __name__ == "__main__":
    main()
