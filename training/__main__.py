"""Refit the shipped models, and print their scores on unseen patients."""

import json
from functools import partial
from pathlib import Path

import click
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from napari_brainseg.core import detect
from napari_brainseg.core.anatomy.appearance import WEIGHTS
from napari_brainseg.core.detect.shipped import file_name
from napari_brainseg.core.learning.networks import Networks
from training import contrast
from training.cases import FOLDS, SETS, Source, sources_in
from training.checkpoints import resumed
from training.plans import PLANS, Original, Plan, examples_of, originals_of
from training.refining import fit_strokes, simulated, validate_strokes
from training.slices.fitting import STEPS
from training.slices.refit import refit
from training.stages import FINAL, SITE, Fit, Fitting, save_model
from training.validation import Models, markdown, validate

MODELS = Path(*detect.__path__, "models")
FOLDER = click.Path(file_okay=False, path_type=Path)
PARTS = ("perceptrons", "contrasts", "slices")


def fit_model(plan: Plan, originals: list[Original], work: Path) -> dict[Fit, Networks]:
    """Fit a plan's model to each fold's complement and to everything."""
    fits: list[Fit] = [*range(FOLDS), FINAL]
    if (plan.kind, plan.ndim) == ("tumour", 3):
        fits.append(SITE)
    listed = work / f"{plan.kind}-{plan.ndim}d-examples.pickle"
    examples = resumed(listed, partial(examples_of, plan, originals))
    fitting = Fitting(
        plan.kind, examples, plan.hyperparameters, plan.rows, {fit: {} for fit in fits}
    )
    fitting.run()
    for path in (listed, *(each.path for each in examples)):
        path.unlink()
    return dict(fitting.models)


def _one_slice_each(sources: list[Source]) -> list[Source]:
    """The small models would learn little from a patient's further slices."""
    return list({each.patient if each.set == "slice" else each: each for each in sources}.values())


def _perceptrons(
    data: Path, sources: list[Source], work: Path, output: Path, kept: Path | None
) -> str:
    fitted, models = [each for each in sources if each.may_be_fitted], Models()
    originals, folds = resumed(work / "originals.pickle", partial(originals_of, fitted, work))
    for plan in PLANS:
        name = Path(file_name(plan.kind, plan.ndim))
        click.echo(f"Fitting {name}", err=True)
        fit = partial(fit_model, plan, originals, work)
        models[plan.kind, plan.ndim] = resumed(work / name.with_suffix(".pickle"), fit)
    click.echo(f"Fitting {file_name('strokes', 3)}", err=True)
    detectors = {kind: models[kind, 3] for kind in ("tumour", "lesions")}
    corrections = resumed(work / "corrections.pickle", partial(simulated, originals, detectors))
    models["strokes", 3] = resumed(work / "strokes.pickle", partial(fit_strokes, corrections))
    for key, fits in models.items():
        save_model(fits[FINAL], output / file_name(*key))
        for fold, model in fits.items() if kept else ():
            save_model(model, kept / str(fold) / file_name(*key))
    if kept:
        cases = {f"{source.set}/{source.name}": fold for source, fold in folds.items()}
        (kept / "folds.json").write_text(json.dumps(cases, indent=1), encoding="utf-8")
    strokes = markdown(validate_strokes(corrections, models["strokes", 3]))
    return f"{validate(data, sources, folds, models)}\n\n{strokes}"


def _contrasts(data: Path, sources: list[Source], work: Path, output: Path) -> None:
    click.echo(f"Fitting {WEIGHTS.name}", err=True)
    folders = dict.fromkeys(data / each.set / each.name for each in sources if each.may_be_fitted)
    layers = resumed(work / "contrasts.pickle", partial(contrast.refit, folders, None))
    contrast.save(layers, WEIGHTS if output == MODELS else output / WEIGHTS.name)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--work", type=FOLDER, default="training-work", help="Where checkpoints are kept.")
@click.option(
    "--output",
    type=FOLDER,
    default=MODELS,
    help="Where the models go. By default they replace the package's.",
)
@click.option("--folds", "kept", type=FOLDER, help="Also keep each fold's models and cases here.")
@click.option("--only", type=click.Choice(PARTS), help="Refit just these.")
@click.option("--steps", default=STEPS, show_default=True, help="The slice network's batches.")
def main(
    data: Path, work: Path, output: Path, kept: Path | None, only: str | None, steps: int
) -> None:
    """Fit the models to the scans in DATA, laid out as docs/models.md says.

    The same command goes on from where it stopped. Delete the work folder to start afresh.
    """
    for folder in (work, output):
        folder.mkdir(parents=True, exist_ok=True)
    sources = [source for name in SETS for source in sources_in(data, name)]
    with parallel_config(n_jobs=-1), threadpool_limits(limits=1):
        if only in (None, "perceptrons"):
            click.echo(_perceptrons(data, _one_slice_each(sources), work.resolve(), output, kept))
    if only in (None, "slices"):
        fitted = [each for each in sources if each.may_be_fitted]
        click.echo("\n" + markdown(refit(data, fitted, work, output, steps)))
    if only in (None, "contrasts"):
        _contrasts(data, _one_slice_each(sources), work, output)


if __name__ == "__main__":
    main()
