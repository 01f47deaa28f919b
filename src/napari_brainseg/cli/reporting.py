"""The commands that report on a patient's lesions, at one visit or over several."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import napari_brainseg as bs
from napari_brainseg.cli import flags, printing
from napari_brainseg.cli.flags import PATH, ScanFlags, file
from napari_brainseg.cli.outputs import TABLE_ENDINGS, OutputFiles, Writer
from napari_brainseg.measures.criteria import CRITERIA, PLANES, REGIONS, parse_targets

_PLANE_HELP = "Of the tables' diameters: axial, or the best of three.  [default axial]"


@click.command()
@flags.source
@file("--labels", help="Automatic, corrected or another tool's.  [default run segment]")
@click.option("--kind", metavar="KIND", help="How to read the labels: tumour or lesions.")
@flags.numbering
@click.option("--corrected", is_flag=True, help="State that a person drew or corrected the labels.")
@click.option(
    "--contrast", metavar="NAME", help="The only image to show.  [default FLAIR and T1ce]"
)
@click.option("--title", metavar="TEXT", help="The case's name.  [default from its file or folder]")
@click.option("--date", metavar="D", help="The day of the scan, as YYYY-MM-DD.")
@click.option("--show-dates", is_flag=True, help="Show the day that the scan's header gives.")
@file("-o", "--output", help="The report: one HTML page.")
@file("--picture", help="A PNG for a slide.")
@file("--table", help="Save the table of lesions as CSV.")
@file("--nodules", help="Save the table of nodules, as RANO measures them, as CSV.")
@file("--atlas", help="Regions in ICBM152 space, such as tracts, for the table: a file or folder.")
@click.option("--plane", type=click.Choice(PLANES), default="axial", help=_PLANE_HELP)
@flags.overwrite
def report(
    source: ScanFlags,
    labels: Path | None,
    kind: str | None,
    numbering: str | None,
    corrected: bool,
    contrast: str | None,
    title: str | None,
    date: str | None,
    show_dates: bool,
    output: Path | None,
    picture: Path | None,
    table: Path | None,
    nodules: Path | None,
    atlas: Path | None,
    plane: str,
    overwrite: bool,
) -> None:
    """Report each lesion's position and size on one page."""
    from napari_brainseg.api.describe import description_of
    from napari_brainseg.files.dates import date_to_show
    from napari_brainseg.render.patient import patient_report, write_patient_page
    from napari_brainseg.render.slide import write_slide

    if labels is None and (corrected or numbering):
        raise bs.InputError("--corrected and --numbering describe a file. Give it as --labels.")
    if atlas and not table:
        raise bs.InputError("--atlas adds columns to the table of lesions. Give --table too.")
    outputs = OutputFiles([*source.files.values(), labels, atlas], overwrite)
    outputs.reserve(output, (".html", ".htm"))
    outputs.reserve(picture, (".png",))
    outputs.reserve(table, TABLE_ENDINGS)
    outputs.reserve(nodules, TABLE_ENDINGS)
    with printing.working():
        scan = source.read()[0]
        outputs.check_against(scan.paths, scan.grid, ())
        day = date_to_show(date, scan.paths, from_header=show_dates)
        outline = labels or bs.segment(scan, pipeline="lesions" if kind == "lesions" else "tumour")
        described = description_of(outline, scan, kind=kind, numbering=numbering)
        report = patient_report(
            described, outline, scan, contrast=contrast, title=title, day=day, corrected=corrected
        )
        outputs.add(output, partial(write_patient_page, report=report))
        outputs.add(picture, partial(write_slide, report=report))
        if plane != "axial" or atlas:  # The page draws the axial diameters.
            described = description_of(
                outline, scan, kind=kind, numbering=numbering, plane=plane, atlas=atlas
            )
        outputs.add_table(table, described.table())
        outputs.add_table(nodules, described.nodule_table())
        outputs.write()
    click.echo(f"{scan.name}: {report.summary[0]}")
    captions = list(report.captions.values())
    for caption in captions[: printing.MOST_LISTED]:
        click.echo(f"  {caption}")
    if len(captions) > printing.MOST_LISTED:
        click.echo(
            f"  and {len(captions) - printing.MOST_LISTED} smaller ones; --table lists them all"
        )
    click.echo("\n".join([*report.summary[1:], *report.origin]))
    printing.remarks([*scan.notes, *report.notes], report.doubts)
    outputs.print_written()


@click.command()
@click.argument("visits", metavar="VISIT VISIT...", type=PATH, nargs=-1, required=True)
@file("-o", "--output", metavar="FOLDER", help="For the labels, the table and the report.")
@click.option(
    "-p",
    "--pipeline",
    default="tumour",
    metavar="NAME",
    help="tumour or lesions.  [default tumour]",
)
@click.option(
    "--dates", metavar="D,D", help="Each visit's date, as YYYY-MM-DD.  [default the scans' own]"
)
@click.option("--show-dates", is_flag=True, help="Show the headers' dates, not only the days.")
@file("--model", help="A taught model.")
@file(
    "--labels",
    metavar="[N=]FILE",
    multiple=True,
    help="Corrected labels of visit N, from 1. Without numbers, of the visits in turn.",
)
@flags.numbering
@click.option("--corrected", is_flag=True, help="State that a person drew or corrected --labels.")
@click.option(
    "--criteria",
    type=click.Choice(list(CRITERIA)),
    help="For the response: by diameters, by volume, or for metastases.  [default rano]",
)
@click.option(
    "--baseline",
    metavar="VISIT",
    help="The response's baseline: a number from 1, or a name. A cohort's is a name.  "
    "[default 1, or 2 after a resection]",
)
@click.option(
    "--targets",
    metavar="N,N",
    help="The target lesions, by their numbers at baseline in nodules.csv.  [default the largest]",
)
@click.option(
    "--plane",
    type=click.Choice(PLANES),
    default="axial",
    help="Of the response's diameters: axial, or the best of three.  [default axial]",
)
@click.option(
    "--region",
    type=click.Choice(REGIONS),
    help="What the response measures.  [default enhancing, if the tumour enhances]",
)
@click.option(
    "--title", metavar="TEXT", help="The case's name.  [default from its files or folders]"
)
@flags.spacing
@click.option("--insist", is_flag=True, help="Go on even if the visits look like two patients.")
@click.option("--workers", type=int, metavar="N", help="For a cohort: local workers.")
@click.option("--scheduler", metavar="ADDRESS", help="For a cohort: a running Dask scheduler.")
@flags.overwrite
def follow(
    visits: tuple[Path, ...],
    output: Path | None,
    labels: tuple[Path, ...],
    corrected: bool,
    title: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Measure how lesions changed between visits.

    Each VISIT is a file, or a folder or DICOM study of one visit's contrasts, the earliest first.
    If the visits have dates, those decide the order.
    One folder alone is a batch's output or a cohort, whose subjects are each followed.
    """
    from napari_brainseg.measures.change_words import change_in_words
    from napari_brainseg.render.change import change_files

    if not labels and (corrected or options["numbering"]):
        raise bs.InputError("--corrected and --numbering describe a file. Give it as --labels.")
    given = _by_visit(labels, len(visits))
    options["targets"] = parse_targets(options["targets"])
    if len(visits) > 1 and (number := options["baseline"] or "").isdecimal():
        if not 1 <= int(number) <= len(visits):
            raise bs.InputError(f"--baseline {number} is not a visit. Give 1 to {len(visits)}.")
        options["baseline"] = int(number) - 1
    if len(visits) == 1:
        if output is None or title:
            raise bs.InputError(
                "Give two visits or more, or else a cohort with -o FOLDER and no --title."
            )
        options |= {"labels": given or None, "output": output, "overwrite": overwrite}
        _print_followed_cohort(bs.follow(*visits, **options), output)
        return
    outputs = OutputFiles([*visits, *given.values(), options["model"]], overwrite)
    outputs.reserve_folder(output)
    with printing.working():
        change = bs.follow(*visits, labels=given, **options)
        summary = change_in_words(change)
        if output:
            outputs.inputs = [*outputs.inputs, *change.paths]
            _write_visits(
                outputs, output, dict(change_files(change, title=title, corrected=corrected))
            )
    click.echo("\n".join(summary))
    printing.remarks(change.notes, change.doubts)
    outputs.print_written()


def _write_visits(outputs: OutputFiles, folder: Path, files: dict[str, Writer]) -> None:
    """Write one patient's files, and remove those that an earlier run leaves over."""
    from napari_brainseg.cohort.digests import digest_of_file
    from napari_brainseg.cohort.follow.record import FollowRecord
    from napari_brainseg.cohort.manifest import Manifest, keep_if_edited

    outputs.add_within(folder, files.items())
    earlier = FollowRecord.of(folder).files
    for name in files:
        if digest := earlier.get(name):
            keep_if_edited(folder / name, digest)
    outputs.write()
    Manifest(folder, earlier).remove(but=files, inputs=list(outputs.inputs))
    FollowRecord(files={name: digest_of_file(folder / name) for name in files}).save(folder)


def _by_visit(labels: tuple[Path, ...], count: int) -> dict[int, Path]:
    """The files by their visit's place, from 0."""
    found = {}
    for turn, path in enumerate(labels):
        number, equals, rest = str(path).partition("=")
        numbered = equals and number.isdecimal() and not path.exists()
        at = int(number) - 1 if numbered else turn
        if not 0 <= at < count or at in found:
            raise bs.InputError(
                f"--labels {path} is for visit {at + 1}, which has labels already or does not "
                f"exist. Write N=FILE, with N from 1 to {count}."
            )
        found[at] = Path(rest).expanduser() if numbered else path
    return found


def _print_followed_cohort(table: Any, output: Path) -> None:
    from napari_brainseg.cohort.cases import CHANGES, REPORT, RESPONSE
    from napari_brainseg.cohort.follow.run import FAILED, LEFT_OUT

    followed = table.loc[table["cause"] == "", "subject"].nunique()
    click.echo(f"Subjects followed: {followed} of {table['subject'].nunique()}.")
    if "doubts" in table:
        doubted = table[table["doubts"].fillna("") != ""].drop_duplicates("subject")
        printing.remarks([], [f"{x['subject']}: {x['doubts']}" for x in doubted.to_dict("records")])
    for row in table[table["status"].isin([FAILED, LEFT_OUT])].to_dict("records"):
        what = row["subject"] if row["status"] == FAILED else row["case"]
        click.echo(f"{row['status'].capitalize()}: {what}. {row['cause']}")
    for name in (CHANGES, RESPONSE, REPORT):
        printing.wrote(output / name)
    if not followed or (table["status"] == FAILED).any():
        raise click.exceptions.Exit(1)
