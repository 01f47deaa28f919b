"""The commands that work in the template's space."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import napari_brainseg as bs
from napari_brainseg.cli import flags, printing
from napari_brainseg.cli.flags import PATH, ScanFlags, file, given
from napari_brainseg.cli.outputs import TABLE_ENDINGS, OutputFiles

_NIFTI = (".nii.gz", ".nii")


@click.command("to-template")
@flags.source
@file("--labels", help="Move these labels, and not the scan.")
@file(
    "--lesion", help="Leave this out of the fit.  [default the labels, or a tumour that is found]"
)
@flags.insist
@file("-o", "--output", required=True, help="The labels or the scan, as NIfTI.")
@file("--transform", help="Save the displacement field, for ANTs or ITK.")
@file("--inverse", help="Save the field that resamples the template onto the scan.")
@flags.overwrite
def to_template(
    source: ScanFlags,
    labels: Path | None,
    lesion: Path | None,
    insist: bool,
    output: Path,
    transform: Path | None,
    inverse: Path | None,
    overwrite: bool,
) -> None:
    """Deform labels or a scan to the ICBM152 template."""
    outputs = OutputFiles([*source.files.values(), labels, lesion], overwrite)
    for path in (output, transform, inverse):
        outputs.reserve(path, _NIFTI)
    with printing.working():
        scan = source.read()[0]
        moved = bs.to_template(labels or scan, labels and scan, lesion=lesion, insist=insist)
        outputs.add(output, moved.save)
        outputs.add(transform, moved.transform.save)
        outputs.add(inverse, partial(moved.transform.save, inverse=True))
        outputs.write()
    printing.remarks(moved.notes, moved.doubts)
    outputs.print_written()


@click.command("map")
@click.argument("results", type=PATH, metavar="FOLDER")
@click.option("--by", metavar="COLUMN", help="Test each voxel against these groups or this score.")
@click.option("--region", metavar="NAME", help="Such as core or enhancing.  [default the whole]")
@click.option("--visit", metavar="NAME", help="The visit to count.  [default each subject's first]")
@click.option("--permutations", metavar="N", help="For --by, the shuffles.  [default 1000]")
@flags.seed
@flags.workers
@flags.scheduler
@click.option("--progress/--no-progress", default=True, help="Show a progress bar.")
@file("-o", "--output", metavar="MAP.nii.gz", help="The shares. With --by, z and p go beside it.")
@file("--picture", help="The map as a PNG.")
@file("--table", help="A CSV that says which cases were counted.")
@flags.overwrite
def lesion_map(
    output: Path | None, picture: Path | None, table: Path | None, overwrite: bool, **asked: Any
) -> None:
    """Map where a batch's lesions lie, and add that to its report.

    The same command again deforms only the cases that have changed. The exit status is 1 if any
    case failed.
    """
    from napari_brainseg.cohort.maps.result import files_beside
    from napari_brainseg.cohort.maps.run import own_files

    outputs = OutputFiles(own_files(asked["results"]), overwrite)
    outputs.reserve(output, _NIFTI)
    for path in files_beside(output).values() if output and asked["by"] else ():
        outputs.reserve(path, ("",))
    outputs.reserve(picture, (".png",))
    outputs.reserve(table, TABLE_ENDINGS)
    found = bs.lesion_map(**given(**asked))
    for path, write in found.writers(output).items() if output else ():
        outputs.add(path, write)
    if picture:
        outputs.add_bytes(picture, found.picture())
    outputs.add_table(table, found.cases)
    outputs.write()
    click.echo("\n".join(found.summary))
    if found.clusters is not None and len(found.clusters):
        printing.table(found.clusters.head(printing.MOST_LISTED))
    printing.remarks(found.notes, ())
    outputs.print_written()
    printing.wrote(asked["results"] / "report.html")
    if (found.cases["status"] == "failed").any():
        raise click.exceptions.Exit(1)
