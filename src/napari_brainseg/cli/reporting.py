"""The command that describes a patient's lesions."""

from functools import partial
from pathlib import Path

import click

import napari_brainseg as bs
from napari_brainseg.cli import flags, printing
from napari_brainseg.cli.flags import Source, file
from napari_brainseg.cli.outputs import TABLE_ENDINGS, Outputs

_MOST_PRINTED = 10


@click.command()
@flags.source
@file("--labels", help="Automatic, corrected or another tool's.  [default run segment]")
@click.option("--kind", metavar="KIND", help="How to read the labels: tumour or lesions.")
@flags.numbering
@click.option("--corrected", is_flag=True, help="State that a person drew or corrected the labels.")
@click.option("--contrast", metavar="NAME", help="The image to show.")
@click.option("--title", metavar="TEXT", help="The page's heading.  [default the scan's name]")
@file("-o", "--output", help="The report: one HTML page.")
@file("--picture", help="A PNG for a slide.")
@file("--table", help="Save the table of lesions as CSV.")
@flags.overwrite
def report(
    source: Source,
    labels: Path | None,
    kind: str | None,
    numbering: str | None,
    corrected: bool,
    contrast: str | None,
    title: str | None,
    output: Path | None,
    picture: Path | None,
    table: Path | None,
    overwrite: bool,
) -> None:
    """Say where each lesion is and how it measures, on one page."""
    from napari_brainseg.api.describe import description_of
    from napari_brainseg.render.patient import patient_report, write_patient_page, write_slide

    if labels is None and (corrected or numbering):
        raise bs.InputError("--corrected and --numbering describe a file. Give it as --labels.")
    outputs = Outputs([*source.files.values(), labels], overwrite)
    outputs.claim(output, (".html", ".htm"))
    outputs.claim(picture, (".png",))
    outputs.claim(table, TABLE_ENDINGS)
    with printing.working():
        scan = source.read()[0]
        outputs.check_against(scan.paths, scan.grid, ())
        outline = labels or bs.segment(scan, pipeline="lesions" if kind == "lesions" else "tumour")
        described = description_of(outline, scan, kind=kind, numbering=numbering)
        report = patient_report(
            described, outline, scan, contrast=contrast, title=title, corrected=corrected
        )
        outputs.add(output, partial(write_patient_page, report=report))
        outputs.add(picture, partial(write_slide, report=report))
        outputs.add_table(table, described.table())
        outputs.write()
    click.echo(f"{scan.name}: {report.summary[0]}")
    captions = list(report.captions.values())
    for caption in captions[:_MOST_PRINTED]:
        click.echo(f"  {caption}")
    if len(captions) > _MOST_PRINTED:
        click.echo(f"  and {len(captions) - _MOST_PRINTED} smaller ones; --table lists them all")
    click.echo("\n".join([*report.summary[1:], *report.origin]))
    printing.remarks([*scan.notes, *report.notes], report.doubts)
    outputs.announce()
