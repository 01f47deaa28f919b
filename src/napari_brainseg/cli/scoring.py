"""The commands that give a table of measures or scores."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import napari_brainseg as bs
from napari_brainseg.cli import flags, printing
from napari_brainseg.cli.declared import ChoiceFlag, DeclaredCommand
from napari_brainseg.cli.flags import PATH, ScanFlags, file, given
from napari_brainseg.cli.outputs import TABLE_ENDINGS, OutputFiles
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.pipelines import PIPELINES

if TYPE_CHECKING:
    import pandas as pd

    from napari_brainseg.api.scan import Scan

_table = file("-o", "--output", help="Save the whole table as CSV.")
_counted = file("--mask", help="Score only the voxels inside this mask.")


def named_file(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not path:
        raise ValueError(f"{text!r} is not a map with its name. Write it as adc=adc.nii.gz.")
    return name, Path(path).expanduser()


_maps = click.option(
    "--map",
    "maps",
    type=named_file,
    multiple=True,
    metavar="NAME=FILE",
    help="A map to measure too, such as adc=adc.nii.gz. Repeatable.",
)
# Columns that are saved but not printed.
_DETAIL = (
    "dice_.*|jaccard|sensitivity|precision|overall_accuracy|minkowski|scored_on|error"
    "|surface_dice|lesionwise_.*"
)


@click.command()
@click.argument("labels", type=PATH)
@click.argument("truth", type=PATH)
@flags.kind
@flags.numbering
@flags.truth_labels
@_counted
@flags.spacing
@click.option(
    "--tolerance", metavar="MM", help="The tolerance of the surface Dice.  [default as in BraTS]"
)
@_table
@file("--agreement", help="Save a map of hits (1), misses (2) and false alarms (3).")
@flags.overwrite
def evaluate(
    output: Path | None, agreement: Path | None, tolerance: Any, overwrite: bool, **asked: Any
) -> None:
    """Score labels against a truth."""
    from napari_brainseg.api import evaluate as scoring
    from napari_brainseg.files.writing import IMAGE_ENDINGS

    outputs = OutputFiles(asked.values(), overwrite)
    outputs.reserve(output, TABLE_ENDINGS)
    outputs.reserve(agreement, IMAGE_ENDINGS)
    frame = scoring.evaluate(**asked, tolerance=tolerance)
    outputs.add_table(output, frame)
    if agreement:
        outputs.add(agreement, scoring.agreement(**asked).save)
    outputs.write()
    printing.scores(frame)
    outputs.print_written()


@click.command()
@click.argument("labels", type=PATH)
@flags.source
@flags.kind
@flags.numbering
@click.option(
    "--contrast",
    metavar="NAME",
    help="The contrast whose texture is measured.  [default the first]",
)
@file("--mask", help="The brain, for each region's share of it.")
@_maps
@_table
@flags.overwrite
def measure(
    source: ScanFlags,
    maps: Sequence[tuple[str, Path]],
    output: Path | None,
    overwrite: bool,
    **asked: Any,
) -> None:
    """Give each region's size, place and texture.

    Texture needs SCAN.
    """
    outputs = OutputFiles(
        [*source.files.values(), *dict(maps).values(), *asked.values()], overwrite
    )
    outputs.reserve(output, TABLE_ENDINGS)
    with printing.working():
        scan = _read(source, maps) if source.files or source.sample or maps else None
        frame = bs.measure(scan=scan, spacing=source.spacing, **asked)
    outputs.add_table(output, frame)
    outputs.write()
    printing.table(frame, transposed=True)
    if scan and maps:
        printing.remarks(scan.notes, scan.doubts)
    outputs.print_written()


@click.command(cls=DeclaredCommand, shared="napari_brainseg:radiomics")
@flags.source
@file("--labels", required=True, help="The labels whose regions are measured.")
@flags.kind
@flags.numbering
@file("--mask", help="The brain, to normalise by.  [default found in the scan]")
@_maps
@file("-o", "--output", required=True, help="The CSV. Its settings go beside it, as JSON.")
@flags.overwrite
def radiomics(
    source: ScanFlags,
    maps: Sequence[tuple[str, Path]],
    output: Path,
    overwrite: bool,
    options: dict[str, Any],
    **asked: Any,
) -> None:
    """Compute radiomic features (IBSI) for each region and contrast."""
    outputs = OutputFiles(
        [*source.files.values(), *dict(maps).values(), *asked.values()], overwrite
    )
    outputs.reserve(output, TABLE_ENDINGS)
    outputs.reserve(record := output.with_name(f"{output.stem}_settings.json"), (".json",))
    with printing.working():
        scan = _read(source, maps)
        frame = bs.radiomics(scan=scan, spacing=source.spacing, **asked, **options)
    outputs.add_table(output, frame)
    outputs.add_bytes(record, json.dumps(frame.attrs, indent=1).encode())
    outputs.write()
    regions, images = (", ".join(frame[name].unique()) for name in ("region", "contrast"))
    click.echo(f"{len(frame.attrs['features'])} features of {regions}, in {images}.")
    doubted = frame[frame["doubts"] != ""].groupby("doubts", sort=False)["region"].unique()
    doubts = [f"{', '.join(regions)}: {doubt}" for doubt, regions in doubted.items()]
    printing.remarks([note for note in scan.notes if note not in scan.doubts] + doubts, doubts)
    outputs.print_written()


def _read(source: ScanFlags, maps: Sequence[tuple[str, Path]]) -> "Scan":
    from napari_brainseg.files.scans.maps import with_maps

    if len(dict(maps)) < len(maps):
        raise InputError("Two maps have the same name. Give each map once.")
    scan = source.read()[0]
    return with_maps(scan, dict(maps), source.spacing) if maps else scan


def entries(text: str) -> list[tuple[str, dict[str, str]]]:
    """``kmeans,fcm:m=1.5`` as names with their options."""
    found = []
    for entry in filter(None, map(str.strip, text.split(","))):
        # A path may hold a colon too, as on Windows.
        name, *settings = re.split(r":(?=[\w-]+=)", entry)
        if ":" in "".join(settings) or (":" in name and not re.search(r"[/\\]", name)):
            raise ValueError(f"{entry!r} is not a method with options. Write it as fcm:m=1.5.")
        pairs = (setting.partition("=") for setting in settings)
        options: dict[str, Any] = {key.replace("-", "_"): value for key, _, value in pairs}
        if count := options.pop("k", None) or options.pop("n_clusters", None):
            options["n_clusters"] = flags.number_of_clusters(count)
        found.append((name, options))
    return found


cohort_flags = flags.together(
    click.option(
        "--seeds",
        metavar="N",
        help="For a cohort, seeds per entry.  [default 3; 1 in an experiment]",
    ),
    flags.workers,
    flags.scheduler,
    click.option("--progress/--no-progress", default=True, help="Show a cohort's progress bar."),
)


@click.command()
@flags.source
@click.option(
    "--methods",
    type=entries,
    metavar="A,B,...",
    help="Methods, pipelines, models, recipes and folders of labels, each with any options: "
    "kmeans,fcm:m=1.5:k=4,tumour,ours.model,nnunet_out. Or all.",
)
@flags.clusters
@flags.mask
@file("--strokes", help="Painted examples or corrections, given to every entry.")
@click.option(
    "--within",
    metavar="brain|truth|image",
    help="Where each entry works, if no mask is given.  [default the brain, for clustering]",
)
@flags.seed
@flags.truth
@flags.kind
@flags.numbering
@flags.truth_labels
@click.option("--metric", metavar="NAME", help="What to rank and test a cohort by.  [default dice]")
@click.option("--reference", metavar="ENTRY", help="Test this one against each of the others.")
@click.option("--by", metavar="COLUMN", help="Also split a cohort by a column of its sheet.")
@cohort_flags
@file("-o", "--output", help="The report: one HTML page, and for a cohort a folder beside it.")
@file("--table", help="Save the whole table as CSV.")
@flags.overwrite
def compare(
    source: ScanFlags, output: Path | None, table: Path | None, overwrite: bool, **asked: Any
) -> None:
    """Run several methods side by side, on one scan or a cohort.

    SCAN may be a FOLDER of cases or CASES.csv, as for batch. The same command again then does only
    what is missing, and the exit status is 1 if any run failed or any case was left out.

    The sample brings its own truth.
    """
    from napari_brainseg.cohort.compare.sources import is_cohort

    asked = given(**asked)
    outputs = OutputFiles([*source.files.values(), *asked.values()], overwrite)
    outputs.reserve(table, TABLE_ENDINGS)
    alone = list(source.files) == ["source"] and not source.sample
    if alone and is_cohort(source.scan, asked | source.reading):
        frame = bs.compare(
            source.scan, report=output, overwrite=overwrite, **source.reading, **asked
        )
        outputs.add_table(table, frame)
        outputs.write()
        incomplete = print_comparison(frame, output, agreement=True)
        outputs.print_written()
        raise click.exceptions.Exit(int(incomplete))

    outputs.reserve(output, (".html", ".htm"))
    with printing.working():
        scan, truth = source.read()
        asked = {"truth": truth} | asked
        frame = bs.compare(scan, report=output, overwrite=overwrite, **asked)
    outputs.add_table(table, frame)
    outputs.write()
    _print_runs(frame)
    printing.remarks(scan.notes, scan.doubts)
    if output:
        printing.wrote(output)
    outputs.print_written()


def print_comparison(comparison: Any, report: Path | None, *, agreement: bool = False) -> bool:
    """Say how a cohort's comparison went, and return whether any run or case is missing."""
    from napari_brainseg.cohort.compare.outputs import folder_of

    printing.table(comparison.brief())
    if comparison.by is not None:
        click.echo()
        printing.table(comparison.brief_groups())
    if agreement and len(comparison.agreement):
        click.echo()
        printing.table(comparison.agreement.drop(columns=["cases", "bias_low", "bias_high"]))
    printing.remarks(comparison.notes, ())
    faults = comparison.faults()
    for fault in faults[: printing.MOST_LISTED]:
        click.echo(fault, err=True)
    if len(faults) > printing.MOST_LISTED:
        click.echo(
            f"And {len(faults) - printing.MOST_LISTED} more, which a report lists.", err=True
        )
    if report:
        printing.wrote(report)
        click.echo(f"Tables as CSV and LaTeX, and plots as PDF, are in {folder_of(report)}")
    return bool(faults)


def counts(text: str) -> list[int]:
    """``2-5,8`` as 2, 3, 4, 5 and 8."""
    if not re.fullmatch(r"\d{1,3}(-\d{1,3})?(,\d{1,3}(-\d{1,3})?)*", text):
        raise ValueError(
            f"{text!r} is not a list of numbers of clusters. Write it as 2-10 or 3,5,8."
        )
    spans = [span.split("-") for span in text.split(",")]
    return [k for span in spans for k in range(int(span[0]), int(span[-1]) + 1)]


@click.command(
    cls=DeclaredCommand,
    shared="napari_brainseg:cluster",
    choosers=[ChoiceFlag("method", METHODS, "fcm"), ChoiceFlag("pipeline", PIPELINES)],
)
@flags.source
@click.option("--method", metavar="NAME", help="The clustering method to sweep.  [default fcm]")
@click.option("--pipeline", metavar="NAME", help="Sweep a pipeline, such as cluster-contour.")
@click.option(
    "-k",
    "--n-clusters",
    type=counts,
    metavar="A-B,C",
    help="The numbers of clusters to try.  [default 2-10]",
)
@_counted
@flags.seed
@flags.truth
@flags.kind
@flags.truth_labels
@_table
@file("--picture", help="A PNG of each measure against k.")
@flags.overwrite
def sweep(
    source: ScanFlags,
    output: Path | None,
    picture: Path | None,
    overwrite: bool,
    options: dict[str, Any],
    **asked: Any,
) -> None:
    """Run one method or pipeline at each number of clusters."""
    outputs = OutputFiles([*source.files.values(), *asked.values()], overwrite)
    outputs.reserve(output, TABLE_ENDINGS)
    outputs.reserve(picture, (".png",))
    with printing.working():
        scan, truth = source.read()
        asked = {"truth": truth} | given(**asked)
        frame = bs.sweep(scan, **asked, **options)
    outputs.add_table(output, frame)
    if picture:
        from napari_brainseg.render.plots import as_png, sweep_curves

        outputs.add_bytes(picture, as_png(lambda figure: sweep_curves(figure, frame), (8, 7)))
    outputs.write()
    _print_runs(frame)
    printing.remarks(scan.notes, scan.doubts)
    outputs.print_written()


def _print_runs(frame: "pd.DataFrame") -> None:
    printing.table(frame.loc[:, ~frame.columns.str.fullmatch(_DETAIL)])
    printing.cautions(frame)
    for title, error in zip(frame.iloc[:, 0], frame["error"], strict=True):
        if error:
            click.echo(f"{title}: {error}")


@click.command()
@click.argument("name", type=str.lower, metavar="NAME")
@click.argument("cases", type=PATH, metavar="FOLDER|CASES.csv")
@flags.seed
@flags.series
@flags.spacing
@flags.truth_labels
@cohort_flags
@click.option("--tumour/--no-tumour", default=True, help="Also run the default tumour pipeline.")
@file("-o", "--output", help="The report: one HTML page, and a folder of tables beside it.")
@flags.overwrite
def experiment(name: str, cases: Path, output: Path | None, **asked: Any) -> None:
    """Repeat a paper's experiment on your cases, and test its claims.

    \b
    saha          semi-mrimoo, shown 10% of the truth, against four baselines
    saha-ms       the same on brains with lesions, as a fourth class
    saha-lesions  the same where only the lesions are labelled
    rao           cluster-contour with its three engines, and k from 2 to 10
    kumar         amsom-texture with four engines
    simaiya       hkmfsrt against k-means
    survey        gradient-growing against k-means

    Each runs as published and in its default form, with one seed unless --seeds is given. The last
    four need truths of tumours, or folders named yes and no. It resumes and exits as compare does.
    """
    from napari_brainseg.cohort.compare.experiments import run_experiment

    comparison, findings = run_experiment(name, cases, output, **given(**asked))
    printing.table(findings.claims)
    printing.remarks(findings.notes, ())
    click.echo()
    raise click.exceptions.Exit(int(print_comparison(comparison, output)))
