"""The command that teaches a model."""

from pathlib import Path
from typing import Any

import click

from napari_brainseg.cli import flags, printing
from napari_brainseg.cli.flags import PATH, file, given
from napari_brainseg.cli.outputs import TABLE_ENDINGS, Outputs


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
@click.option("--insist", is_flag=True, help="Go on if an image contradicts its stated contrast.")
@file("-o", "--output", metavar="MODEL", required=True, help="The model, such as ours.model.")
@file("--table", help="A CSV of the cross-validated scores.")
@flags.overwrite
def teach(cases: Path, output: Path, table: Path | None, overwrite: bool, **asked: Any) -> None:
    """Teach a model your own labels, for --model.

    The cases are a folder or sheet of scans with truths, or a batch's output, of which only the
    accepted and corrected cases are used.
    """
    from napari_brainseg.api.teach import teach

    outputs = Outputs([cases], overwrite)
    outputs.claim(output, ("",))
    outputs.claim(table, TABLE_ENDINGS)
    with printing.working():
        model = teach(cases, **given(**asked))
    outputs.add(output, model.save)
    outputs.add_table(table, model.scores)
    outputs.write()
    click.echo(model)
    printing.remarks(model.notes, ())
    outputs.announce()
