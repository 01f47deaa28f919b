"""Refit every shipped model, and print the cross-validated table."""

import json
import tempfile
import time
from pathlib import Path

import click
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from napari_brainseg.core import detect
from napari_brainseg.core.anatomy.appearance import WEIGHTS
from napari_brainseg.core.detect.shipped import file_name
from napari_brainseg.core.learning.networks import Networks, write_model
from training.cases import FOLDS, SETS, sources_in
from training.contrast import refit
from training.plans import PLANS, Original, Plan, examples_of, originals_of
from training.refining import fit_strokes, simulated, validate_strokes
from training.stages import FINAL, SITE, Fit, Fitting
from training.validation import Models, markdown, validate

MODELS = Path(*detect.__path__, "models")
FOLDER = click.Path(file_okay=False, path_type=Path)


def _save(model: Networks, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        write_model(model, file)


def fit_model(plan: Plan, originals: list[Original]) -> dict[Fit, Networks]:
    """Fit a plan's model to each fold's complement and to everything."""
    fits: list[Fit] = [*range(FOLDS), FINAL]
    if (plan.kind, plan.ndim) == ("tumour", 3):
        fits.append(SITE)
    examples = examples_of(plan, originals)
    fitting = Fitting(
        plan.kind, examples, plan.hyperparameters, plan.rows, {fit: {} for fit in fits}
    )
    fitting.run()
    return dict(fitting.models)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--output",
    type=FOLDER,
    default=MODELS,
    help="Where the models go. By default they replace the package's.",
)
@click.option("--folds", "kept", type=FOLDER, help="Also keep each fold's models and cases here.")
def main(data: Path, output: Path, kept: Path | None) -> None:
    """Fit the models to the scans in DATA, laid out as docs/models.md says."""
    start = time.monotonic()

    def say(step: str) -> None:
        click.echo(f"{(time.monotonic() - start) / 60:4.1f} min: {step}", err=True)

    sources = [source for name in SETS for source in sources_in(data, name)]
    models: Models = {}
    with (
        tempfile.TemporaryDirectory() as work,
        parallel_config(n_jobs=-1),
        threadpool_limits(limits=1),
    ):
        say(f"reading {len(sources)} scans")
        originals, folds = originals_of([s for s in sources if s.may_be_fitted], Path(work))
        for plan in PLANS:
            say(f"fitting {file_name(plan.kind, plan.ndim)}")
            models[plan.kind, plan.ndim] = fit_model(plan, originals)
        say(f"fitting {file_name('strokes', 3)}")
        detectors = {kind: models[kind, 3] for kind in ("tumour", "lesions")}
        corrections = simulated(originals, detectors)
        models["strokes", 3] = fit_strokes(corrections)
        for key, fits in models.items():
            _save(fits[FINAL], output / file_name(*key))
            for fit, model in fits.items() if kept else ():
                _save(model, kept / str(fit) / file_name(*key))
        if kept:
            cases = {f"{source.set}/{source.name}": fold for source, fold in folds.items()}
            (kept / "folds.json").write_text(json.dumps(cases, indent=1), encoding="utf-8")
        say(f"fitting {WEIGHTS.name}")
        folders = dict.fromkeys(data / source.set / source.name for source in folds)
        refit(folders, WEIGHTS if output == MODELS else output / WEIGHTS.name)
        say("validating")
        click.echo(validate(data, sources, folds, models))
        click.echo("\n" + markdown(validate_strokes(corrections, models["strokes", 3])))
    say("done")


if __name__ == "__main__":
    main()
