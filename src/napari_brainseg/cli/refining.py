"""The command that corrects labels with strokes."""

from pathlib import Path

import click

import napari_brainseg as bs
from napari_brainseg.cli import flags, printing, window
from napari_brainseg.cli.flags import Source, file
from napari_brainseg.cli.outputs import Outputs


@click.command()
@flags.source
@file("--labels", required=True, help="Automatic, hand-drawn, another tool's or empty.")
@file("--strokes", required=True, help="1 adds, 2 removes, and 10 + k stands for the label k.")
@file("--keep", help="Hand work, which changes only where a stroke covers it.")
@flags.kind
@flags.numbering
@file("--model", help="A taught model to guide the strokes.")
@flags.mask
@file("-o", "--output", required=True, help="The corrected labels.")
@click.option("--show", is_flag=True, help="Open the result in napari.")
@flags.overwrite
def refine(
    source: Source,
    labels: Path,
    strokes: Path,
    kind: str | None,
    numbering: str | None,
    output: Path,
    show: bool,
    overwrite: bool,
    **others: Path | None,
) -> None:
    """Correct labels around strokes.

    A stroke on one slice spreads in 3D through what looks like it. Other lesions stay as they are.
    """
    from napari_brainseg.files.writing import LABEL_ENDINGS

    outputs = Outputs([*source.files.values(), labels, strokes, *others.values()], overwrite)
    outputs.claim(output, LABEL_ENDINGS)
    if show:
        window.check_window()
    with printing.working():
        scan = source.read()[0]
        outputs.check_against(scan.paths, scan.grid, (output,))
        options = flags.given(kind=kind, numbering=numbering, **others)
        result = bs.refine(labels, scan, strokes, **options)
        outputs.keep(output, result.save)
    printing.findings(result)
    printing.remarks(result.notes, result.doubts)
    outputs.announce()
    if show:
        window.show(scan=scan, result=result)
