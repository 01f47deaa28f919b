"""The commands that make labels or an image from one scan."""

from typing import Any

import click

from napari_brainseg.cli import flags
from napari_brainseg.cli.declared import Chooser, Declared
from napari_brainseg.cli.flags import Source, file, given, together
from napari_brainseg.cli.request import Request
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.core.pipelines import PIPELINES

_align_to = file("--align-to", help="First register the scan rigidly to this one.")
_repeatable = together(
    file("--save-recipe", help="Save the steps, for --recipe."),
    file("--script", help="Save Python that repeats this run."),
    click.option("--show", is_flag=True, help="Open the result in napari."),
    flags.overwrite,
    flags.gathered(Request, "request"),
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
_probabilities = file("--probabilities", help="The probability of each label.")


@click.command(
    cls=Declared,
    shared="napari_brainseg:segment",
    choosers=[Chooser("pipeline", PIPELINES, "tumour")],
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
@file("--stages", metavar="FOLDER", help="Each intermediate image.")
@_repeatable
def segment(source: Source, request: Request, options: dict[str, Any], **chosen: Any) -> None:
    """Outline a tumour, the tissues or lesions.

    SCAN is an image file, a DICOM folder or a folder of slices. Alignment, skull removal and bias
    correction are done as needed.
    """
    request.carry_out(source, "segment", given(**chosen) | options)


@click.command(
    cls=Declared, shared="napari_brainseg:cluster", choosers=[Chooser("method", METHODS, "fcm")]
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
def cluster(source: Source, request: Request, options: dict[str, Any], **chosen: Any) -> None:
    """Cluster the voxels by intensity.

    Clusters are numbered from 1 by rising intensity. Nothing else is done to the scan.
    """
    request.carry_out(source, "cluster", given(**chosen) | options)


@click.command(cls=Declared, shared="napari_brainseg:brain_mask")
@flags.source
@_labels
@_repeatable
def brain_mask(source: Source, request: Request, options: dict[str, Any]) -> None:
    """Find the brain in a head."""
    request.carry_out(source, "brain_mask", options)


@click.command(
    cls=Declared, shared="napari_brainseg:preprocess", choosers=[Chooser("denoise", FILTERS)]
)
@flags.source
@flags.recipe
@_align_to
@flags.mask
@file("-o", "--output", help="The new image: .nii.gz, .nrrd, .png or .tif.")
@_repeatable
def preprocess(source: Source, request: Request, options: dict[str, Any]) -> None:
    """Strip, correct, denoise or resample a scan.

    With no step, it converts the scan to the output's format.
    """
    request.carry_out(source, "preprocess", options)
