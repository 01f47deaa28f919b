"""The commands that work on folders of cases."""

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import napari_brainseg as bs
from napari_brainseg.cli import flags, printing
from napari_brainseg.cli.declared import ChoiceFlag, DeclaredCommand
from napari_brainseg.cli.flags import PATH, file, given
from napari_brainseg.cli.outputs import TABLE_ENDINGS, OutputFiles
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.pipelines import PIPELINES

if TYPE_CHECKING:
    import pandas as pd


@click.command(
    cls=DeclaredCommand,
    shared="napari_brainseg:cluster",
    choosers=[ChoiceFlag("pipeline", PIPELINES, "tumour"), ChoiceFlag("method", METHODS)],
)
@click.argument("cases", type=PATH, metavar="FOLDER|CASES.csv")
@click.option("--pipeline", metavar="NAME", help="The pipeline to segment with.  [default tumour]")
@click.option("--method", metavar="NAME", help="A clustering method, alone or within --pipeline.")
@flags.model
@flags.recipe
@click.option("--labels", metavar="truth|FOLDER", help="Measure these labels, and segment nothing.")
@flags.numbering
@click.option("--maps", metavar="A,B", multiple=True, help="Also measure these maps: adc,cbv.")
@click.option("--radiomics", is_flag=True, help="Also write radiomics.csv, with IBSI's features.")
@click.option("--voxel-mm", metavar="MM", help="The voxel size for radiomics.  [default 1]")
@click.option("--bins", metavar="N", help="The grey levels for radiomics.  [default 32]")
@click.option("--no-normalise", is_flag=True, help="For radiomics, keep the scans' intensities.")
@file("--clinical", help="A sheet with a row per subject or visit, to join to the tables.")
@flags.clusters
@flags.seed
@flags.series
@flags.spacing
@flags.kind
@flags.truth_labels
@flags.workers
@flags.scheduler
@file("-o", "--output", metavar="FOLDER", help="For the labels, tables and report.html.")
@click.option(
    "--keep",
    metavar="A,B",
    multiple=True,
    help="Also save any of: brain, probabilities, corrected.",
)
@click.option("--dry-run", is_flag=True, help="Only list the cases and what was left out.")
@click.option("--progress/--no-progress", default=True, help="Show a progress bar.")
@click.option("--redo", metavar="CASE", multiple=True, help="Label this case anew. Repeatable.")
@flags.insist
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

    settings = given(voxel_mm=asked.pop("voxel_mm"), bins=asked.pop("bins"))
    if settings := settings | ({"normalise": False} if asked.pop("no_normalise") else {}):
        if not asked["radiomics"]:
            raise InputError("The settings of --radiomics need that flag too.")
        asked["radiomics"] = settings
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
    from napari_brainseg.cohort.cases import (
        CASES,
        CASES_BESIDE_SHEET,
        LESIONS,
        METRICS,
        RADIOMICS,
        REPORT,
    )
    from napari_brainseg.render.page import number

    cases = frame[["case", "status", "cause", "doubts"]].drop_duplicates("case")
    bad = cases[~cases["status"].isin(["ok", "corrected"])]
    for name, cause in bad[["case", "cause"]].head(printing.MOST_LISTED).itertuples(index=False):
        click.echo(f"{name} failed: {cause}", err=True)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(cases["status"]).items())
    click.echo(f"Cases: {counts}. To check: {(cases['doubts'] != '').sum()}.")
    if (index := Index.load(output)) and index.left_out:
        click.echo(f"Left out: {len(index.left_out)}. The report and --dry-run list them.")
    if index and index.unclaimed:
        click.echo(unclaimed_in_words(index.unclaimed))
    for copy in index.edited[: printing.MOST_LISTED] if index else ():
        click.echo(f"Your corrections are kept as {output / copy}")
    if matrix := confusion(frame):
        click.echo("\n".join([
            "     found  not found",
            f"yes {matrix['tp']:6} {matrix['fn']:10}",
            f"no  {matrix['fp']:6} {matrix['tn']:10}",
        ]))  # fmt: skip
        scores = ("accuracy", "sensitivity", "specificity", "precision")
        click.echo(", ".join(f"{score} {number(matrix[score])}" for score in scores))
    for name in (CASES, CASES_BESIDE_SHEET, METRICS, LESIONS, RADIOMICS, REPORT):
        if index and name in index.tables:
            printing.wrote(output / name)
    return not bad.empty


@click.command(cls=DeclaredCommand, shared="napari_brainseg:sample")
@file(
    "-o",
    "--output",
    metavar="FOLDER",
    required=True,
    help="The folder for its four contrasts and truth.",
)
@flags.overwrite
def sample(output: Path, overwrite: bool, options: dict[str, Any]) -> None:
    """Save the generated head as one patient's folder."""
    outputs = OutputFiles((), overwrite)
    outputs.reserve_folder(output)
    scan, truth = bs.sample(**options)
    parts = {name: replace(scan, images={name: image}) for name, image in scan.images.items()}
    saved: dict[str, Any] = {**parts, "truth": truth}
    outputs.add_within(output, [(f"{name}.nii.gz", each.save) for name, each in saved.items()])
    outputs.write()
    outputs.print_written()


@click.command()
@click.argument("results", type=PATH, metavar="FOLDER")
@click.option("--to", type=click.Choice(["bids", "nnunet"]), required=True, help="The layout.")
@click.option(
    "--accept", metavar="CASE", multiple=True, help="A case you have checked. Repeatable."
)
@click.option("--unreviewed", is_flag=True, help="For nnU-Net, also take labels nobody checked.")
@click.option("--contrasts", metavar="A,B", help="nnU-Net's channels.  [default the commonest set]")
@click.option("--template/--no-template", default=True, help="For BIDS, add labels in MNI space.")
@flags.workers
@flags.scheduler
@file("-o", "--output", metavar="FOLDER", required=True, help="A new or empty folder.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export that is unchanged.")
def export(**asked: Any) -> None:
    """Write a batch's folder as BIDS derivatives or an nnU-Net data set.

    nnU-Net gets only the corrected and accepted cases. The exit status is 1 if a case could not be
    read.
    """
    from napari_brainseg.cohort.cases import abridged_list

    with printing.working():
        frame = bs.export(**asked, progress=False)
    done = frame["status"] == "exported"
    for (status, cause), names in frame[~done].groupby(["status", "cause"])["case"]:
        said = f"{status.capitalize()}: {abridged_list(list(names))}. {cause}"
        click.echo(said, err=status == "failed")
    for cause, names in frame[frame["not_in_template"] != ""].groupby("not_in_template")["case"]:
        click.echo(f"Not in the template's space: {abridged_list(list(names))}. {cause}")
    counts = ", ".join(f"{count} {each}" for each, count in Counter(frame["labels"][done]).items())
    click.echo(f"Exported {done.sum()} of {len(frame)} cases: {counts}.")
    printing.wrote(asked["output"])
    if (frame["status"] == "failed").any():
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("cases", type=PATH, metavar="FOLDER|CASES.csv")
@click.option(
    "--names",
    metavar="NUMBERING",
    help="What the values mean: 1=lesion,2+3=infarct,4=background,5=ignore.",
)
@click.option("--contrasts", metavar="A,B", help="Learn from these.  [default all that are shared]")
@click.option(
    "--sparse/--complete", default=None, help="Whether only some slices were outlined, each fully."
)
@click.option(
    "--pipeline",
    metavar="NAME",
    help="Start from tumour, lesions, tissue or none.  [default the one that agrees best]",
)
@click.option(
    "--structure/--no-structure",
    default=None,
    help="Whether the labels lie in the same place in every head.  [default judged from them]",
)
@flags.series
@flags.spacing
@flags.seed
@flags.insist
@file("-o", "--output", metavar="MODEL", required=True, help="The model, such as ours.model.")
@file("--table", help="A CSV of the cross-validated scores.")
@flags.overwrite
def teach(cases: Path, output: Path, table: Path | None, overwrite: bool, **asked: Any) -> None:
    """Train a model on your own labels, for --model.

    The cases are a folder or sheet of scans with truths, or a batch's output, of which only the
    accepted and corrected cases are used.
    """
    from napari_brainseg.api.teach import teach

    outputs = OutputFiles([cases], overwrite)
    outputs.reserve(output, ("",))
    outputs.reserve(table, TABLE_ENDINGS)
    with printing.working():
        model = teach(cases, **given(**asked))
    outputs.add(output, model.save)
    outputs.add_table(table, model.scores)
    outputs.write()
    click.echo(model)
    printing.remarks(model.notes, ())
    outputs.print_written()
