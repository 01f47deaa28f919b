"""The commands that work on folders of cases."""

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import napari_brainseg as bs
from napari_brainseg.cli import flags, printing
from napari_brainseg.cli.declared import Chooser, Declared
from napari_brainseg.cli.flags import PATH, file, given
from napari_brainseg.cli.outputs import Outputs
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.pipelines import PIPELINES

if TYPE_CHECKING:
    import pandas as pd

_MOST_LISTED = 10


@click.command(
    cls=Declared,
    shared="napari_brainseg:cluster",
    choosers=[Chooser("pipeline", PIPELINES, "tumour"), Chooser("method", METHODS)],
)
@click.argument("cases", type=PATH, metavar="FOLDER|CASES.csv")
@click.option("--pipeline", metavar="NAME", help="Segment with this.  [default tumour]")
@click.option("--method", metavar="NAME", help="Cluster with this; with --pipeline, its engine.")
@flags.model
@flags.recipe
@flags.clusters
@flags.seed
@flags.series
@flags.spacing
@flags.kind
@flags.truth_labels
@click.option("--workers", metavar="N", help="Local workers.  [default as cores and memory allow]")
@click.option("--scheduler", metavar="ADDRESS", help="Use this running Dask cluster instead.")
@file("-o", "--output", metavar="FOLDER", help="For the labels, metrics.csv and report.html.")
@click.option(
    "--keep",
    metavar="A,B",
    multiple=True,
    help="Also save any of: brain, probabilities, corrected.",
)
@click.option("--dry-run", is_flag=True, help="Only list the cases and what was left out.")
@click.option("--progress/--no-progress", default=True, help="Show a progress bar.")
@click.option("--redo", metavar="CASE", multiple=True, help="Label this case anew. Repeatable.")
@click.option("--insist", is_flag=True, help="Go on if an image contradicts its stated contrast.")
@click.option(
    "--overwrite",
    is_flag=True,
    help="Also replace corrections, and another pipeline's or cohort's results. Copies are kept.",
)
def batch(options: dict[str, Any], **asked: Any) -> None:
    """Label a whole cohort, on this computer or a cluster.

    The same command again does only what is missing or has changed. The exit status is 1 if any
    case failed.
    """
    from napari_brainseg.cohort.batch.run import UnclaimedResults

    with warnings.catch_warnings(action="ignore", category=UnclaimedResults):  # Printed below.
        frame = bs.batch(**given(**asked), **options)
    if asked["dry_run"]:
        _print_listing(frame)
    elif _print_outcome(frame, asked["output"]):
        raise click.exceptions.Exit(1)


def _print_listing(frame: "pd.DataFrame") -> None:
    for row in frame.fillna("").to_dict("records"):
        name, status, cause = row.pop("case"), row.pop("status"), row.pop("cause")
        subject, visit = row.pop("subject", ""), row.pop("visit", "")
        if status in ("left out", "unclaimed"):
            click.echo(f"{status.capitalize()} {name}: {cause}")
            continue
        title = f"{name} ({subject}, visit {visit})" if visit else name
        files = [f"{role}={Path(path).name}" for role, path in row.items() if path]
        click.echo(f"{title}: {', '.join(files)}" + (f"\n  Will fail: {cause}" if cause else ""))
    counts = Counter(frame["status"])
    click.echo(
        f"Cases found: {counts['found'] + counts['failed']}. Left out: {counts['left out']}."
    )


def _print_outcome(frame: "pd.DataFrame", output: Path) -> bool:
    """Say how the batch went, and return whether any case was not finished."""
    from napari_brainseg.cohort.batch.records import Index
    from napari_brainseg.cohort.batch.report import confusion
    from napari_brainseg.cohort.batch.run import unclaimed_in_words
    from napari_brainseg.cohort.cases import LESIONS, METRICS, REPORT
    from napari_brainseg.render.page import number

    cases = frame[["case", "status", "cause", "doubts"]].drop_duplicates("case")
    bad = cases[~cases["status"].isin(["ok", "corrected"])]
    for name, cause in bad[["case", "cause"]].head(_MOST_LISTED).itertuples(index=False):
        click.echo(f"{name} failed: {cause}", err=True)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(cases["status"]).items())
    click.echo(f"Cases: {counts}. To check: {(cases['doubts'] != '').sum()}.")
    if (index := Index.load(output)) and index.left_out:
        click.echo(f"Left out: {len(index.left_out)}. The report and --dry-run list them.")
    if index and index.unclaimed:
        click.echo(unclaimed_in_words(index.unclaimed))
    for copy in index.edited[:_MOST_LISTED] if index else ():
        click.echo(f"Hand work is kept as {output / copy}")
    if matrix := confusion(frame):
        click.echo("\n".join([
            "     found  not found",
            f"yes {matrix['tp']:6} {matrix['fn']:10}",
            f"no  {matrix['fp']:6} {matrix['tn']:10}",
        ]))  # fmt: skip
        scores = ("accuracy", "sensitivity", "specificity", "precision")
        click.echo(", ".join(f"{score} {number(matrix[score])}" for score in scores))
    printing.wrote(output / METRICS)
    if index and LESIONS in index.tables:
        printing.wrote(output / LESIONS)
    printing.wrote(output / REPORT)
    return not bad.empty


@click.command(cls=Declared, shared="napari_brainseg:sample")
@file("-o", "--output", metavar="FOLDER", required=True, help="For four contrasts and the truth.")
@flags.overwrite
def sample(output: Path, overwrite: bool, options: dict[str, Any]) -> None:
    """Save the generated head as one patient's folder."""
    outputs = Outputs((), overwrite)
    outputs.claim_folder(output)
    scan, truth = bs.sample(**options)
    parts = {name: replace(scan, images={name: image}) for name, image in scan.images.items()}
    saved: dict[str, Any] = {**parts, "truth": truth}
    outputs.add_within(output, [(f"{name}.nii.gz", each.save) for name, each in saved.items()])
    outputs.write()
    outputs.announce()
