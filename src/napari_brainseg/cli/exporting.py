"""The command that passes a batch's results on."""

from collections import Counter
from typing import Any

import click

import napari_brainseg as bs
from napari_brainseg.cli import printing
from napari_brainseg.cli.flags import PATH, file


@click.command()
@click.argument("results", type=PATH, metavar="FOLDER")
@click.option("--to", type=click.Choice(["bids", "nnunet"]), required=True, help="The layout.")
@click.option(
    "--accept", metavar="CASE", multiple=True, help="A case you have checked. Repeatable."
)
@click.option("--unreviewed", is_flag=True, help="For nnU-Net, also take labels nobody checked.")
@click.option("--contrasts", metavar="A,B", help="nnU-Net's channels.  [default the commonest set]")
@file("-o", "--output", metavar="FOLDER", required=True, help="A new or empty folder.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export that is unchanged.")
def export(**asked: Any) -> None:
    """Write a batch's folder as BIDS derivatives or an nnU-Net data set.

    nnU-Net gets only the corrected and accepted cases. The exit status is 1 if a case could not be
    read.
    """
    from napari_brainseg.cohort.cases import first_few

    with printing.working():
        frame = bs.export(**asked)
    done = frame["status"] == "exported"
    for (status, cause), names in frame[~done].groupby(["status", "cause"])["case"]:
        said = f"{status.capitalize()}: {first_few(list(names))}. {cause}"
        click.echo(said, err=status == "failed")
    counts = ", ".join(f"{count} {each}" for each, count in Counter(frame["labels"][done]).items())
    click.echo(f"Exported {done.sum()} of {len(frame)} cases: {counts}.")
    printing.wrote(asked["output"])
    if (frame["status"] == "failed").any():
        raise click.exceptions.Exit(1)
