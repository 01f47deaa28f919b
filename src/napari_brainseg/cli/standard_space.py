"""The commands that work in the template's space."""

from functools import partial
from pathlib import Path

import click

import napari_brainseg as bs
from napari_brainseg.cli import flags, printing
from napari_brainseg.cli.flags import ScanFlags, file
from napari_brainseg.cli.outputs import OutputFiles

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
