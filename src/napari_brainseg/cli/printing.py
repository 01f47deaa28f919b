"""What the commands print. All of it is plain text, so no name can be taken for markup."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from napari_brainseg.core.progress import listening

if TYPE_CHECKING:
    import pandas as pd

    from napari_brainseg.api.result import Result

_SCORES = r"^(region|dice|jaccard|sensitivity|precision|hd95_.*|(truth_)?(volume|area|labels).*)$"
MOST_LISTED = 10  # lesions, cases or errors; the files hold the rest


@contextmanager
def working() -> Iterator[None]:
    """On a terminal, show what is being done."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status, listening(lambda s: status.update(Text(s))):
        yield


def findings(result: "Result") -> None:
    """Print each region that was found, with its size."""
    from napari_brainseg.measures.sizes import size_in_words, sizes

    whole, *regions = sizes(result)
    title = {"mask": "brain", "tissue": "brain tissue"}.get(result.kind, result.kind)
    if result.kind == "taught":
        title = next(iter(result.names.values())) if len(result.names) == 1 else "labels"
    if not whole["voxels"]:
        click.echo(f"No {title} found in {result.name}.")
        return
    lesions = [row for row in regions if row["region"].startswith("lesion ")]
    if result.kind == "lesions":
        title = f"{len(lesions)} {'lesion' if len(lesions) == 1 else 'lesions'}"
        regions = lesions[:MOST_LISTED]
    elif len(result.names) == 1:
        regions = []
    click.echo(f"{title.capitalize()} in {result.name}: {size_in_words(whole)}")
    for row in regions:
        name = row["region"]
        name = result.names.get(row["label"], name) if name.isdigit() else name
        label = "" if str(row["label"] or "") in name else f" (label {row['label']})"
        if name != "whole":
            click.echo(f"  {name}{label}: {size_in_words(row)}")
    if len(lesions) > MOST_LISTED:
        click.echo(f"  and {len(lesions) - MOST_LISTED} smaller ones; --table lists them all")


def confidence(result: "Result") -> None:
    """Print the result's confidence, if it has one."""
    from napari_brainseg.measures.sizes import confidence_in_words, part_confidences_in_words

    if result.confidence is not None:
        whole = confidence_in_words(result.confidence, empty=not result.labels.any())
        click.echo(f"{whole} {part_confidences_in_words(result.confidences)}".strip())


def remarks(notes: Iterable[str], doubts: Iterable[str]) -> None:
    """Print the notes, and then the doubts in colour."""
    for note in notes:
        if note not in doubts:
            click.echo(f"Note: {note}")
    for doubt in doubts:
        click.secho(f"Check: {doubt}", fg="yellow")


def table(frame: "pd.DataFrame", *, transposed: bool = False) -> None:
    """A table, `transposed` to one line per column if it has too many to fit."""
    from napari_brainseg.render.page import number

    cells = frame.astype(object).where(frame.notna(), None).map(number)
    click.echo(cells.T.to_string(header=False) if transposed else cells.to_string(index=False))


def scores(frame: "pd.DataFrame") -> None:
    """The main columns of `evaluate`, with the numbering that it used."""
    from napari_brainseg.render.page import number

    table(frame.filter(regex=_SCORES))
    cautions(frame)
    if "lesionwise_dice" in frame and frame["lesionwise_dice"].notna().any():
        rows = zip(frame["region"], frame["lesionwise_dice"], strict=True)
        click.echo("Lesion-wise Dice: " + ", ".join(f"{name} {number(d)}" for name, d in rows))


def cautions(frame: "pd.DataFrame") -> None:
    """Why some of a table's scores are no measure of accuracy."""
    from napari_brainseg.render.origin import cautions_in

    remarks((), cautions_in(frame))


def wrote(path: Path) -> None:
    click.echo(f"Wrote {path}")
