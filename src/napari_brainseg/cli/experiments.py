"""The `experiment` command."""

from pathlib import Path
from typing import Any

import click

from napari_brainseg.cli import flags, printing
from napari_brainseg.cli.flags import PATH, file, given
from napari_brainseg.cli.scoring import cohort_flags, print_comparison


@click.command()
@click.argument("name", type=str.lower, metavar="NAME")
@click.argument("cases", type=PATH, metavar="FOLDER|CASES.csv")
@flags.seed
@flags.series
@flags.spacing
@flags.truth_labels
@cohort_flags
@file("-o", "--output", help="The report: one HTML page, and a folder of tables beside it.")
@flags.overwrite
def experiment(name: str, cases: Path, output: Path | None, **asked: Any) -> None:
    """Repeat a paper's experiment on your cases, and test its claims.

    \b
    saha     semi-mrimoo, shown 10% of the truth, against four baselines
    rao      cluster-contour with its three engines, and k from 2 to 10
    kumar    amsom-texture with each of its engines
    simaiya  hkmfsrt with all its inputs, against k-means

    For saha the cases need truths of tissue. For the others they need truths of tumours, or folders
    named yes and no. It resumes and exits as compare does.
    """
    from napari_brainseg.cohort.compare.experiments import run_experiment

    comparison, findings = run_experiment(name, cases, output, **given(**asked))
    printing.table(findings.claims)
    printing.remarks(findings.notes, ())
    click.echo()
    raise click.exceptions.Exit(int(print_comparison(comparison, output)))
