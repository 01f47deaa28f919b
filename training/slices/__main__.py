"""Refit the slice network and its confidence, and print their scores."""

import pickle
import zlib
from pathlib import Path

import click
from rich.progress import track

from napari_brainseg.core.detect.slice_network import SIDE, WEIGHTS
from napari_brainseg.core.detect.slices import CONFIDENCE
from napari_brainseg.core.learning.networks import write_model
from training.cases import GENERATED, SETS, Source, generated, sources_in
from training.slices.fitting import STEPS, fit
from training.slices.network import export
from training.slices.pictures import Picture, pictures_of
from training.slices.validation import fit_confidence, validate
from training.validation import markdown


def is_held_out(patient: str) -> bool:
    """One fixed fifth of the patients is never fitted to."""
    return zlib.crc32(patient.encode()) % 5 == 0


def _cut(sources: list[Source]) -> list[Picture]:
    pictures = [p for each in track(sources, "Cutting") for p in pictures_of(each, *each.read())]
    for number in range(GENERATED):
        pictures += pictures_of(Source("generated", str(number), (), None), *generated(number))
    return pictures


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.option("--steps", default=STEPS, show_default=True, help="How many batches to fit to.")
def main(data: Path, work: Path, steps: int) -> None:
    """Replace the package's slice network by one fitted to the scans in DATA.

    WORK keeps the pictures and a checkpoint, so the same command goes on from where it stopped.
    """
    work.mkdir(exist_ok=True)
    sources = [each for name in SETS for each in sources_in(data, name) if each.may_be_fitted]
    cache = work / "pictures.pickle"
    if not cache.exists():
        cache.with_suffix(".part").write_bytes(pickle.dumps(_cut(sources)))
        cache.with_suffix(".part").replace(cache)
    pictures = pickle.loads(cache.read_bytes())
    seen = [each for each in pictures if not is_held_out(each.patient)]
    export(fit(seen, work / "slices.pt", steps), SIDE, WEIGHTS)
    confidence = fit_confidence([each for each in pictures if is_held_out(each.patient)])
    with CONFIDENCE.open("wb") as file:
        write_model(confidence, file)
    click.echo(markdown(validate(data, [each for each in sources if is_held_out(each.patient)])))


if __name__ == "__main__":
    main()
