"""The commands that make labels or an image from one scan."""

from pathlib import Path
from typing import Any

import click

import napari_brainseg as bs
from napari_brainseg.cli import flags, printing, window
from napari_brainseg.cli.declared import ChoiceFlag, DeclaredCommand
from napari_brainseg.cli.flags import ScanFlags, file, given, together
from napari_brainseg.cli.outputs import OutputFiles
from napari_brainseg.cli.request import RunFlags
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.core.pipelines import PIPELINES

_align_to = file("--align-to", help="First register the scan rigidly to this one.")
_repeatable = together(
    file("--save-recipe", help="Save the steps, for --recipe."),
    file("--script", help="Save Python that repeats this run."),
    flags.show,
    flags.overwrite,
    flags.gathered(RunFlags, "request"),
)
_labels = together(
    flags.truth,
    flags.kind,
    flags.truth_labels,
    file(
        "-o",
        "--output",
        help="The labels: .nii.gz, .nrrd, .seg.nrrd, .png, .tif, .dcm (SEG) or .rtstruct.dcm.",
    ),
    file(
        "--names", help="The labels' names and colours: .label for ITK-SNAP, .ctbl for 3D Slicer."
    ),
    file("--picture", help="A PNG of the labels over the scan."),
    file("--table", help="A CSV of each region's measures or, with --truth, its scores."),
    file("--record", help="JSON of the steps, notes and findings such as cluster centres."),
)
_probabilities = file("--probabilities", help="Save the probability of each label.")


@click.command(
    cls=DeclaredCommand,
    shared="napari_brainseg:segment",
    choosers=[ChoiceFlag("pipeline", PIPELINES, "tumour")],
)
@flags.source
@click.option("--pipeline", metavar="NAME", help="One of those below.  [default tumour]")
@flags.model
@flags.recipe
@_align_to
@flags.mask
@file("--strokes", help="Painted corrections: 1 lesion, 2 not lesion.")
@flags.seed
@_labels
@_probabilities
@file("--stages", metavar="FOLDER", help="Save each intermediate image here.")
@_repeatable
def segment(source: ScanFlags, request: RunFlags, options: dict[str, Any], **chosen: Any) -> None:
    """Outline a tumour, the tissues or lesions.

    SCAN is an image file, a DICOM folder or a folder of slices. Alignment, skull removal and bias
    correction are done as needed.
    """
    request.run(source, "segment", given(**chosen) | options)


@click.command(
    cls=DeclaredCommand,
    shared="napari_brainseg:cluster",
    choosers=[ChoiceFlag("method", METHODS, "fcm")],
)
@flags.source
@click.option("--method", metavar="NAME", help="One of those below.  [default fcm]")
@flags.clusters
@file("--mask", help="Cluster only these voxels.")
@file("--strokes", help="Painted examples, one value per class.")
@flags.seed
@_labels
@_probabilities
@_repeatable
def cluster(source: ScanFlags, request: RunFlags, options: dict[str, Any], **chosen: Any) -> None:
    """Cluster the voxels by intensity.

    Clusters are numbered from 1 by rising intensity. Nothing else is done to the scan.
    """
    request.run(source, "cluster", given(**chosen) | options)


@click.command(cls=DeclaredCommand, shared="napari_brainseg:brain_mask")
@flags.source
@_labels
@_repeatable
def brain_mask(source: ScanFlags, request: RunFlags, options: dict[str, Any]) -> None:
    """Find the brain in a head (skull stripping)."""
    request.run(source, "brain_mask", options)


@click.command(
    cls=DeclaredCommand,
    shared="napari_brainseg:preprocess",
    choosers=[ChoiceFlag("denoise", FILTERS)],
)
@flags.source
@flags.recipe
@_align_to
@flags.mask
@file("-o", "--output", help="The new image: .nii.gz, .nrrd, .png or .tif.")
@_repeatable
def preprocess(source: ScanFlags, request: RunFlags, options: dict[str, Any]) -> None:
    """Strip, correct, denoise or resample a scan.

    With no step, it converts the scan to the output's format.
    """
    request.run(source, "preprocess", options)


@click.command()
@flags.source
@file(
    "--labels", required=True, help="The labels to correct. They may be another tool's, or empty."
)
@file(
    "--strokes",
    required=True,
    help="Painted corrections: 1 adds, 2 removes, and 10 + k paints label k.",
)
@file("--keep", help="A mask of voxels edited by hand, which only a stroke over them changes.")
@flags.kind
@flags.numbering
@file("--model", help="A taught model to guide the strokes.")
@flags.mask
@file("-o", "--output", required=True, help="The corrected labels.")
@flags.show
@flags.overwrite
def refine(
    source: ScanFlags,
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

    outputs = OutputFiles([*source.files.values(), labels, strokes, *others.values()], overwrite)
    outputs.reserve(output, LABEL_ENDINGS)
    if show:
        window.check_window()
    with printing.working():
        scan = source.read()[0]
        outputs.check_against(scan.paths, scan.grid, (output,))
        options = flags.given(kind=kind, numbering=numbering, **others)
        result = bs.refine(labels, scan, strokes, **options)
        outputs.write_labels(output, result.save)
    printing.findings(result)
    printing.remarks(result.notes, result.doubts)
    outputs.print_written()
    if show:
        window.show(scan=scan, result=result)
